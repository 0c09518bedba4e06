# shellcheck shell=bash
# Connects to each "host port" on stdin, all at once, and prints the result of each attempt. It starts no other program,
# since every host of a cluster may be connecting to every other.

# The time-out starts once the connecting process runs, so that an overloaded host is not mistaken for a firewall.
knock() {
    {
        read -r caller || return
        read -r -t 2 said
        if [ $? -gt 128 ]; then
            kill -KILL "$caller"
            # The answer may have come while this shell was not running.
            read -r said || said='timed out'
        fi
    } < <(
        exec 2>&1
        echo "$BASHPID"
        exec 3<>"/dev/tcp/$1/$2" && echo answered
    )
    printf 'port %s %s %s\n' "$1" "$2" "$said"
}

while read -r host port; do
    knock "$host" "$port" &
done
wait
