# shellcheck shell=sh
# Runs a command. If a signal ends it, this adds a mark to its stderr.
# The status does not tell `exit 143` from SIGTERM. Only the notice that the waiting shell prints does.
quorate_run() {
    {
        (exec "$@" >&3 2>&4 3>&- 4>&-)
        echo "$?"
    } 2>&1 | {
        quorate_lines=0 quorate_status=1
        while read -r quorate_line; do quorate_lines=$((quorate_lines + 1)) quorate_status=$quorate_line; done
        [ "$quorate_lines" -lt 2 ] || [ "$quorate_status" -le 128 ] || printf '\0signal' >&2
        exit "$quorate_status"
    }
} 3>&1 4>&2
