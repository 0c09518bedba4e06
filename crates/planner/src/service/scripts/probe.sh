# shellcheck shell=sh disable=SC2154
# Reports how etcd is installed, changing nothing. The caller sets `binary`, which may be empty.
# Each record is a line "@KIND NAME" and then its content: in base64, or as lines that begin with "|".
# Starting a process costs more than all else here, so builtins do what they can.

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
export LC_ALL=C
unit_roots='/etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system'
reported=
newline='
'

record() {
  printf '@%s %s\n' "$1" "${2-}"
  base64
}

# by_line COMMAND TEXT: gives the command each line that is not empty as an argument.
by_line() {
  IFS=$newline
  set -f
  # shellcheck disable=SC2086 # split into lines
  set -- "$1" $2
  set +f
  unset IFS
  "$@"
}

print_content() {
  if [ $# -gt 0 ]; then printf '|%s\n' "$@"; fi
}

# say KIND NAME [TEXT]
say() {
  printf '@%s %s\n' "$1" "$2"
  by_line print_content "${3-}"
}

# Sets `line` to the first line of a file.
first_line() {
  line=
  { IFS= read -r line <"$1"; } 2>/dev/null || :
}

is_elf() {
  [ -x "$1" ] && case $(head -c 4 -- "$1") in [[:cntrl:]]ELF) ;; *) false ;; esac 2>/dev/null
}

is_etcd_name() {
  case ${1##*/} in
    etcd | etcd[0-9]* | etcd[-_][0-9]* | etcd[-_]v[0-9]*) ;;
    *) [ "$1" = "$binary" ] ;;
  esac
}

# Prints USER:GROUP, as numbers if the host has no names for them, as for a container's user.
owner() {
  names=$(stat -L -c %U:%G -- "$1")
  case $names in *UNKNOWN*) stat -L -c %u:%g -- "$1" ;; *) echo "$names" ;; esac
}

# Whether a process has a root directory of its own.
is_contained() {
  # shellcheck disable=SC3013 # every shell that Linux ships has -ef
  [ -e "/proc/$1/root/." ] && [ ! "/proc/$1/root" -ef / ]
}

# report_file PATH [small]: a file that systemd reads whole is small, and its size is not asked for.
report_file() {
  case $reported in *"<$1>"*) return ;; esac
  reported="$reported<$1>"
  case $1 in
    /proc/*/exe)
      say program "$1" "$(version "$1" 65534:65534)"
      return
      ;;
    volume:* | containers:*)
      ask_engine "$1"
      return
      ;;
  esac
  if [ -d "$1" ]; then
    say directory "$1" "$(owner "$1")"
  elif [ ! -f "$1" ]; then
    # A link to /dev/null masks a drop-in.
    if [ -c "$1" ]; then say file "$1"; else say missing "$1"; fi
  elif [ ! -r "$1" ]; then
    echo "cannot read $1" >&2
    exit 1
  elif is_elf "$1"; then
    say program "$1" "$(is_etcd_name "$1" && version "$1")"
  elif [ -z "${2-}" ] && [ "$(wc -c <"$1")" -gt 1048576 ]; then
    say program "$1"
  else
    # shellcheck disable=SC2094
    record file "$1" <"$1"
  fi
}

# Anyone can start a process named etcd, and a container's root is not the host's. So a program runs
# as its owner, or as the given user. It stays open throughout, so that it cannot be swapped.
# version PROGRAM [UID:GID]
version() {
  # shellcheck disable=SC3067 # every shell that Linux ships has -O
  if [ $# = 1 ] && [ -O /proc/self/fd/3 ] && GOMAXPROCS=1 GOGC=off /proc/self/fd/3 --version; then return; fi
  owner=${2:-$(stat -L -c %u:%g /proc/self/fd/3)}
  arch=ETCD_UNSUPPORTED_ARCH=$(go_arch /proc/self/fd/3)
  if [ "${owner%:*}" = 0 ] || [ "$(id -u)" -ne 0 ]; then
    env -i "$arch" /proc/self/fd/3 --version
  else
    env -i "$arch" "$(command -v chroot)" --userspec="$owner" / /proc/self/fd/3 --version
  fi
} 2>/dev/null 3<"$1"

report_login() {
  while read -r line _ uid _ && [ "$line" != Uid: ]; do :; done 2>/dev/null </proc/self/status
  if [ "${uid-}" = 0 ]; then say login '' root; else say login '' "$(id -un)"; fi
}

report_systemd() {
  # From release 231, this library is named for the release. An upgrade may leave two.
  set -- /usr/lib/systemd/libsystemd-shared-*.so /usr/lib64/systemd/libsystemd-shared-*.so \
    /usr/lib/*-linux-gnu*/systemd/libsystemd-shared-*.so
  release=
  for path; do
    [ -e "$path" ] || continue
    path=${path##*-shared-}
    case ${path%%[!0-9]*} in
      "$release") ;;
      *) release=$release${release:+ and }${path%%[!0-9]*} ;;
    esac
  done
  case $release in '' | *' '*) release=$(systemctl --version) ;; esac
  say systemd '' "$release"
}

