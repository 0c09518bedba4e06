# shellcheck shell=sh
# Sets a file's times, and prints a line if any differed.
# Arguments: path; "recurse" or ""; "check" or ""; then for each time, a or m, and "now" or what `date -d` takes.
path=$1 check=$3
if [ -n "$2" ]; then depth=1000000; else depth=0; fi
shift 3
while [ $# -gt 0 ]; do
    if [ "$2" = now ]; then
        echo differs
        [ -n "$check" ] || find -H "$path" -maxdepth "$depth" -exec touch -c "-$1" -- {} + || exit
    else
        wanted=$(date -d "$2" +%s) || exit
        if [ "$1" = a ]; then format=%.9X; else format=%.9Y; fi
        if find -H "$path" -maxdepth "$depth" -exec stat -Lc "$format" -- {} + | grep -qvx "${wanted}[.,]0*"; then
            echo differs
            [ -n "$check" ] || find -H "$path" -maxdepth "$depth" -exec touch -c "-$1" -d "@$wanted" -- {} + || exit
        fi
    fi
    shift 2
done
