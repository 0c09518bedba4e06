# shellcheck shell=sh
# Describes the SSH key $1, having made it for the owner $2 if $3 is "missing" and it is, or if $3 is "always".
# $4 is its comment, and the rest are options for ssh-keygen.
key=$1 owner=$2 when=$3 comment=$4
shift 4
set -e
[ -e "$key" ] || [ -e "$key.pub" ] || printf '\0missing\0'
if [ "$when" = always ] || { [ "$when" = missing ] && [ ! -e "$key" ] && [ ! -e "$key.pub" ]; }; then
    directory=$(dirname -- "$key")
    if [ ! -d "$directory" ]; then
        mkdir -m 700 -- "$directory"
        chown -h -- "$owner" "$directory"
    fi
    # Made aside, so that a failure leaves the old key, and a link that the user planted is replaced and not followed.
    new=$(mktemp -d -- "$directory/.quorate.XXXXXXXX")
    trap 'rm -rf -- "$new"' EXIT
    ssh-keygen -q -N '' -C "${comment:-ansible-generated on $(uname -n)}" -f "$new/key" "$@" >&2
    chown -h -- "$owner" "$new/key" "$new/key.pub"
    mv -fT -- "$new/key" "$key"
    mv -fT -- "$new/key.pub" "$key.pub"
fi
if [ -e "$key" ]; then
    printf '\0fingerprint\0'
    ssh-keygen -l -f "$key"
    printf '\0public\0'
    [ ! -e "$key.pub" ] || cat -- "$key.pub"
fi
