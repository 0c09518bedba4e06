# shellcheck shell=sh disable=SC2154
# Reports the kubelet, k3s, RKE2 and container engines, changing nothing. It follows probe.sh.

# kubelet_flag NAME
kubelet_flag() {
  [ -z "$kubelet" ] || tr '\0' '\n' <"/proc/$kubelet/cmdline" | sed -n -e "s/^--$1=//p" -e "/^--$1\$/{n;p;}" | tail -n 1
}

# setting KEY FILE...: the value of a key in YAML or JSON, where it is a plain word.
setting() {
  key=$1
  shift
  sed -n -e '/^[[:space:]]*#/d' -e "s/^\(.*[{,[:space:]]\)\{0,1\}\"\{0,1\}$key\"\{0,1\} *: *[\"']\{0,1\}\([^\"',}[:space:]]*\).*/\2/p" \
    -- "$@" 2>/dev/null | tail -n 1
}

report_kubelet() {
  [ -n "$kubelet" ] || [ -d /etc/kubernetes ] || [ -e /var/lib/kubelet/config.yaml ] || return 0
  config=$(kubelet_flag config)
  if [ -n "$config" ]; then set -- "$config"; else set -- /etc/kubernetes/kubelet-config.yaml /var/lib/kubelet/config.yaml; fi
  folder=$(kubelet_flag pod-manifest-path)
  folder=${folder:-$(setting staticPodPath "$@")}
  folder=${folder:-/etc/kubernetes/manifests}
  folder=${folder%/}
  socket=$(kubelet_flag container-runtime-endpoint)
  say kubelet '' "pid=$kubelet
program=$(command -v kubelet)
unit=${kubelet:+$(sed -n 's|.*/\([^/]*\.service\)$|\1|p' "/proc/$kubelet/cgroup" | tail -n 1)}
node=$(kubelet_flag hostname-override)
address=$(kubelet_flag node-ip)
socket=${socket:-$(setting containerRuntimeEndpoint "$@")}
folder=$folder
stopped=${folder%/*}/quorate"
  for path in "$folder"/* "${folder%/*}"/quorate/*; do
    case ${path##*/} in quorate-one-off-* | kube-apiserver.yaml) continue ;; esac
    if [ -f "$path" ] && { [ "${path##*/}" = etcd.yaml ] || grep -q etcd -- "$path"; }; then
      say manifest "$path"
      report_file "$path"
    fi
  done
}

# report_distribution PROGRAM [PID]
report_distribution() {
  [ -d "/etc/rancher/$1" ] || [ -d "/var/lib/rancher/$1" ] || [ -n "$2" ] || return 0
  chosen=$(setting data-dir "/etc/rancher/$1/config.yaml" "/etc/rancher/$1"/config.yaml.d/*.yaml)
  # A server works in this directory, wherever its flags put it.
  for directory in ${2:+"$(readlink "/proc/$2/cwd")"} "${chosen:-/var/lib/rancher/$1}/server"; do
    [ -f "$directory/db/etcd/config" ] || continue
    say distribution "$1" "config=$directory/db/etcd/config${newline}pid=$2"
    report_file "$directory/db/etcd/config"
    return
  done
}

report_containers() {
  report_distribution k3s "$k3s"
  report_distribution rke2 "$rke2"
  report_kubelet
  # Asking an engine that has never been used would start or set it up.
  if [ -e /run/docker.pid ] && command -v docker >/dev/null; then say engine docker; fi
  if [ -d /var/lib/containers/storage ] && command -v podman >/dev/null; then say engine podman; fi
}

# Answers a question to an engine as if it were a file: containers:ENGINE, or volume:NAME:ENGINE.
ask_engine() {
  engine=${1##*:}
  case $1 in
    volume:*)
      volume=${1#volume:}
      # Any other kind of volume is mounted there only while a container uses it.
      format='{{if and (eq .Driver "local") (not .Options)}}{{.Mountpoint}}{{end}}'
      answer=$(timeout 20 "$engine" volume inspect --format "$format" "${volume%%:*}")
      ;;
    containers:*)
      # shellcheck disable=SC2046 # a list of IDs
      listed=$(timeout 20 "$engine" ps --all --no-trunc --format '{{.ID}} {{.Image}} {{.Command}}') &&
        set -- "$1" $(printf '%s\n' "$listed" | grep etcd | cut -d ' ' -f 1) &&
        answer=$(shift && if [ $# = 0 ]; then echo '[]'; else timeout 20 "$engine" inspect "$@"; fi)
      ;;
  esac 2>/dev/null || answer=
  if [ -n "$answer" ]; then printf '%s\n' "$answer" | record file "$1"; else say missing "$1"; fi
}
