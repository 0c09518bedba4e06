# shellcheck shell=sh
# Gathers all that facts are made from. Most of it is files, which one grep prints at the end.
# Arguments: the wanted collectors, with a space around each; the directory of local facts; seconds to wait for a mount;
# "probe" or "run".
# The names are unusual, and nothing is exported, because the environment is itself a fact.
quorate_wanted=$1 quorate_local=$2 quorate_patience=$3
wants() { case $quorate_wanted in *" $1 "*) ;; *) return 1 ;; esac }
field() { printf '\0%s\0' "$1"; }

# A local fact that is a program may write, and a probe must not.
if [ "$4" = probe ] && wants local; then
    for quorate_path in "$quorate_local"/*.fact; do
        if [ -x "$quorate_path" ]; then echo programs && exit; fi
    done
fi

field present
for quorate_path in /usr/bin/apt-get /usr/bin/dnf /usr/bin/dnf5 /usr/bin/microdnf /usr/bin/yum /usr/bin/zypper \
    /usr/bin/pacman /sbin/apk /usr/bin/emerge /run/ostree-booted /run/systemd/system /sbin/initctl /sbin/openrc \
    /etc/init.d /sys/kernel/security/apparmor /.dockerenv /.dockerinit /run/.containerenv /proc/vz /proc/bc \
    /proc/xen /dev/kvm /sys/class/net/*/bridge /sys/class/net/*/bonding /sys/class/net/*/brif/*; do
    [ ! -e "$quorate_path" ] || printf '%s\n' "$quorate_path"
done

if wants platform; then
    if [ ! -r /proc/sys/kernel/arch ]; then field machine && uname -m; fi
    read -r quorate_name </proc/sys/kernel/hostname
    if quorate_address=$(getent ahosts "$quorate_name"); then field names && getent hosts "${quorate_address%% *}"; fi
fi
if wants systemd && [ -d /run/systemd/system ]; then field systemd && systemctl --version; fi
if wants chroot; then
    # Only root may look at the first process's root. Otherwise the sign is that ours is not its file system's.
    field chroot
    # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef
    if [ -d /proc/1/root/. ]; then [ / -ef /proc/1/root/. ]; else grep -q '^[^ ]* / ' /proc/self/mounts; fi || echo yes
fi
if wants date_time; then field date && LC_ALL=C date '+%s %N %z %Z'; fi
if wants user; then field user && getent passwd "${LOGNAME:-${USER:-$(id -un)}}"; fi
if wants lsb && [ ! -s /etc/lsb-release ] && command -v lsb_release >/dev/null; then field lsb && lsb_release -a; fi

# shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef
if wants python; then
    field python
    for quorate_path in /usr/bin/python3 /usr/libexec/platform-python /usr/bin/python; do
        for quorate_name in /usr/bin/python[23].[0-9]* /usr/libexec/platform-python3.[0-9]*; do
            if [ "$quorate_name" -ef "$quorate_path" ]; then printf '%s\n' "$quorate_name" && break 2; fi
        done
    done
fi

if wants local; then
    for quorate_path in "$quorate_local"/*.fact; do
        [ -f "$quorate_path" ] || continue
        quorate_name=${quorate_path##*/}
        field "local/${quorate_name%.fact}"
        if [ -x "$quorate_path" ]; then "$quorate_path"; else cat -- "$quorate_path"; fi ||
            field "failed/${quorate_name%.fact}"
    done
fi

set -- /etc/os-release /usr/lib/os-release /etc/lsb-release /etc/debian_version /etc/centos-release \
    /etc/redhat-release /etc/machine-id /var/lib/dbus/machine-id /etc/resolv.conf /etc/ssh/ssh_host_*_key.pub \
    /proc/sys/kernel/hostname /proc/sys/kernel/osrelease /proc/sys/kernel/ostype /proc/sys/kernel/version \
    /proc/sys/kernel/arch /proc/sys/crypto/fips_enabled /proc/cmdline /proc/1/comm /proc/self/environ \
    /proc/self/status /proc/loadavg /sys/fs/selinux/enforce /sys/fs/selinux/policyvers /etc/selinux/config

if wants network; then
    field network
    # `route get` only consults the routing table. The addresses are those that Ansible asks about.
    PATH=$PATH:/sbin:/usr/sbin ip -oneline -force -batch - <<END
address show
route get 8.8.8.8
route get 2404:6800:400a:800::1012
END
    for quorate_name in address mtu flags type operstate speed; do set -- "$@" /sys/class/net/*/"$quorate_name"; done
fi

if wants hardware || wants virtual; then
    set -- "$@" /proc/cpuinfo
    for quorate_name in bios board chassis product sys; do set -- "$@" /sys/devices/virtual/dmi/id/"$quorate_name"_*; done
fi
if wants virtual; then set -- "$@" /run/systemd/container /proc/1/cgroup /proc/xen/capabilities; fi

if wants hardware; then
    set -- "$@" /proc/meminfo /proc/uptime /sys/block/*/*[0-9]/start /sys/block/*/*[0-9]/size
    for quorate_name in size removable queue/rotational queue/logical_block_size device/model device/vendor; do
        set -- "$@" /sys/block/*/"$quorate_name"
    done
    quorate_mounts=$(LC_ALL=C grep -E '^(/|\\|[^ ]*:/)' /proc/self/mounts)
    field mounts && printf '%s\n' "$quorate_mounts"
    field usage
    (
        set --
        while read -r quorate_name quorate_path _; do
            case $quorate_path in *\\*) quorate_path=$(printf %b "$quorate_path") ;; esac
            case $quorate_name in
            '') ;;
            //* | *:/*) timeout -s KILL "$quorate_patience" stat -f -c '%S %b %a %c %d %n' -- "$quorate_path" ;;
            *) set -- "$@" "$quorate_path" ;;
            esac
        done <<END
$quorate_mounts
END
        [ $# = 0 ] || LC_ALL=C exec stat -f -c '%S %b %a %c %d %n' -- "$@"
    )
    if [ -d /dev/disk/by-uuid ]; then
        field uuids
        for quorate_path in /dev/disk/by-uuid/*; do
            for quorate_name in /dev/mapper/* /dev/*d[a-z]* /dev/nvme* /dev/md* /dev/mmcblk* /dev/root; do
                # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef
                [ ! "$quorate_path" -ef "$quorate_name" ] || printf '%s %s\n' "$quorate_name" "${quorate_path##*/}"
            done
        done
    fi
fi

field content
# Not every host has all of these.
grep -asHZ '' "$@" || :
