# shellcheck shell=sh disable=SC2154
# Writes stdin to a new file for the service's user. Given: path, mode, user, group, stamp.

set -e
(umask 022 && mkdir -p -- "${path%/*}")
umask 077
stage "$path" .quorate-part
chown "$user:$group" -- "$path.quorate-part"
chmod "$mode" -- "$path.quorate-part"
[ ! -e "$path" ] || mv -T -- "$path" "$path.quorate-$stamp"
mv -T -- "$path.quorate-part" "$path"
sync_directory "${path%/*}"
