# shellcheck shell=sh
# Describes the unit $1, if one is named. $2 asks whether it is enabled, $3 and $4 are commands for systemd to carry
# out first, and the rest are options for systemctl.
unit=$1 wants_enablement=$2 reload=$3 reexec=$4
shift 4
[ ! -d /run/systemd/system ] || printf '\0running\0'
for command in $reload $reexec; do
    systemctl "$@" "$command" >&2 || [ ! -d /run/systemd/system ] || exit
done
[ -n "$unit" ] || exit 0
[ ! -e "/etc/init.d/${unit%.service}" ] || printf '\0script\0'
for link in /etc/rc?.d/S??"${unit%.service}"; do
    [ ! -L "$link" ] || printf '\0linked\0'
done
printf '\0show\0'
systemctl "$@" show -- "$unit" 2>&1 || { wants_enablement=yes && printf '\0unshown\0'; }
[ -d /run/systemd/system ] || wants_enablement=yes
if [ -n "$wants_enablement" ]; then
    printf '\0enablement\0'
    systemctl "$@" is-enabled -- "$unit" 2>/dev/null && printf '\0enabled\0'
fi
exit 0
