//! The situations that tests, benchmarks and the demo start from.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::{Cluster, Host, Lab, in_parallel, wait_for, wait_until};

/// A founded cluster that holds client data, other hosts beside it, and an inventory of them all.
pub struct Scene {
    pub lab: Lab,
    pub cluster: Cluster,
    pub cluster_id: u64,
    /// The founders.
    pub members: Vec<Host>,
    /// Provisioned for a cluster of every host, as a run limited to the new hosts leaves them.
    pub others: Vec<Host>,
    founded: Instant,
}

/// How quorate is to be known to a cluster that has authentication on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// The inventory has root's password.
    Password,
    /// Each host's certificate names a user, and the inventory has no password. The cluster needs TLS.
    Certificate,
}

impl Scene {
    /// The cluster has this key, as v3 and as v2, with the value `kept`.
    pub const KEY: &str = "site/network";

    /// Members `node1` and up, then spares that have never started etcd, all in the group `etcd`.
    pub fn with_spares(lab: Lab, cluster: Cluster, release: &'static str, members: usize, spares: usize) -> Scene {
        let names: Vec<_> = (1..=members + spares).map(|number| format!("node{number}")).collect();
        let scene = Scene::found(lab, cluster, release, &names, members);
        scene.list(&scene.hosts());
        scene
    }

    /// Mantl's accident: `control-01` to `-03` are the cluster, and `worker-001` and up have founded one of their own.
    pub fn with_strays(lab: Lab, cluster: Cluster, release: &'static str, strays: usize) -> Scene {
        let controls = (1..=3).map(|number| format!("control-{number:02}"));
        let names: Vec<_> = controls.chain((1..=strays).map(|number| format!("worker-{number:03}"))).collect();
        let scene = Scene::found(lab, cluster, release, &names, 3);
        scene.cluster.start(&scene.others);
        for host in &scene.others {
            let mismatch = || scene.cluster.log(host).to_lowercase().contains("cluster id mismatch");
            wait_until(&format!("{} logs the mismatch", host.name), mismatch);
        }
        scene.lab.write_inventory(&[("role=control", &scene.members), ("role=worker", &scene.others)]);
        scene
    }

    fn found(lab: Lab, cluster: Cluster, release: &'static str, names: &[String], founders: usize) -> Scene {
        let hosts = lab.boot_for(cluster.layout, release, names);
        let (members, others) = hosts.split_at(founders);
        let cluster_id = cluster.found(members);
        let founded = Instant::now();
        let client = cluster.client(&members[0]);
        wait_for("the cluster takes keys", || client.put(Scene::KEY, "kept").and(client.put_v2(Scene::KEY, "kept")));
        in_parallel(others, |host| cluster.provision_spare(host, &hosts));
        Scene { lab, cluster, cluster_id, members: members.to_vec(), others: others.to_vec(), founded }
    }

    pub fn hosts(&self) -> Vec<Host> {
        [self.members.as_slice(), &self.others].concat()
    }

    /// Writes an inventory of exactly these hosts, in the group `etcd`.
    pub fn list(&self, hosts: &[Host]) {
        self.lab.write_inventory(&[("etcd", hosts)]);
    }

    /// Turns v3 authentication on, and writes the inventory again.
    pub fn require_login(&self, login: Login) {
        let (client, hosts) = (self.cluster.client(&self.members[0]), self.hosts());
        let call = |method: &str, request| drop(client.v3(method, &request).expect("etcd takes the change"));
        let by_certificate = hosts.iter().map(|host| host.name.as_str()).filter(|_| login == Login::Certificate);
        call("auth/role/add", json!({"name": "root"}));
        for user in by_certificate.chain(["root"]) {
            call("auth/user/add", json!({"name": user, "password": Cluster::PASSWORD}));
            call("auth/user/grant", json!({"user": user, "role": "root"}));
        }
        call("auth/enable", json!({}));
        if login == Login::Password {
            hosts.iter().for_each(|host| host.set_variable("etcd_auth_password", Cluster::PASSWORD));
        }
        self.list(&hosts);
    }

    /// Waits out the five seconds after its founding in which etcd refuses new members.
    pub fn settle(&self) {
        sleep(Duration::from_millis(5500).saturating_sub(self.founded.elapsed()));
    }

    /// Asserts that exactly these hosts are the cluster that was founded, with its first keys and all of `keys`.
    #[track_caller]
    pub fn assert_whole(&self, hosts: &[Host], keys: &[String]) {
        self.cluster.assert_whole(hosts, Some(self.cluster_id), &[keys, &[Scene::KEY.to_owned()]].concat());
        for host in hosts {
            let value = wait_for("the v2 key is served", || self.cluster.client(host).get_v2(Scene::KEY));
            assert_eq!(value, "kept", "{} has another v2 value", host.name);
        }
    }
}
