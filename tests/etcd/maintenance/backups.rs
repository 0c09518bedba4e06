//! Scheduled snapshots, the places that hold snapshots, and `clean`.

use lab::{Cluster, Lab, Layout, Scene, wait_until};

use crate::support::*;

const BACKUPS: &str = "/var/lib/quorate/backups";

#[test]
fn a_timer_saves_rotates_and_spares_the_disk_and_latest_passes_over_damage() {
    if Lab::in_namespaces(&["3.5"]).is_none() {
        return;
    }
    let scene = Scene::with_spares(Lab::fillable(), Cluster::new(Layout::Debian).with_tls(), "3.5", 1, 0);
    let host = &scene.members[0];
    let saved = || host.sh(&format!("ls {BACKUPS}")).lines().map(str::to_owned).collect::<Vec<_>>();
    let fire = || host.try_sh("sleep 1; systemctl start quorate-snapshot.service").code;
    scene.succeed("snapshot schedule --every 6h --keep 2 --yes");
    assert_eq!(
        host.sh("systemctl is-active quorate-snapshot.timer; systemctl is-enabled quorate-snapshot.timer"),
        "active\nenabled\n"
    );
    let (first, keys) = (saved(), some_writes(&scene, host));
    assert_eq!([fire(), fire()], [Some(0); 2]);
    assert!(saved().len() == 2 && !saved().contains(&first[0]));

    let kept = saved();
    host.sh("fallocate -l $(($(df --output=avail -B1 /var/lib | tail -1) - 100000000)) /var/lib/filler");
    assert_ne!(fire(), Some(0));
    assert_eq!(saved(), kept);
    assert!(scene.findings(DONE).contains("low-disk-space"));
    host.sh(&format!("rm /var/lib/filler; printf x | dd of={BACKUPS}/{} seek=5000 bs=1 conv=notrunc", kept[1]));

    put(&scene, host, "later");
    // The second run must not take the first one's backup, which has the later key.
    for _ in 0..2 {
        scene
            .succeed("snapshot restore --latest --drop-v2-keys --yes")
            .assert_says("passing over")
            .assert_says(&kept[0]);
        assert_eq!(scene.cluster.client(host).get("later").unwrap(), None);
    }
    scene.cluster.assert_whole(&scene.members, None, &keys);
    host.sh(&format!("touch -d '3 days ago' {BACKUPS}/scheduled-*"));
    assert!(scene.findings(DONE).contains("stale-backup"));

    scene.succeed("clean --list").assert_says("member.quorate-").assert_says(".etcd.quorate-");
    without_change(&scene, "clean", REFUSED).assert_says("--yes");
    scene.cluster.stop(&scene.members);
    without_change(&scene, "clean --yes", REFUSED).assert_says("known to be healthy");
    scene.succeed("recover-cluster --yes");
    scene.succeed("clean --uninstall --yes");
    assert!(set_aside(&scene, host).is_empty());
    assert_eq!(saved().iter().filter(|name| name.ends_with(".db")).count(), 1);
    scene.succeed("restart --yes");
    scene.succeed("clean --kind file --yes");
    assert_eq!(host.sh("find /etc -name '*quorate*'"), "");
    scene.cluster.assert_whole(&scene.members, None, &keys);
}

#[test]
fn snapshots_go_to_folders_and_through_pipes() {
    let scene = spares!(Debian, "3.5", 1 + 0);
    let (lab, keys) = (&scene.lab, some_writes(&scene, &scene.members[0]));
    lab.write("kept/mine.db", "not quorate's");
    scene.succeed("snapshot save kept --keep 1");
    let names = || scene.succeed("snapshot list kept --json").json()["snapshots"].as_array().unwrap().clone();
    let first = names();
    wait_until("a later snapshot takes the first one's place", || {
        scene.succeed("snapshot save kept --keep 1");
        names() != first
    });
    assert_eq!(names().len(), 2);
    scene.succeed("snapshot save kept/mine.db").assert_says("exists, and is replaced");

    let quorate = format!("{} -i inventory snapshot", Lab::quorate_binary().display());
    let pipe = |line: &str| lab.run("bash", &["-o", "pipefail", "-c", &line.replace("QUORATE", &quorate)]);
    let verified =
        pipe("QUORATE save - | gzip >piped.gz && zcat piped.gz | QUORATE verify - --json").assert_code(DONE).json();
    assert!(verified["keys"].as_u64().unwrap() >= keys.len() as u64 && verified["has_checksum"] == true, "{verified}");
    pipe("zcat piped.gz | head -c 9000 | QUORATE verify -").assert_code(BAD_INPUT).assert_says("standard input");
    put(&scene, &scene.members[0], "later");
    pipe("zcat piped.gz | QUORATE restore - --yes").assert_code(REFUSED).assert_says("v2 key");
    pipe("zcat piped.gz | QUORATE restore - --yes --drop-v2-keys").assert_code(DONE);
    assert_eq!(scene.cluster.client(&scene.members[0]).get("later").unwrap(), None);
    scene.cluster.assert_whole(&scene.members, None, &keys);
}
