//! The real cluster is the one with the data, and no client's key is set aside unasked.

use std::slice::from_ref;

use lab::{Host, Scene, wait_for};

use crate::support::*;

/// Bootstraps a cluster of `host` alone.
fn found_alone(scene: &Scene, host: &Host) {
    scene.cluster.found(from_ref(host));
}

#[test]
fn strays_that_outnumber_the_members_still_join_them() {
    let scene = strays!("3.4", 4);
    // Four of seven have a quorum, and Mantl's Consul check writes to whatever answers.
    let stray = scene.cluster.client(&scene.others[0]);
    wait_for("the strays take a write", || stray.put_v2("monitoring/healthcheck", "ok"));
    scene.assert_diagnosis("cluster-id-mismatch");
    scene.succeed("add --limit role=worker --yes");
    scene.assert_whole(&scene.hosts(), &[]);
}

#[test]
fn a_newcomers_own_keys_are_listed_and_kept() {
    let scene = spares!(Debian, "3.4", 3 + 1);
    let newcomer = &scene.others[0];
    found_alone(&scene, newcomer);
    put(&scene, newcomer, "orders/1001");
    scene.cluster.client(newcomer).put_v2("calico/pool", "x").unwrap();
    let refused = || {
        let refusal = without_change(&scene, "add node4 --yes", REFUSED);
        refusal.assert_says("orders/1001").assert_says("calico/pool").assert_says("--discard-foreign-data");
    };

    refused();
    // A stopped member cannot be asked, so now they must be read from its disk.
    scene.cluster.stop(from_ref(newcomer));
    refused();

    scene.succeed("add node4 --discard-foreign-data --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_eq!(scene.cluster.client(newcomer).get("orders/1001").unwrap(), None);
    assert_set_aside_holds(&scene, newcomer, "orders/1001");
}

#[test]
fn two_clusters_with_keys_need_the_operator_to_choose() {
    let scene = spares!(Debian, "3.5", 1 + 2);
    scene.cluster.found(&scene.others);
    put(&scene, &scene.others[0], "orders/1001");

    scene.assert_diagnosis("cluster-id-mismatch");
    without_change(&scene, "recover-cluster --yes", REFUSED).assert_says("--from");
    without_change(&scene, "recover-cluster --from node1 --yes", REFUSED).assert_says("orders/1001");
    scene.succeed("recover-cluster --from node1 --discard-foreign-data --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_set_aside_holds(&scene, &scene.others[0], "orders/1001");
}

#[test]
fn a_cluster_refounded_under_the_same_ids_gives_way_to_the_real_copy() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let (emptied, real) = (&scene.members[..2], &scene.members[2]);
    let keys = some_writes(&scene, real);
    let ids = member_ids(&scene, &scene.members);
    scene.cluster.stop(&scene.members);
    emptied.iter().for_each(|host| lose_disk(&scene, host));
    scene.cluster.start(emptied);
    scene.cluster.wait_until_serving(emptied);
    assert_eq!(scene.cluster.identity(&emptied[0]).cluster, scene.cluster_id);
    assert_eq!(member_ids(&scene, emptied), ids[..2]);

    scene.assert_diagnosis("data-divergence");
    without_change(&scene, "add node3 --yes", REFUSED);
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
    scene.cluster.assert_survives_power_cut(&scene.members, &keys);
}

#[test]
fn members_that_disagree_on_the_list_are_not_merged_unasked() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let split = &scene.members[2];
    split_off(&scene, split);
    put(&scene, split, "written/alone");
    let key = put(&scene, &scene.members[0], "written/by-the-majority");
    scene.assert_diagnosis("member-lists-disagree");

    // If the others reached it now, it would tell them that they are removed.
    scene.cluster.stop(from_ref(split));
    split.firewall("");
    without_change(&scene, "recover-cluster --yes", REFUSED);
    scene.succeed("recover-cluster --from node1 --discard-foreign-data --yes");
    scene.assert_whole(&scene.members, &[key]);
    assert_set_aside_holds(&scene, split, "written/alone");
}
