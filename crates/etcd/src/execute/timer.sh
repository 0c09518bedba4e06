# shellcheck shell=sh disable=SC2154
# Installs and removes the snapshot timer. A call of one of these functions follows. Given: state and name.

set -e
script=$state/snapshot.sh
unit=/etc/systemd/system/$name

# The script comes on stdin. It may hold a password.
write_script() {
    umask 077
    mkdir -p -- "$state/backups"
    stage "$script" .part
    commit "$script" .part
}

# Takes the seconds between two snapshots. The script is tried first, so that one that fails replaces nothing.
install_timer() {
    [ -d /run/systemd/system ] || { echo 'a schedule needs systemd' >&2; exit 1; }
    umask 077
    mkdir -p -- "$state/backups"
    stage "$script" .part
    saved=$(sh "$script.part" </dev/null) || { rm -f -- "$script.part"; exit 1; }
    commit "$script" .part
    umask 022
    stage "$unit.service" .part <<END
# Written by quorate snapshot schedule.
[Unit]
Description=Save a snapshot of etcd

[Service]
Type=oneshot
ExecStart=/bin/sh $script
TimeoutStartSec=1h
Nice=10
END
    stage "$unit.timer" .part <<END
# Written by quorate snapshot schedule.
[Unit]
Description=Save a snapshot of etcd regularly

[Timer]
# The first comes soon after a boot, so that frequent reboots cannot put it off for ever.
OnActiveSec=$(($1 < 600 ? $1 : 600))
OnUnitActiveSec=$1
AccuracySec=1

[Install]
WantedBy=timers.target
END
    commit "$unit.service" .part
    commit "$unit.timer" .part
    systemctl daemon-reload
    systemctl --quiet enable -- "$name.timer"
    sync_directory /etc/systemd/system/timers.target.wants
    systemctl restart -- "$name.timer"
    printf '%s\n' "$saved"
}

# The script goes last, since a later run takes it as the sign of a timer.
remove_timer() {
    if [ -e "$unit.timer" ]; then
        systemctl --quiet disable -- "$name.timer"
        systemctl stop -- "$name.timer" "$name.service"
    fi
    rm -f -- "$unit.timer" "$unit.service"
    systemctl daemon-reload
    rm -f -- "$script"
}
