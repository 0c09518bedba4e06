# shellcheck shell=sh
# Prints the time, then the details and path of everything under a directory, each ended by NUL.
# Arguments: the directory; stat's format; the greatest depth; -H or -L.
export LC_ALL=C
[ -d "$1" ] || exit 0
date +%s.%N
printf '\0'
find "$4" "$1" -mindepth 1 -maxdepth "$3" -exec stat --printf "$2\\0%n\\0" -- {} +
