# shellcheck shell=sh disable=SC2154
# Starts, stops and watches etcd. The caller sets these, and then calls one function:
#   unit, or else start_command and stop_command
#   user, binary_name, data_dir, wal_dir, run_dir, ticket, log
#   data_dir_inside, engine and container (its name), which are empty unless etcd runs in a container
#   marks: the arguments and variables, one a line, by which this host's etcd can be told from another

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

show() {
  shown=$(systemctl show -p "$1" -- "$unit")
  printf '%s\n' "${shown#*=}"
}

# The etcd processes that use this host's data directory.
etcd_pids() {
  grep -slxF -e etcd -e "$binary_name" /proc/[0-9]*/comm | while read -r comm; do
    process=${comm%/comm}
    if is_wrapper "$process" || has_other_volume "$process"; then
      continue
    elif cat "$process/cmdline" "$process/environ" 2>/dev/null | tr '\0' '\n' | grep -qxF -e "$marks" ||
      readlink "$process"/fd/* 2>/dev/null | grep -qF -e "${data_dir_inside:-$data_dir}/member/"; then
      echo "${process#/proc/}"
    fi
  done
}

# A script that is named etcd, and runs the container, gives that name to its shell.
is_wrapper() {
  [ -n "$data_dir_inside" ] && case $(readlink "$1/exe") in *sh | */busybox) ;; *) false ;; esac
}

# Whether a process has another directory at our container's path. One that was deleted may have been ours.
has_other_volume() {
  # shellcheck disable=SC3013 # every shell that Linux ships has -ef
  [ -n "$data_dir_inside" ] && [ ! "$1/root$data_dir_inside" -ef "$data_dir" ] &&
    [ "$(stat -L -c %h -- "$1/root$data_dir_inside" 2>/dev/null || echo 0)" != 0 ]
}

# await_process CHECK: waits until etcd runs, or until the function CHECK says that its start is over. That may include
# pulling its image.
await_process() {
  deadline=$(($(date +%s) + 240))
  until [ -n "$(etcd_pids)" ] || "$1"; do
    [ "$(date +%s)" -lt "$deadline" ] || return 1
    sleep 0.2
  done
}