report_host() {
  first_line /proc/sys/kernel/hostname
  say hostname '' "${line:-$(uname -n)}"
  first_line /etc/machine-id
  say machine-id '' "$line"
  report_login
  if [ -d /run/systemd/system ]; then report_systemd; fi
  unsearched=$PATH:
  while [ -n "$unsearched" ]; do
    found=${unsearched%%:*}/etcd unsearched=${unsearched#*:}
    if [ -f "$found" ] && [ -x "$found" ]; then
      say etcd-on-path '' "$found"
      report_file "$found"
      break
    fi
  done
  find_processes
}

# Sets `etcd_processes` to process IDs, and `kubelet`, `k3s` and `rke2` to one each.
# shellcheck disable=SC2034 # probe_containers.sh reads them
find_processes() {
  etcd_processes='' kubelet='' k3s='' rke2=''
  name=${binary:+$(printf %.15s "${binary##*/}")}
  for comm in /proc/[0-9]*/comm; do
    line=
    IFS= read -r line <"$comm"
    pid=${comm#/proc/}
    pid=${pid%/comm}
    case $line in
      "${name:-etcd}" | etcd) etcd_processes="$etcd_processes $pid" ;;
      etcd*[!-_v0-9.]*) ;;
      etcd*[0-9]*) etcd_processes="$etcd_processes $pid" ;;
      # One in a container, as under kind, is not this host's.
      kubelet) is_contained "$pid" || kubelet=$pid ;;
      k3s-server) is_contained "$pid" || k3s=$pid ;;
      rke2) is_contained "$pid" || rke2=$pid ;;
    esac
  done 2>/dev/null
}

report_processes() {
  for pid in $etcd_processes; do
    # It may have ended, or be a zombie.
    program=$(readlink "/proc/$pid/exe") || continue
    groups=
    while read -r line; do groups="$groups$line "; done <"/proc/$pid/cgroup"
    contained='' address='' runs_as=$(owner "/proc/$pid")
    if is_contained "$pid"; then
      contained=yes
      [ "$(readlink "/proc/$pid/ns/net")" = "$(readlink /proc/self/ns/net)" ] ||
        address=$(nsenter --target "$pid" --net ip -o address show scope global | sed -n '1s|.* inet6* \([^/]*\)/.*|\1|p')
    fi
    say process "$pid" "binary=${program% (deleted)}
directory=$(readlink "/proc/$pid/cwd")
user=${runs_as%:*}
group=${runs_as#*:}
contained=$contained
address=$address
cgroup=$groups"
    record arguments <"/proc/$pid/cmdline"
    grep -saz ^ETCD "/proc/$pid/environ" | record environment
  done 2>/dev/null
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

# Sets `value` to those of the unit's properties that have this name, one a line.
field() {
  key=$1
  by_line pick_values "$properties"
}

pick_values() {
  value=
  for line; do
    case $line in "$key="*) value=${value:+$value$newline}${line#*=} ;; esac
  done
}

has_load_state() {
  field LoadState
  [ "$value" = "$1" ]
}

is_disabled() {
  field UnitFileState
  [ "$value" = disabled ]
}

# Fails if there is no such unit.
report_unit() {
  properties=$(systemctl show -p Id -p Names -p LoadState -p ActiveState -p MainPID -p UnitFileState -p FragmentPath \
    -p DropInPaths -p EnvironmentFiles -p ExecStart -p Type -p User -p Group -p RequiredBy -p BoundBy -p ConsistsOf \
    -p SourcePath -- "$1" 2>/dev/null) || return
  ! has_load_state not-found || return
  # systemd 219 prints this name in the singular.
  case $properties in *EnvironmentFile=*)
    properties=$(printf '%s\n' "$properties" | sed 's/^EnvironmentFile=/EnvironmentFiles=/')
  esac
  field Id
  id=$value
  say unit "$id" "$properties"
  field User
  printf '@group \n|'
  id -gn -- "${value:-root}" 2>/dev/null || echo
  for relation in RequiredBy BoundBy ConsistsOf; do
    field "$relation"
    [ -n "$value" ] || continue
    say dependents '' "$(dependents "$id")"
    break
  done
  # The disk is listed too, since systemd may not have read it yet.
  for root in $unit_roots; do
    for path in "$root/$id.d"/*.conf; do
      if [ -e "$path" ]; then report_drop_in "$path"; fi
    done
  done
  field DropInPaths
  for path in $value; do report_drop_in "$path"; done
  field FragmentPath
  for path in $value "/etc/systemd/system/$id.d"/quorate-*.sh; do report_file "$path" small; done
  field SourcePath
  case $value in *.container)
    for path in "$value" "$value.d"/*.conf; do
      if [ -e "$path" ]; then report_file "$path"; fi
    done
  esac
  # An environment file may be a pattern, and is followed by a remark in brackets.
  field EnvironmentFiles
  for path in $value; do
    case $path in /*) report_file "$path" small ;; esac
  done
  field ExecStart
  path=${value#'{ path='}
  case $path in /*) report_file "${path%% *}" ;; esac
}

report_drop_in() {
  say drop-in "$1"
  report_file "$1" small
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
    for pid in $etcd_processes; do
      sed -n 's|.*/system\.slice/\(.*/\)\{0,1\}\([^/]*\.service\)$|\2|p' "/proc/$pid/cgroup"
    done
  } 2>/dev/null | grep -v '@\.service$' | sort -u
}

# report_units [UNIT]
report_units() {
  [ -d /run/systemd/system ] || return 0
  if [ $# -gt 0 ]; then
    report_unit "$1"
  elif ! report_unit etcd.service || has_load_state masked || is_disabled; then
    for unit in $(other_units); do report_unit "$unit"; done
  fi
  return 0
}
