# shellcheck shell=sh
# Replaces a file in one rename, with what arrives on standard input.
# The caller defines `adjust` and `validate`, which take the new file's path.
path=$1 directory=$2 size=$3 backup=$4 unsafe_writes=$5 make_directory=$6

[ -z "$make_directory" ] || mkdir -p -- "$directory" || exit
# A private directory keeps the content unseen until it has its owner and mode, and out of conf.d/* patterns.
if ! stage=$(mktemp -d -- "$directory/.quorate.XXXXXXXX"); then
    [ -n "$unsafe_writes" ] || exit
    stage=$(mktemp -d) || exit
fi
trap 'rm -rf -- "$stage"' EXIT
trap 'exit 1' HUP INT PIPE TERM
new=$stage/${path##*/}

complaint=$(dd of="$new" bs=65536 conv=fsync 2>&1) || {
    printf '%s\n' "$complaint" >&2
    exit 1
}
# A connection that drops looks like the end of the input.
if [ -n "$size" ] && [ "$(wc -c <"$new")" -ne "$size" ]; then
    echo "only part of the new content arrived" >&2
    exit 1
fi

if [ -f "$path" ] && [ ! -L "$path" ]; then
    # As in Ansible, a user who may not give the file away keeps it.
    chown -- "$(stat -c %u:%g -- "$path")" "$new" 2>/dev/null
    cp --attributes-only --preserve=mode,xattr -- "$path" "$new" 2>/dev/null ||
        chmod -- "$(stat -c %a -- "$path")" "$new" || exit
    [ ! -e /sys/fs/selinux/enforce ] || chcon --reference="$path" -- "$new" 2>/dev/null
elif [ -e /sys/fs/selinux/enforce ]; then
    label=$(matchpathcon -n -m file "$path" 2>/dev/null) && chcon -- "$label" "$new" 2>/dev/null
fi
adjust "$new" || exit

(validate "$new") </dev/null || {
    printf '\0rejected\0%s' "$?"
    exit 0
}
if [ -n "$backup" ] && [ -e "$path" ]; then
    # Subshells share $$, and a second is long enough for several edits.
    number=$$ now=$(date +%Y-%m-%d@%H:%M:%S)
    while [ -e "$path.$number.$now~" ]; do number=$((number + 1)); done
    cp -pL -- "$path" "$path.$number.$now~" || exit
    printf '\0backup\0%s' "$path.$number.$now~"
fi
if ! mv -fT -- "$new" "$path"; then
    [ -n "$unsafe_writes" ] && cat -- "$new" >"$path" && adjust "$path" || exit
fi
printf '\0status\0'
status "$path"
