# shellcheck shell=sh disable=SC2154
# Starts, stops and watches etcd as a static pod. It follows control.sh, and the caller also sets:
#   manifest, stopped_manifest, kubelet_unit, container (its name), and pod_logs (how its log directories begin)

# The kubelet reads its folder again this often, in case it missed a change, and this is a little longer.
reread=22

# Copies a file with its mode and owner. Until it is whole it has a name that the kubelet ignores.
put() {
  part=${2%/*}/.${2##*/}.quorate-new
  rm -f -- "$part" && cp -pL -- "$1" "$part" && flush "$part" && mv -f -- "$part" "$2" && flush "${2%/*}"
}

flush() {
  sync -- "$1" 2>/dev/null || sync
}

pod_state() {
  if [ -e "$manifest" ]; then process_state activating; else process_state; fi
}

restore_manifest() {
  [ ! -e "$manifest" ] || return 0
  [ -e "$stopped_manifest" ] || fail "there is no manifest, at $manifest or $stopped_manifest"
  # Whenever both files exist, the kubelet's counts. So this may be cut short at any point.
  mkdir -p -- "${manifest%/*}" && put "$stopped_manifest" "$manifest" && rm -f -- "$stopped_manifest" || exit
}

start_pod() {
  make_run_dir && : >"$log" || exit
  began=$(date +%s) checks=0
  restore_manifest
  await_process has_tried_pod ||
    fail "the kubelet did not start etcd: $(journalctl -q --no-pager -o cat -n 200 -u "$kubelet_unit" | grep etcd | tail -n 1)"
}

# The kubelet remembers a pod's crashes even after its manifest was taken away, and waits up to five minutes before it
# starts that pod again. A restart makes it forget them, and leaves the other pods running.
has_tried_pod() {
  if [ -n "$began" ] && [ $(((checks += 1) % 10)) -eq 0 ] &&
    journalctl -q --no-pager -o cat --since "@$began" -u "$kubelet_unit" |
    grep -Eq "back-off ([2-9][0-9]s|[0-9]+m[0-9]+s) restarting failed container=$container "; then
    began=
    systemctl restart -- "$kubelet_unit"
  fi
  has_logged
}

# An etcd that exits at once may never be seen as a process.
has_logged() {
  [ -n "$(find "$pod_logs"*/"$container" -name '*.log' -newer "$log" -size +0 2>/dev/null)" ]
}

# The pod's processes, which include one that holds its namespaces while etcd is between two restarts.
pod_pids() {
  for directory in "$pod_logs"*; do
    [ ! -d "$directory" ] || grep -sl "pod${directory##*_}" /proc/[0-9]*/cgroup
  done | cut -d / -f 3
  etcd_pids
}

# await_no_pod SECONDS
await_no_pod() {
  deadline=$(($(date +%s) + $1))
  while [ -n "$(pod_pids)" ]; do
    [ "$(date +%s)" -lt "$deadline" ] || return 1
    sleep 0.2
  done
}

stop_pod() {
  if [ -e "$manifest" ]; then
    (umask 077 && mkdir -p -- "${stopped_manifest%/*}") || exit
    if [ -e "$stopped_manifest" ] && [ "$(cat -- "$stopped_manifest")" != "$(cat -- "$manifest")" ]; then
      mv -- "$stopped_manifest" "${stopped_manifest%/*}/.${stopped_manifest##*/}.quorate-$(date -u +%Y%m%dT%H%M%SZ)" || exit
    fi
    put "$manifest" "$stopped_manifest" && rm -- "$manifest" && flush "${manifest%/*}" || exit
    # The kubelet may be about to start a pod that has no process yet.
    [ -n "$(pod_pids)" ] || sleep 3
  fi
  await_no_pod "$reread" || end_pod
  confirm_no_process
}

# A kubelet that has not reached an API server since it started ends no pod, and starts no new version of one that it has
# not ended. A restart makes it forget this pod, and leaves the others running.
end_pod() {
  systemctl restart -- "$kubelet_unit" || fail "the kubelet does not stop etcd, and could not be restarted"
  pod_pids | xargs -r kill 2>/dev/null
  await_no_pod 10 && return
  pod_pids | xargs -r kill -s KILL 2>/dev/null
  await_no_pod 10
}

# Fails for as long as the kubelet may yet act on a change to the manifest. It restarts no pod for a change of comments.
pod_is_settled() {
  pid=$(etcd_pids | head -n 1)
  if [ ! -e "$manifest" ]; then
    [ -z "$pid" ] || fail "etcd is still running"
    return
  fi
  [ -n "$pid" ] || fail "the kubelet has not started etcd"
  read -r uptime _ </proc/uptime
  process_age=$((${uptime%.*} - $(cut -d ' ' -f 22 "/proc/$pid/stat") / $(getconf CLK_TCK)))
  manifest_age=$(($(date +%s) - $(stat -c %Z -- "$manifest")))
  [ "$process_age" -le "$manifest_age" ] || [ "$manifest_age" -gt $((reread + 10)) ] ||
    fail "the kubelet has not restarted etcd"
}

# Each start has a file, and each line begins with a time, a stream and a mark.
pod_log() {
  find "$pod_logs"*/"$container" -name '*.log' -printf '%T@ %p\n' 2>/dev/null | sort -n | tail -n 2 |
    while read -r _ file; do tail -n "$1" -- "$file"; done | cut -d ' ' -f 4- | tail -n "$1"
}
