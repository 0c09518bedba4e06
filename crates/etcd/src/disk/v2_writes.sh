# shellcheck shell=sh disable=SC2154
# Prints "none" if no request in the log writes a v2 key, user or role. Given: wal, the log's directory.

# A request has its method, then byte 0x1a, the length of its path, and the path. Keys are under /1, and users under /2.
# A v3 value may match too, which costs only time.
search() {
    LC_ALL=C grep -qazE -e "(PUT|POST|DELETE)$(printf '\032').{1,3}/[12]" -- "$@"
}

# Not every grep can search bytes.
printf '\000\377PUT\032\n/1' | search || exit 0
search "$wal"/*.wal
[ $? != 1 ] || echo none
