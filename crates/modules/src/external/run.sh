# shellcheck shell=sh disable=SC2154 # workspace.sh comes first.
# Runs the module that arrives on standard input.
# Arguments: its parameters; its Python name if it comes as an archive; the Pythons to choose from, or "";
# then the rest of its interpreter's command line.
printf %s "$1" >"$quorate_workspace/arguments" || exit
quorate_python_name=$2 quorate_candidates=$3
shift 3

if [ -n "$quorate_candidates" ]; then
    for quorate_python in $quorate_candidates; do
        ! command -v "$quorate_python" >/dev/null || break
    done
    set -- "$quorate_python" "$@"
fi
if [ $# -gt 0 ] && ! command -v "$1" >/dev/null; then
    printf 'this host has no %s to run the module with\n' "$1" >&2
    exit 127
fi

if [ -z "$quorate_python_name" ]; then
    cat >"$quorate_workspace/module" && chmod u+x "$quorate_workspace/module" || exit
    "$@" "$quorate_workspace/module" "$quorate_workspace/arguments" </dev/null
else
    tar -xzm --no-same-owner -f - -C "$quorate_workspace" || exit
    # The two globals let a module start itself again under the system's Python, to reach its bindings.
    "$@" -B -c 'import runpy, sys
sys.path[0:1 if sys.path[0] == "" else 0] = [sys.argv.pop(1)]
name = sys.argv.pop(1)
runpy.run_module(name, {"_module_fqn": name, "_modlib_path": sys.path[0]}, "__main__", True)
' "$quorate_workspace" "$quorate_python_name" "$quorate_workspace/arguments" </dev/null
fi
