# shellcheck shell=sh
# Describes the init script $1. If there is a pattern $2, a process that matches it shows that the service runs.
[ -x "/etc/init.d/$1" ] || exit 0
printf '\0exists\0'
for link in /etc/rc?.d/S??"$1" /etc/rc.d/rc?.d/S??"$1"; do
    [ ! -L "$link" ] || printf '\0enabled\0'
done
! command -v chkconfig >/dev/null || printf '\0chkconfig\0'
if [ -n "$2" ]; then
    case $(ps -A -ww -o args=) in *"$2"*) printf '\0running\0' ;; esac
elif "/etc/init.d/$1" status >/dev/null 2>&1; then
    printf '\0running\0'
fi
