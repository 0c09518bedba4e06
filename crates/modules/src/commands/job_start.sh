# shellcheck shell=sh
# Starts a command that outlives the connection, and prints the directory that will hold its result.
# Arguments: the job's ID, its description, then the command.
quorate_job=${ANSIBLE_ASYNC_DIR:-$HOME/.ansible_async}/$1
(umask 077 && mkdir -p -- "$quorate_job") || exit
printf %s "$2" >"$quorate_job/description" && cat >"$quorate_job/stdin" || exit
shift 2
# shellcheck disable=SC2016 # the inner shell expands them
setsid /bin/sh -c '
    quorate_job=$1
    shift
    date +%s.%N >"$quorate_job/start"
    "$@" <"$quorate_job/stdin" >"$quorate_job/stdout" 2>"$quorate_job/stderr"
    echo "$?" >"$quorate_job/status"
    date +%s.%N >"$quorate_job/ending" && mv -- "$quorate_job/ending" "$quorate_job/end"
' job "$quorate_job" "$@" </dev/null >/dev/null 2>&1 &
# Until it has let go of our streams and session, the end of this shell could take it along.
while [ ! -e "$quorate_job/start" ] && kill -0 $! 2>/dev/null; do sleep 0.01; done
if [ ! -e "$quorate_job/start" ]; then
    echo "could not start the job: async needs setsid on the host" >&2
    exit 1
fi
printf %s "$quorate_job"
