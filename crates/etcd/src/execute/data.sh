# shellcheck shell=sh disable=SC2154
# Moves, copies and swaps a stopped member's data directory. A call of one of these functions follows.
# Given: data, wal, user, group, stamp. Only quorate's own staged copies are ever deleted.

set -e
staging=$data/quorate-staging
case $wal in
"$data"/member/*) staged_wal= ;;
*) staged_wal=$wal.quorate-staging ;;
esac

# flush [PATH]: by default, the file systems of the data and of a log that is kept elsewhere.
flush() {
    [ $# -gt 0 ] || set -- "$data" ${staged_wal:+"${wal%/*}/"}
    sync -f -- "$@" 2>/dev/null || sync
}

# Log files are mostly preallocated space.
copy() {
    cp -a --reflink=auto --sparse=always "$@"
}

# A mount point or a symlink is not renamed. Its contents are moved to a directory inside it.
stays_put() {
    [ -L "$1" ] || [ "$(stat -c %d -- "$1")" != "$(stat -c %d -- "$1/..")" ] || mountpoint -q -- "$1" 2>/dev/null
}

move_aside() {
    [ -e "$1" ] || return 0
    if stays_put "$1"; then aside=$1/quorate-$stamp; else aside=$1.quorate-$stamp; fi
    while [ -e "$aside" ]; do aside=$aside+; done
    if stays_put "$1"; then
        # The directory gets its final name last, so that an interrupted run does not split the data in two.
        moving=$1/quorate-moving
        mkdir -p -- "$moving"
        # The log goes first, since the guard lets etcd start for as long as there is one.
        [ ! -d "$1/wal" ] || mv -T -- "$1/wal" "$moving/wal"
        find -H "$1" -mindepth 1 -maxdepth 1 ! -name 'quorate-*' ! -name lost+found -exec mv -t "$moving" -- {} +
        if rmdir -- "$moving" 2>/dev/null; then return 0; fi
        mv -T -- "$moving" "$aside"
    else
        mv -T -- "$1" "$aside"
    fi
    printf '%s\n' "$aside"
}

# make_room STAGED PLACE NAME: moves aside what is at PLACE, once.
make_room() {
    if [ ! -d "$1" ] || [ -e "$staging/$3-cleared" ]; then return 0; fi
    if [ -e "$2" ] && stays_put "$2"; then
        # The target may be on another file system. The copy is made first, so that the rest is only renames.
        rm -rf -- "$2/quorate-staging"
        cp -al -- "$1" "$2/quorate-staging" 2>/dev/null || {
            rm -rf -- "$2/quorate-staging"
            copy -- "$1" "$2/quorate-staging"
        }
        flush "$2"
        # Format 1 moved `snap` in first, without a copy. If such a swap was interrupted, what it moved in stays.
        if [ "$3" != member ] || [ -d "$1/snap" ]; then move_aside "$2"; fi
        flush "$2"
    else
        move_aside "$2"
    fi
    : >"$staging/$3-cleared"
    flush
}

# move_in STAGED PLACE
move_in() {
    [ -d "$1" ] || return 0
    if [ -d "$2/quorate-staging" ]; then
        for entry in "$2"/quorate-staging/*; do
            [ ! -e "$entry" ] || mv -t "$2" -- "$entry"
        done
        flush "$2"
        mv -T -- "$1" "$1.done"
        rmdir -- "$2/quorate-staging"
    else
        # A failed start may have created the directory again since the old data was moved aside.
        move_aside "$2"
        mv -T -- "$1" "$2"
    fi
}

discard_staging() {
    # These are removed first, so that half a copy is never taken for a whole one.
    rm -f -- "$staging/ready" "$staging/swapping"
    rm -rf -- "$staging" ${staged_wal:+"$staged_wal" "$staged_wal.done"}
}

set_aside() {
    discard_staging
    [ -z "$staged_wal" ] || move_aside "$wal"
    move_aside "$data/member"
    move_aside "$data/proxy"
    [ ! -d "$data" ] || flush
}

own() {
    if [ ! -d "$data" ]; then
        mkdir -p -- "$data"
        chmod 700 -- "$data"
    fi
    find -H "$data" -maxdepth 0 ! -user "$user" -exec chown "$user:$group" -- {} +
    for path in "$data/member" ${staged_wal:+"$wal"}; do
        [ ! -d "$path" ] || find -H "$path" -ignore_readdir_race ! -user "$user" -exec chown -h "$user:$group" -- {} +
    done
}

begin_staging() {
    discard_staging
    [ -d "$data" ] || own
    mkdir -m 700 -- "$staging"
}

stage_copy() {
    begin_staging
    mkdir -m 700 -- "$staging/member"
    copy -H -- "$data/member/snap" "$staging/member/snap"
    to=${staged_wal:-$staging/member/wal}
    mkdir -m 700 -- "$to"
    copy -- "$wal"/*.wal "$to"
}

receive_snapshot() {
    begin_staging
    (umask 077 && cat >"$staging/snapshot.db")
}

# Takes the tool and its flags. Needs the runtime's functions.
stage_snapshot() {
    tool=$1
    shift
    # shellcheck disable=SC2034 # exec_program reads them
    variables=ETCDCTL_API=3 shared=$staging
    (exec_program "$tool" snapshot restore "$staging/snapshot.db" --data-dir "$staging/restored" "$@") >&2
    seal_restored
}

seal_restored() {
    rm -- "$staging/snapshot.db"
    mv -T -- "$staging/restored/member" "$staging/member"
    [ -z "$staged_wal" ] || mv -T -- "$staging/member/wal" "$staged_wal"
    seal
}

seal() {
    flush
    : >"$staging/ready"
}

# Can be run again after a power cut at any point.
swap() {
    [ -e "$staging/ready" ] || { echo "there is no staged copy in $staging" >&2; exit 1; }
    : >"$staging/swapping"
    flush
    # The old log leaves first and the new one arrives last, so that etcd cannot start on a mixture.
    [ -z "$staged_wal" ] || make_room "$staged_wal" "$wal" wal
    make_room "$staging/member" "$data/member" member
    move_in "$staging/member" "$data/member"
    [ -z "$staged_wal" ] || move_in "$staged_wal" "$wal"
    move_aside "$data/proxy"
    flush
    discard_staging
}
