//! The start script that guesses, and the guard that keeps an emptied member down.

use std::slice::from_ref;

use lab::{Host, Layout, Scene, wait_until};

use crate::support::*;

/// Empties the host and starts etcd as a reboot would, and asserts that the guard stops it.
fn assert_stays_down_when_emptied(scene: &Scene, host: &Host) {
    lose_disk(scene, host);
    host.power_off();
    host.power_on();
    let told = || host.try_sh("journalctl --boot --unit etcd | grep 'quorate add'").code == Some(0);
    wait_until("the guard names the cure", told);
    assert!(!scene.cluster.is_active(host) && !has_log(scene, host), "{host:?} started on an empty disk");
}

#[test]
fn an_emptied_member_stays_down_although_the_old_script_is_back() {
    let scene = strays!("3.4", 1);
    scene.succeed("add worker-001 --yes");
    // One host that quorate started, and one that it only mended.
    for host in [&scene.others[0], &scene.members[2]] {
        let old_id = member_id(&scene, host);
        scene.cluster.provision(host, &scene.hosts());
        assert_eq!(host.read(Layout::START_SCRIPT), Layout::GUESSING_SCRIPT);
        assert_stays_down_when_emptied(&scene, host);
        scene.assert_diagnosis("empty-data-dir");

        scene.succeed(&format!("add {} --yes", host.name));
        assert_ne!(member_id(&scene, host), old_id, "an emptied member kept its ID");
        scene.assert_whole(&scene.hosts(), &[]);
    }
}

#[test]
fn the_ticket_of_a_join_is_good_for_one_start() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    let newcomer = &scene.others[0];
    scene.succeed("add node4 --yes");
    lose_disk(&scene, newcomer);
    assert_ne!(newcomer.try_sh("systemctl start etcd").code, Some(0));
    assert!(!has_log(&scene, newcomer));
}

#[test]
fn without_systemd_an_emptied_member_cannot_start_either() {
    let scene = Scene::with_spares(lab::Lab::any(), lab::Cluster::new(Layout::Commands), "3.4", 3, 1);
    let newcomer = &scene.others[0];
    scene.succeed("add node4 --yes");
    lose_disk(&scene, newcomer);
    let logged = scene.cluster.log(newcomer).len();
    scene.cluster.start(from_ref(newcomer));
    wait_until("etcd gives up", || scene.cluster.log(newcomer).len() > logged && !scene.cluster.is_active(newcomer));
    assert!(!has_log(&scene, newcomer));
}

#[test]
fn fix_start_script_restarts_nothing_and_can_be_undone() {
    let scene = spares!(Mantl, "3.4", 3 + 0);
    let host = &scene.members[0];
    let processes = pids(&scene, &scene.members);
    assert!(scene.findings(DONE).contains("guessing-start-script"));

    scene.succeed("fix-start-script --yes");
    assert_eq!(pids(&scene, &scene.members), processes);
    assert_eq!(scene.findings(DONE), [].into());
    without_change(&scene, "fix-start-script --yes", DONE);
    host.sh("grep -rlF 'export ETCD_INITIAL_CLUSTER_STATE=new' /usr/local/bin /var/lib/quorate | grep -v 'start.sh$'");

    scene.cluster.cut_power(from_ref(host));
    scene.assert_whole(&scene.members, &[]);
    let environment = host.sh(&format!("tr '\\0' '\\n' </proc/{}/environ", scene.cluster.pid(host)));
    assert!(environment.contains("GOMAXPROCS=2\n"), "the site's own line lost its effect");
    assert_stays_down_when_emptied(&scene, host);
    scene.succeed("add node1 --yes");

    let processes = pids(&scene, &scene.members);
    scene.succeed("fix-start-script --undo --yes");
    assert_eq!(pids(&scene, &scene.members), processes);
    for host in &scene.members {
        assert_eq!(
            host.sh("systemctl show etcd --property ExecStartPre --value").trim(),
            "",
            "{host:?} keeps the guard"
        );
    }
    without_change(&scene, "fix-start-script --undo --yes", DONE);
    scene.cluster.assert_survives_power_cut(&scene.members, &[]);
}
