# shellcheck shell=sh disable=SC2154
# Given: notes, the directory. Calls of `write NAME LINE` follow.

set -e
umask 077
mkdir -p -- "$notes"

# dd syncs one file, where sync in older coreutils would sync every disk.
write() {
    printf '%s\n' "$2" | dd of="$notes/$1.part" conv=fsync 2>/dev/null || { echo "cannot write $notes/$1" >&2; exit 1; }
    mv -f -- "$notes/$1.part" "$notes/$1"
}
