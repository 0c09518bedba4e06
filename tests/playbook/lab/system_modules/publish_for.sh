#!/bin/sh
# publish-for rpm|pacman|pip NAME VERSION: adds a package that holds no file to the repository in /srv/KIND.
set -eu
name=$2 version=$3 repository=/srv/$1
mkdir -p "$repository"
cd "$(mktemp -d)"
case $1 in
rpm)
    printf '%s\n' "Name: $name" "Version: $version" 'Release: 1' 'Summary: a test' 'License: none' 'BuildArch: noarch' \
        %description %files >spec
    rpmbuild --quiet --define "_rpmdir $repository" -bb spec
    createrepo_c --quiet "$repository"
    ;;
pacman)
    printf '%s\n' "pkgname = $name" "pkgver = $version-1" 'arch = any' 'group = toys' >.PKGINFO
    file=$name-$version-1-any.pkg.tar.gz
    tar -czf "$repository/$file" .PKGINFO
    rm -rf "$repository/entries/$name"-[0-9]*
    mkdir -p "$repository/entries/$name-$version-1"
    cd "$repository/entries"
    printf '%%%s%%\n%s\n\n' FILENAME "$file" NAME "$name" VERSION "$version-1" GROUPS toys ARCH any \
        CSIZE "$(stat -c %s "../$file")" >"$name-$version-1/desc"
    tar -czf ../lab.db -- *
    # pacman fetches a database only if it is newer by the second.
    touch -d "$(find .. -name '*.gz' | wc -l) minutes" ../lab.db
    ;;
pip)
    info=$name-$version.dist-info
    mkdir "$info"
    printf '%s\n' 'Metadata-Version: 2.1' "Name: $name" "Version: $version" >"$info/METADATA"
    printf '%s\n' 'Wheel-Version: 1.0' 'Root-Is-Purelib: true' 'Tag: py3-none-any' >"$info/WHEEL"
    printf '%s,,\n' "$info/METADATA" "$info/WHEEL" "$info/RECORD" >"$info/RECORD"
    python3 -m zipfile -c "$repository/$name-$version-py3-none-any.whl" "$info"
    ;;
esac
