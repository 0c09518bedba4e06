//! Any run may die at any instant, and running it again finishes the job.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use lab::{Cluster, Finished, Host, Kind, Lab, Layout, Scene, in_parallel};

use crate::bootstrap::unfounded;
use crate::support::*;

/// Kills a run as its step of that number begins. `None` if the run has fewer steps, and has succeeded.
pub fn kill_at(lab: &impl Operate, line: &str, step: usize) -> Option<Finished> {
    // Steps that only write notes are announced with -v.
    let mut run = lab.start(&format!("{line} -v"));
    if (0..step).all(|_| run.wait_for_line(is_step).is_some()) {
        return Some(run.kill());
    }
    run.wait().assert_code(DONE);
    None
}

/// Runs `trial` in a new lab for step 1 and every `stride`th after it, until it says that there was no such step.
fn at_steps(stride: usize, release: &'static str, trial: impl Fn(Lab, usize) -> bool + Sync) {
    at_steps_in(|| Lab::of(Kind::Namespaces), stride, release, trial);
}

pub fn at_steps_in(lab: fn() -> Lab, stride: usize, release: &'static str, trial: impl Fn(Lab, usize) -> bool + Sync) {
    drop(lab::require!(release));
    let (next, kills) = (AtomicUsize::new(1), AtomicUsize::new(0));
    in_parallel(&[(); 3], |()| {
        while trial(lab(), next.fetch_add(stride, Ordering::Relaxed)) {
            kills.fetch_add(1, Ordering::Relaxed);
        }
    });
    assert!(kills.into_inner() >= 3, "the steps were not announced");
}

/// Kills `line` at a step and runs it again. False if it has no such step.
pub fn kill_and_finish(lab: &impl Operate, line: &str, step: usize, between: impl FnOnce()) -> bool {
    let Some(killed) = kill_at(lab, line, step) else { return false };
    eprintln!("step {step}: killed at {}", killed.stderr.lines().rfind(|line| is_step(line)).unwrap());
    between();
    let again = lab.start(line).wait();
    assert_eq!(again.code, Some(DONE), "after a kill at step {step} of {killed}\nit ran again as {again}");
    true
}

fn a_join(release: &'static str) {
    at_steps(1, release, |lab, step| {
        let scene = Scene::with_strays(lab, Cluster::new(Layout::Mantl), release, 1);
        scene.settle();
        let processes = pids(&scene, &scene.members);
        let mut keys = Vec::new();
        let still_takes_writes = || keys.push(put(&scene, &scene.members[0], "written/between"));
        let killed = kill_and_finish(&scene.lab, "add worker-001 --yes", step, still_takes_writes);
        scene.assert_whole(&scene.hosts(), &keys);
        assert_eq!(pids(&scene, &scene.members), processes, "a healthy member was restarted");
        assert!(!set_aside(&scene, &scene.others[0]).is_empty(), "the stray's data was deleted");
        assert!(scene.findings(DONE).iter().all(|code| code == "even-size"), "a kill at step {step} left work undone");
        killed
    });
}

#[test]
fn a_join_as_a_learner() {
    a_join("3.4");
}

#[test]
fn a_join_as_a_voter() {
    a_join("3.1");
}

#[test]
fn a_rebuild() {
    at_steps(1, "3.5", |lab, step| {
        let scene = Scene::with_spares(lab, Cluster::new(Layout::Debian), "3.5", 4, 0);
        let (lost, survivors) = scene.members.split_at(2);
        let keys = some_writes(&scene, &survivors[1]);
        in_parallel(lost, Host::power_off);
        scene.list(survivors);
        let killed = kill_and_finish(&scene.lab, "recover-cluster --lost node1,node2 --yes", step, || ());
        scene.assert_whole(survivors, &keys);
        scene.cluster.assert_survives_power_cut(survivors, &keys);
        killed
    });
}

#[test]
fn a_bootstrap() {
    // The members take the same steps side by side.
    at_steps(4, "3.5", |lab, step| {
        let cluster = Cluster::new(Layout::Debian);
        let hosts = unfounded(&lab, &cluster, "3.5");
        let killed = kill_at(&lab, "bootstrap --yes", step);
        // Refused only if the killed run had in fact finished, which the next line would show to be false.
        let again = lab.start("bootstrap --yes").wait();
        assert!(matches!(again.code, Some(DONE | REFUSED)), "after a kill at step {step} it ran again as {again}");
        cluster.assert_whole(&hosts, None, &[]);
        killed.is_some()
    });
}

/// Kills within steps too, and kills the runs that are finishing a killed run.
#[test]
fn a_replacement_killed_over_and_over() {
    let scene = spares!(Mantl, "3.4", 3 + 1);
    let ledger = scene.cluster.ledger(&scene.members[1..]);
    for round in 0.. {
        let mut run = scene.start("replace node1 node4 --yes");
        if run.wait_for_line(is_step).is_none() {
            run.wait().assert_code(DONE);
            break;
        }
        sleep(Duration::from_millis(20).mul_f64(1.5_f64.powi(round)));
        let killed = run.kill();
        assert!(matches!(killed.code, None | Some(DONE)) && round < 20, "in round {round}: {killed}");
    }
    scene.assert_whole(&scene.hosts()[1..], &ledger.close().keys);
}
