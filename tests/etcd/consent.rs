//! Consent covers the plan that was shown, on a real terminal.

use std::slice::from_ref;

use lab::{Finished, Host, Lab, Running, Scene, in_parallel};

use crate::support::*;

/// Runs a command on a terminal, and says yes to its first `questions` once `meanwhile` has returned.
pub fn answer_late(scene: &Scene, line: &str, questions: usize, meanwhile: impl FnOnce()) -> Finished {
    const SCRIPT: &str = r#"rm -f answers
        { until [ -e answers ]; do sleep 0.1; done; cat answers; } | script -qec "$1" /dev/null >&2"#;
    let command = format!("{} -i inventory {line}", Lab::quorate_binary().display());
    let mut run = Running::start(scene.lab.command("sh").args(["-c", SCRIPT, "sh", &command]), b"");
    if run.wait_for_line(|line| line.contains("digest: ")).is_some() {
        meanwhile();
    }
    let answers = scene.lab.write("answers.part", "y\n".repeat(questions) + "n\n");
    std::fs::rename(&answers, answers.with_extension("")).unwrap();
    run.wait()
}

#[test]
fn hosts_that_come_back_while_the_question_waits_stop_the_rebuild() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (lost, survivor) = scene.members.split_at(2);
    let process = pids(&scene, survivor);
    in_parallel(lost, Host::power_off);
    let run = answer_late(&scene, "recover-cluster --lost node1,node2", 1, || {
        in_parallel(lost, Host::power_on);
        scene.cluster.wait_until_serving(&scene.members);
    });
    run.assert_code(REFUSED).assert_says("while the question waited");
    assert_eq!(pids(&scene, survivor), process);
    scene.assert_whole(&scene.members, &[]);
}

#[test]
fn a_member_that_does_not_start_loses_its_data_only_if_that_is_approved() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let host = &scene.members[2];
    let id = format!("{:x}", member_id(&scene, host));
    scene.cluster.stop(from_ref(host));
    let fault = "[Service]\nExecStartPre=/bin/sh -c '! test -e /var/lib/etcd/default/member/cursed'\n";
    host.write("/etc/systemd/system/etcd.service.d/fault.conf", fault);
    host.sh("install -o etcd /dev/null /var/lib/etcd/default/member/cursed; systemctl daemon-reload");
    let is_kept = || set_aside(&scene, host).is_empty() && scene.quorate("status").says(&id);

    scene.quorate("recover-cluster --yes --wait 5").assert_code(FAILED).assert_says("the data was kept");
    assert!(is_kept());
    let declined = answer_late(&scene, "recover-cluster --wait 5", 1, || ());
    declined.assert_code(FAILED).assert_says("goes further than the one that you approved");
    assert!(is_kept());
    answer_late(&scene, "recover-cluster", 2, || ()).assert_code(DONE);
    scene.assert_whole(&scene.members, &[]);
    assert_eq!(set_aside(&scene, host).len(), 1);
}

#[test]
fn a_member_that_says_its_log_is_lost_is_joined_again_unasked() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let leader = crate::watch::leader(&scene, &scene.members);
    let host = scene.members.iter().find(|host| *host != leader).unwrap();
    // An old copy of the disk is sound in itself, and lacks what the leader knows it to have had.
    let swap_disk = |script| {
        scene.cluster.stop(from_ref(host));
        host.sh(&format!("cd /var/lib/etcd/default; {script}"));
    };
    swap_disk("cp -a member /srv/old");
    scene.cluster.start(from_ref(host));
    scene.cluster.wait_until_serving(from_ref(host));
    let keys = some_writes(&scene, host);
    swap_disk("rm -r member; cp -a /srv/old member");
    scene.succeed("recover-cluster --yes");
    scene.assert_whole(&scene.members, &keys);
}
