#!/bin/sh
# Stands in for rpm. Each line of the file `installed` is a name, a version and a release.

if [ "$1" = -qa ]; then
    format=${3:-'%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}\n'}
    while read -r name version release; do
        printf %b "$format" |
            sed "s/%{NAME}/$name/g; s/%{VERSION}/$version/g; s/%{RELEASE}/$release/g; s/%{ARCH}/x86_64/g; s/%{EPOCHNUM}/0/g"
    done <installed
    exit
fi
# Without -a, rpm takes names as they are, and never as patterns.
for name; do
    case $name in -*) ;; *) cut -d ' ' -f 1 installed | grep -qxF -- "$name" || exit 1 ;; esac
done
