//! A command that starts just after the leader has died finds the quorum that the others still are.

use lab::{Cluster, Host, Layout, Scene};

use crate::support::*;
use crate::watch::{hosts_at, leader};

/// Three members with kubespray's timing, whose elections outlast any one look.
fn slow_to_elect(lab: lab::Lab, release: &'static str) -> Scene {
    let cluster = Cluster::new(Layout::Debian).with("election-timeout", "5000").with("heartbeat-interval", "250");
    Scene::with_spares(lab, cluster, release, 3, 0)
}

/// The leader, and its followers.
fn ranks(scene: &Scene) -> (&Host, Vec<Host>) {
    scene.cluster.wait_until_serving(&scene.members);
    let leader = leader(scene, &scene.members);
    (leader, scene.members.iter().filter(|host| *host != leader).cloned().collect())
}

/// A leader that is merely stopped hands over first.
fn crash(host: &Host) {
    host.sh("systemctl kill --signal KILL etcd; systemctl stop etcd");
}

#[test]
fn an_election_is_not_reported_as_a_lost_quorum() {
    let scene = slow_to_elect(lab::require!("3.5"), "3.5");
    crash(ranks(&scene).0);
    let found = scene.findings(UNHEALTHY);
    assert!(found.contains("member-down") && !found.contains("no-quorum"), "{found:?}");
}

#[test]
fn a_recovery_during_an_election_restarts_no_healthy_member() {
    let scene = slow_to_elect(lab::require!("3.5"), "3.5");
    let (leader, followers) = ranks(&scene);
    let before = pids(&scene, &followers);
    scene.list(&followers);
    leader.power_off();
    let run = scene.succeed(&format!("recover-cluster --lost {} --yes", leader.name));
    assert_eq!(pids(&scene, &followers), before, "a healthy member was restarted by {run}");
    assert_eq!(hosts_at(&run, "backup").len(), 1, "{run}");
    scene.assert_whole(&followers, &[]);
}

#[test]
fn a_playbook_rolls_its_restart_during_an_election() {
    let scene = slow_to_elect(lab::require!("3.4"), "3.4");
    scene.lab.write(
        "site.yml",
        "- {hosts: all, become: true, gather_facts: false, tasks: [{service: {name: etcd, state: restarted}}]}",
    );
    crash(ranks(&scene).0);
    let run = scene.succeed("playbook site.yml").assert_says("members take turns");
    assert_eq!(hosts_at(&run, "restart").len(), 3, "{run}");
    scene.assert_whole(&scene.members, &[]);
}

#[test]
fn a_leader_can_be_removed_as_soon_as_its_power_is_off() {
    let scene = slow_to_elect(lab::require!("3.1"), "3.1");
    let (leader, followers) = ranks(&scene);
    scene.list(&followers);
    leader.power_off();
    scene.succeed(&format!("remove {} --yes", leader.name));
    scene.assert_whole(&followers, &[]);
}

#[test]
fn members_that_are_cut_off_are_still_reported() {
    let scene = spares!(Debian, "3.4", 3 + 0);
    let (_, followers) = ranks(&scene);
    let cut_off = |host: &Host| host.firewall("tcp dport 2380 drop\ntcp sport 2380 drop");
    cut_off(&followers[0]);
    let status = scene.quorate("status --json").assert_code(UNHEALTHY).json();
    for row in status["hosts"].as_array().unwrap() {
        assert_eq!(row["state"], if row["host"] == *followers[0].name { "no-quorum" } else { "up" }, "{status}");
    }
    cut_off(&followers[1]);
    scene.assert_diagnosis("no-quorum");
}
