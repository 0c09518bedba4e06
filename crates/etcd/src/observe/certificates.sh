# shellcheck shell=sh disable=SC2154
# Reads what etcd's checks of a peer's certificate depend on. A call of one of these functions follows. Changes nothing.

# Given: routes, as commands for ip. They only ask the routing table, and nothing is sent.
clock_and_routes() {
    printf '%s\n' "$routes" | ip -o -force -batch - 2>/dev/null
    echo "clock $(date +%s)"
}

# Given: addresses and names, one a line. Prints an address and its names on each line.
look_up() {
    while read -r address; do
        timeout 3 getent hosts "$address" &
    done <<END
$addresses
END
    while read -r name; do
        timeout 3 getent ahosts "$name" | while read -r address _; do printf '%s %s\n' "$address" "$name"; done &
    done <<END
$names
END
    wait
}
