# shellcheck shell=sh disable=SC2154
# Holds this host's lock for as long as lines keep coming on stdin.
# Given: run_dir, token, holder, and service, which tells members on one machine apart. If `waits` is empty, it takes the
# lock at once or says "busy". Otherwise it says "ready", and waits for the lock when it is told to.

mkdir -p -- "$run_dir" || exit
umask 077
exec 9>>"$run_dir/lock"
command -v flock >/dev/null || { echo "broken flock is not installed"; exit; }
foreground=
timeout --foreground 1 true 2>/dev/null && foreground=--foreground

wait_for() {
    tries=0
    until flock -n "$@"; do
        [ -n "$waits" ] || { echo busy; exit; }
        tries=$((tries + 1))
        [ "$tries" -le 100 ] || return
        sleep 0.1
    done
}

refuse() {
    { read -r other && read -r who; } 2>/dev/null <"$run_dir/holder"
    if [ "$other" != "$token" ]; then
        echo "held ${who:-an earlier run}"
    elif grep -qxF -- "service $service" "$run_dir/holder"; then
        echo twice
    else
        printf 'service %s\n' "$service" >>"$run_dir/holder" && echo locked
    fi
    exit
}

[ -z "$waits" ] || { echo ready && read -r _; } || exit
flock -n 9 || { grep -qsx -- "$token" "$run_dir/holder" && refuse; wait_for 9; } || refuse
# A step of a run that died may still be under way.
wait_for "$run_dir/step" true || refuse
printf '%s\n%s\nservice %s\n' "$token" "$holder" "$service" >"$run_dir/holder"
echo locked
# shellcheck disable=SC2086
while beat=$(timeout $foreground 30 head -n 1 9>&-); do [ -n "$beat" ] || exit; done

# The run is silent, and sshd may take hours to give it up. A step that waits for its input would keep the next run out
# for that long. Such a step's processes have the step file on descriptor 7. Any other step is left to finish.
set --
for file in /proc/[0-9]*/fd/7; do
    pid=${file#/proc/}
    # shellcheck disable=SC3013 # every shell that Linux ships has -ef
    [ ! "$file" -ef "$run_dir/step" ] || set -- "$@" "${pid%%/*}"
done
[ $# = 0 ] || kill "$@"
