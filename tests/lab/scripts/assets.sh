#!/bin/sh
# Makes what the lab's hosts are built from, once.
#
#   assets.sh CACHE image           a Debian root file system, in CACHE/image-1 (needs root)
#   assets.sh CACHE etcd RELEASE    that release's programs, in CACHE/etcd-RELEASE/usr/bin
#   assets.sh CACHE containers      the same system with containerd, docker, podman and Kubernetes (needs root)
#   assets.sh CACHE tools           the same system with other package managers and the firewalls (needs root)
#   assets.sh CACHE archives        container images of the pause program, the control plane and etcd, in CACHE/archives-1
#   assets.sh CACHE pods            CoreDNS, and an image of BusyBox, in CACHE/pods-1
#   assets.sh CACHE ansible         ansible-core, in CACHE/ansible/bin
#   assets.sh CACHE mitogen         the same with Mitogen, in CACHE/mitogen/bin
#   assets.sh CACHE seaweedfs       an S3 server, in CACHE/seaweedfs/bin
#   assets.sh CACHE linters         ruff and mypy, in CACHE/linters/bin
#   assets.sh CACHE ansible-1.9     Ansible 1.9.6, in CACHE/ansible-1.9/bin
#
# Exits 3 if the asset comes from conda-forge and this machine has no client for it.
set -eu

cache=$1
mkdir -p "$cache"
# Raise this number, here and in src/assets.rs, with every change to make_image.
image=$cache/image-1
containers=$cache/containers-1
# As in src/assets.rs.
kubernetes=1.34.3

# Work that would cost every boot CPU time, and that no test looks at.
masked_units='
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service
    fstrim.timer systemd-tmpfiles-clean.timer console-getty.service getty-static.service getty.target
    systemd-logind.service systemd-user-sessions.service systemd-journal-flush.service
    systemd-journal-catalog-update.service systemd-update-utmp.service systemd-update-utmp-runlevel.service
    systemd-sysusers.service systemd-remount-fs.service systemd-network-generator.service
    systemd-update-done.service ldconfig.service dev-hugepages.mount sys-fs-fuse-connections.mount
    modprobe@.service'

make_image() {
    echo "Making the host image in $1, which takes a minute or two" >&2
    mmdebstrap --quiet --variant=minbase \
        --include="systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,curl,cron,python3,python3-apt${2:+,$2}" \
        bookworm "$1"
    chroot "$1" useradd --system --home-dir /var/lib/etcd etcd
    chroot "$1" useradd --create-home --shell /bin/bash --password '*' ops
    chroot "$1" install -d -o ops -g ops -m 700 /home/ops/.ssh
    echo 'ops ALL=(ALL) NOPASSWD: ALL' >"$1/etc/sudoers.d/ops"
    chmod 440 "$1/etc/sudoers.d/ops"
    for unit in $masked_units; do
        ln -sf /dev/null "$1/etc/systemd/system/$unit"
    done
    rm "$1/etc/systemd/system/multi-user.target.wants/cron.service" "$1/etc/resolv.conf"
    # Nothing would lift the ban on logins during boot, now that systemd-user-sessions is masked.
    ln -s /dev/null "$1/etc/tmpfiles.d/systemd-nologin.conf"
    sed -i /pam_motd/d "$1/etc/pam.d/sshd"
    echo 'nameserver 127.0.0.1' >"$1/etc/resolv.conf"
}

conda_create() {
    client=$(command -v micromamba || command -v mamba || command -v conda) || exit 3
    prefix=$1
    shift
    echo "Fetching $* from conda-forge" >&2
    "$client" create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "$@" >/dev/null
}

