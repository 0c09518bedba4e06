//! Every host loses its power, and with it all that was not synced, at a step of a run or just after its end.

use std::slice::from_ref;

use lab::{Cluster, Host, Lab, Layout, Scene, in_parallel};

use crate::killed::{at_steps_in, kill_at};
use crate::support::*;

/// Runs `line` until a step, cuts the power of `hosts`, and runs it again. False if the first run had ended, in which
/// case there is no second.
fn cut_and_finish(scene: &Scene, hosts: &[Host], line: &str, step: usize) -> bool {
    in_parallel(hosts, Host::sync);
    let killed = kill_at(&scene.lab, line, step);
    in_parallel(hosts, Host::power_off);
    in_parallel(hosts, Host::power_on);
    if let Some(killed) = &killed {
        // An operator would wait for the hosts too, and a member that has yet to start would be refused as down.
        in_parallel(hosts, |host| host.try_sh("timeout 5 systemctl is-system-running --wait"));
        let again = scene.quorate(line);
        assert_eq!(again.code, Some(DONE), "after a cut at step {step} of {killed}\nit ran again as {again}");
    }
    killed.is_some()
}

#[track_caller]
fn assert_nothing_is_left_to_do(scene: &Scene, step: usize) {
    let found = scene.findings(DONE);
    assert!(found.iter().all(|code| ["even-size", "single-voter"].contains(&code.as_str())), "step {step}: {found:?}");
}

#[test]
fn a_lossy_disk_keeps_only_what_was_synced() {
    drop(lab::require!("3.5"));
    let lab = Lab::lossy();
    let host = lab.boot(&["node"]).remove(0);
    host.sh("echo kept >/synced; sync --file-system /; echo lost >/new; mv /new /renamed");
    host.power_off();
    assert_eq!(host.sh("cat /synced /renamed 2>/dev/null || :"), "kept\n");
}

fn a_join(stride: usize) {
    at_steps_in(Lab::lossy, stride, "3.5", |lab, step| {
        let scene = Scene::with_spares(lab, Cluster::new(Layout::Debian), "3.5", 1, 1);
        let (hosts, new) = (scene.hosts(), &scene.others[0]);
        // It holds a cluster of its own, and does not start at boot.
        scene.cluster.found(from_ref(new));
        new.sh("systemctl --quiet disable etcd");
        let was_cut = cut_and_finish(&scene, &hosts, "add node2 --yes", step);
        scene.assert_whole(&hosts, &[]);
        assert!(!set_aside(&scene, new).is_empty(), "the old data is gone");
        scene.members[0].sh("ls /var/lib/quorate/backups/auto-*.db");
        assert_nothing_is_left_to_do(&scene, step);
        was_cut
    });
}

fn a_rebuild(stride: usize) {
    at_steps_in(Lab::lossy, stride, "3.5", |lab, step| {
        let scene = Scene::with_spares(lab, Cluster::new(Layout::Debian), "3.5", 4, 0);
        let (lost, survivors) = scene.members.split_at(2);
        let keys = some_writes(&scene, &survivors[1]);
        in_parallel(lost, Host::power_off);
        scene.list(survivors);
        let was_cut = cut_and_finish(&scene, survivors, "recover-cluster --lost node1,node2 --yes", step);
        scene.assert_whole(survivors, &keys);
        assert_nothing_is_left_to_do(&scene, step);
        was_cut
    });
}

fn a_restore(stride: usize) {
    at_steps_in(Lab::lossy, stride, "3.5", |lab, step| {
        let scene = Scene::with_spares(lab, Cluster::new(Layout::Debian), "3.5", 2, 0);
        let hosts = &scene.members;
        let keys = some_writes(&scene, &hosts[0]);
        scene.succeed("snapshot save saved.db");
        let later = put(&scene, &hosts[0], "written/later");
        let was_cut = cut_and_finish(&scene, hosts, "snapshot restore saved.db --yes", step);
        scene.cluster.assert_whole(hosts, None, &keys);
        assert_eq!(scene.cluster.client(&hosts[1]).get(&later).unwrap(), None);
        assert_set_aside_holds(&scene, &hosts[0], &later);
        assert_nothing_is_left_to_do(&scene, step);
        was_cut
    });
}

fn a_renewal(stride: usize) {
    at_steps_in(Lab::lossy, stride, "3.5", |lab, step| {
        let scene = Scene::with_spares(lab, Cluster::new(Layout::Kubespray), "3.5", 3, 0);
        scene.lab.write("ca.key", scene.cluster.authority().unwrap().key_pem());
        let certificates = || in_parallel(&scene.members, |host| host.sh(&format!("cat {}/*", Cluster::CERTIFICATES)));
        let old = certificates();
        let was_cut = cut_and_finish(&scene, &scene.members, "certs renew --all --ca-key ca.key --yes", step);
        scene.assert_whole(&scene.members, &[]);
        assert!(old.iter().zip(certificates()).all(|(old, new)| *old != new), "step {step}: one was not renewed");
        assert_nothing_is_left_to_do(&scene, step);
        was_cut
    });
}

macro_rules! cut_at_steps {
    ($($change:ident, $stride:literal;)*) => {$(
        mod $change {
            #[test]
            fn at_some_steps() {
                super::$change($stride);
            }

            #[test]
            #[ignore = "takes minutes"]
            fn at_every_step() {
                super::$change(1);
            }
        }
    )*};
}

cut_at_steps! {
    a_join, 4;
    // This includes the last step, just after a member that was sent the database has become a voter.
    a_rebuild, 9;
    a_restore, 9;
    a_renewal, 4;
}
