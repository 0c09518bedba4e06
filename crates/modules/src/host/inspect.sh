# shellcheck shell=sh
# Reports on a file. Arguments: path; "follow" or ""; "read", "checksum", "small" to compare with up to 1 MiB,
# a size to compare with, or "".
path=$1 follow=$2 content=$3
printf '\0umask\0'
umask
if [ -L "$path" ]; then
    printf '\0link\0'
    status "$path"
    if [ -n "$follow" ]; then
        path=$(readlink -m -- "$path") || exit
        printf '\0resolved\0%s' "$path"
    fi
fi
if [ ! -e "$path" ] && [ ! -L "$path" ]; then
    case $path in */*) parent=${path%/*}/ ;; *) parent=./ ;; esac
    [ -d "$parent" ] || printf '\0orphan\0'
    # What cannot be seen must not pass for absent.
    while [ ! -e "$parent" ] && [ "$parent" != "${parent%/*/}" ]; do parent=${parent%/*/}/; done
    if [ -d "$parent" ] && [ ! -x "$parent" ]; then
        printf '%s: Permission denied\n' "$path" >&2
        exit 1
    fi
    exit 0
fi
# shellcheck disable=SC2154 # status.sh comes first.
found=$(stat -c "$status_format" -- "$path")
[ -n "$found" ] || exit 1
printf '\0status\0%s' "$found"
[ ! -d "$path" ] || printf '\0directory\0'
if [ -z "$content" ] || [ ! -f "$path" ] || [ -L "$path" ]; then exit 0; fi

size=${found#*/*/*/}
size=${size%%/*}
if [ "$content" = small ] && [ "$size" -gt 1048576 ]; then exit 0; fi
# A large file is not read before its task's turn, since an earlier task may yet change it.
[ -z "${quorate_early-}" ] || [ "$size" -le 1048576 ] || exit 75
case $content in
read) ;;
checksum | small | "$size")
    if [ "$content" = checksum ] || [ "$size" -gt 2048 ]; then
        printf '\0checksum\0'
        exec sha1sum <"$path"
    fi
    ;;
*) exit 0 ;;
esac
# For a small file the shell is quicker than starting cat. It drops NULs, which the caller sees from the size.
if [ "$size" -gt 0 ] && [ "$size" -le 2048 ]; then
    printf '\0unverified\0\0content\0'
    {
        while IFS= read -r line; do printf '%s\n' "$line"; done
        printf %s "$line"
    } <"$path"
else
    printf '\0content\0'
    exec cat <"$path"
fi