has_wal() {
  set -- "$wal_dir"/*.wal
  [ -e "$1" ]
}

make_run_dir() {
  mkdir -p -- "$run_dir" && chmod a+x -- "$run_dir"
}

# The service's user owns the ticket, since old systemd runs the guard as that user.
leave_ticket() {
  has_wal && return
  make_run_dir && rm -f -- "$ticket" && echo ticket >"$ticket" && chown -- "$user" "$ticket" || exit
}

drop_ticket() {
  rm -f -- "$ticket"
}

unit_state() {
  if [ -z "$data_dir_inside" ]; then
    systemctl show -p ActiveState -p MainPID -- "$unit"
  elif unit_is_down; then
    process_state
  else
    process_state activating
  fi
}

unit_has_ended() {
  unit_is_down || [ "$(show SubState)" = auto-restart ]
}

start_unit() {
  queue_start
  [ -z "$data_dir_inside" ] || await_process unit_has_ended || fail "$unit runs, but has not started etcd"
}

queue_start() {
  if [ "$(show NeedDaemonReload)" = yes ]; then systemctl daemon-reload; fi
  systemctl reset-failed -- "$unit" 2>/dev/null
  systemctl start --no-block -- "$unit" || exit
  # Until the job has run, the unit looks as it did before.
  tries=0
  while [ $((tries += 1)) -le 100 ]; do
    case $(systemctl show -p MainPID -p SubState -p Job -- "$unit") in
      *MainPID=[1-9]* | *SubState=auto-restart*) return ;;
      *Job=[1-9]* | *SubState=start*) sleep 0.05 ;;
      *) return 0 ;;
    esac
  done
}

unit_is_settled() {
  case $(show Job) in
    [1-9]*) fail "$unit is $(show ActiveState)" ;;
  esac
  [ -n "$data_dir_inside" ] || return 0
  # `docker restart` ends the unit's main process, so the unit is yet to replace the container that came back.
  case $(show SubState) in
    stop* | final* | auto-restart* | start-pre) fail "$unit is restarting" ;;
  esac
  [ -n "$(etcd_pids)" ] || unit_is_down || fail "$unit has not started etcd"
}

unit_is_down() {
  case $(systemctl show -p ActiveState -p Job -- "$unit") in
    *Job=[1-9]*) return 1 ;;
    *ActiveState=inactive* | *ActiveState=failed*) return 0 ;;
    *) return 1 ;;
  esac
}

stop_unit() {
  # etcd is safe to kill. One that never became ready has nothing to finish and may ignore SIGTERM, so it is killed
  # sooner.
  if [ "$(show ActiveState)" = activating ]; then kill_after=20; else kill_after=300; fi
  systemctl stop --no-block -- "$unit" || exit
  sleep 0.01
  tries=0
  until unit_is_down; do
    tries=$((tries + 1))
    if [ "$tries" -eq "$kill_after" ]; then systemctl kill -s KILL -- "$unit"; fi
    # Units that depend on etcd stop first, and systemd gives each 90 seconds.
    [ "$tries" -le 2000 ] || fail "$unit does not stop: it is $(show ActiveState)"
    sleep 0.05
  done
  sleep 0.05
  unit_is_down || fail "$unit was stopped, and something started it again"
  stop_container
  confirm_no_process
}

# The container is the engine's child, so it may outlive the unit, or be restarted by its own restart policy.
stop_container() {
  [ -z "$container" ] || timeout 60 "$engine" stop -t 15 "$container" >/dev/null 2>&1 || :
}

confirm_no_process() {
  pids=$(etcd_pids | paste -s -d ' ' -)
  [ -z "$pids" ] || fail "etcd was stopped, but process $pids still uses $data_dir"
}

unit_log() {
  # Both match the service's own output. The first leaves out what systemd says about it.
  lines=$(journalctl -q --no-pager -o cat -n "$1" "_SYSTEMD_UNIT=$unit" 2>/dev/null)
  [ -n "$lines" ] || lines=$(journalctl -q --no-pager -o cat -n "$1" -u "$unit" 2>/dev/null)
  printf '%s\n' "$lines"
}

container_log() {
  [ -z "$container" ] || "$engine" logs --tail "$1" "$container" 2>&1 || :
}

# process_state [STATE]: the state is the one to report if there is no process.
process_state() {
  pid=$(etcd_pids | head -n 1)
  [ -z "$pid" ] || set -- active
  printf 'ActiveState=%s\nMainPID=%s\n' "${1:-inactive}" "${pid:-0}"
}

named_process_state() {
  pid=$(grep -slxF -e "$1" /proc/[0-9]*/comm | cut -d / -f 3 | head -n 1)
  printf 'ActiveState=active\nMainPID=%s\n' "${pid:-0}"
}

# The command may return at once or stay in the foreground. Either way it must outlive this connection.
start_process() {
  [ -z "$(etcd_pids)" ] || return 0
  make_run_dir && rm -f -- "$log.status" || exit
  # shellcheck disable=SC2016
  (cd / && QUORATE_COMMAND=$start_command setsid sh -c \
    'command=$QUORATE_COMMAND; unset QUORATE_COMMAND; (eval "$command"); echo $? >"$0"' "$log.status" \
    </dev/null >>"$log" 2>&1 &)
  tries=0
  while [ -z "$(etcd_pids)" ] && [ $((tries += 1)) -le 60 ]; do
    status=$(cat -- "$log.status" 2>/dev/null)
    [ "${status:-0}" -eq 0 ] || fail "the start command exited with status $status: $(tail -n 5 -- "$log")"
    sleep 0.05
  done
}

# The stop command runs even with no process, since a supervisor may be about to start one.
stop_process() {
  output=$(cd / && eval "$stop_command" 2>&1)
  stop_container
  tries=0
  while [ -n "$(etcd_pids)" ]; do
    [ $((tries += 1)) -le 300 ] || fail "the stop command left etcd running${output:+: $output}"
    sleep 0.05
  done
  sleep 0.2
  confirm_no_process
}
