#!/bin/sh
# Installed by quorate. One etcd gateway listens on one address, so this runs one for each.
# If any of them ends, so does this script, and systemd starts them all again.
#
# Usage: gateway.sh ETCD ADDRESS,ADDRESS... FLAG...

etcd=$1 addresses=$2
shift 2

set -f
IFS=,
for address in $addresses; do
  {
    "$etcd" gateway start "--listen-addr=$address" "$@"
    kill $$
  } &
done
wait
