# shellcheck shell=sh disable=SC2154
# Writes notes on a host. Given: notes, the directory. Calls of `write NAME LINE` follow.

set -e
umask 077
mkdir -p -- "$notes"

write() {
    printf '%s\n' "$2" | stage "$notes/$1" .part || exit
    commit "$notes/$1" .part
}
