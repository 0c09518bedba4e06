# shellcheck shell=sh disable=SC2154
# Reports how etcd is installed, changing nothing. The caller sets `binary`, which may be empty.
# Each record is a line "@KIND NAME" and then its content in base64.

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
export LC_ALL=C
unit_roots='/etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system'
reported=

record() {
  printf '@%s %s\n' "$1" "${2-}"
  base64
}

is_etcd_name() {
  case ${1##*/} in
    etcd | etcd[0-9]* | etcd[-_][0-9]* | etcd[-_]v[0-9]*) ;;
    *) [ "$1" = "$binary" ] ;;
  esac
}

report_file() {
  case $reported in *"<$1>"*) return ;; esac
  reported="$reported<$1>"
  case $1 in
    /proc/*/exe)
      version "$1" 65534:65534 | record program "$1"
      return
      ;;
  esac
  if [ -d "$1" ]; then
    stat -L -c %U:%G -- "$1" | record directory "$1"
  elif [ ! -f "$1" ]; then
    # A link to /dev/null masks a drop-in.
    if [ -c "$1" ]; then record file "$1"; else record missing "$1"; fi </dev/null
  elif [ ! -r "$1" ]; then
    echo "cannot read $1" >&2
    exit 1
  elif head -c 4 -- "$1" | grep -q "$(printf '\177ELF')"; then
    if is_etcd_name "$1"; then version "$1"; fi | record program "$1"
  elif [ "$(wc -c <"$1")" -gt 1048576 ]; then
    record program "$1" </dev/null
  else
    # shellcheck disable=SC2094
    record file "$1" <"$1"
  fi
}

# Anyone can start a process named etcd, and a container's root is not the host's. So a program runs
# as its owner, or as the given user. It stays open throughout, so that it cannot be swapped.
# version PROGRAM [UID:GID]
version() {
  owner=${2:-$(stat -L -c %u:%g /proc/self/fd/3)}
  if [ "${owner%:*}" = 0 ] || [ "$(id -u)" -ne 0 ]; then
    env -i /proc/self/fd/3 --version
  else
    env -i "$(command -v chroot)" --userspec="$owner" / /proc/self/fd/3 --version
  fi
} 2>/dev/null 3<"$1"

report_host() {
  uname -n | record hostname
  record machine-id 2>/dev/null </etc/machine-id
  id -un | record login
  if [ -d /run/systemd/system ]; then systemctl --version | record systemd; fi
  if found=$(command -v etcd); then
    echo "$found" | record etcd-on-path
    report_file "$found"
  fi
  report_file /etc/kubernetes/manifests/etcd.yaml
}

etcd_processes() {
  name=$(printf %.15s "${binary##*/}")
  {
    grep -slxE 'etcd([-_]?v?[0-9.]+)?' /proc/[0-9]*/comm
    [ -z "$name" ] || grep -slxF -e "$name" /proc/[0-9]*/comm
  } | cut -d / -f 3 | sort -un
}

report_processes() {
  for pid in $(etcd_processes); do
    # It may have ended, or be a zombie.
    program=$(readlink "/proc/$pid/exe") || continue
    {
      echo "binary=${program% (deleted)}"
      echo "directory=$(readlink "/proc/$pid/cwd")"
      stat -c 'user=%U
group=%G' "/proc/$pid"
      echo "cgroup=$(tr '\n' ' ' <"/proc/$pid/cgroup")"
    } 2>/dev/null | record process "$pid"
    record arguments 2>/dev/null <"/proc/$pid/cmdline"
    grep -saz ^ETCD "/proc/$pid/environ" | record environment
  done
}

# The active units that stop when this one does.
dependents() {
  seen=" $1 "
  while [ $# -gt 0 ]; do
    for other in $(systemctl show -p RequiredBy -p BoundBy -p ConsistsOf -- "$1" | cut -d = -f 2-); do
      case $seen in *" $other "*) continue ;; esac
      seen="$seen$other "
      case $(systemctl is-active -- "$other") in
        active | activating | reloading)
          printf '%s\n' "$other"
          set -- "$@" "$other"
          ;;
      esac
    done
    shift
  done
}

field() {
  printf '%s\n' "$properties" | sed -n "s/^$1=//p"
}

# Fails if there is no such unit.
report_unit() {
  properties=$(systemctl show -p Id -p Names -p LoadState -p ActiveState -p MainPID -p UnitFileState -p FragmentPath \
    -p DropInPaths -p EnvironmentFiles -p ExecStart -p User -p Group -- "$1" 2>/dev/null) || return
  [ "$(field LoadState)" != not-found ] || return
  # systemd 219 prints this name in the singular.
  properties=$(printf '%s\n' "$properties" | sed 's/^EnvironmentFile=/EnvironmentFiles=/')
  id=$(field Id)
  printf '%s\n' "$properties" | record unit "$id"
  user=$(field User)
  id -gn -- "${user:-root}" 2>/dev/null | record group
  dependents "$id" | record dependents
  # The disk is listed too, since systemd may not have read it yet.
  for root in $unit_roots; do
    for path in "$root/$id.d"/*.conf; do
      if [ -e "$path" ]; then report_drop_in "$path"; fi
    done
  done
  for path in $(field DropInPaths); do report_drop_in "$path"; done
  # An environment file may be a pattern.
  for path in $(field FragmentPath) "/etc/systemd/system/$id.d"/quorate-*.sh \
    $(field EnvironmentFiles | sed 's/ (ignore_errors=.*//') $(field ExecStart | sed -n 's/^{ path=\(\/[^ ]*\).*/\1/p'); do
    report_file "$path"
  done
}

report_drop_in() {
  record drop-in "$1" </dev/null
  report_file "$1"
}

# Units named for etcd, and units whose process is one.
other_units() {
  {
    for root in $unit_roots; do
      for path in "$root"/*etcd*.service "$root"/*.wants/*etcd*.service; do
        if [ -e "$path" ]; then echo "${path##*/}"; fi
      done
    done
    systemctl list-units --all --no-legend --full '*etcd*.service' | grep -o '[^ ]*etcd[^ ]*\.service'
    for pid in $(etcd_processes); do
      sed -n 's|.*/system\.slice/\(.*/\)\{0,1\}\([^/]*\.service\)$|\2|p' "/proc/$pid/cgroup"
    done
  } 2>/dev/null | grep -v '@\.service$' | sort -u
}

# report_units [UNIT]
report_units() {
  [ -d /run/systemd/system ] || return 0
  if [ $# -gt 0 ]; then
    report_unit "$1"
  elif ! report_unit etcd.service || [ "$(field LoadState)" = masked ]; then
    for unit in $(other_units); do report_unit "$unit"; done
  fi
  return 0
}
