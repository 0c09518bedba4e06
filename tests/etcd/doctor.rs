//! `status` and `doctor`, and the findings that no other topic's accident produces.

use std::slice::from_ref;

use lab::{Layout, wait_for};
use serde_json::json;

use crate::support::*;

#[test]
fn a_healthy_cluster_has_no_findings_and_warnings_exit_zero() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    scene.list(&scene.members);
    assert_eq!(scene.findings(DONE), [].into());
    let mut status = without_change(&scene, "status", DONE).assert_says(&format!("{:x}", scene.cluster_id));
    for host in &scene.members {
        status = status.assert_says(&host.name).assert_says(&format!("{:x}", member_id(&scene, host)));
    }
    assert!(scene.succeed("status --json").json().is_object());

    scene.list(&scene.hosts());
    scene.members[0].sh("systemctl --quiet disable etcd");
    assert_eq!(scene.findings(DONE), ["not-a-member".to_owned(), "not-enabled".to_owned()].into());
    without_change(&scene, "doctor", DONE).assert_says("quorate add node4");
}

#[test]
fn errors_are_named_one_by_one() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let host = &scene.members[2];

    host.sh("sed -i /node1/d /etc/hosts");
    scene.assert_diagnosis("unresolvable-peer");
    scene.cluster.provision(host, &scene.members);

    scene.cluster.stop(from_ref(host));
    scene.assert_diagnosis("member-down");
    scene.quorate("status").assert_code(UNHEALTHY);

    host.sh("chown -R root: /var/lib/etcd/member");
    scene.assert_diagnosis("wrong-ownership");

    let drop_in = format!("[Service]\nExecStart=\nExecStart={} --name node3\n", Layout::START_SCRIPT);
    host.write("/etc/systemd/system/etcd.service.d/local.conf", drop_in);
    host.sh("systemctl daemon-reload");
    scene.assert_diagnosis("flag-env-conflict");

    let alarm = json!({"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": member_id(&scene, &scene.members[0])});
    wait_for("the alarm is raised", || scene.cluster.client(&scene.members[0]).v3("maintenance/alarm", &alarm));
    scene.assert_diagnosis("alarm");

    scene.cluster.stop(&scene.members[1..2]);
    scene.assert_diagnosis("no-quorum");
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("quorate recover-cluster");
}

#[test]
fn an_edited_configuration_file_is_a_pending_restart() {
    let scene = spares!(Yaml, "3.5", 1 + 0);
    scene.settle();
    assert!(!scene.findings(DONE).contains("restart-pending"));
    scene.members[0].sh("echo 'snapshot-count: 9000' >>/etc/etcd/etcd.yml");
    scene.succeed("doctor").assert_says("/etc/etcd/etcd.yml was written after it started");
    scene.succeed("restart --yes");
    assert!(!scene.findings(DONE).contains("restart-pending"));
}
