# shellcheck shell=sh disable=SC2154
# Saves one snapshot of this host's member, and deletes the oldest beyond `keep`.
# Given: directory, data, keep, etcdctl, and its flags as arguments. For a container also from_image and shared.

umask 077
export ETCDCTL_API=3
# shellcheck disable=SC2034 # exec_program reads it
variables=ETCDCTL_API=3

skip() {
    echo "no snapshot was saved: $1" >&2
    exit 1
}

ctl() {
    if [ -n "${from_image-}" ]; then
        # A name of its own, so that it is never taken for a leftover of a change that is under way.
        # shellcheck disable=SC2034 # exec_program reads it
        (container=quorate-snapshot-$$ && exec_program "$etcdctl" "$@")
    elif [ -x "$etcdctl" ]; then
        "$etcdctl" "$@"
    else
        etcdctl "$@"
    fi
}

mkdir -p -- "$directory" || exit
rm -f -- "$directory"/scheduled-*.new "$directory"/scheduled-*.part

# After the snapshot, etcd must still have room for a copy of its store and for two log files. In kilobytes.
size=$(du -kL -- "$data/member/snap/db" | cut -f 1)
[ -n "$size" ] || skip 'this host holds no database'
free=$(df -Pk -- "$directory" | awk 'NR == 2 { print $4 }')
needed=$((size + 16384))
[ "$(stat -L -c %d -- "$directory")" != "$(stat -L -c %d -- "$data/member/snap")" ] || needed=$((2 * size + 131072))
[ "${free:-0}" -ge "$needed" ] || skip "$directory has $free kB free, and needs $needed"

# A member that is cut off would save old data under a new date.
ctl "$@" get quorate-health >/dev/null || skip 'the member could not serve a read'

file=$directory/scheduled-$(date -u +%Y%m%dT%H%M%SZ).db
ctl "$@" snapshot save "$file.new" >/dev/null || skip 'etcdctl failed'
chmod 600 -- "$file.new" && mv -f -- "$file.new" "$file" || exit
sync -- "$file" "$directory" 2>/dev/null || sync

set -- "$directory"/scheduled-*.db
while [ $# -gt "$keep" ]; do
    rm -f -- "$1"
    shift
done
echo "saved $file"
