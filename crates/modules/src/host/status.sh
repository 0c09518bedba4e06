# shellcheck shell=sh
# Defines `status`, which prints what Status::parse reads.
export LC_ALL=C
status_format='%f/%u/%g/%s/%d/%i/%h/%U/%G/'
[ ! -e /sys/fs/selinux/enforce ] || status_format="$status_format%C"
# Prints an empty line for a file that is not there. stat's status is no guide: it fails on a file with no label.
status() {
    if [ -e "$1" ] || [ -L "$1" ]; then stat -c "$status_format" -- "$1" 2>/dev/null || :; else echo; fi
}
