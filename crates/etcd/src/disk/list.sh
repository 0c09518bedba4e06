# shellcheck shell=sh
# list KIND DIRECTORY prints "KIND SIZE NAME" for each of etcd's files there.
# It succeeds with no output only if the directory is known not to exist.
list() {
    [ -z "${absent-}" ] || [ "$2" = "${2#"$absent"/}" ] || return 0
    # Asking about the first part of the path that cannot be seen also answers for the other directories under it.
    top=$2
    while [ "$top" != "${top%/*}" ] && [ ! -e "${top%/*}/" ]; do top=${top%/*}; done
    if [ ! -d "$2/." ] && ! complaint=$(LC_ALL=C ls -d -- "$top/." 2>&1); then
        case $complaint in
        *"No such file or directory") ;;
        *) printf '%s\n' "$complaint" >&2 && return 1 ;;
        esac
        # A dangling symlink more likely means an unmounted volume than lost data.
        part=$2
        while [ ! -e "$part" ]; do
            if [ -L "$part" ]; then
                printf '%s is a link to something that does not exist\n' "$part" >&2
                return 1
            fi
            case $part in ?*/*) part=${part%/*} ;; *) break ;; esac
        done
        absent=$top
        return 0
    fi
    # That part has only just been made.
    [ -d "$2/." ] || [ "$top" = "$2" ] || { list "$@"; return; }
    if [ ! -r "$2" ]; then
        printf '%s: Permission denied\n' "$2" >&2
        return 1
    fi
    for file in "$2"/*.wal "$2"/*.snap "$2"/*.snap.db "$2"/db; do
        if [ -f "$file" ] || [ -L "$file" ]; then
            # etcd may purge a file at any moment. BusyBox's wc would read all of it.
            if size=$(stat -L -c %s -- "$file"); then
                printf '%s %s %s\n' "$1" "$size" "${file##*/}"
            elif [ -e "$file" ] || [ -L "$file" ]; then
                return 1
            fi
        fi
    done
}
