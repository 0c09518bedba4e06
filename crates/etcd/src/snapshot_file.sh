# shellcheck shell=sh disable=SC2154
# Reads a snapshot or a member's database on a host. A call of one of these functions follows. Given: path.

set -e

# Prints the database that the path means, then the export of v2 keys beside it, if there is one.
# The path may be a data directory, or a member directory that was set aside.
locate() {
    for file in "$path" "${path%/}/snap/db" "${path%/}/member/snap/db"; do
        [ -f "$file" ] || continue
        printf '%s\n' "$file"
        [ ! -f "$file.v2.json" ] || printf '%s\n' "$file.v2.json"
        return 0
    done
    printf '%s is no file, and no directory with a database in it\n' "$path" >&2
    exit 1
}

# A copy of a database that etcd is writing to could mix two transactions.
send() {
    before=$(stat -L -c '%i %s %y' -- "$path")
    cat -- "$path"
    [ "$(stat -L -c '%i %s %y' -- "$path")" != "$before" ] || return 0
    printf '%s changed while it was read; stop etcd there, or save a snapshot from it\n' "$path" >&2
    exit 1
}
