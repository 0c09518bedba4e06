# shellcheck shell=sh
# Decides whether a command runs, and prints the verdict as one line. Ends the script unless it is to run.
# Arguments: chdir, creates, removes, the program if it must exist. The names are unusual since the command
# inherits any variable that the task exported.
quorate_stop() {
    printf '%s\n' "$1"
    exit 0
}
quorate_matches() {
    IFS=
    # shellcheck disable=SC2086 # a pattern, which the empty IFS keeps whole
    set -- $1
    unset IFS
    [ -e "$1" ] || [ -L "$1" ]
}
quorate_find_program() {
    case $1 in
    */*)
        [ -e "$1" ] || quorate_stop missing
        if [ -d "$1" ] || [ ! -x "$1" ]; then quorate_stop denied; fi
        return
        ;;
    esac
    # Not `command -v`, which would take a builtin for a program.
    set -- "$1" "$PATH:"
    while [ -n "$2" ]; do
        quorate_directory=${2%%:*}
        if [ -f "${quorate_directory:-.}/$1" ] && [ -x "${quorate_directory:-.}/$1" ]; then return; fi
        set -- "$1" "${2#*:}"
    done
    quorate_stop missing
}
case $1 in
'') ;;
/*) cd -P -- "$1" || quorate_stop chdir ;;
*) cd -P -- "./$1" || quorate_stop chdir ;;
esac
if [ -n "$2" ] && quorate_matches "$2"; then quorate_stop creates; fi
if [ -n "$3" ] && ! quorate_matches "$3"; then quorate_stop removes; fi
[ -z "$4" ] || quorate_find_program "$4"
echo run
