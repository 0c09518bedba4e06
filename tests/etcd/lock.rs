//! One operator at a time.

use lab::{Running, Scene, in_parallel, wait_for};

use crate::consent::answer_late;
use crate::support::*;

const ADD: &str = "add node4 node5 --yes";

/// Starts a run as alice, and freezes it at its first step. Two joins take over five seconds, so it cannot be done yet.
fn frozen_run(scene: &Scene) -> Running {
    let mut command = scene.lab.quorate_command(&ADD.split(' ').collect::<Vec<_>>());
    let mut run = Running::start(command.env("USER", "alice").env("LOGNAME", "alice"), b"");
    if run.wait_for_line(is_step).is_none() {
        panic!("no step began in {}", run.wait());
    }
    run.pause();
    run
}

#[test]
fn a_second_operator_is_refused_and_told_who_holds_the_lock() {
    let scene = spares!(Debian, "3.5", 3 + 2);
    let first = frozen_run(&scene);
    scene.quorate("remove node3 --yes").assert_code(REFUSED).assert_says("alice");
    first.resume();
    first.wait().assert_code(DONE);
    scene.assert_whole(&scene.hosts(), &[]);

    let keys = scene.cluster.client(&scene.members[0]).keys("").unwrap();
    assert_eq!(keys, [Scene::KEY.to_owned()].into(), "quorate wrote keys of its own");
    scene.others[0].sh("journalctl --identifier quorate | grep alice");
    // The etcd processes that the first run started did not inherit its lock.
    scene.succeed("remove node5 --yes");
}

#[test]
fn a_silent_run_loses_the_lock_and_then_does_nothing() {
    let scene = spares!(Debian, "3.5", 3 + 2);
    let first = frozen_run(&scene);
    scene.succeed("status");
    wait_for("the lock lapses", || {
        let second = scene.quorate(ADD);
        if second.code == Some(REFUSED) { Err(second) } else { Ok(second.assert_code(DONE)) }
    });

    let before = Fingerprint::of(&scene);
    first.resume();
    let woken = first.wait().assert_code(FAILED);
    assert!(woken.says("the lock was lost") || woken.says("the connection was lost"), "{woken}");
    before.assert_unchanged(&scene, &woken);
    scene.assert_whole(&scene.hosts(), &[]);
}

#[test]
fn a_run_that_has_lost_the_lock_writes_nothing_and_adds_nothing_to_the_history() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    for line in ["add node4", "remove node3", "restart node2", "defrag", "config set heartbeat-interval=110"] {
        let before = Fingerprint::of(&scene);
        let run = answer_late(&scene, line, 1, || {
            in_parallel(&scene.hosts(), |host| host.sh("echo another run >/run/quorate/holder"));
        });
        before.assert_unchanged(&scene, &run.assert_code(FAILED).assert_says("the lock was lost"));
    }
    scene.assert_whole(&scene.members, &[]);
}
