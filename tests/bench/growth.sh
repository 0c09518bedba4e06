#!/bin/sh
# Prints the time and peak memory of playbooks at a usual size and at ten times that. No task leaves this machine.
# A ratio near 10 means that the time grows in proportion to the size.
# Usage: tests/bench/growth.sh BINARY [CASE...]
# Needs GNU time.
set -eu

binary=$(realpath "${1:?usage: $0 BINARY [CASE...]}")
shift
[ $# -gt 0 ] || set -- serial blocks append combine text sets output
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Writes a play from its hosts, its `serial` and its tasks.
play() {
    printf -- '- hosts: %s\n  serial: %s\n  connection: local\n  gather_facts: false\n  tasks:\n' "$1" "$2"
    shift 2
    printf '    - %s\n' "$@"
}

# Writes a play that sets `acc` to an expression once for each item, and keeps every item's result.
accumulate() {
    play localhost 0 "{set_fact: {acc: \"{{ $1 }}\"}, loop: '{{ range(size) }}', register: each}" \
        "assert: {that: 'acc | length >= size'}"
}

# Sets `usual`, and writes the playbook, in which `size` is the number of hosts, items or lines.
generate() {
    usual=1000
    case $1 in
    serial) play all 1 "assert: {that: 'ansible_play_hosts | length == size'}" ;;
    blocks) play all 0 'group_by: {key: seen}' '{block: [meta: flush_handlers], always: [debug: {msg: done}]}' ;;
    append) accumulate 'acc | default([]) + [item]' ;;
    combine) accumulate 'acc | default({}) | combine({item: item})' ;;
    text) accumulate "acc | default('') ~ 'a line of some forty letters, with ' ~ item" ;;
    sets)
        usual=10000
        play localhost 0 "set_fact: {a: '{{ range(size) | batch(1) }}', b: '{{ range(1, size + 1) | batch(1) }}'}" \
            "assert: {that: ['a | difference(b) == [[0]]', 'a | union(b) | unique is superset(a | intersect(b))']}"
        ;;
    output)
        usual=5000000
        play localhost 0 "{shell: 'yes | head -n {{ size }}', register: out}" \
            "assert: {that: [out is changed, 'out.stdout_lines | length == size']}"
        ;;
    *) echo "no case is named $1" >&2 && exit 1 ;;
    esac >site.yml
}

measure() {
    if grep -q 'hosts: all' site.yml; then seq -f 'host-%.0f' "$2"; else echo localhost; fi >hosts
    command time -a -o usage -f '%e %U %S %M' "$binary" playbook -i hosts site.yml -e "{\"size\": $2}" </dev/null >log 2>&1 ||
        { tail log >&2; exit 1; }
    awk -v label="$1" -v size="$2" '
    { before = cpu; cpu = $2 + $3; wall = $1; peak = $4 / 1000 }
    END { printf "%-10s %9d %8.2f %8.2f %8.0f %10s\n", label, size, wall, cpu, peak, before ? sprintf("%.1f", cpu / before) : "" }' usage
}

printf '%-10s %9s %8s %8s %8s %10s\n' case size 'wall s' 'CPU s' 'peak MB' 'CPU ratio'
for name in "$@"; do
    generate "$name"
    : >usage
    measure "$name" "$usual"
    measure "$name" $((usual * 10))
done
