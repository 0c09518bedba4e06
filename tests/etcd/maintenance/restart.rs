//! `restart`: one member at a time.

use lab::{Host, assets};

use crate::support::*;
use crate::watch::*;

const BROKEN: &str = "/etc/systemd/system/etcd.service.d/broken.conf";

#[test]
fn members_take_turns_and_a_failure_or_a_kill_costs_only_one() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let members = &scene.members;
    members.iter().for_each(|host| start_calico(host, ""));
    let ledger = scene.cluster.ledger(members);

    let (before, led) = (pids(&scene, members), leader(&scene, members));
    let run = scene.succeed("restart --yes").assert_says("leads now");
    assert_eq!(hosts_at(&run, "stop").last(), Some(&&*led.name), "the leader should go last in {run}");
    assert!(before.iter().zip(pids(&scene, members)).all(|(old, new)| *old != new), "one was not restarted");
    members.iter().for_each(assert_calico_runs);

    for host in members {
        host.write(BROKEN, "[Service]\nExecStartPre=/bin/sh -c 'echo the disk is gone; exit 1'\n");
    }
    let run = scene.quorate("restart --yes").assert_code(FAILED).assert_says("the disk is gone");
    let [failed] = hosts_at(&run, "stop")[..] else { panic!("it should stop at the first failure: {run}") };
    ledger.wait_for_more(5);
    members.iter().for_each(|host| drop(host.sh(&format!("rm {BROKEN}; systemctl daemon-reload"))));

    // Each run is killed while a member is down, and the next must begin with that one.
    kill_at(&scene, "restart --yes", "chown");
    let run = scene.succeed("restart --yes");
    assert_eq!(hosts_at(&run, "stop")[0], failed, "{run}");
    members.iter().for_each(assert_calico_runs);
    scene.assert_whole(members, &ledger.close().keys);

    // With two voters there is no quorum while one is down.
    scene.succeed("remove node3 --yes");
    kill_at(&scene, "restart --yes", "chown");
    scene.succeed("restart --yes").assert_says("fewer than three voters");
    scene.assert_whole(&members[..2], &[]);
    members[..2].iter().for_each(assert_calico_runs);

    let Some(newer) = assets::etcd("3.5") else { return };
    replace_binary(&members[0], &newer.join("etcd"));
    without_change(&scene, "restart --yes", REFUSED).assert_says("quorate upgrade");
}

/// As a package manager does, under the running process.
pub fn replace_binary(host: &Host, binary: &std::path::Path) {
    host.copy_in(binary, "/usr/bin/etcd.new");
    host.sh("mv /usr/bin/etcd.new /usr/bin/etcd");
}
