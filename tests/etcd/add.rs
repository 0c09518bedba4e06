//! `add`: the joins that succeed.

use std::slice::from_ref;

use lab::{Layout, names};

use crate::support::*;
use crate::watch::{assert_calico_runs, start_calico};

fn strays_join(release: &'static str) {
    let scene = strays!(release, 2);
    let hosts = scene.hosts();
    start_calico(&scene.others[0], "");
    scene.assert_diagnosis("cluster-id-mismatch");
    let processes = pids(&scene, &scene.members);

    let ledger = scene.cluster.ledger(&scene.members);
    let added = scene.succeed("add worker-001 worker-002 --yes");
    let keys = ledger.close().keys;

    scene.assert_whole(&hosts, &keys);
    assert_eq!(pids(&scene, &scene.members), processes, "a healthy member was restarted");
    assert_calico_runs(&scene.others[0]);
    for host in &hosts {
        assert!(host.read(Layout::Mantl.settings_file()).contains(Layout::SITE_COMMENT));
        host.sh(&format!("for name in {}; do getent hosts $name; done", names(&hosts).join(" ")));
    }
    for stray in &scene.others {
        let copies = set_aside(&scene, stray);
        assert_eq!(copies.len(), 1, "{stray:?} should have its old data set aside once");
        assert!(added.says(&copies[0]), "{} is not named by {added}", copies[0]);
        stray.sh(&format!("ls {}/wal/*.wal; journalctl --identifier quorate | grep -w start", copies[0]));
    }
    let backups = "find /var/lib/quorate -type f -name '*.db' -printf '%m\\n' 2>/dev/null || :";
    assert_eq!(scene.members.iter().map(|host| host.sh(backups)).collect::<String>(), "600\n");

    assert_eq!(scene.findings(DONE), [].into());
    without_change(&scene, "add worker-001 worker-002 --yes", DONE);
    scene.cluster.assert_survives_power_cut(&hosts, &keys);
}

#[test]
fn strays_join_on_3_1() {
    strays_join("3.1");
}

#[test]
fn strays_join_on_3_2() {
    strays_join("3.2");
}

#[test]
fn strays_join_on_3_3() {
    strays_join("3.3");
}

#[test]
fn strays_join_on_3_4() {
    strays_join("3.4");
}

#[test]
fn strays_join_on_3_5() {
    strays_join("3.5");
}

#[test]
fn a_cluster_grows_to_eleven_voters() {
    let scene = spares!(Mantl, "3.4", 9 + 2);
    let ledger = scene.cluster.ledger(&scene.members);
    scene.succeed("add --limit node10,node11 --yes");
    scene.assert_whole(&scene.hosts(), &ledger.close().keys);
    assert!(scene.findings(DONE).contains("too-many-voters"));
}

fn one_member_grows_to_three(release: &'static str) {
    let scene = spares!(Debian, release, 1 + 2);
    let keys = some_writes(&scene, &scene.members[0]);
    scene.succeed("add node2 node3 --yes");
    scene.assert_whole(&scene.hosts(), &keys);
}

#[test]
fn one_member_grows_to_three_without_learners() {
    one_member_grows_to_three("3.3");
}

#[test]
fn one_member_grows_to_three_on_the_newest_release() {
    one_member_grows_to_three("newest");
}

#[test]
fn a_join_begun_by_hand_is_finished() {
    let scene = spares!(Debian, "3.4", 3 + 1);
    let id = add_entry(&scene, &scene.cluster.peer_url(&scene.others[0]), false);
    scene.succeed("add node4 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_eq!(member_id(&scene, &scene.others[0]), id, "the unstarted entry should be adopted");
}

#[test]
fn what_would_keep_a_newcomer_from_starting_is_cleared() {
    let scene = spares!(Debian, "3.4", 3 + 1);
    let newcomer = &scene.others[0];
    let discovery = [("initial-cluster", ""), ("discovery", "http://127.0.0.1:1/v2/keys/stale")];
    scene.cluster.provision_with(newcomer, &scene.hosts(), &discovery);
    newcomer.write("/var/lib/etcd/default/proxy/cluster", r#"{"PeerURLs":[]}"#);
    newcomer.sh("chown -R root: /var/lib/etcd/default; systemctl --quiet disable etcd");

    scene.succeed("add node4 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    assert_ne!(newcomer.sh("grep -rl PeerURLs /var/lib/etcd"), "", "the proxy's folder was deleted");
    scene.cluster.cut_power(from_ref(newcomer));
    scene.assert_whole(&scene.hosts(), &[]);
}

#[test]
fn a_data_directory_that_is_a_mount_point_stays_one() {
    let scene = strays!("3.4", 1);
    let stray = &scene.others[0];
    scene.cluster.stop(from_ref(stray));
    stray.sh("mv /var/lib/etcd /srv/volume; mkdir /var/lib/etcd; mount --bind /srv/volume /var/lib/etcd");
    scene.succeed("add worker-001 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    stray.sh("mountpoint /var/lib/etcd; ls /srv/volume/member/wal /srv/volume/member.quorate-*/wal");
}

#[test]
fn an_unreachable_host_that_is_no_member_blocks_nothing() {
    let scene = spares!(Debian, "3.5", 3 + 2);
    scene.others[1].power_off();
    scene.succeed("add node4 --yes");
    scene.assert_whole(&scene.hosts()[..4], &[]);
}
