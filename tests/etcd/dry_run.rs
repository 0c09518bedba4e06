//! A dry run changes nothing, and prints the plan that the real run executes.

use std::collections::BTreeSet;

use lab::names;

use crate::support::*;

/// The names in each `ETCD_INITIAL_CLUSTER=` line of a plan.
fn peer_lists(plan: &str) -> Vec<BTreeSet<&str>> {
    let lists = plan.lines().filter_map(|line| line.split_once("ETCD_INITIAL_CLUSTER=")).map(|(_, list)| list);
    lists.map(|list| list.trim_matches('"').split(',').filter_map(|peer| peer.split('=').next()).collect()).collect()
}

#[test]
fn the_plan_is_complete_stable_and_binding() {
    let scene = strays!("3.4", 2);
    let hosts = scene.hosts();
    let plan = without_change(&scene, "add worker-001 worker-002 --dry-run", DONE);
    for joined in [4, 5] {
        let list = names(&hosts[..joined]).into_iter().collect();
        assert!(peer_lists(&plan.stdout).contains(&list), "{list:?} is no peer list of {plan}");
    }
    for text in ["/etc/hosts", "/etc/etcd/etcd.conf", "etcd-service-start.sh", "quorum"] {
        assert!(plan.stdout.contains(text), "{text} is not in {plan}");
    }
    let approved = digest(&plan);

    put(&scene, &scene.members[0], "written/since");
    let json = scene.succeed("add worker-001 worker-002 --dry-run --json").json();
    assert_eq!(json["plan"]["digest"], approved, "a client's write changed the plan");

    without_change(&scene, "add worker-001 worker-002", REFUSED).assert_says("--yes");
    without_change(&scene, &format!("add worker-001 --yes --expect-plan {approved}"), REFUSED);
    let run = scene.succeed(&format!("add worker-001 worker-002 --yes --expect-plan {approved}"));
    assert_eq!(digest(&run), approved);
    scene.assert_whole(&hosts, &[]);

    // With nothing to do, there is nothing to confirm.
    without_change(&scene, "add worker-001 worker-002", DONE);
}

#[test]
fn an_approved_plan_is_refused_once_the_cluster_has_changed() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    let approved = digest(&scene.succeed("add node4 --dry-run"));
    scene.settle();
    let leaver = member_id(&scene, &scene.members[2]);
    lab::wait_for("node3 is removed", || scene.cluster.client(&scene.members[0]).remove_member(leaver));
    lab::wait_until("node3 has stopped", || !scene.cluster.is_active(&scene.members[2]));
    scene.cluster.wait_until_serving(&scene.members[..2]);
    without_change(&scene, &format!("add node4 --yes --expect-plan {approved}"), REFUSED).assert_says(&approved);
}

#[test]
fn every_command_has_one() {
    let scene = spares!(Mantl, "3.4", 3 + 1);
    for command in ["remove node3", "replace node3 node4", "apply", "fix-start-script"] {
        digest(&without_change(&scene, &format!("{command} --dry-run"), DONE));
    }
    assert_eq!(digest(&without_change(&scene, "plan", DONE)), digest(&scene.succeed("apply --dry-run")));

    lab::in_parallel(&scene.members[..2], lab::Host::power_off);
    digest(&without_change(&scene, "recover-cluster --lost node1,node2 --dry-run", DONE));
}
