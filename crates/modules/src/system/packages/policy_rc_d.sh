# shellcheck shell=sh
# Until this shell ends, packages that would start their services are given the answer $1.
policy=/usr/sbin/policy-rc.d
# A run that was killed has left the host's own policy aside, and ours in its place.
if [ -e $policy ] && ! grep -q '^# quorate' $policy; then mv -f $policy $policy.quorate || exit; fi
trap 'if [ -e $policy.quorate ]; then mv -f $policy.quorate $policy; else rm -f $policy; fi' EXIT
trap 'exit 1' HUP INT PIPE TERM
printf '#!/bin/sh\n# quorate\nexit %d\n' "$1" >$policy && chmod 755 $policy || exit
