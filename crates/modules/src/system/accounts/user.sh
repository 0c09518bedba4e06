# shellcheck shell=sh
# What is known of the user $1. $2 asks for the shadow entry, $3 for every group, $4 is a home directory to look
# for in place of the user's own, and the rest are groups to look up.
name=$1 wants_shadow=$2 wants_groups=$3 home=$4
shift 4
entry=$(getent -- passwd "$name") || [ $? = 2 ] || exit
printf '\0passwd\0%s' "$entry"
if [ -z "$home" ]; then
    home=${entry%:*}
    home=${home##*:}
fi
[ ! -e "$home" ] || printf '\0home\0'
if [ -n "$wants_shadow" ]; then
    printf '\0shadow\0'
    getent -- shadow "$name"
fi
if [ -n "$wants_groups" ]; then
    printf '\0groups\0'
    getent group
fi
# A new user gets a group of the same name, unless there is one already.
[ -n "$entry" ] || set -- "$@" "$name"
for group; do
    printf '\0group %s\0' "$group"
    getent -- group "$group"
done
exit 0
