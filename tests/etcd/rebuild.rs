//! `recover-cluster` when a majority is gone for good.

use std::slice::from_ref;

use lab::{Host, Scene, in_parallel, wait_for, wait_until};

use crate::support::*;

const REBUILD: &str = "recover-cluster --lost node1,node2 --yes";

/// A follower's commit mark trails its log, so a rebuild that trusts the mark drops the last writes.
fn writes_up_to_the_power_cut_are_kept(scene: &Scene) {
    let hosts = &scene.members;
    let leader = hosts.iter().find(|host| scene.cluster.client(host).is_leader().unwrap()).unwrap();
    let followers: Vec<_> = hosts.iter().filter(|&host| host != leader).cloned().collect();
    // With one follower down, every acknowledged write is on the other's disk.
    let (first_lost, survivor) = (&followers[0], &followers[1]);
    first_lost.power_off();
    let ledger = scene.cluster.ledger(from_ref(leader));
    in_parallel(&[leader, survivor], |host| host.power_off());
    let keys = ledger.close().keys;
    survivor.power_on();

    scene.list(hosts);
    scene.assert_diagnosis("no-quorum");
    without_change(scene, "recover-cluster --yes", REFUSED).assert_says("--lost");
    let rebuild = format!("recover-cluster --lost {},{} --yes", first_lost.name, leader.name);
    scene.succeed(&rebuild);
    scene.assert_whole(from_ref(survivor), &keys);
    assert_set_aside_holds(scene, survivor, &keys[0]);
    without_change(scene, &rebuild, DONE);

    // A force setting left behind would evict the newcomer at the next start.
    let rebuilt = [survivor.clone(), scene.others[0].clone()];
    scene.list(&rebuilt);
    scene.succeed("apply --yes");
    scene.cluster.assert_survives_power_cut(&rebuilt, &keys);
}

#[test]
fn keeps_the_logs_tail_on_3_1() {
    writes_up_to_the_power_cut_are_kept(&spares!(Mantl, "3.1", 3 + 1));
}

#[test]
fn keeps_the_logs_tail_on_3_4() {
    writes_up_to_the_power_cut_are_kept(&spares!(Yaml, "3.4", 3 + 1));
}

#[test]
fn keeps_the_logs_tail_on_3_5_with_tls() {
    writes_up_to_the_power_cut_are_kept(&spares!(Kubespray, "3.5", 3 + 1));
}

#[test]
fn chooses_the_most_advanced_survivor() {
    // With a raft snapshot every few entries, the logs no longer begin at the founding.
    let cluster = lab::Cluster::new(lab::Layout::Debian).with("snapshot-count", "5");
    let scene = Scene::with_spares(lab::require!("3.4"), cluster, "3.4", 5, 0);
    let (lost, survivors) = scene.members.split_at(3);
    let newest = member_id(&scene, &survivors[1]);
    scene.cluster.stop(&survivors[..1]);
    let keys = some_writes(&scene, &survivors[1]);
    in_parallel(lost, Host::power_off);

    scene.succeed("recover-cluster --lost node1,node2,node3 --yes");
    scene.assert_whole(survivors, &keys);
    assert_eq!(member_id(&scene, &survivors[1]), newest);
}

#[test]
fn needs_no_systemd() {
    let scene = Scene::with_spares(lab::Lab::any(), lab::Cluster::new(lab::Layout::Commands), "3.5", 3, 0);
    let keys = some_writes(&scene, &scene.members[2]);
    in_parallel(&scene.members[..2], Host::power_off);
    scene.succeed(REBUILD);
    scene.assert_whole(&scene.members[2..], &keys);
}

#[test]
fn drops_a_replacement_that_was_added_first_and_never_existed() {
    let scene = spares!(Debian, "3.4", 3 + 0);
    let keys = some_writes(&scene, &scene.members[1]);
    let ghost = scene.lab.boot(&["ghost"]).remove(0);
    let id = add_entry(&scene, &scene.cluster.peer_url(&ghost), false);
    scene.cluster.wait_until_serving(&scene.members);
    scene.members[0].power_off();
    scene.succeed(&format!("recover-cluster --lost node1,{id:x} --yes"));
    scene.assert_whole(&scene.members[1..], &keys);
}

