# shellcheck shell=sh
# Writes a file under a temporary name and then renames it, so that nothing reads a half-written file.
# stage and commit take the file's path and the suffix of its temporary name. The caller sets the umask.

# Writes stdin to the temporary name. dd syncs this one file, whereas sync in older coreutils would sync every disk.
stage() {
    dd of="$1$2" bs=65536 conv=fsync 2>/dev/null || { echo "cannot write $1" >&2; exit 1; }
}

commit() {
    mv -f -- "$1$2" "$1" && sync_directory "${1%/*}"
}

# A new name, or the removal of one, survives a power cut only after this. Before coreutils 8.24 it syncs every disk.
sync_directory() {
    sync -- "$@" 2>/dev/null || sync
}
