#!/bin/sh
# Runs early in the boot of a host with containers. systemd-nspawn mounts these read-only, although they are the host's own.
set -eu

for hierarchy in $(findmnt --noheadings --list --types cgroup --output TARGET); do
    mount -o remount,bind,rw "$hierarchy"
done
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
# The kubelet must be able to open the kernel's log, and need not find anything in it.
ln -s null /dev/kmsg
# It also changes these settings of the whole kernel, so it is given copies of them to change.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys \
    kernel/keys/root_maxbytes; do
    copy=/run/kernel-settings/$setting
    mkdir -p "${copy%/*}"
    cat "/proc/sys/$setting" >"$copy"
    mount --bind "$copy" "/proc/sys/$setting"
done
