#!/bin/sh
# Prints the time and peak memory of `quorate inventory --list` on generated inventories.
# Usage: tests/bench/inventory.sh BINARY [HOSTS...]
# With ANSIBLE_INVENTORY_PROGRAM set to the path of ansible-inventory, measures that too. Needs GNU time.
set -eu

binary=$(realpath "${1:?usage: $0 BINARY [HOSTS...]}")
shift
[ $# -gt 0 ] || set -- 10000 100000
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Hosts come in racks of 50. In INI and YAML each has 13 variables: 3 of its own, 1 from its rack and 9 from `all`.
generate() {
    awk -v form="$1" -v hosts="$2" '
    function address(host) { return sprintf("10.%d.%d.%d", host / 65536, host / 256 % 256, host % 256) }
    function ini(host, rack) {
        if (host % 50 == 0) printf "[site%d:children]\nrack%d\n[rack%d:vars]\nrack=%d\n[rack%d]\n", rack % 10, rack, rack, rack, rack
        printf "host-%d ansible_host=%s slot=%d role=worker\n", host, address(host), host % 50
    }
    function yaml(host, rack) {
        if (host % 50 == 0) printf "rack%d:\n  vars: {rack: %d}\n  hosts:\n", rack, rack
        printf "    host-%d:\n      ansible_host: %s\n      slot: %d\n      role: worker\n", host, address(host), host % 50
    }
    function tfstate(host, rack) {
        printf "%s{\"index_key\": %d, \"attributes\": {\"id\": \"i-%d\", \"ami\": \"ami-1\", \"private_ip\": \"%s\", ", host ? "," : "", host, host, address(host)
        printf "\"tags\": {\"Name\": \"host-%d\", \"role\": \"worker\", \"rack\": \"%d\"}}}\n", host, rack
    }
    BEGIN {
        if (form == "tfstate") print "{\"version\": 4, \"resources\": [{\"mode\": \"managed\", \"type\": \"aws_instance\", \"name\": \"node\", \"instances\": ["
        for (host = 0; host < hosts; host++) {
            if (form == "ini") ini(host, int(host / 50))
            else if (form == "yml") yaml(host, int(host / 50))
            else tfstate(host, int(host / 50))
        }
        if (form == "tfstate") print "]}]}"
    }' >"hosts.$1"
}

measure() {
    label=$1
    shift
    command time -o usage -f '%e %U %S %M' "$@" --list </dev/null >listing 2>errors || { cat errors >&2; exit 1; }
    listed=$(grep -c '"host-[0-9]*": {' listing)
    awk -v label="$label" -v listed="$listed" \
        '{ printf "%-18s %8d %8.2f %8.2f %8.0f\n", label, listed, $1, $2 + $3, $4 / 1000 }' usage
}

mkdir group_vars
seq 9 | sed 's/.*/setting_&: value &/' >group_vars/all.yml
printf '%-18s %8s %8s %8s %8s\n' inventory hosts 'wall s' 'CPU s' 'peak MB'
for form in ini yml tfstate; do
    for hosts in "$@"; do
        generate "$form" "$hosts"
        measure "$form" "$binary" inventory -i "hosts.$form"
        if [ -n "${ANSIBLE_INVENTORY_PROGRAM:-}" ] && [ "$form" != tfstate ]; then
            measure "$form, by Ansible" "$ANSIBLE_INVENTORY_PROGRAM" -i "hosts.$form"
        fi
    done
done
