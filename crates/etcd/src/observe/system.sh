# shellcheck shell=sh disable=SC2154
# Prints facts about this host, one a line, then its hosts file. Changes nothing.
# Given: data, wal, state, user, hosts_file; and config_file, pid and ssh_address, which may be empty.

# Sets `place` to a path, or to the nearest directory above it that exists.
find_place() {
    place=$1
    while [ ! -e "$place/" ] && [ "$place" != "${place%/*}" ]; do place=${place%/*}; done
    place=$place/
}

read -r hostname </proc/sys/kernel/hostname
read -r boot </proc/sys/kernel/random/boot_id
printf 'hostname %s\nboot %s\n' "$hostname" "$boot"
# Only the clock of a member, or of a host with a timer, is compared with anything.
if [ -n "$pid" ] || [ -e "$data/member" ] || [ -e "$wal" ] || [ -e "$state/snapshot.sh" ]; then date '+clock %s.%N'; fi
about_data=
if [ -e "$data" ] || [ -L "$data" ]; then about_data=$(stat -c '%U %i %y' -- "$data" 2>/dev/null); fi
echo "nonce $boot ${about_data#* }"
if command -v ip >/dev/null; then
    has_ssh_address=
    while read -r _ _ _ address _; do
        echo "address ${address%/*}"
        [ "${address%/*}" != "$ssh_address" ] || has_ssh_address=yes
    done <<END
$(ip -o addr show)
END
    if [ -z "$has_ssh_address" ]; then
        # Only asks the routing table; nothing is sent.
        route=$(ip -o route get 192.0.2.1 2>/dev/null)
        route=${route#* src }
        echo "default ${route%% *}"
    fi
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
if [ -e "$data/member" ] || [ -e "$wal" ]; then
    find -H "$data/member" "$wal" ! -user "$user" -printf 'misowned %p\n' -quit 2>/dev/null
fi
if [ -L "$data" ] || { [ -e "$data" ] && [ "${about_data%% *}" != "$user" ]; }; then
    find -H "$data" -maxdepth 0 ! -user "$user" -printf 'misowned %p\n' 2>/dev/null
fi
if [ -n "$config_file" ] && [ -n "$pid" ] && written=$(stat -L -c %Y -- "$config_file" 2>/dev/null) &&
    ticks=$(sed 's/.*) //' "/proc/$pid/stat" 2>/dev/null | cut -d ' ' -f 20) && [ -n "$ticks" ]; then
    started=$(($(sed -n 's/^btime //p' /proc/stat) + ticks / $(getconf CLK_TCK)))
    # Both parts of that are rounded down, and a start script may write the file just before it runs etcd.
    [ "$written" -le $((started + 2)) ] || echo 'newer-config yes'
fi
if [ -e "$data/member" ]; then
    size=$(du -skH -- "$data/member" 2>/dev/null)
    echo "data ${size%%[!0-9]*}"
fi
set --
for path in "$data" "$state" /etc; do
    find_place "$path"
    set -- "$@" "$place"
done
printf 'place-data %s\nplace-backups %s\nplace-settings %s\n' "$@"
stat -f -c 'free %a %S %n' -- "$@" 2>/dev/null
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
[ ! -e "$hosts_file" ] || exec cat -- "$hosts_file"
