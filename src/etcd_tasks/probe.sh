# shellcheck shell=sh disable=SC2154
# Says whether the host runs etcd and whether it is going down. Needs no root. Given: unit.

# Both change at a boot, and a container has only the second to itself.
printf 'boot=%s %s\n' "$(cat /proc/sys/kernel/random/boot_id)" "$(cut -d ' ' -f 22 /proc/1/stat)"
shown=$(systemctl show -p ActiveState -p UnitFileState -p Job -- "$unit.service")
case $shown in *ActiveState=active*) echo active ;; esac
case $shown in
*ActiveState=activ* | *ActiveState=reloading* | *Job=[1-9]*) echo runs ;;
*UnitFileState=disabled* | *UnitFileState=masked*) echo disabled ;;
esac
# Where other users' processes are hidden, etcd may be among them.
if [ ! -r /proc/1/comm ] || grep -qsx -e etcd -e k3s-server /proc/[0-9]*/comm; then echo runs; fi

[ -n "${watches_shutdown-}" ] || exit 0
login=org.freedesktop.login1
if [ -e /run/systemd/shutdown/scheduled ] ||
    systemctl list-jobs | grep -qE '(shutdown|reboot|poweroff|halt|kexec)\.target' ||
    { systemctl -q is-active systemd-logind &&
        busctl get-property $login /org/freedesktop/login1 $login.Manager PreparingForShutdown | grep -q true; }; then
    echo going
fi
exit 0
