//! A Kubernetes cluster on one host, made by `kubeadm init`. It has no kube-proxy, so only headless Services work.

use serde_json::{Value, json};

use crate::{Cluster, Host, Lab, Layout, Running, assets, containers, wait_until};

const ADMIN: &str = "/etc/kubernetes/admin.conf";

pub struct Kubernetes {
    pub host: Host,
    /// It keeps the host up.
    _lab: Lab,
}

impl Kubernetes {
    pub const HELPER_IMAGE: &str = "docker.io/library/busybox:lab";

    /// `None` if this machine cannot run it, and the calling test is left out.
    pub fn raise() -> Option<Kubernetes> {
        let programs = assets::for_pods()?;
        let lab = Lab::in_namespaces(&["3.5"])?;
        let host = lab.boot_for(Layout::Kubeadm, "3.5", &["kube"]).remove(0);
        let bridge = json!({"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.78.0.0/20"}});
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]});
        host.write("/etc/cni/net.d/10-pods.conflist", network.to_string());
        host.write("/etc/hosts", format!("127.0.0.1 localhost\n{} kube\n", host.address()));
        containers::kubeadm_init(&Cluster::new(Layout::Kubeadm), &host);
        host.copy_in(&programs, "/opt/pods");
        host.copy_in(&Lab::quorate_binary(), "/usr/local/bin/quorate");
        let zones = "cluster.local in-addr.arpa";
        host.write("/etc/Corefile", format!("{zones} {{\n kubernetes {zones} {{\n  kubeconfig {ADMIN}\n }}\n}}\n"));
        host.sh(&format!(
            "ctr --namespace k8s.io images import /opt/pods/busybox.tar
             systemd-run --quiet --unit coredns --property Restart=always /opt/pods/coredns -conf /etc/Corefile
             install -D -m 600 {ADMIN} /root/.kube/config"
        ));
        Some(Kubernetes { host, _lab: lab })
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.host.sh(&format!("kubectl {words}"))
    }

    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get --output json {words}"))).expect("kubectl prints JSON")
    }

    /// Takes YAML or JSON.
    #[track_caller]
    pub fn apply(&self, namespace: &str, documents: &str) {
        let path = format!("/root/{namespace}.yaml");
        self.host.write(&path, documents);
        self.kubectl(&format!("apply --namespace {namespace} --filename {path}"));
    }

    pub fn create_namespace(&self, name: &str) {
        self.kubectl(&format!("create namespace {name}"));
        let ask = format!("kubectl get serviceaccount default --namespace {name}");
        wait_until("pods can be created", || self.host.try_sh(&ask).code == Some(0));
    }

    /// quorate on the host, with root's kubeconfig.
    pub fn start_quorate(&self, arguments: &[&str]) -> Running {
        let mut command = self.host.command("env");
        Running::start(command.args(["--chdir=/root", "HOME=/root", "/usr/local/bin/quorate"]).args(arguments), b"")
    }
}
