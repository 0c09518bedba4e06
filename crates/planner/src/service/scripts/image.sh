# shellcheck shell=sh disable=SC2154
# Runs etcd's programs from the member's own image, as root and on the host's network. binary.sh describes the functions.
# Given: image, full_image and container (a name); and either engine, or for a pod runtime_socket and pod_folder.

PATH=$PATH:/usr/local/bin:/usr/bin:/opt/bin
newline='
'
if [ -n "$runtime_socket" ]; then
  export CONTAINERD_ADDRESS="$runtime_socket" CONTAINER_RUNTIME_ENDPOINT="unix://$runtime_socket"
fi
[ -n "$engine" ] || export CONTAINERD_NAMESPACE=k8s.io

has_image() {
  case $1 in
    ctr) ctr images list --quiet | grep -qxF -- "$full_image" ;;
    crictl) crictl inspecti "$image" ;;
    *) "$1" image inspect "$image" ;;
  esac >/dev/null 2>&1
}

# For a pod, picks the first program that sees the images of the kubelet's runtime.
choose_engine() {
  case $runtime_socket in
    *crio*) candidates='podman crictl' ;;
    *docker*) candidates='docker crictl' ;;
    *containerd*) candidates='ctr nerdctl crictl' ;;
    *) candidates='ctr nerdctl docker podman crictl' ;;
  esac
  for candidate in ${engine:-$candidates}; do
    if has_image "$candidate"; then
      engine=$candidate
      return
    fi
  done
  echo "the image $image is not on this host, or none of these programs is: ${engine:-$candidates}" >&2
  return 1
}

# pull_image IMAGE FULL_IMAGE: fetches it unless it is there, and uses it from now on.
pull_image() {
  choose_engine || return
  image=$1 full_image=$2
  if has_image "$engine"; then
    return
  elif [ -n "$pod_folder" ] && command -v crictl >/dev/null; then
    # It uses the mirrors that the kubelet does.
    crictl pull "$image"
  elif [ "$engine" = ctr ]; then
    ctr images pull --hosts-dir /etc/containerd/certs.d "$full_image"
  else
    "$engine" pull "$image"
  fi >/dev/null
}

exec_program() {
  choose_engine || exit
  variables=ETCD_UNSUPPORTED_ARCH=$(go_arch /bin/sh)$newline${variables-}
  if [ -n "${shared-}" ]; then
    remove_container >/dev/null 2>&1 || :
  else
    # This only asks a question, and may not hold the lock. It must leave another run's container alone.
    container=quorate-one-off-question-$$
  fi
  set -f
  IFS=$newline
  case $engine in
    crictl)
      run_as_pod "$@"
      exit
      ;;
    ctr)
      set -- --net-host "$full_image" "$container" "$@"
      for path in ${shared-}; do set -- --mount "type=bind,src=$path,dst=$path,options=rbind:rw" "$@"; done
      ;;
    *)
      program=$1
      shift
      set -- --name "$container" --network host --user 0:0 --entrypoint "$program" "$image" "$@"
      [ "${engine##*/}" = nerdctl ] || set -- --security-opt label=disable "$@"
      for path in ${shared-}; do set -- --volume "$path:$path" "$@"; done
      ;;
  esac
  options=
  for variable in $variables; do options=$options--env$newline$variable$newline; done
  # shellcheck disable=SC2086
  exec "$engine" run --rm $options "$@" </dev/null
}

# Removes what a run that lost its power has left.
remove_container() {
  case $engine in
    crictl) rm -f -- "$pod_folder/$container"-*.yaml ;;
    ctr) ctr tasks delete --force "$container"; ctr containers delete "$container"; ctr snapshots delete "$container" ;;
    *) "$engine" rm --force "$container" ;;
  esac
}

# The container may not exist yet, so this asks until the process has ended.
stop_program() {
  choose_engine || return
  while kill -0 "$1"; do
    case $engine in
      crictl) crictl ps --quiet --name "^$container" | xargs -r crictl stop --timeout 30 ;;
      ctr) ctr tasks kill "$container" ;;
      *) "$engine" kill --signal TERM "$container" ;;
    esac
    sleep 1
  done
}

# Prints a JSON string in which the kubelet expands nothing.
json() {
  printf '"%s"' "$(printf %s "$1" | sed 's/[\\"]/\\&/g; s/\$/$$/g')"
}

# The kubelet removes any pod that crictl makes behind its back, so the program runs as a static pod.
run_as_pod() {
  pod=$container-$(date +%s)-$$
  command='' env='' mounts='' volumes='' count=0
  for word; do command=$command${command:+,}$(json "$word"); done
  for variable in $variables; do
    env="$env${env:+,}{\"name\": \"${variable%%=*}\", \"value\": $(json "${variable#*=}")}"
  done
  for path in ${shared-}; do
    mounts="$mounts${mounts:+,}{\"name\": \"v$((count += 1))\", \"mountPath\": $(json "$path")}"
    volumes="$volumes${volumes:+,}{\"name\": \"v$count\", \"hostPath\": {\"path\": $(json "$path")}}"
  done
  trap 'rm -f -- "$pod_folder/$pod.yaml"' EXIT
  cat >"$pod_folder/.$pod" <<END && mv -- "$pod_folder/.$pod" "$pod_folder/$pod.yaml" || return
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "$pod", "namespace": "kube-system"},
 "spec": {"hostNetwork": true, "restartPolicy": "Never", "priorityClassName": "system-node-critical", "volumes": [$volumes],
  "containers": [{"name": "$pod", "image": $(json "$image"), "imagePullPolicy": "Never", "command": [$command], "env": [$env],
   "securityContext": {"runAsUser": 0, "seLinuxOptions": {"type": "spc_t"}}, "volumeMounts": [$mounts]}]}}
END
  tries=0
  until id=$(crictl ps --all --quiet --name "^$pod\$") && [ -n "$id" ]; do
    [ $((tries += 1)) -le 100 ] || { echo "the kubelet did not start the pod $pod" >&2 && return 1; }
    sleep 0.5
  done
  while ended=$(crictl inspect --output go-template --template '{{.status.state}} {{.status.exitCode}}' "$id"); do
    case $ended in CONTAINER_EXITED*) crictl logs "$id" && return "${ended#* }" ;; esac
    sleep 0.5
  done
  return 1
}
