# shellcheck shell=sh disable=SC2154
# Writes stdin to a new file for the service's user. Given: path, mode, user, group, stamp.

set -e
(umask 022 && mkdir -p -- "${path%/*}")
umask 077
dd of="$path.quorate-part" conv=fsync 2>/dev/null || { echo "cannot write $path" >&2; exit 1; }
chown "$user:$group" -- "$path.quorate-part"
chmod "$mode" -- "$path.quorate-part"
[ ! -e "$path" ] || mv -T -- "$path" "$path.quorate-$stamp"
mv -T -- "$path.quorate-part" "$path"
