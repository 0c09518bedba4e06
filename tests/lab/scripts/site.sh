#!/bin/sh
# Holds one lab's namespaces open, and removes all that the lab made.
#
#   site.sh hold FOLDER namespaces|loopback   lives until its stdin ends, then sweeps
#   site.sh sweep FOLDER                      removes what is left of a lab whose holder is gone
#   site.sh enter - PROGRAMS [COMMAND...]     a shell on a kept lab's operator machine, with PROGRAMS on its PATH
#   site.sh release                           takes every kept lab down
#   site.sh probe                             succeeds if this machine can run hosts in namespaces
#
# Every process, mount and link of a lab is inside namespaces that end with `init` below. Its stdin is a
# pipe from the test, so they end however the test does. Only the folder and the cgroups need sweeping.
set -eu

folder=${2-}

cgroup_roots() {
    for root in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
        [ ! -e "$root/cgroup.procs" ] || echo "$root"
    done
}

# Under cgroup v1, this process's own group in each controller. A lab's hosts so stay within its limits.
controller_roots() {
    while IFS=: read -r _ controller group; do
        case $controller in '' | name=*) ;; *) echo "/sys/fs/cgroup/$controller${group%/}" ;; esac
    done </proc/self/cgroup
}

# give_controllers CGROUP: lets a host give resources to its containers.
give_controllers() {
    for root in $(controller_roots); do
        for group in "$root/${folder##*/}" "$root/${folder##*/}/$1"; do
            mkdir -p "$group"
            # A new cpuset has neither processors nor memory.
            for file in cpuset.cpus cpuset.mems; do
                [ ! -e "$root/$file" ] || cat "$root/$file" >"$group/$file"
            done
        done
        echo $$ >"$group/cgroup.procs"
    done
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        sed 's/[^ ]*/+&/g' "/sys/fs/cgroup/${folder##*/}/cgroup.controllers" >"/sys/fs/cgroup/${folder##*/}/cgroup.subtree_control"
    fi
}

await_release() {
    echo ready
    # A child reads, because this shell reaps the namespace's orphans only while it waits for one.
    if [ "$(head -n 1)" = keep ]; then
        cat "$folder/release"
    fi
}

init() {
    mount -t tmpfs -o mode=755 tmpfs /run
    ip link add switch address 02:00:00:00:00:01 type bridge
    ip address add 10.80.0.1/16 dev switch
    ip link set switch up
    ip link set lo up
    # An overlay cannot keep its changes on another overlay, which is what a container's /tmp is.
    [ "$(stat -f -c %T "$folder")" != overlayfs ] || mount -t tmpfs tmpfs "$folder/hosts"
    await_release
}

# plug NAME LINK ADDRESS: a new network namespace on the lab's switch.
plug() {
    ip netns add "$1"
    printf '%s\n' "link add $2 type veth peer name eth0 netns $1" "link set $2 master switch up" | ip -batch -
    printf '%s\n' "address add $3/16 dev eth0" 'link set eth0 up' 'link set lo up' | ip -n "$1" -batch -
}

# boot NAME CGROUP [firewall | ARCHIVES]: becomes the host. Its systemd needs a cgroup of its own to manage.
# With `firewall` it can filter its own network's packets, and with a folder of images it can run containers.
boot() {
    for root in $(cgroup_roots); do
        mkdir -p "$root/${folder##*/}/$2"
        echo $$ >"$root/${folder##*/}/$2/cgroup.procs"
    done
    name=$1 machine=$2 archives=$3
    set --
    if [ "$archives" = firewall ]; then
        set -- --capability=CAP_NET_ADMIN
    elif [ -n "$archives" ]; then
        give_controllers "$machine"
        set -- --capability=CAP_NET_ADMIN --system-call-filter='add_key bpf keyctl' --bind-ro="$archives:/srv/images"
        # The runtimes keep their overlays here, which the host's own overlay cannot hold.
        for store in containerd containers docker; do
            mkdir -p "$folder/hosts/$name/$store"
            set -- "$@" --bind="$folder/hosts/$name/$store:/var/lib/$store"
        done
    fi
    # systemd-nspawn mounts /sys before it joins the network, and /sys would list the switch's links.
    # A host that reboots has no business with this machine's kernel: without the capability, its systemd just exits.
    exec nsenter --net="/run/netns/$name" \
        systemd-nspawn --quiet --boot --directory="$folder/hosts/$name/root" --machine="$machine" --hostname="$name" \
        --register=no --keep-unit --console=pipe --resolv-conf=off --timezone=off --link-journal=no \
        --drop-capability=CAP_SYS_BOOT --network-namespace-path="/run/netns/$name" "$@"
}

