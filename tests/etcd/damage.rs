//! One member's data directory is emptied or damaged, and the others are well.

use std::slice::from_ref;

use lab::{Scene, wait_for};

use crate::support::*;

/// Runs `damage` in node3's `member` folder, and asserts that node3 is joined again with its data set aside.
fn is_joined_again(scene: &Scene, damage: &str, code: Option<&str>) {
    let host = &scene.members[2];
    let (id, keys) = (member_id(scene, host), some_writes(scene, host));
    let processes = pids(scene, &scene.members[..2]);
    scene.cluster.stop(from_ref(host));
    host.sh(&format!("cd {}/member; {damage}", scene.cluster.data_dir(host)));
    scene.cluster.wait_until_serving(&scene.members[..2]);
    match code {
        Some(code) => scene.assert_diagnosis(code),
        None => drop(scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("node3")),
    }

    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
    assert_ne!(member_id(scene, host), id, "a member that has forgotten its votes kept its ID");
    assert_eq!(set_aside(scene, host).len(), 1);
    assert_eq!(pids(scene, &scene.members[..2]), processes, "a healthy member was restarted");
}

/// The place in the log of the first key that the test wrote.
const FIRST_KEY: &str = "at=$(grep -abo -m 1 ledger/ wal/*.wal | head -n 1 | cut -d : -f 1)";

#[test]
fn its_log_is_gone() {
    is_joined_again(&spares!(Debian, "3.4", 3 + 0), "rm -r wal", Some("corrupt-data-dir"));
}

#[test]
fn its_log_is_truncated() {
    is_joined_again(&spares!(Debian, "3.5", 3 + 0), &format!("{FIRST_KEY}; truncate --size $at wal/*.wal"), None);
}

#[test]
fn its_log_is_corrupt() {
    let damage = format!("{FIRST_KEY}; printf XXXX | dd of=$(ls wal/*.wal) bs=1 seek=$at conv=notrunc");
    is_joined_again(&spares!(Mantl, "3.3", 3 + 0), &damage, None);
}

#[test]
fn its_database_is_corrupt() {
    is_joined_again(&spares!(Debian, "3.5", 3 + 0), "yes | head -c 16384 | dd of=snap/db conv=notrunc", None);
}

#[test]
fn its_data_differs_from_the_others() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (host, client) = (&scene.members[2], scene.cluster.client(&scene.members[2]));
    client.put("account", "balance=100").unwrap();
    scene.cluster.stop(from_ref(host));
    // bbolt has no checksums on values, so etcd serves this as if it had been written.
    host.sh(
        "cd /var/lib/etcd/default/member/snap; LC_ALL=C sed s/balance=100/balance=999/g db >/tmp/db; cat /tmp/db >db",
    );
    scene.cluster.start(from_ref(host));
    assert_eq!(wait_for("node3 serves", || client.get("account")).unwrap(), "balance=999");

    scene.assert_diagnosis("data-divergence");
    scene.succeed("recover-cluster --from node1 --discard-foreign-data --yes");
    scene.assert_whole(&scene.members, &[]);
    assert_eq!(client.get("account").unwrap().unwrap(), "balance=100");
    assert_set_aside_holds(&scene, host, "balance=999");
}

#[test]
fn two_of_five_are_emptied() {
    let scene = spares!(Debian, "3.4", 5 + 0);
    let keys = some_writes(&scene, &scene.members[0]);
    scene.members[3..].iter().for_each(|host| lose_disk(&scene, host));
    scene.cluster.wait_until_serving(&scene.members[..3]);
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
}
