//! `bootstrap` starts a new cluster, and only where there is none.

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

const OBSTACLE: &str = "/etc/systemd/system/etcd.service.d/obstacle.conf";

/// A founding that failed because etcd would not start on any but the first `started` hosts. It now would.
fn half_founded(lab: &Lab, cluster: &Cluster, release: &'static str, started: usize) -> Vec<Host> {
    let hosts = unfounded(lab, cluster, release);
    for host in &hosts[started..] {
        host.write(OBSTACLE, "[Service]\nExecStartPre=/bin/false\n");
        host.sh("systemctl daemon-reload");
    }
    lab.quorate(&["bootstrap", "--yes", "--wait", "5"]).assert_code(FAILED);
    in_parallel(&hosts[started..], |host| host.sh(&format!("rm {OBSTACLE}; systemctl daemon-reload")));
    hosts
}

#[test]
fn is_finished_where_only_some_founders_have_started() {
    for (release, started) in [("3.5", 1), ("3.1", 2)] {
        let (lab, cluster) = (lab::require!(release), Cluster::new(Layout::Debian));
        let hosts = half_founded(&lab, &cluster, release, started);
        lab.succeed("bootstrap --yes");
        cluster.assert_whole(&hosts, None, &[]);
    }
}

#[test]
fn is_not_finished_with_a_founder_that_has_run_and_lost_its_disk() {
    for release in ["3.5", "3.1"] {
        let (lab, cluster) = (lab::require!(release), Cluster::new(Layout::Debian));
        let hosts = half_founded(&lab, &cluster, release, 2);
        cluster.wait_until_serving(&hosts[..2]);
        cluster.ledger(&hosts[..2]).close();
        cluster.stop(&hosts[1..2]);
        hosts[1].sh(&format!("rm -r {}/member", cluster.data_dir(&hosts[1])));
        lab.quorate(&["bootstrap", "--yes"]).assert_code(REFUSED);
        // Now only node1's disk can tell.
        cluster.stop(&hosts[..1]);
        lab.quorate(&["bootstrap", "--yes"]).assert_code(REFUSED);
    }
}
