# shellcheck shell=sh
# Runs etcd's programs outside the service, where they are files on the host. image.sh does the same for an image.

# exec_program PROGRAM [ARGUMENT...]: replaces the shell with the program. Its whole environment is `variables`, and it
# may use the directories in `shared`. Both have one item a line.
exec_program() {
  set -f
  IFS='
'
  # shellcheck disable=SC2086
  exec env -i "ETCD_UNSUPPORTED_ARCH=$(go_arch "$1")" ${variables-} "$@"
}

# stop_program PID: asks the program that this process became to stop.
stop_program() {
  kill "$1"
}
