# shellcheck shell=sh disable=SC2154,SC2034
# Runs etcd with --force-new-cluster on a staged copy, on loopback, until a line comes on stdin or stdin ends. Prints
# its client port, and a second line once it has exited.
# Given: program, name, data, wal, ca and pair (PEM files), quota, snapshot_count, max_learners, v2_deprecation, arch,
# and the runtime's functions.

port=$((20000 + $$ % 5000 * 2))
while grep -qsE ":($(printf '%04X|%04X' "$port" $((port + 1)))) " /proc/net/tcp /proc/net/tcp6; do port=$((port + 2)); done
client=https://127.0.0.1:$port
peer=https://127.0.0.1:$((port + 1))

exec 3<&0
# The optional settings are variables, because a version that lacks one ignores the variable but refuses the flag.
variables=$(printf '%s\n' ${arch:+"ETCD_UNSUPPORTED_ARCH=$arch"} ${quota:+"ETCD_QUOTA_BACKEND_BYTES=$quota"} \
    ${snapshot_count:+"ETCD_SNAPSHOT_COUNT=$snapshot_count"} \
    ${max_learners:+"ETCD_MAX_LEARNERS=$max_learners"} ${v2_deprecation:+"ETCD_V2_DEPRECATION=$v2_deprecation"})
case $wal in "$data"/*) shared=$data ;; *) shared=$(printf '%s\n' "$data" "$wal") ;; esac
exec_program "$program" --force-new-cluster --name="$name" --data-dir="$data" --wal-dir="$wal" \
    --listen-client-urls="$client" --advertise-client-urls="$client" \
    --client-cert-auth --trusted-ca-file="$ca" --cert-file="$pair" --key-file="$pair" \
    --listen-peer-urls="$peer" --initial-advertise-peer-urls="$peer" --initial-cluster="$name=$peer" \
    --peer-client-cert-auth --peer-trusted-ca-file="$ca" --peer-cert-file="$pair" --peer-key-file="$pair" \
    --heartbeat-interval=20 --election-timeout=200 </dev/null >"$data/log" 2>&1 3<&- &
etcd=$!
{ read -r _ <&3; stop_program "$etcd"; } >/dev/null 2>&1 &
watcher=$!
echo "$port"
wait "$etcd"
kill "$watcher" 2>/dev/null
rm -f -- "$ca" "$pair"
echo gone
