# shellcheck shell=sh
# Relays our three streams through named pipes, for a command that another channel starts on a terminal.
directory=$(mktemp -d) || directory=$(mktemp -d /dev/shm/quorate.XXXXXX) || exit
mkfifo -m 600 "$directory/0" "$directory/1" "$directory/2" || exit
printf '%s\n' "$directory"
cat "$directory/1" &
cat "$directory/2" >&2 &
exec cat >"$directory/0" 2>/dev/null
