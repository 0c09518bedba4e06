#!/bin/sh
# Packs programs into an archive that ctr, docker and podman load as an image. It has their libraries, and no shell
# unless one of them is BusyBox.
#
#   images.sh ARCHIVE NAME[,NAME...] CONFIG PROGRAM...
#
# CONFIG is the JSON of the image's entry point or command, such as '"Cmd": ["/usr/local/bin/etcd"]'.
set -eu

archive=$1 names=$2 config=$3
shift 3
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
root=$scratch/root

install -d -m 1777 "$root/tmp"
install -D -t "$root/usr/local/bin" "$@"
if [ -e "$root/usr/local/bin/busybox" ]; then
    mkdir "$root/bin"
    "$root/usr/local/bin/busybox" --list | while read -r applet; do
        ln -s /usr/local/bin/busybox "$root/bin/$applet"
    done
fi
# ldd names no loader for a program without libraries, so another program is asked too.
ldd "$@" /bin/true 2>/dev/null | grep -o '/[^ ]* (0x' | sort -u | while read -r library _; do
    install -D "$library" "$root$library"
done

cd "$scratch"
tar --create --owner=0 --group=0 --directory root --file layer.tar .
sum=$(sha256sum layer.tar)
cat >config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/usr/local/bin:/bin"], $config},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${sum%% *}"]}}
END
tags=$(echo "$names" | sed 's/,/", "/g')
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tags\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar --create --file "$archive" manifest.json config.json layer.tar
