#!/bin/sh
# Installed by quorate. On an empty data directory etcd would found a cluster of its own, or vote
# under its old ID with an empty log. So it starts only with a WAL, or with a ticket from quorate.
#
# Usage: guard.sh check|started|stopped WAL_DIRECTORY TICKET

moment=$1 wal_dir=$2 ticket=$3

has_wal() {
  set -- "$wal_dir"/*.wal
  [ -e "$1" ]
}

[ "${QUORATE_ROLE-}" != gateway ] || exit 0

if [ "$moment" = started ]; then
  # Unless the unit is Type=notify, etcd has only just been run.
  tries=0
  while [ -s "$ticket" ] && ! has_wal && [ -d "/proc/${MAINPID:-0}" ] && [ $((tries += 1)) -le 300 ]; do
    sleep 0.1
  done
fi

if has_wal; then
  # The ticket is spent. Its owner can always empty it, but may not be allowed to remove it.
  if [ -s "$ticket" ]; then rm -f "$ticket" 2>/dev/null || : >"$ticket"; fi
elif [ "$moment" = check ] && [ ! -s "$ticket" ]; then
  echo "etcd was not started: $wal_dir holds no data, and a start without it could split the cluster or lose writes." >&2
  echo "If its disk is not mounted, mount it. If the data was moved, run: quorate fix-start-script" >&2
  echo "Otherwise join this host with: quorate add $(uname -n)" >&2
  exit 1
fi
