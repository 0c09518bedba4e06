#!/bin/sh
# Has the defect of Mantl's start script: it takes an empty data directory to mean a new cluster.
export GOMAXPROCS=2 # the site's own line

if [ -d "$ETCD_DATA_DIR/member" ]; then
    export ETCD_INITIAL_CLUSTER_STATE=existing
    unset ETCD_INITIAL_ADVERTISE_PEER_URLS
    unset ETCD_INITIAL_CLUSTER
else
    export ETCD_INITIAL_CLUSTER_STATE=new
fi

exec /usr/bin/etcd "$@"
