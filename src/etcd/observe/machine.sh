# shellcheck shell=sh disable=SC2154
# Prints facts about this host, one a line, then its hosts file. Changes nothing.
# Given: data, wal, state, user, hosts_file.

free_kilobytes() {
    place=$1
    while [ ! -e "$place" ]; do place=$(dirname -- "$place"); done
    df -Pk -- "$place" | awk 'NR == 2 { for (i = 1; i <= NF; i++) if ($i ~ /%$/) { print $(i - 1); exit } }'
}

read -r hostname </proc/sys/kernel/hostname
read -r boot </proc/sys/kernel/random/boot_id
echo "hostname $hostname"
echo "nonce $boot $(stat -c '%i %y' -- "$data" 2>/dev/null)"
if command -v ip >/dev/null; then
    ip -o addr show | awk '{ sub("/.*", "", $4); print "address " $4 }'
    # Only asks the routing table; nothing is sent.
    ip -o route get 192.0.2.1 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/default \1/p'
else
    for address in $(hostname -I 2>/dev/null); do echo "address $address"; done
fi

for path in "$data/member" "$data/proxy" "$wal"; do
    [ -e "$path" ] && echo "leftovers $path"
done
if [ -e "$data/quorate-staging/swapping" ]; then
    [ -d "$data/member/snap" ] && [ -d "$data/quorate-staging/member" ] || echo "swapping yes"
fi
for path in "$data/member" "$wal"; do
    [ -d "$path" ] && find -H "$path" ! -user "$user" 2>/dev/null | sed 's/^/misowned /; 1q'
done
[ -d "$data" ] && find -H "$data" -maxdepth 0 ! -user "$user" 2>/dev/null | sed 's/^/misowned /'
[ -d "$data/member" ] && echo "data $(du -skH -- "$data/member" 2>/dev/null | cut -f 1)"
echo "free-data $(free_kilobytes "$data")"
echo "free-backups $(free_kilobytes "$state")"
for path in "$state"/backups/*.db; do
    [ -f "$path" ] && printf 'backup %s\n' "$path"
done
for path in "$data"/member.quorate-*; do
    [ -d "$path" ] && printf 'aside %s\n' "$path"
done
for path in "$state"/notes/*.json; do
    [ -f "$path" ] || continue
    IFS= read -r note <"$path"
    printf 'note %s %s\n' "${path##*/}" "$note"
done
echo
[ ! -e "$hosts_file" ] || cat -- "$hosts_file"
