# shellcheck shell=sh disable=SC2154
# Takes and rotates the automatic backups on a host. A call of one of these functions follows. Given: directory, file.

set -e
umask 077
mkdir -p -- "$directory"

# Takes the directory of the etcd binary, then etcdctl's flags. Credentials are in ETCDCTL_USER.
take() {
    tool=$1/etcdctl
    shift
    [ -x "$tool" ] || tool=etcdctl
    # "snapshot save" retries for ever if it does not accept the certificate, whereas this gives up.
    ETCDCTL_API=3 "$tool" --dial-timeout=5s "$@" endpoint status >/dev/null
    ETCDCTL_API=3 "$tool" --dial-timeout=5s "$@" snapshot save "$file.new" >&2
    chmod 600 -- "$file.new"
}

receive() {
    stage "$file" .new
}

# This is a step of its own, because `receive` cannot tell a sender that died from one that finished.
keep() {
    commit "$file" .new
}

# Keeps the newest five. Their names sort by time.
rotate() {
    rm -f -- "$directory"/auto-*.new "$directory"/auto-*.part
    for ending in db v2.json; do
        set -- "$directory"/auto-*."$ending"
        while [ $# -gt 5 ]; do
            rm -f -- "$1"
            shift
        done
    done
}
