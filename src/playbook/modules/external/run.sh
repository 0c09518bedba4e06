# shellcheck shell=sh disable=SC2154 # workspace.sh comes first.
# Runs the module that arrives on standard input.
# Arguments: its parameters; its Python name if it comes as an archive; then its interpreter, if it has one.
printf %s "$1" >"$quorate_workspace/arguments" || exit
quorate_python_name=$2
shift 2

if [ "${1-}" = quorate-find-python ]; then
    shift
    quorate_python=$(command -v python3 || command -v /usr/libexec/platform-python || command -v python || command -v python2)
    set -- "${quorate_python:-python3}" "$@"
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
