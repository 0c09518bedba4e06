//! A join that cannot succeed leaves the cluster as it was.

use lab::{Authority, Layout, Scene};

use crate::support::*;

fn a_newcomer_that_never_starts_is_rolled_back(scene: &Scene) {
    let newcomer = &scene.others[0];
    // Nothing that can be seen beforehand gives this fault away.
    let fault = "[Service]\nExecStartPre=/bin/sh -c 'echo the volume is not attached >&2; exit 1'\n";
    newcomer.write("/etc/systemd/system/etcd.service.d/fault.conf", fault);
    newcomer.sh("systemctl daemon-reload");
    let (ids, processes) = (member_ids(scene, &scene.members), pids(scene, &scene.members));
    let add = format!("add {} --yes", newcomer.name);

    let ledger = scene.cluster.ledger(&scene.members);
    let failed = scene.quorate(&format!("{add} --wait 5")).assert_code(FAILED);
    failed.assert_says(&newcomer.name).assert_says("the volume is not attached");
    let keys = ledger.close().keys;
    scene.assert_whole(&scene.members, &keys);
    assert_eq!(member_ids(scene, &scene.members), ids);
    if scene.members.len() > 1 {
        assert_eq!(pids(scene, &scene.members), processes, "a healthy member was restarted");
    }

    newcomer.sh("rm /etc/systemd/system/etcd.service.d/fault.conf; systemctl daemon-reload");
    scene.succeed(&add);
    scene.assert_whole(&scene.hosts(), &keys);
}

#[test]
fn a_learner_that_never_starts_is_removed() {
    a_newcomer_that_never_starts_is_rolled_back(&spares!(Debian, "3.5", 3 + 1));
}

#[test]
fn a_voter_that_never_starts_is_removed() {
    a_newcomer_that_never_starts_is_rolled_back(&spares!(Mantl, "3.1", 3 + 1));
}

#[test]
fn a_second_voter_that_never_starts_does_not_keep_the_quorum() {
    a_newcomer_that_never_starts_is_rolled_back(&spares!(Debian, "3.3", 1 + 1));
}

#[test]
fn faults_that_can_be_seen_beforehand_are_refused() {
    let scene = spares!(Kubespray, "3.5", 3 + 1);
    let (newcomer, hosts) = (&scene.others[0], scene.hosts());
    let refusal = || without_change(&scene, "add node4 --yes", REFUSED).assert_says("node4");

    newcomer.firewall("tcp dport 2380 drop");
    refusal().assert_says("2380");
    newcomer.firewall("");

    scene.members[1].firewall(&format!("ip saddr {} tcp dport 2380 drop", newcomer.address()));
    refusal().assert_says("node2");
    scene.members[1].firewall("");

    scene.cluster.install_certificates(newcomer, &Authority::new("another-ca"));
    refusal().assert_says("certificate");

    scene.cluster.provision_with(newcomer, &hosts, &[("name", "etcd-node1")]);
    refusal().assert_says("etcd-node1");

    scene.cluster.provision(newcomer, &hosts);
    newcomer.sh(&format!("sed -i '/^ExecStart=/s/$/ --name etcd-node4/' {}", Layout::Kubespray.unit_file()));
    newcomer.sh("systemctl daemon-reload");
    refusal().assert_says("ETCD_NAME");

    scene.cluster.provision(newcomer, &hosts);
    newcomer.sh("mount -t tmpfs -o size=1m,uid=0,mode=700 tmpfs /var/lib/etcd");
    refusal().assert_says("/var/lib/etcd");
    newcomer.sh("umount /var/lib/etcd");

    let Some(older) = lab::assets::etcd("3.4") else { return };
    newcomer.copy_in(&older.join("etcd"), "/usr/bin/etcd");
    refusal().assert_says("3.4");

    scene.assert_whole(&scene.members, &[]);
}
