# shellcheck shell=sh disable=SC2154,SC2034
# Runs the one-off etcd that the arguments give, on free ports of loopback, until a line comes on stdin or stdin ends.
# Prints its client port, and a second line once it has exited.
# Given: name, data, wal, ca and pair (PEM files), variables, the runtime's functions, and the lock's quorate_run.

port=$((20000 + $$ % 5000 * 2))
while grep -qsE ":($(printf '%04X|%04X' "$port" $((port + 1)))) " /proc/net/tcp /proc/net/tcp6; do port=$((port + 2)); done
client=https://127.0.0.1:$port
peer=https://127.0.0.1:$((port + 1))

exec 3<&0
case $wal in "$data"/*) shared=$data ;; *) shared=$(printf '%s\n' "$data" "$wal") ;; esac
exec_program "$@" --listen-client-urls="$client" --advertise-client-urls="$client" --listen-peer-urls="$peer" \
    --initial-advertise-peer-urls="$peer" --initial-cluster="$name=$peer" </dev/null >"$data/log" 2>&1 3<&- &
etcd=$!
# Descriptor 7 lets lock.sh end this wait if the run falls silent.
{ (read -r _) <&3 7<"$quorate_run/step"; stop_program "$etcd"; } >/dev/null 2>&1 &
watcher=$!
echo "$port"
wait "$etcd"
kill "$watcher" 2>/dev/null
rm -f -- "$ca" "$pair"
echo gone
