# shellcheck shell=sh
# Read once by every shell that stays open. Only builtins are used, so that a script costs one fork.

# Ends a script's output on both streams. Arguments: its status, and the marker in two halves.
quorate_finish() {
    quorate_find_strays
    printf '%s%s' "$2" "$3" >&2
    printf '%s%s%s %s\n' "$2" "$3" "$1" "$quorate_state"
}

# A process that outlives its script and still holds our streams could write into a later script's output, so such
# a shell is not used again. Only the process IDs given out since the last script need a look.
quorate_find_strays() {
    quorate_state=clean quorate_pid=$quorate_newest
    quorate_note_newest
    if [ "$quorate_newest" -lt "$quorate_pid" ] || [ $((quorate_newest - quorate_pid)) -gt 5000 ]; then
        quorate_state=unknown
        return
    fi
    while [ "$quorate_pid" -lt "$quorate_newest" ]; do
        quorate_pid=$((quorate_pid + 1))
        [ -d "/proc/$quorate_pid" ] || continue
        for quorate_file in "/proc/$quorate_pid/fd/1" "/proc/$quorate_pid/fd/2"; do
            # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef
            if [ "$quorate_file" -ef "/proc/$$/fd/1" ] || [ "$quorate_file" -ef "/proc/$$/fd/2" ]; then
                quorate_state=shared
            fi
        done
    done
}

quorate_note_newest() {
    quorate_newest=0
    [ ! -r /proc/loadavg ] || read -r _ _ _ _ quorate_newest _ </proc/loadavg
}

# Says whether input may be sent.
quorate_invite() {
    [ -n "${quorate_has_dd-}" ] || dd count=0 iflag=fullblock </dev/null 2>/dev/null || { echo no; return 1; }
    quorate_has_dd=1 quorate_fed=
    trap quorate_fed=1 USR1
    echo yes
}

# Ends the shell unless all input was taken, since it would read the rest as commands. Keeps the status.
quorate_confirm_fed() {
    [ -n "$quorate_fed" ] || exit
    return "$1"
}

# Copies blocks, each after a line with its size, until size 0. Input that is cut short must not look complete, so
# the script is then killed before its stdin ends.
quorate_feed() {
    while read -r quorate_size; do
        [ "$quorate_size" != 0 ] || { kill -USR1 $$; return; }
        # SIGPIPE, from a script that has stopped reading, comes after the whole block was taken.
        dd bs="$quorate_size" count=1 iflag=fullblock 2>/dev/null || [ $? = 141 ] || break
    done
    # TERM comes first, so that the script can remove what it has half written.
    quorate_find_below $$
    # shellcheck disable=SC2086 # a list of numbers
    { kill -TERM $quorate_doomed; sleep 1; kill -KILL $quorate_doomed; } 2>/dev/null
    quorate_kill_below $$
}

quorate_kill_below() {
    quorate_find_below "$1"
    # shellcheck disable=SC2086 # a list of numbers
    kill -KILL $quorate_doomed
} 2>/dev/null

# Sets quorate_doomed to the descendants of a process, parents first, except the caller.
quorate_find_below() {
    read -r quorate_self _ </proc/self/stat
    quorate_parents=" $1 " quorate_doomed=
    while [ "$quorate_parents" != " " ]; do
        quorate_children=" "
        for quorate_file in /proc/[0-9]*/stat; do
            read -r quorate_line <"$quorate_file" || continue
            quorate_pid=${quorate_line%% *} quorate_line=${quorate_line##*) ? }
            case $quorate_parents in *" ${quorate_line%% *} "*)
                [ "$quorate_pid" = "$quorate_self" ] || quorate_children="$quorate_children$quorate_pid "
            esac
        done
        quorate_parents=$quorate_children quorate_doomed=$quorate_doomed$quorate_children
    done
} 2>/dev/null

# After sudo to another user, the login's home may be closed to us.
[ -r . ] || cd 2>/dev/null || cd / || exit
quorate_note_newest
