//! One operator at a time.

use lab::{Finished, Host, Running, Scene, in_parallel, wait_for, wait_until};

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

/// Starts a run, and freezes it when the host is about to run `program` in a script for which `condition` holds.
fn frozen_at(scene: &Scene, line: &str, host: &Host, program: &str, condition: &str) -> Running {
    let gate = format!("if {condition}; then touch /srv/reached; until [ -e /srv/go ]; do sleep 0.1; done; fi");
    host.write_executable(
        &format!("/usr/local/bin/{program}"),
        format!("#!/bin/sh\n{gate}\nexec /bin/{program} \"$@\"\n"),
    );
    let run = scene.start(line);
    wait_until("the run reaches that program", || host.exists("/srv/reached"));
    run.pause();
    host.write("/srv/go", "");
    run
}

fn succeed_once_the_lock_lapses(scene: &Scene, line: &str) {
    wait_for("the lock lapses", || {
        let second = scene.quorate(line);
        if second.code == Some(REFUSED) { Err(second) } else { Ok(second.assert_code(DONE)) }
    });
}

#[track_caller]
fn assert_wakes_and_changes_nothing(scene: &Scene, run: Running) -> Finished {
    let before = Fingerprint::of(scene);
    run.resume();
    let woken = run.wait().assert_code(FAILED);
    before.assert_unchanged(scene, &woken);
    woken
}

/// A run that was frozen for long enough gives up its connections as it wakes, before it can look at the lock.
#[track_caller]
fn assert_names_the_loss(woken: &Finished) {
    assert!(woken.says("the lock was lost") || woken.says("the connection was lost"), "{woken}");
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
    succeed_once_the_lock_lapses(&scene, ADD);

    let woken = assert_wakes_and_changes_nothing(&scene, first);
    assert_names_the_loss(&woken);
    scene.assert_whole(&scene.hosts(), &[]);
}

#[test]
fn a_run_that_falls_silent_in_an_upload_does_not_keep_the_next_one_out() {
    const RESTORE: &str = "snapshot restore saved.db --yes";
    let scene = spares!(Debian, "3.5", 1 + 0);
    let host = &scene.members[0];
    // More than fits in SSH's window, so the host cannot have all of it when the run freezes.
    for number in 0..12 {
        wait_for("etcd takes a write", || {
            scene.cluster.client(host).put(&format!("bulk{number}"), &"x".repeat(1_000_000))
        });
    }
    scene.succeed("snapshot save saved.db");
    let first = frozen_at(&scene, RESTORE, host, "cat", "readlink /proc/$$/fd/1 | grep -q snapshot.db");
    succeed_once_the_lock_lapses(&scene, RESTORE);
    assert_wakes_and_changes_nothing(&scene, first);
    scene.cluster.assert_whole(&scene.members, None, &["bulk11".to_owned()]);
}

#[test]
fn a_run_that_falls_silent_in_a_rebuild_does_not_keep_the_next_one_out() {
    const RECOVER: &str = "recover-cluster --lost node2,node3 --yes";
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (survivor, lost) = scene.members.split_at(1);
    let keys = some_writes(&scene, &survivor[0]);
    in_parallel(lost, Host::power_off);
    // The one-off etcd's script looks there for free ports.
    let first = frozen_at(&scene, RECOVER, &survivor[0], "grep", r#"[ "$1 $3" = "-qsE /proc/net/tcp" ]"#);
    succeed_once_the_lock_lapses(&scene, RECOVER);
    assert_names_the_loss(&assert_wakes_and_changes_nothing(&scene, first));
    scene.assert_whole(survivor, &keys);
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
