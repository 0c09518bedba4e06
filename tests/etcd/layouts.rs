//! `add` and `render` on each way of laying etcd out, with no configuration but the inventory.

use std::slice::from_ref;

use lab::{Cluster, Lab, Layout, Scene};

use crate::support::*;

fn a_spare_joins(lab: Lab, cluster: Cluster, release: &'static str) {
    // The second spare stays out, so the list that the newcomer was provisioned with is wrong.
    let scene = Scene::with_spares(lab, cluster, release, 2, 2);
    let (hosts, layout) = (&scene.hosts()[..3], scene.cluster.layout);
    let newcomer = &hosts[2];
    let ownership = format!("stat -c '%U %G %a' {}", newcomer.locate(layout.settings_file()));
    let (owner, processes) = (newcomer.sh(&ownership), pids(&scene, &scene.members));

    let ledger = scene.cluster.ledger(&scene.members);
    let added = scene.succeed("add node3 --yes");
    let keys = ledger.close().keys;

    scene.assert_whole(hosts, &keys);
    assert_eq!(pids(&scene, &scene.members), processes, "a healthy member was restarted");
    assert!(newcomer.read(layout.settings_file()).contains(Layout::SITE_COMMENT));
    assert_eq!(newcomer.sh(&ownership), owner);
    assert!(!added.says("PRIVATE KEY"));
    let members = scene.cluster.client(newcomer).members().unwrap();
    assert!(members.iter().any(|member| member.name == scene.cluster.member_name(newcomer)), "{members:?}");
    scene.succeed("status").assert_says("node3");
    scene.cluster.cut_power(from_ref(newcomer));
    scene.assert_whole(hosts, &keys);
}

#[test]
fn debian() {
    a_spare_joins(lab::require!("3.5"), Cluster::new(Layout::Debian), "3.5");
}

#[test]
fn kubespray() {
    a_spare_joins(lab::require!("3.5"), Cluster::new(Layout::Kubespray), "3.5");
}

#[test]
fn mantl_with_tls() {
    a_spare_joins(lab::require!("3.2"), Cluster::new(Layout::Mantl).with_tls(), "3.2");
}

#[test]
fn flags_with_tls() {
    a_spare_joins(lab::require!("3.4"), Cluster::new(Layout::Flags).with_tls(), "3.4");
}

#[test]
fn config_file_with_tls() {
    a_spare_joins(lab::require!("3.5"), Cluster::new(Layout::Yaml).with_tls(), "3.5");
}

#[test]
fn start_and_stop_commands() {
    a_spare_joins(Lab::any(), Cluster::new(Layout::Commands), "3.4");
}

#[test]
fn strays_that_share_one_machine() {
    let scene = Scene::with_strays(Lab::of(lab::Kind::Loopback), Cluster::new(Layout::Commands), "3.4", 2);
    scene.assert_diagnosis("cluster-id-mismatch");
    scene.succeed("add worker-001 worker-002 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    scene.succeed("status");
}

#[test]
fn render_prints_the_settings_that_a_join_needs() {
    let scene = spares!(Debian, "3.5", 2 + 2);
    let render = |format: &str| without_change(&scene, &format!("render node3 --format {format}"), DONE);
    render("flags").assert_says("--initial-cluster-state").assert_says("--name");
    render("dropin").assert_says("[Service]").assert_says("ETCD_INITIAL_CLUSTER=");

    // They are right if etcd joins with them.
    let newcomer = &scene.others[0];
    newcomer.write(Layout::Debian.settings_file(), render("env").stdout);
    add_entry(&scene, &scene.cluster.peer_url(newcomer), false);
    scene.cluster.start(from_ref(newcomer));
    scene.assert_whole(&scene.hosts()[..3], &[]);
}
