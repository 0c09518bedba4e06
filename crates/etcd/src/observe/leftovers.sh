# shellcheck shell=sh disable=SC2154
# Prints "KIND TIME SIZE PATH" and a NUL for each thing that quorate has left here. Changes nothing.
# Given: data, wal and state; binary, which may be empty; and files, one a line.
# Only names that quorate itself makes are matched, since the operator may delete whatever is listed.

stamp='2[0-9][0-9][0-9][01][0-9][0-3][0-9]T[0-9]*Z*'
newline='
'
in_use=$newline$(readlink -m -- "$data/member/snap" "$wal" "${binary:-/}" | sed 's|$|/|')

# report KIND PATH...
report() {
    kind=$1
    shift
    for path; do
        [ -e "$path" ] || continue
        # Somebody may have put it back into use, with a link.
        real=$(readlink -m -- "$path")
        case $in_use in *"$newline$real/"*) continue ;; esac
        # Moving data aside, or copying a file with its times, changes only the time of the inode.
        format=%Z
        [ "$kind" != backup ] || format=%Y
        size=$(du -sk -- "$path")
        printf '%s %s %s %s\0' "$kind" "$(stat -c "$format" -- "$path")" "$((${size%%[!0-9]*} * 1024))" "$path"
    done
}

# shellcheck disable=SC2086 # the stamp is a pattern
for place in "$data/member" "$data/proxy" "$wal"; do
    report data "$place".quorate-$stamp "$place"/quorate-$stamp
done
report backup "$state"/backups/auto-* "$state"/backups/scheduled-* "$state"/backups/before-*
if [ -n "$binary" ]; then
    for program in "$binary" "${binary%/*}/etcdctl" "${binary%/*}/etcdutl"; do
        report program "$program".quorate-[0-9]*.[0-9]*.[0-9]* "$program.quorate-replaced"
    done
fi
printf '%s\n' "$files" | while IFS= read -r file; do
    file=$(readlink -m -- "$file")
    # shellcheck disable=SC2086
    report file "${file%/*}/.${file##*/}".quorate-$stamp "$file".quorate-$stamp
done
