#!/bin/sh
# Makes a Debian package and a release archive of a built program: build.sh BINARY FOLDER
set -eu
umask 022

binary=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
cd "$(dirname "$0")/.."
version=$("$binary" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The archive's layout is that of /usr, so that it can be unpacked onto /usr/local.
name=quorate-$version-$(uname -m)-linux
share=$work/$name/share
install -D -s "$binary" "$work/$name/bin/quorate"
mkdir -p "$share/man/man1" "$share/doc/quorate" "$share/bash-completion/completions" \
    "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
"$binary" man-pages "$share/man/man1"
gzip -9n "$share"/man/man1/*
"$binary" completions bash >"$share/bash-completion/completions/quorate"
"$binary" completions zsh >"$share/zsh/vendor-completions/_quorate"
"$binary" completions fish >"$share/fish/vendor_completions.d/quorate.fish"
cp -r README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs inventories playbooks templates "$share/doc/quorate"
cp LICENSE "$share/doc/quorate/copyright"
tar -C "$work" --owner 0 --group 0 --sort name -czf "$output/$name.tar.gz" "$name"

mkdir -p "$work/deb/DEBIAN"
mv "$work/$name" "$work/deb/usr"
glibc=$(objdump -p "$binary" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)
architecture=$(dpkg --print-architecture)
cat >"$work/deb/DEBIAN/control" <<END
Package: quorate
Version: $version
Architecture: $architecture
Maintainer: The quorate project
Installed-Size: $(du -sk "$work/deb/usr" | cut -f 1)
Depends: libc6 (>= $glibc), libgcc-s1
Section: admin
Priority: optional
Description: $(sed -n 's/^description = "\(.*\)"/\1/p' Cargo.toml)
END
dpkg-deb --root-owner-group -Zgzip --build "$work/deb" "$output/quorate_${version}_$architecture.deb" >/dev/null

printf '%s\n' "$output/$name.tar.gz" "$output/quorate_${version}_$architecture.deb"
