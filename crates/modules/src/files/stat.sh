# shellcheck shell=sh
# Arguments: path; stat's format; then "yes" or "" for following links, MIME type and attributes; then checksum programs.
path=$1 format=$2 follow=$3 mime=$4 attributes=$5
shift 5
export LC_ALL=C
if [ ! -e "$path" ] && { [ -n "$follow" ] || [ ! -L "$path" ]; }; then
    # Only a file that is not there is absent; one that we may not see is an error.
    parent=${path%/*}/
    while [ ! -e "$parent" ] && [ "$parent" != "${parent%/*/}" ]; do parent=${parent%/*/}/; done
    [ ! -d "$parent" ] || [ -x "$parent" ] || { echo "Permission denied" >&2 && exit 1; }
    exit 0
fi
printf '\0details\0'
details=$(stat ${follow:+-L} -c "$format" -- "$path") || exit
printf '%s\n' "$details"
[ ! -r "$path" ] || printf '\0readable\0'
[ ! -w "$path" ] || printf '\0writeable\0'
[ ! -x "$path" ] || printf '\0executable\0'
if [ -z "$follow" ] && [ -L "$path" ]; then
    printf '\0lnk_target\0'
    readlink -- "$path"
    printf '\0lnk_source\0'
    readlink -m -- "$path"
elif [ -f "$path" ] && [ -r "$path" ]; then
    size=${details#*/*/*/*/*/*/*/*/*/*/}
    for program; do
        # A large file is not read before its task's turn, since an earlier task may yet change it.
        [ -z "${quorate_early-}" ] || [ "${size%%/*}" -le 1048576 ] || exit 75
        printf '\0%s\0' "$program"
        "$program" <"$path" || exit
    done
fi
if [ -n "$mime" ] && command -v file >/dev/null; then
    printf '\0mime\0'
    file --brief --mime-type --mime-encoding -- "$path"
fi
if [ -n "$attributes" ] && command -v lsattr >/dev/null; then
    printf '\0attributes\0'
    lsattr -vd -- "$path"
fi
exit 0
