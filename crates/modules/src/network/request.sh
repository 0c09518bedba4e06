# shellcheck shell=sh disable=SC2154 # workspace.sh comes first.
# Makes one HTTP request. Its settings go through a file, so that no password is among a process's arguments.
# Arguments: curl's configuration; "yes" if standard input is the body; where the answer goes, or "" to print it.
if ! command -v curl >/dev/null; then
    echo "this task needs curl on the host" >&2
    exit 1
fi
printf %s "$1" >"$quorate_workspace/settings" || exit
quorate_answer=${3:-$quorate_workspace/answer} quorate_kept=$3
: >"$quorate_answer" || exit
if [ -n "$2" ]; then
    cat >"$quorate_workspace/body" || exit
    set -- --data-binary "@$quorate_workspace/body"
else
    set --
fi
printf '\0summary\0'
curl -q --config "$quorate_workspace/settings" --silent --show-error --globoff "$@" \
    --dump-header "$quorate_workspace/headers" --output "$quorate_answer" \
    --write-out '%{http_code} %{url_effective}'
printf '\0exit\0%s\0headers\0' "$?"
[ ! -f "$quorate_workspace/headers" ] || cat -- "$quorate_workspace/headers"
if [ -z "$quorate_kept" ]; then
    printf '\0content\0'
    cat -- "$quorate_answer"
fi