# Downloads from another suite with lists of its own, leaving this machine's apt as it is.
# unpack_debian SUITE FOLDER PACKAGES
unpack_debian() (
    echo "Fetching $3 from Debian $1" >&2
    cd "$2"
    packages=$3
    mkdir -p lists/partial
    mirror=$(awk '$1 == "deb" && $3 == "bookworm" { print $2; exit }' "$image/etc/apt/sources.list")
    echo "deb [signed-by=$image/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >sources.list
    set -- -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD" \
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)"
    apt-get "$@" update
    # shellcheck disable=SC2086 # a list of names
    apt-get "$@" download $packages
    for package in ./*.deb; do
        dpkg-deb --extract "$package" .
    done
)

make_etcd() {
    scratch=$1/scratch
    mkdir -p "$scratch" "$1/usr/bin"
    case $2 in
    3.1) conda_create "$scratch/usr" etcd=3.1.16 ;;
    3.2) conda_create "$scratch/usr" etcd=3.2.21 ;;
    3.3) conda_create "$scratch/usr" etcd=3.3.15 ;;
    3.4) unpack_debian bookworm "$scratch" 'etcd-server etcd-client' ;;
    3.5) unpack_debian trixie "$scratch" 'etcd-server etcd-client' ;;
    # 3.5.30 or later.
    newest) unpack_debian forky "$scratch" 'etcd-server etcd-client' ;;
    *) echo "no source is known for etcd $2" >&2 && exit 2 ;;
    esac
    cp "$scratch"/usr/bin/etcd* "$1/usr/bin"
    rm -r "$scratch"
}

make_kubernetes() {
    conda_create "$1" "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes"
}

make_container_image() {
    make_image "$1" containerd,docker.io,podman,runc,catatonit,containernetworking-plugins,iptables
    install -t "$1/usr/bin" "$cache/kubernetes/bin/kubeadm" "$cache/kubernetes/bin/kubelet" "$cache/kubernetes/bin/kubectl"
    # Each test starts the one runtime that it needs.
    for unit in "$1"/etc/systemd/system/*.wants/*; do
        case ${unit##*/} in containerd* | docker* | podman* | cni* | netavark*) rm "$unit" ;; esac
    done
    install -D "${0%/*}/../hosts/allow-containers.sh" "$1/usr/lib/lab/allow-containers"
    printf '%s\n' '[Unit]' DefaultDependencies=no Before=sysinit.target '[Service]' Type=oneshot RemainAfterExit=yes \
        ExecStart=/usr/lib/lab/allow-containers >"$1/etc/systemd/system/allow-containers.service"
    mkdir -p "$1/etc/systemd/system/sysinit.target.wants"
    ln -s ../allow-containers.service "$1/etc/systemd/system/sysinit.target.wants"
}

make_tools_image() {
    make_image "$1" dnf,rpm,createrepo-c,zypper,pacman-package-manager,firewalld,ufw,iptables,locales,gpg,gpg-agent,python3-venv
    rm "$1"/etc/systemd/system/*.wants/firewalld.service
}

make_archives() {
    echo 'Packing container images' >&2
    mkdir "$1"
    pack=${0%/*}/images.sh
    "$pack" "$1/pause.tar" registry.k8s.io/pause:lab '"Entrypoint": ["/usr/local/bin/catatonit", "-P"]' \
        "$containers/usr/bin/catatonit"
    for program in kube-apiserver kube-controller-manager kube-scheduler; do
        "$pack" "$1/$program.tar" "registry.k8s.io/$program:v$kubernetes" '"Cmd": []' "$cache/kubernetes/bin/$program"
    done
    for release in 3.5 newest; do
        version=$("$cache/etcd-$release/usr/bin/etcd" --version | sed -n 's/^etcd Version: //p')
        "$pack" "$1/etcd-$release.tar" "registry.k8s.io/etcd:$version-0" '"Cmd": ["/usr/local/bin/etcd"]' \
            "$cache/etcd-$release"/usr/bin/etcd*
    done
}

make_pods() {
    conda_create "$1/scratch" coredns
    cp "$1/scratch/bin/coredns" "$1"
    rm -r "$1/scratch"
    mkdir "$1/scratch"
    unpack_debian bookworm "$1/scratch" busybox-static
    "${0%/*}/images.sh" "$1/busybox.tar" docker.io/library/busybox:lab '"Cmd": ["sh"]' "$1/scratch/bin/busybox"
    rm -r "$1/scratch"
}

make_ansible() {
    echo 'Fetching ansible-core' >&2
    python3 -m venv "$1"
    # Tests compare quorate with it, and must not start failing on the day of a new release.
    "$1/bin/pip" install --quiet 'ansible-core<2.20' ${2:+"$2"}
}

make_linters() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet mypy==2.5.0 ruff==0.17.8
}

make_old_ansible() {
    conda_create "$1" python=2.7 pip pycrypto pyyaml jinja2 paramiko
    "$1/bin/pip" install --quiet --no-deps ansible==1.9.6
}

# Python environments cannot be moved once made, so a stamp marks the finished ones.
once() {
    folder=$1 maker=$2
    shift 2
    exec 9>"$folder.lock"
    flock 9
    [ ! -e "$folder.made" ] || return 0
    rm -rf --one-file-system "$folder"
    "$maker" "$folder" "$@"
    touch "$folder.made"
}

case $2 in
image) once "$image" make_image ;;
etcd) once "$cache/etcd-$3" make_etcd "$3" ;;
containers)
    once "$cache/kubernetes" make_kubernetes
    once "$containers" make_container_image
    ;;
tools) once "$cache/tools-1" make_tools_image ;;
archives) once "$cache/archives-1" make_archives ;;
pods) once "$cache/pods-1" make_pods ;;
ansible) once "$cache/ansible" make_ansible ;;
mitogen) once "$cache/mitogen" make_ansible mitogen ;;
seaweedfs) once "$cache/seaweedfs" conda_create seaweedfs=4.18 ;;
linters) once "$cache/linters" make_linters ;;
ansible-1.9) once "$cache/ansible-1.9" make_old_ansible ;;
*) echo "no such asset: $2" >&2 && exit 2 ;;
esac
