# shellcheck shell=sh
# Puts a link in the place of whatever is there, in one rename unless that is an empty directory.
# Arguments: ln's option for the kind of link; what it leads to; its path; its directory.
if [ ! -e "$3" ] && [ ! -L "$3" ]; then exec ln -T "$1" -- "$2" "$3"; fi
stage=$(mktemp -d -- "$4/.quorate.XXXXXXXX") || exit
trap 'rm -rf -- "$stage"' EXIT
ln -T "$1" -- "$2" "$stage/link" || exit
if [ -d "$3" ] && [ ! -L "$3" ]; then rmdir -- "$3" || exit; fi
mv -fT -- "$stage/link" "$3"
