# shellcheck shell=sh disable=SC2154
# Runs etcd with --force-new-cluster on a staged copy, on loopback, until a line comes on stdin or stdin ends.
# Prints its client port, and a second line once it has gone. Given: binary, name, data, wal, quota.

port=$((20000 + $$ % 5000 * 2))
while grep -qsE ":($(printf '%04X|%04X' "$port" $((port + 1)))) " /proc/net/tcp /proc/net/tcp6; do port=$((port + 2)); done
client=http://127.0.0.1:$port
peer=http://127.0.0.1:$((port + 1))

exec 3<&0
env -i "$binary" --force-new-cluster --name="$name" --data-dir="$data" --wal-dir="$wal" ${quota:+"--quota-backend-bytes=$quota"} \
    --listen-client-urls="$client" --advertise-client-urls="$client" \
    --listen-peer-urls="$peer" --initial-advertise-peer-urls="$peer" --initial-cluster="$name=$peer" \
    --heartbeat-interval=20 --election-timeout=200 </dev/null >"$data/log" 2>&1 3<&- &
etcd=$!
{ read -r _ <&3; kill "$etcd"; } >/dev/null 2>&1 &
watcher=$!
echo "$port"
wait "$etcd"
kill "$watcher" 2>/dev/null
echo gone
