# shellcheck shell=sh disable=SC2154
# Keeps each version of a program beside it, as PATH.quorate-VERSION. A call of one of these functions follows.
# Given: version.

set -e

receive() {
    (umask 022 && mkdir -p -- "${1%/*}")
    stage "$1.quorate-$version" .part
}

# Takes the program and its size. This is a step of its own, so that the sender can check what it sent first.
keep() {
    new=$1.quorate-$version
    [ "$(stat -c %s -- "$new.part")" = "$2" ] || { echo "$new.part was cut short" >&2; exit 1; }
    chmod 755 -- "$new.part"
    [ ! -e "$1" ] || chcon --reference="$1" -- "$new.part" 2>/dev/null || :
    commit "$new" .part
}

# Takes the version that is current, then the programs, with etcd itself last. A tool may be missing from either version.
switch() {
    current=$1
    shift
    for etcd; do :; done
    [ -e "$etcd.quorate-$version" ] || { echo "there is no $etcd.quorate-$version" >&2; exit 1; }
    for path; do
        [ -e "$path.quorate-$version" ] || continue
        if [ -e "$path" ] && [ ! -e "$path.quorate-$current" ]; then
            cp -a -- "$path" "$path.quorate-part"
            sync -- "$path.quorate-part" 2>/dev/null || sync
            mv -fT -- "$path.quorate-part" "$path.quorate-$current"
        fi
        cp -a --remove-destination -- "$path.quorate-$version" "$path.quorate-part"
        sync -- "$path.quorate-part" 2>/dev/null || sync
        mv -fT -- "$path.quorate-part" "$path"
        sync_directory "${path%/*}"
    done
}

# Takes the user and the data directory.
make_user() {
    PATH=$PATH:/usr/sbin:/sbin
    id -u -- "$1" >/dev/null 2>&1 || useradd --system --user-group --no-create-home --home-dir "$2" --shell /bin/false -- "$1"
    [ -d "$2" ] || install -d -m 700 -o "$1" -- "$2"
}
