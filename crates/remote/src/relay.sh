# shellcheck shell=sh
# Joins stdin and stdout to the TCP port $2 of host $1, after one line that says it may begin.
if command -v bash >/dev/null; then
    # shellcheck disable=SC2016 # bash expands them
    exec bash --norc -c '
        exec 3<>"/dev/tcp/$1/$2" || exit
        echo
        { cat >&3; kill $$; } <&0 >/dev/null 2>&1 &
        exec cat <&3' relay "$1" "$2"
fi
for program in ncat nc; do
    if command -v "$program" >/dev/null; then
        echo
        exec "$program" "$1" "$2"
    fi
done
if command -v socat >/dev/null; then
    echo
    case $1 in *:*) set -- "[$1]" "$2" ;; esac
    exec socat - "TCP:$1:$2"
fi
echo "sshd forbids TCP forwarding, and the host has none of bash, nc and socat to stand in" >&2
exit 1
