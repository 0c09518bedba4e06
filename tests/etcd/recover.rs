//! `recover-cluster` where no rebuild is needed, or none is allowed.

use std::slice::from_ref;

use lab::{Host, in_parallel, wait_for, wait_until};

use crate::support::*;

#[test]
fn after_a_reboot_that_brought_nothing_back_the_members_are_restarted() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let hosts = &scene.members;
    without_change(&scene, "recover-cluster --yes", DONE);
    let ids = member_ids(&scene, hosts);
    let ledger = scene.cluster.ledger(hosts);
    in_parallel(hosts, |host| host.sh("systemctl --quiet disable etcd"));
    in_parallel(hosts, Host::power_off);
    let keys = ledger.close().keys;
    hosts[0].sh("chown -R root: /var/lib/etcd/member");
    hosts[1].write("/etc/hosts", "127.0.0.1 localhost\n");
    in_parallel(hosts, Host::power_on);
    scene.assert_diagnosis("no-quorum");

    scene.succeed("recover-cluster --yes");
    scene.assert_whole(hosts, &keys);
    assert_eq!(member_ids(&scene, hosts), ids, "members were rebuilt, not restarted");
    assert!(hosts.iter().all(|host| set_aside(&scene, host).is_empty()));
    scene.cluster.assert_survives_power_cut(hosts, &keys);
}

fn two_of_four_voters_regain_quorum_through_the_unstarted_one(release: &'static str) {
    let scene = spares!(Debian, release, 3 + 1);
    let keys = some_writes(&scene, &scene.members[1]);
    let ids = member_ids(&scene, &scene.members[1..]);
    add_entry(&scene, &scene.cluster.peer_url(&scene.others[0]), false);
    scene.cluster.wait_until_serving(&scene.members);
    scene.members[0].power_off();
    let found = scene.findings(UNHEALTHY);
    assert!(found.contains("no-quorum") && found.contains("unstarted-member"), "{found:?}");

    scene.succeed("recover-cluster --lost node1 --yes");
    scene.assert_whole(&scene.hosts()[1..], &keys);
    assert_eq!(member_ids(&scene, &scene.members[1..]), ids, "a rebuild was not needed");
}

#[test]
fn a_replacement_added_too_early_is_started_on_3_1() {
    two_of_four_voters_regain_quorum_through_the_unstarted_one("3.1");
}

#[test]
fn a_replacement_added_too_early_is_started_on_3_5() {
    two_of_four_voters_regain_quorum_through_the_unstarted_one("3.5");
}

#[test]
fn an_entry_that_no_host_claims_is_removed() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let ghost = scene.lab.boot(&["ghost"]).remove(0);
    add_entry(&scene, &scene.cluster.peer_url(&ghost), false);
    scene.assert_diagnosis("unstarted-member");
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &[]);
}

#[test]
fn a_stuck_learner_is_promoted() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    let id = start_learner(&scene, &scene.others[0]);
    scene.assert_diagnosis("stuck-learner");
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_eq!(member_id(&scene, &scene.others[0]), id);
}

#[test]
fn a_member_removed_by_hand_never_starts_under_its_old_id() {
    let scene = spares!(Debian, "3.4", 3 + 0);
    let evicted = &scene.members[2];
    let id = member_id(&scene, evicted);
    scene.settle();
    wait_for("node3 is removed", || scene.cluster.client(&scene.members[0]).remove_member(id));
    wait_until("node3 has stopped", || !scene.cluster.is_active(evicted));
    scene.cluster.wait_until_serving(&scene.members[..2]);
    scene.assert_diagnosis("removed-member");
    scene.succeed("add node3 --yes");
    scene.assert_whole(&scene.members, &[]);
    assert_ne!(member_id(&scene, evicted), id);
}

#[test]
fn a_member_that_is_merely_unreachable_is_not_evicted() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let hidden = &scene.members[2];
    let ids = member_ids(&scene, &scene.members);

    hidden.firewall("tcp dport 22 reject with tcp reset");
    without_change(&scene, "recover-cluster --lost node3 --yes", REFUSED).assert_says("node3");
    hidden.firewall("");

    hidden.power_off();
    scene.cluster.wait_until_serving(&scene.members[..2]);
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("--lost");
    hidden.power_on();
    scene.assert_whole(&scene.members, &[]);
    assert_eq!(member_ids(&scene, &scene.members), ids);
}

#[test]
fn a_firewall_is_no_reason_to_rebuild() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let ids = member_ids(&scene, &scene.members);
    in_parallel(&scene.members, |host| host.firewall("tcp dport 2380 reject with tcp reset"));
    scene.assert_diagnosis("no-quorum");
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("2380");
    in_parallel(&scene.members, |host| host.firewall(""));
    scene.assert_whole(&scene.members, &[]);
    assert_eq!(member_ids(&scene, &scene.members), ids);
}

#[test]
fn with_no_data_anywhere_it_names_the_snapshots() {
    let scene = spares!(Debian, "3.5", 1 + 1);
    scene.succeed("add node2 --yes");
    let snapshot = scene.members[0].sh("find /var/lib/quorate -name '*.db'");
    scene.cluster.stop(from_ref(&scene.others[0]));
    scene.hosts().iter().for_each(|host| lose_disk(&scene, host));
    without_change(&scene, "recover-cluster --yes", REFUSED)
        .assert_says("snapshot restore")
        .assert_says(snapshot.trim());
}
