# shellcheck shell=sh
# The main process of a helper pod. It ends once no shell has been open in the pod for a minute, so that a run which
# has died does not keep the volume on this node.

trap 'exit 0' TERM
idle=0
while [ "$idle" -lt 60 ]; do
    sleep 1 &
    wait
    set -- /proc/[0-9]*
    if [ $# -gt 1 ]; then idle=0; else idle=$((idle + 1)); fi
done
