# shellcheck shell=sh
# Reports on the place of a link. Arguments: its path; what it should lead to, as seen from here.
printf '\0status\0'
status "$1"
if [ -L "$1" ]; then
    printf '\0target\0'
    readlink -- "$1"
elif [ -d "$1" ] && [ -z "$(ls -A -- "$1")" ]; then
    printf '\0empty\0'
fi
[ ! -e "$2" ] || printf '\0source_exists\0'
