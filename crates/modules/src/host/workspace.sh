# shellcheck shell=sh
# Makes a private directory that goes when the script ends. The home directory comes first, as /tmp is often noexec.
# Under sudo, HOME may still be the login user's, where we must leave nothing of our own.
# shellcheck disable=SC3067 # dash, bash and BusyBox all have -O
quorate_workspace=$(
    [ -O "${HOME-}" ] && mktemp -d -- "$HOME/.quorate.XXXXXXXX" 2>/dev/null ||
        mktemp -d -- "${TMPDIR:-/var/tmp}/quorate.XXXXXXXX"
) || exit
trap 'rm -rf -- "$quorate_workspace"' EXIT
trap 'exit 1' HUP INT PIPE TERM
