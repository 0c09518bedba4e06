#!/bin/sh
# Builds the package $1 in version $2, with any further arguments as control fields, and adds it to /srv/debs.
set -e
name=$1 version=$2
shift 2
tree=$(mktemp -d)
mkdir -p "$tree/DEBIAN" "$tree/etc" /srv/debs
chmod 755 "$tree"
printf '%s\n' "Package: $name" "Version: $version" 'Architecture: all' 'Maintainer: lab' 'Description: test' "$@" \
    >"$tree/DEBIAN/control"
echo "$version" >"$tree/etc/$name.conf"
echo "/etc/$name.conf" >"$tree/DEBIAN/conffiles"
# Records what the package would be told about starting its service.
printf '#!/bin/sh\n/usr/sbin/policy-rc.d 2>/dev/null\necho $? >/run/policy\n' >"$tree/DEBIAN/postinst"
chmod 755 "$tree/DEBIAN/postinst"
cd /srv/debs
file=${name}_$version.deb
dpkg-deb -Znone --build "$tree" "$file" >/dev/null
{
    cat "$tree/DEBIAN/control"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$file" "$(wc -c <"$file")" "$(sha256sum <"$file" | cut -c-64)"
} >>Packages
