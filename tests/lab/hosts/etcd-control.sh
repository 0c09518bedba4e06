#!/bin/sh
# An init script for a host without systemd. It lives in ROOT/usr/local/bin, and ROOT is empty on a real host.
set -eu
root=${0%/usr/local/bin/*}
pid_file=$root/run/etcd.pid

running() {
    grep -qsF "$root/usr/bin/etcd" "/proc/$(cat "$pid_file" 2>/dev/null || echo none)/cmdline"
}

case $1 in
start)
    ! running || exit 0
    set -a
    # shellcheck source=/dev/null
    . "$root/etc/etcd/etcd.env"
    set -- "$root/usr/bin/etcd"
    [ -n "$root" ] || set -- setpriv --reuid etcd --regid etcd --clear-groups "$@"
    setsid "$@" </dev/null >>"$root/var/log/etcd.log" 2>&1 &
    echo $! >"$pid_file"
    ;;
stop)
    ! running || kill "$(cat "$pid_file")"
    while running; do sleep 0.1; done
    rm -f "$pid_file"
    ;;
status) running ;;
esac
