#!/bin/sh
# Answers the calls that quorate makes of crictl, from containerd's own records. Debian has no package of the real one.
set -eu

ctr() { /opt/ctr --namespace k8s.io "$@"; }
for last; do :; done

case $1 in
inspecti) ctr images list --quiet | grep -xF "$last" ;;
ps) ctr containers list --quiet "labels.\"io.kubernetes.container.name\"~=\"$last\"" ;;
stop) ctr tasks kill "$last" ;;
logs) cut -d ' ' -f 4- /var/log/containers/*-"$last".log ;;
inspect)
    sed -E 's/.*"FinishedAt":[1-9][0-9]*,"ExitCode":([0-9]+).*/CONTAINER_EXITED \1/; t; s/.*/CONTAINER_RUNNING 0/' \
        "/var/lib/containerd/io.containerd.grpc.v1.cri/containers/$last/status"
    ;;
*) exit 2 ;;
esac
