//! A step that has waited for etcd looks again before it acts.

use lab::{Scene, wait_for};

use crate::support::*;

/// It takes a learner while a voter is down, so nothing but quorate stands in the way.
const RELEASE: &str = "newest";

/// Adds two hosts to three, and calls `meddle` while the second waits for its turn. The run must fail with `cause`.
fn meddle_during_the_wait(cause: &str, meddle: impl Fn(&Scene)) {
    // A swamped machine may spend the five seconds on other steps.
    for _ in 0..4 {
        let scene = spares!(Debian, RELEASE, 3 + 2);
        let (first, second) = (&scene.others[0], &scene.others[1]);
        let mut run = scene.start("add node4 node5 --yes");
        if run.wait_for_line(|line| line.contains("node5: waiting for etcd's five-second")).is_none() {
            run.wait().assert_code(DONE);
            continue;
        }
        run.pause();
        let is_listed = || {
            let members = wait_for("the members are listed", || scene.cluster.client(first).members());
            members.iter().any(|member| member.peer_urls == [scene.cluster.peer_url(second)])
        };
        if is_listed() || scene.cluster.log(first).matches("rejecting member add").count() > 1 {
            run.resume();
            run.wait().assert_code(DONE);
            continue;
        }
        meddle(&scene);
        run.resume();
        let stopped = run.wait().assert_code(FAILED).assert_says("node5: member add: ").assert_says(cause);
        assert!(!is_listed() && !has_log(&scene, second), "node5 was added by {stopped}");
        return;
    }
    panic!("no run waited quietly after etcd's first refusal");
}

#[test]
fn a_member_list_that_changes_during_the_wait_stops_the_join() {
    meddle_during_the_wait("the member list is no longer what the plan was made for", |scene| {
        let client = scene.cluster.client(&scene.members[0]);
        wait_for("etcd takes another's learner", || client.add_member("http://127.0.0.1:1", true));
    });
}

#[test]
fn a_voter_that_stops_during_the_wait_stops_the_join() {
    meddle_during_the_wait("node5 is safe to add: node2", |scene| scene.cluster.stop(&scene.members[1..2]));
}
