//! etcd as a StatefulSet called `etcd`, on local volumes. It is checked with etcdctl in its own pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Authority, Cluster, Kubernetes, containers, in_parallel, wait_for, wait_until};

const MOST_PODS: usize = 5;

/// How the StatefulSet is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chart {
    /// As in etcd's own guide: flags, root, and the policy Parallel. Scaling down deletes claims.
    Plain,
    /// Variables, mutual TLS, a password, OrderedReady, and the Pod Security level `restricted`.
    Hardened,
}

pub struct StatefulSet<'a> {
    pub kubernetes: &'a Kubernetes,
    pub namespace: String,
    chart: Chart,
}

impl<'a> StatefulSet<'a> {
    /// Creates the namespace too, and returns once every pod serves.
    pub fn create(kubernetes: &'a Kubernetes, namespace: &str, chart: Chart, replicas: usize) -> Self {
        let set = Self { kubernetes, namespace: namespace.to_owned(), chart };
        kubernetes.create_namespace(namespace);
        let mut objects: Vec<_> = (0..MOST_PODS).map(|ordinal| set.make_volume(ordinal)).collect();
        objects.push(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "etcd"},
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"app": "etcd"}, "ports": [{"port": 2380}]},
        }));
        let mut object = set.object(replicas);
        if chart == Chart::Hardened {
            kubernetes.kubectl(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"));
            objects.extend(set.harden(&mut object, replicas));
        }
        objects.push(object);
        kubernetes.apply(namespace, &objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
        set.wait_until_serving(replicas);
        set
    }

    /// The host's folder that a pod has as /data.
    pub fn volume(&self, ordinal: usize) -> String {
        format!("/srv/volumes/{}/{ordinal}", self.namespace)
    }

    pub fn url(&self, pod: &str, port: u16) -> String {
        let scheme = if self.chart == Chart::Hardened { "https" } else { "http" };
        format!("{scheme}://{pod}.etcd.{}.svc.cluster.local:{port}", self.namespace)
    }

    fn peers(&self, replicas: usize) -> String {
        let peer = |ordinal| format!("etcd-{ordinal}={}", self.url(&format!("etcd-{ordinal}"), 2380));
        (0..replicas).map(peer).collect::<Vec<_>>().join(",")
    }

    fn make_volume(&self, ordinal: usize) -> Value {
        self.kubernetes.host.sh(&format!("mkdir -p {}", self.volume(ordinal)));
        let on_the_host =
            json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [self.kubernetes.host.name]});
        json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{}-{ordinal}", self.namespace)},
            "spec": {
                "storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
                "claimRef": {"namespace": self.namespace, "name": format!("data-etcd-{ordinal}")},
                "local": {"path": self.volume(ordinal)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_host]}]}},
            },
        })
    }

    fn object(&self, replicas: usize) -> Value {
        let container = json!({
            "name": "etcd",
            "image": containers::image("3.5"),
            "command": [
                "etcd", "--name=$(POD)", "--data-dir=/data/etcd",
                "--listen-peer-urls=http://0.0.0.0:2380", "--listen-client-urls=http://0.0.0.0:2379",
                format!("--initial-advertise-peer-urls={}", self.url("$(POD)", 2380)),
                format!("--advertise-client-urls={}", self.url("$(POD)", 2379)),
                format!("--initial-cluster={}", self.peers(replicas)), "--initial-cluster-state=new",
            ],
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        });
        let claim = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "etcd"},
            "spec": {
                "serviceName": "etcd", "replicas": replicas, "podManagementPolicy": "Parallel",
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
                "selector": {"matchLabels": {"app": "etcd"}},
                "template": {
                    "metadata": {"labels": {"app": "etcd"}},
                    "spec": {"enableServiceLinks": false, "terminationGracePeriodSeconds": 3, "containers": [container]},
                },
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            },
        })
    }

    /// Gives the ConfigMap and the Secret that the template then refers to.
    fn harden(&self, object: &mut Value, replicas: usize) -> [Value; 2] {
        let authority = Authority::new("etcd");
        let (certificate, key) =
            authority.issue(&[&format!("*.etcd.{}.svc.cluster.local", self.namespace), "127.0.0.1"]);
        let secret = json!({"ca.crt": authority.certificate_pem(), "tls.crt": certificate, "tls.key": key, "password": Cluster::PASSWORD});
        let mut settings = json!({
            "ETCD_DATA_DIR": "/data/etcd", "ETCD_INITIAL_CLUSTER": self.peers(replicas),
            "ETCD_LISTEN_PEER_URLS": "https://0.0.0.0:2380", "ETCD_LISTEN_CLIENT_URLS": "https://0.0.0.0:2379",
            "ETCD_LISTEN_METRICS_URLS": "http://0.0.0.0:2381", "ETCDCTL_ENDPOINTS": "https://127.0.0.1:2379",
            "ETCDCTL_CACERT": "/tls/ca.crt", "ETCDCTL_CERT": "/tls/tls.crt", "ETCDCTL_KEY": "/tls/tls.key",
        });
        for port in ["ETCD", "ETCD_PEER"] {
            for (name, file) in [("TRUSTED_CA", "ca.crt"), ("CERT", "tls.crt"), ("KEY", "tls.key")] {
                settings[format!("{port}_{name}_FILE")] = format!("/tls/{file}").into();
            }
        }
        object["spec"]["podManagementPolicy"] = "OrderedReady".into();
        object["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({});
        let pod = &mut object["spec"]["template"]["spec"];
        pod["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": 1001, "fsGroup": 1001, "seccompProfile": {"type": "RuntimeDefault"}});
        pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": "etcd"}}]);
        let container = &mut pod["containers"][0];
        container["command"] = json!(["etcd"]);
        container["securityContext"] = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
        container["volumeMounts"] =
            json!([{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}]);
        container["envFrom"] = json!([{"configMapRef": {"name": "etcd"}}]);
        container["env"] = json!([
            {"name": "ETCD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "ETCD_INITIAL_ADVERTISE_PEER_URLS", "value": self.url("$(ETCD_NAME)", 2380)},
            {"name": "ETCD_ADVERTISE_CLIENT_URLS", "value": self.url("$(ETCD_NAME)", 2379)},
            {"name": "ETCD_ROOT_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "etcd", "key": "password"}}},
        ]);
        [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "etcd"}, "data": settings}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "etcd"}, "stringData": secret}),
        ]
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.kubernetes.kubectl(&format!("--namespace {} {words}", self.namespace))
    }

    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        self.kubernetes.get(&format!("--namespace {} {words}", self.namespace))
    }

    /// Repeats it until it succeeds, and gives its output.
    #[track_caller]
    pub fn etcdctl(&self, ordinal: usize, words: &str) -> String {
        let login =
            if self.chart == Chart::Hardened { format!("--user root:{}", Cluster::PASSWORD) } else { String::new() };
        let line = format!("kubectl --namespace {} exec etcd-{ordinal} -- etcdctl {login} {words}", self.namespace);
        wait_for("etcdctl succeeds", || match self.kubernetes.host.try_sh(&line) {
            done if done.code == Some(0) => Ok(done.stdout),
            failed => Err(failed),
        })
    }

    pub fn wait_until_serving(&self, replicas: usize) {
        in_parallel(&Vec::from_iter(0..replicas), |&ordinal| self.etcdctl(ordinal, "get nothing"));
    }

    /// Scales to 0 by hand, runs `meanwhile`, and scales back. No claim is deleted.
    pub fn while_down(&self, replicas: usize, meanwhile: impl FnOnce()) {
        self.kubectl(r#"patch statefulset etcd --patch '{"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}}'"#);
        self.kubectl("scale statefulset etcd --replicas 0");
        wait_until("the pods have gone", || self.kubectl("get pods --output name").is_empty());
        meanwhile();
        self.kubectl(&format!("scale statefulset etcd --replicas {replicas}"));
    }

    pub fn empty_volume(&self, ordinal: usize) {
        self.kubernetes.host.sh(&format!("find {} -mindepth 1 -delete", self.volume(ordinal)));
    }

    /// Each pod's UID and restart count.
    pub fn processes(&self) -> BTreeSet<String> {
        let template =
            "{range .items[*]}{.metadata.name}/{.metadata.uid}/{.status.containerStatuses[0].restartCount} {end}";
        self.kubectl(&format!("get pods --output 'jsonpath={template}'"))
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    /// Asserts that the pods are the voters of one cluster, that each has exactly `keys` under `kept/`, and that nothing
    /// of quorate's is left.
    #[track_caller]
    pub fn assert_whole(&self, replicas: usize, keys: &[&str]) {
        let json = |ordinal, words| serde_json::from_str::<Value>(&self.etcdctl(ordinal, words)).expect("JSON");
        let ordinals = Vec::from_iter(0..replicas);
        let lists = in_parallel(&ordinals, |&ordinal| {
            let held = self.etcdctl(ordinal, "get --prefix --keys-only kept/");
            assert_eq!(held.split_whitespace().collect::<Vec<_>>(), keys, "on etcd-{ordinal}");
            json(ordinal, "member list --write-out json")["members"].take()
        });
        assert!(lists.iter().all(|list| *list == lists[0]), "the member lists differ: {lists:?}");
        let voters = lists[0]
            .as_array()
            .expect("a list")
            .iter()
            .map(|member| (member["peerURLs"][0].to_string(), member["isLearner"] == true));
        let wanted =
            ordinals.iter().map(|ordinal| (format!("\"{}\"", self.url(&format!("etcd-{ordinal}"), 2380)), false));
        assert_eq!(voters.collect::<BTreeSet<_>>(), wanted.collect());

        let objects = self.get("statefulsets,pods,leases");
        let objects = objects["items"].as_array().expect("a list");
        assert_eq!((objects.len(), &objects[0]["spec"]["replicas"]), (1 + replicas, &json!(replicas)), "{objects:#?}");
        assert_eq!(objects[0]["spec"]["updateStrategy"]["type"], "RollingUpdate");
        assert!(!json!(objects).to_string().contains("quorate/"), "a mark of quorate's is left: {objects:#?}");
    }
}
