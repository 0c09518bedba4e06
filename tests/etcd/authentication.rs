//! The commands on clusters that have etcd's own authentication on.

use std::slice::from_ref;

use lab::assets::NEWEST;
use lab::{Cluster, Host, Layout, Login, Scene};

use crate::support::*;

fn every_command(scene: &Scene, login: Login) {
    scene.require_login(login);
    let hosts = scene.hosts();
    scene.succeed("status");
    let joined = scene.succeed("add node4 --yes -v").assert_says("Cluster/MemberPromote");
    assert!(!joined.says(Cluster::PASSWORD) && !joined.says("a sample"), "{joined}");
    scene.assert_whole(&hosts, &[]);
    scene.succeed("snapshot save saved.db");
    scene.succeed("restart --yes");
    scene.succeed("remove node1 --yes");

    // The survivor's new address has to be written through the one-off etcd, which takes root.
    hosts[..3].iter().for_each(Host::power_off);
    hosts[3].readdress();
    scene.cluster.authority().into_iter().for_each(|ca| scene.cluster.install_certificates(&hosts[3], ca));
    scene.list(&hosts[1..]);
    scene.succeed("recover-cluster --lost node2,node3 --yes");
    scene.assert_whole(from_ref(&hosts[3]), &[]);
    let status = scene.cluster.client(&hosts[3]).v3("auth/status", &serde_json::json!({})).unwrap();
    assert_eq!(status["enabled"], true, "the rebuild turned authentication off");
}

#[test]
fn with_a_password() {
    let cluster = Cluster::new(Layout::Debian).with("bcrypt-cost", "4");
    every_command(&Scene::with_spares(lab::require!(NEWEST), cluster, NEWEST, 3, 1), Login::Password);
}

#[test]
fn with_certificates() {
    let cluster = Cluster::new(Layout::Debian).with_tls().with("bcrypt-cost", "4");
    every_command(&Scene::with_spares(lab::require!(NEWEST), cluster, NEWEST, 3, 1), Login::Certificate);
}

#[test]
fn a_learner_is_seen_with_a_voters_token() {
    let scene = spares!(Debian, NEWEST, 1 + 1);
    start_learner(&scene, &scene.others[0]);
    scene.require_login(Login::Password);
    let found = scene.findings(UNHEALTHY);
    assert_eq!(found, ["single-voter", "stuck-learner"].map(str::to_owned).into());
    scene.succeed("add node2 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
}
