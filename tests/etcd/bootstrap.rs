//! `bootstrap` founds a cluster, and only where there is none.

use std::slice::from_ref;

use lab::{Cluster, Host, Lab, Layout, in_parallel};

use crate::support::*;

/// Three hosts that were each provisioned alone, and have never started etcd.
pub fn unfounded(lab: &Lab, cluster: &Cluster, release: &'static str) -> Vec<Host> {
    let hosts = lab.boot_etcd(release, &["node1", "node2", "node3"]);
    in_parallel(&hosts, |host| cluster.provision(host, from_ref(host)));
    lab.write_inventory(&[("etcd", &hosts)]);
    hosts
}

fn founds_once(lab: &Lab, cluster: &Cluster, release: &'static str) {
    let hosts = unfounded(lab, cluster, release);
    digest(&lab.succeed("bootstrap --dry-run"));
    assert!(!hosts.iter().any(|host| cluster.is_active(host)));

    lab.succeed("bootstrap --yes");
    cluster.assert_whole(&hosts, None, &[]);
    let (id, keys) = (cluster.identity(&hosts[0]).cluster, cluster.ledger(&hosts).close().keys);
    lab.start("bootstrap --yes").wait().assert_code(REFUSED);
    cluster.assert_survives_power_cut(&hosts, &keys);

    // The same URLs and token would give the same IDs, and an old disk could then pass for a member.
    cluster.stop(&hosts);
    in_parallel(&hosts, |host| host.sh(&format!("rm -r {}/member", cluster.data_dir(host))));
    lab.succeed("bootstrap --yes");
    assert_ne!(cluster.identity(&hosts[0]).cluster, id);
}

#[test]
fn founds_a_mantl_cluster() {
    founds_once(&lab::require!("3.1"), &Cluster::new(Layout::Mantl), "3.1");
}

#[test]
fn founds_a_cluster_with_tls() {
    founds_once(&lab::require!("3.5"), &Cluster::new(Layout::Kubespray), "3.5");
}

#[test]
fn founds_a_cluster_without_systemd() {
    founds_once(&Lab::any(), &Cluster::new(Layout::Commands), "3.4");
}

#[test]
fn is_refused_beside_data_or_a_host_that_cannot_be_seen() {
    let scene = spares!(Debian, "3.5", 1 + 2);
    scene.cluster.stop(&scene.members);
    without_change(&scene, "bootstrap --yes", REFUSED).assert_says("node1");
    scene.members[0].firewall("tcp dport 22 reject with tcp reset");
    without_change(&scene, "bootstrap --yes", REFUSED).assert_says("node1");
}
