# shellcheck shell=sh disable=SC2154
# Reads and replaces the raft snapshot of a staged restore. A call of one of these functions follows. Given: directory.

set -e
set -- "$directory"/*.snap
file=$1
[ -f "$file" ] || { echo "the restore tool wrote no raft snapshot, so v2 authentication cannot be kept" >&2; exit 1; }

send() {
    cat -- "$file"
}

# Takes the expected size, since the input also ends if the sender dies.
receive() {
    umask 077
    stage "$file" .part
    [ "$(stat -c %s -- "$file.part")" = "$1" ] || { echo "$file.part was cut short" >&2; exit 1; }
    commit "$file" .part
}