#[test]
fn never_chooses_a_learner() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    let (voter, learner) = (&scene.members[2], &scene.others[0]);
    start_learner(&scene, learner);
    let (id, keys) = (member_id(&scene, voter), some_writes(&scene, voter));
    scene.cluster.stop(from_ref(voter));
    let late = put(&scene, &scene.members[0], "written/late");
    wait_until("the learner has it", || learner.try_sh(&format!("grep -rqF {late} /var/lib/etcd")).code == Some(0));
    in_parallel(&scene.members[..2], Host::power_off);

    without_change(&scene, REBUILD, REFUSED).assert_says(&late);
    scene.succeed(&format!("{REBUILD} --discard-foreign-data"));
    scene.assert_whole(&scene.hosts()[2..], &keys);
    assert_eq!(member_id(&scene, voter), id);
    assert_set_aside_holds(&scene, learner, &late);
}

#[test]
fn never_chooses_a_removed_member() {
    let scene = spares!(Debian, "3.5", 4 + 0);
    let (voter, removed) = (&scene.members[2], &scene.members[3]);
    let (ids, keys) = (member_ids(&scene, &scene.members), some_writes(&scene, voter));
    scene.cluster.stop(from_ref(voter));
    // Its own removal makes its log the longer one.
    wait_for("node4 is removed", || {
        scene.cluster.client(removed).remove_member(ids[3]).or_else(|error| {
            let members = scene.cluster.client(&scene.members[0]).members()?;
            if members.len() == 3 { Ok(()) } else { Err(error) }
        })
    });
    wait_until("node4 has stopped", || !scene.cluster.is_active(removed));
    in_parallel(&scene.members[..2], Host::power_off);

    scene.succeed(REBUILD);
    assert_eq!(member_id(&scene, voter), ids[2]);
    let client = scene.cluster.client(voter);
    assert!(client.members().unwrap().iter().all(|member| member.id != ids[3]), "the removed ID is back");
    assert!(client.keys("").unwrap().is_superset(&keys.into_iter().collect()));
}

/// Rebuilds on node3 alone, and gives a key that only the rebuilt cluster has.
fn rebuild_without_the_first_two(scene: &Scene) -> String {
    some_writes(scene, &scene.members[2]);
    in_parallel(&scene.members[..2], Host::power_off);
    scene.succeed(REBUILD);
    put(scene, &scene.members[2], "written/after-the-rebuild")
}

#[test]
fn lost_hosts_that_come_back_are_joined_again() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let old_ids = member_ids(&scene, &scene.members[..2]);
    let key = rebuild_without_the_first_two(&scene);
    in_parallel(&scene.members[..2], Host::power_on);
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("node1").assert_says("node2");

    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &[key]);
    assert!(member_ids(&scene, &scene.members).iter().all(|id| !old_ids.contains(id)));
}

#[test]
fn lost_hosts_that_took_writes_meanwhile_do_not_outrank_the_rebuild() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (returned, survivor) = (&scene.members[..2], &scene.members[2]);
    let key = rebuild_without_the_first_two(&scene);
    // Out of the survivor's reach, the old majority serves under the same cluster ID, and its log grows longer.
    survivor.firewall("tcp dport 2380 reject with tcp reset");
    in_parallel(returned, Host::power_on);
    let theirs = some_writes(&scene, &returned[0]);
    (0..20).for_each(|_| drop(put(&scene, &returned[0], &theirs[0])));
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("node1");
    scene.cluster.stop(returned);
    survivor.firewall("");

    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says(&theirs[0]);
    scene.succeed("recover-cluster --discard-foreign-data --yes");
    scene.assert_whole(&scene.members, &[key]);
    assert_eq!(scene.cluster.client(&returned[0]).get(&theirs[0]).unwrap(), None);
    assert_set_aside_holds(&scene, &returned[0], &theirs[0]);
}
