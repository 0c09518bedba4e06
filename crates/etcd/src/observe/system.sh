# shellcheck shell=sh disable=SC2154
# Prints facts about this host, one a line, then its hosts file. Changes nothing.
# Given: data, wal, state, user, hosts_file; and config_file and pid, which may be empty.

# say_free FACT PATH, in kilobytes
say_free() {
    place=$2
    while [ ! -e "$place/" ] && [ "$place" != "${place%/*}" ]; do place=${place%/*}; done
    before=
    for word in $(df -Pk -- "$place/" 2>/dev/null); do
        case $word in *[0-9]%) break ;; esac
        before=$word
    done
    echo "$1 $before"
}

read -r hostname </proc/sys/kernel/hostname
read -r boot </proc/sys/kernel/random/boot_id
echo "hostname $hostname"
echo "boot $boot"
echo "clock $(date +%s.%N)"
echo "nonce $boot $(stat -c '%i %y' -- "$data" 2>/dev/null)"
if command -v ip >/dev/null; then
    while read -r _ _ _ address _; do echo "address ${address%/*}"; done <<END
$(ip -o addr show)
END
    # Only asks the routing table; nothing is sent.
    route=$(ip -o route get 192.0.2.1 2>/dev/null)
    route=${route#* src }
    echo "default ${route%% *}"
else
    for address in $(hostname -I 2>/dev/null); do echo "address $address"; done
fi

for path in "$data/member" "$data/proxy" "$wal"; do
    [ -e "$path" ] && echo "leftovers $path"
done
# A swap is pending if some of the staged copy has yet to move in, and the old data is no longer whole.
staging=$data/quorate-staging
if [ -e "$staging/swapping" ] && { [ -d "$staging/member" ] || [ -d "$wal.quorate-staging" ]; }; then
    [ -d "$data/member/snap" ] && [ -d "$wal" ] && [ -d "$staging/member/snap" ] &&
        [ ! -e "$staging/member-cleared" ] && [ ! -e "$staging/wal-cleared" ] &&
        [ ! -e "$data/member/quorate-moving" ] && [ ! -e "$wal/quorate-moving" ] || echo "swapping yes"
fi
find -H "$data/member" "$wal" ! -user "$user" -printf 'misowned %p\n' -quit 2>/dev/null
find -H "$data" -maxdepth 0 ! -user "$user" -printf 'misowned %p\n' 2>/dev/null
if [ -n "$config_file" ] && [ -n "$pid" ] && written=$(stat -L -c %Y -- "$config_file" 2>/dev/null) &&
    ticks=$(sed 's/.*) //' "/proc/$pid/stat" 2>/dev/null | cut -d ' ' -f 20) && [ -n "$ticks" ]; then
    started=$(($(sed -n 's/^btime //p' /proc/stat) + ticks / $(getconf CLK_TCK)))
    # Both parts of that are rounded down, and a start script may write the file just before it runs etcd.
    [ "$written" -le $((started + 2)) ] || echo 'newer-config yes'
fi
size=$(du -skH -- "$data/member" 2>/dev/null)
echo "data ${size%%[!0-9]*}"
say_free free-data "$data"
say_free free-backups "$state"
say_free free-settings /etc
[ ! -d "$state/backups" ] || stat -c 'backup %Y %s %n' -- "$state"/backups/*.db 2>/dev/null
if [ -f "$state/snapshot.sh" ]; then
    echo "schedule $(stat -c %Y -- "$state/snapshot.sh") $(sed -n 's/^# schedule: //p' "$state/snapshot.sh")"
fi
for path in "$data"/member.quorate-* "$data"/member/quorate-[0-9]*; do
    [ -d "$path" ] && printf 'aside %s\n' "$path"
done
for path in "$data"/member/snap/db "$data"/member.quorate-*/snap/db "$data"/member/quorate-[0-9]*/snap/db; do
    [ -s "$path" ] && printf 'database %s\n' "$path"
done
for path in "$state"/notes/*.json; do
    [ -f "$path" ] || continue
    IFS= read -r note <"$path"
    printf 'note %s %s\n' "${path##*/}" "$note"
done
echo
[ ! -e "$hosts_file" ] || cat -- "$hosts_file"
