//! `remove`, `replace` and `apply`.

use std::slice::from_ref;

use crate::support::*;

fn a_dead_member_leaves_before_its_replacement_joins(release: &'static str) {
    let scene = spares!(Debian, release, 3 + 1);
    scene.members[0].power_off();
    scene.cluster.wait_until_serving(&scene.members[1..]);
    scene.assert_diagnosis("member-down");
    without_change(&scene, "add node4 --yes", REFUSED).assert_says("node1").assert_says("replace");

    let ledger = scene.cluster.ledger(&scene.members[1..]);
    scene.succeed("replace node1 node4 --yes");
    let writes = ledger.close();
    assert_eq!(writes.most_voters, 3, "the newcomer was added before the dead member left");
    scene.assert_whole(&scene.hosts()[1..], &writes.keys);
    without_change(&scene, "replace node1 node4 --yes", DONE);
}

#[test]
fn a_dead_member_is_replaced_on_3_3() {
    a_dead_member_leaves_before_its_replacement_joins("3.3");
}

#[test]
fn a_dead_member_is_replaced_on_3_5() {
    a_dead_member_leaves_before_its_replacement_joins("3.5");
}

#[test]
fn members_are_removed_down_to_the_last_and_stay_out() {
    let scene = spares!(Kubespray, "3.5", 4 + 0);
    let mut left = scene.members.clone();
    let keys = some_writes(&scene, &left[0]);

    // By ID: a dead member that the inventory no longer has.
    let dead = left.pop().unwrap();
    let id = member_id(&scene, &dead);
    dead.power_off();
    scene.list(&left);
    scene.cluster.wait_until_serving(&left);
    scene.succeed(&format!("remove {id:x} --yes"));
    scene.assert_whole(&left, &keys);

    let leader = left.remove(left.iter().position(|host| scene.cluster.client(host).is_leader().unwrap()).unwrap());
    let remove_leader = format!("remove {} --yes", leader.name);
    scene.succeed(&remove_leader);
    scene.assert_whole(&left, &keys);
    assert!(!scene.cluster.is_active(&leader));
    leader.sh(&format!("grep -rqF {} /var/lib/etcd", keys[0]));
    without_change(&scene, &remove_leader, DONE);
    without_change(&scene, "recover-cluster --yes", DONE);

    scene.succeed(&format!("remove {} --yes", left.remove(0).name));
    without_change(&scene, &format!("remove {} --yes", left[0].name), REFUSED);
    scene.assert_whole(&left, &keys);

    scene.succeed(&format!("add {} --yes", leader.name));
    scene.assert_whole(&[left[0].clone(), leader], &keys);
}

#[test]
fn a_removal_that_would_cost_the_quorum_is_refused() {
    // etcd 3.1 would refuse this too, but only after quorate had stopped the member.
    let scene = spares!(Debian, "3.1", 3 + 0);
    scene.cluster.stop(from_ref(&scene.members[0]));
    scene.cluster.wait_until_serving(&scene.members[1..]);
    without_change(&scene, "remove node2 --yes", REFUSED).assert_says("node1");
    put(&scene, &scene.members[1], "still/writable");
}

#[test]
fn apply_follows_the_inventory_and_removes_only_when_told() {
    let scene = spares!(Mantl, "3.4", 3 + 1);
    let hosts = scene.hosts();
    let ledger = scene.cluster.ledger(&hosts[1..3]);
    scene.succeed("apply --yes");
    scene.assert_whole(&hosts, &[]);

    scene.lab.write_inventory(&[("etcd", &hosts[1..]), ("retired", &hosts[..1])]);
    without_change(&scene, "apply --yes", DONE).assert_says("--prune");
    scene.succeed("apply --prune --yes");
    scene.assert_whole(&hosts[1..], &ledger.close().keys);
    without_change(&scene, "apply --prune --yes", DONE);
}