# Nothing reaches such a disk by itself for ten minutes, and a rename does not flush the file.
mount_lossy_disk() {
    mount --mkdir -o loop,commit=600,noauto_da_alloc,noinit_itable "$1.img" "$1"
}

make_lossy_disk() {
    truncate --size 2G "$1.img"
    mkfs.ext4 -q -E nodiscard,lazy_journal_init=1 "$1.img"
    mount_lossy_disk "$1"
}

cut_lossy_disk() {
    # This works on ext4 too. Without -f, neither data nor the journal is flushed.
    xfs_io -x -c shutdown "$1"
    umount --lazy "$1/root" "$1"
    # Other hosts' mount namespaces may still hold the image, and mounting it again would give the same, dead file system.
    cp --sparse=always "$1.img" "$1.copy"
    mv "$1.copy" "$1.img"
    mount_lossy_disk "$1"
}

# Loopback hosts have no namespace to end. Their daemons' command lines name the folder, which a reused pid's would not.
kill_daemons() {
    for file in "$1"/root/run/*.pid; do
        pid=$(cat "$file" 2>/dev/null) || continue
        if grep -qsF "$1" "/proc/$pid/cmdline"; then
            kill -KILL "$pid" || true
        fi
    done
}

sweep() {
    case $folder in
    */quorate-lab-*) ;;
    *) echo "not a lab: $folder" >&2 && exit 2 ;;
    esac
    for host in "$folder"/hosts/*; do
        kill_daemons "$host"
    done
    for root in $(cgroup_roots) $(controller_roots); do
        # A cgroup stays busy for a moment after its last process dies.
        for _ in $(seq 100); do
            [ -d "$root/${folder##*/}" ] || break
            find "$root/${folder##*/}" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
        done
    done
    rm -rf --one-file-system "$folder"
}

enter() {
    programs=$1
    shift
    [ $# -gt 0 ] || set -- bash --norc
    for kept in "${TMPDIR:-/tmp}"/quorate-lab-*/release; do
        folder=${kept%/*}
    done
    [ -p "$kept" ] || { echo 'no lab is up: run ./dev demo --keep' >&2 && exit 1; }
    cd "$folder/home"
    set -- env HOME="$PWD" PATH="$programs:$PATH" PS1='operator$ ' "$@"
    if [ -e "$folder/init" ]; then
        init=$(cat "$folder/init")
        grep -qsF "$folder" "/proc/$init/cmdline" || { echo 'the lab is gone: run ./dev demo --keep' >&2 && exit 1; }
        set -- nsenter --target "$init" --mount --pid --net="/proc/$init/root/run/netns/_operator" \
            --wd="/proc/$init/root$PWD" "$@"
    fi
    exec "$@"
}

release() {
    for kept in "${TMPDIR:-/tmp}"/quorate-lab-*/release; do
        [ -p "$kept" ] || continue
        folder=${kept%/*}
        # Opening it for reading too does not block when the holder is gone.
        echo 1<>"$kept"
        sweep
    done
}

probe() {
    for tool in systemd-nspawn nft ip nsenter; do
        command -v "$tool" || { echo "$tool is not installed" >&2 && exit 1; }
    done
    unshare --mount --net --pid --fork --mount-proc ip link add port0 type veth peer name port1
    root=$(cgroup_roots | head -n 1)
    [ -w "$root" ] || { echo 'cgroups are not writable' >&2 && exit 1; }
}

case $1 in
hold)
    trap '' HUP INT TERM PIPE
    if [ "$3" = namespaces ]; then
        unshare --mount --net --pid --fork --kill-child --mount-proc sh "$0" init "$folder" || true
    else
        await_release || true
    fi
    sweep
    ;;
init) init ;;
plug) plug "$3" "$4" "$5" ;;
boot) boot "$3" "$4" "${5-}" ;;
make-lossy-disk) make_lossy_disk "$folder/hosts/$3" ;;
cut-lossy-disk) cut_lossy_disk "$folder/hosts/$3" ;;
kill-daemons) kill_daemons "$folder/hosts/$3" ;;
sweep) sweep ;;
enter) shift 2 && enter "$@" ;;
release) release ;;
probe) probe ;;
*) echo "no such command: $1" >&2 && exit 2 ;;
esac
