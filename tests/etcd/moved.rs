//! Members whose address or host has changed keep their ID and data.

use lab::{Host, Scene, in_parallel};

use crate::support::*;

fn come_back_elsewhere(scene: &Scene, hosts: &[Host]) {
    in_parallel(hosts, Host::power_off);
    hosts.iter().for_each(Host::readdress);
    in_parallel(hosts, Host::power_on);
    scene.list(&scene.hosts());
}

fn one_member_on_a_new_address(scene: &Scene) {
    let (ids, keys) = (member_ids(scene, &scene.members), some_writes(scene, &scene.members[2]));
    let processes = pids(scene, &scene.members[..2]);
    come_back_elsewhere(scene, &scene.members[2..]);
    scene.cluster.wait_until_serving(&scene.members[..2]);
    scene.assert_diagnosis("address-changed");

    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
    assert_eq!(member_ids(scene, &scene.members), ids, "the moved member was evicted");
    assert_eq!(set_aside(scene, &scene.members[2]), [""; 0]);
    assert_eq!(pids(scene, &scene.members[..2]), processes, "a healthy member was restarted");
    scene.cluster.assert_survives_power_cut(&scene.members, &keys);
}

#[test]
fn a_member_on_a_new_address_has_its_urls_updated() {
    one_member_on_a_new_address(&spares!(Debian, "3.5", 3 + 0));
}

#[test]
fn a_member_on_a_new_address_has_its_name_pointed_there() {
    one_member_on_a_new_address(&spares!(Mantl, "3.3", 3 + 0));
}

#[test]
fn when_every_address_changes_a_rebuild_keeps_the_data() {
    let scene = spares!(Flags, "3.4", 3 + 0);
    let keys = some_writes(&scene, &scene.members[0]);
    come_back_elsewhere(&scene, &scene.members);
    scene.assert_diagnosis("address-changed");
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
    scene.cluster.assert_survives_power_cut(&scene.members, &keys);
}

#[test]
fn a_replacement_that_was_given_the_old_volume_reuses_it() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    let (old, new, data_dir) = (&scene.members[0], &scene.others[0], scene.cluster.layout.data_dir());
    let (id, keys) = (member_id(&scene, old), some_writes(&scene, old));
    old.power_off();
    new.copy_in(&old.path(data_dir), data_dir);
    scene.cluster.wait_until_serving(&scene.members[1..]);

    scene.succeed("replace node1 node4 --yes");
    assert_eq!(member_id(&scene, new), id, "the volume's identity was thrown away");
    assert_eq!(set_aside(&scene, new), [""; 0]);
    scene.assert_whole(&scene.hosts()[1..], &keys);
    without_change(&scene, "replace node1 node4 --yes", DONE);
    scene.cluster.assert_survives_power_cut(&scene.hosts()[1..], &keys);
}

#[test]
fn a_host_that_was_made_anew_elsewhere_is_not_the_member_of_its_name() {
    let scene = spares!(Debian, "3.4", 3 + 0);
    let (host, keys) = (&scene.members[2], some_writes(&scene, &scene.members[0]));
    let id = member_id(&scene, host);
    lose_disk(&scene, host);
    host.sh("systemctl --quiet disable etcd");
    come_back_elsewhere(&scene, std::slice::from_ref(host));
    scene.cluster.wait_until_serving(&scene.members[..2]);

    without_change(&scene, "add node3 --yes", REFUSED).assert_says(&format!("quorate replace {id:x} NEW"));
    scene.succeed(&format!("replace {id:x} node3 --yes"));
    scene.assert_whole(&scene.members, &keys);
}
