# shellcheck shell=sh disable=SC2154
# Follows data.sh in a helper pod, which has BusyBox and runs as etcd's user if the pod's spec names one.

copy() {
    cp -a "$@"
}

# give PATH...: needed only where the image chooses etcd's user, since the helper is then root.
give() {
    [ "$(id -u)" = 0 ] && [ "$user" != root ] || return 0
    for path in "$@"; do
        [ ! -e "$path" ] || [ "$(stat -L -c %u -- "$path")" = "$user" ] || chown -RH "$user:$group" -- "$path"
    done
}

own() {
    [ -d "$data" ] || (umask 077 && mkdir -p -- "$data")
    give "$data" "$data/member" "$wal"
}

own_staging() {
    give "$staging" ${staged_wal:+"$staged_wal"}
}
