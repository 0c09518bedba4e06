//! `snapshot save` and `snapshot restore`, and what `history` tells of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lab::{Scene, in_parallel, wait_for, wait_until};

use crate::support::*;
use crate::watch::*;

const RESTORE: &str = "snapshot restore backup.db --yes";
/// The v2 API lists no name that starts with an underscore.
const V2_KEYS: [(&str, &str); 3] =
    [("calico/v1/pool", "10.1.0.0/16 & more"), ("calico/_lock", "hidden"), ("_private/deep/_er", "caf\u{e9}\n")];

fn write_v2_keys(scene: &Scene) {
    let client = scene.cluster.client(&scene.members[0]);
    for (key, value) in V2_KEYS {
        wait_for("the cluster takes a v2 key", || client.put_v2(key, value));
    }
    client.request("PUT", "/v2/keys/empty", "dir=true").unwrap();
    client.request("PUT", "/v2/keys/lease", "value=x&ttl=9000").unwrap();
}

#[track_caller]
fn assert_restored(scene: &Scene, keys: &[String]) {
    scene.cluster.assert_whole(&scene.members, None, keys);
    assert_ne!(scene.cluster.identity(&scene.members[0]).cluster, scene.cluster_id, "the token was not fresh");
    let client = scene.cluster.client(&scene.members[2]);
    for (key, value) in V2_KEYS {
        assert_eq!(wait_for("the v2 key is served", || client.get_v2(key)), value);
    }
    assert_eq!(client.request("GET", "/v2/keys/empty", "").unwrap()["node"]["dir"], true);
    assert!(client.request("GET", "/v2/keys/lease", "").unwrap()["node"]["ttl"].as_u64() > Some(8000));
    assert_eq!(client.get("later").unwrap(), None);
}

#[test]
fn mantl_gets_its_v2_keys_back_however_often_the_restore_is_killed() {
    let scene = strays!("3.1", 1);
    let (home, first) = (scene.lab.home(), &scene.members[0]);
    write_v2_keys(&scene);
    start_calico(first, "etcdctl get calico/v1/pool >>/run/calico-saw 2>&1");
    let keys = some_writes(&scene, first);

    without_change(&scene, "snapshot save backup.db", DONE).assert_says("checksum verified");
    for file in ["backup.db", "backup.db.v2.json"] {
        assert_eq!(fs::metadata(home.join(file)).unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
    put(&scene, first, "later");
    scene.quorate("snapshot save nowhere/backup.db").assert_code(BAD_INPUT);

    let whole = fs::read(home.join("backup.db")).unwrap();
    scene.lab.write("cut.db", &whole[..whole.len() / 2]);
    without_change(&scene, "snapshot restore cut.db --yes", BAD_INPUT).assert_says("cut short");
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    scene.lab.write("flipped.db", flipped);
    scene.quorate("snapshot restore flipped.db --yes").assert_code(BAD_INPUT).assert_says("checksum");
    scene.lab.write("alone.db", &whole);
    without_change(&scene, "snapshot restore alone.db --yes", REFUSED).assert_says("--drop-v2-keys");
    scene.succeed("snapshot save newer.db");
    fs::copy(home.join("newer.db.v2.json"), home.join("alone.db.v2.json")).unwrap();
    scene.quorate("snapshot restore alone.db --yes").assert_code(BAD_INPUT).assert_says("a different snapshot");

    for step in ["restore", "stop", "swap data", "start", "replay v2"] {
        kill_at(&scene, RESTORE, step);
    }
    scene.assert_diagnosis("unfinished-restore");
    scene.quorate("restart --yes").assert_code(REFUSED).assert_says("snapshot restore");
    scene.succeed(RESTORE).assert_says("cannot bump the revision");
    assert_restored(&scene, &keys);
    assert_set_aside_holds(&scene, first, "later");
    wait_until("calico has started again", || first.read("/run/calico-saw").lines().count() > 1);
    assert!(first.read("/run/calico-saw").lines().all(|line| line == V2_KEYS[0].1), "calico ran without its keys");

    let history = scene.succeed("history").stdout;
    let backup = first.sh("ls /var/lib/quorate/backups/*.db | tail -n 1");
    for fact in ["root@", "restore backup.db", backup.trim(), set_aside(&scene, first).iter().max().unwrap()] {
        assert!(history.contains(fact), "the history lacks {fact}:\n{history}");
    }
    assert_eq!(first.sh("stat -c %a /var/lib/quorate/backups/* | sort -u"), "600\n");
}

#[test]
fn the_revision_never_goes_back_and_emptied_hosts_are_restored() {
    let scene = spares!(Kubespray, "3.5", 3 + 0);
    let (first, client) = (&scene.members[0], scene.cluster.client(&scene.members[0]));
    write_v2_keys(&scene);
    let keys = some_writes(&scene, first);
    scene.succeed("snapshot save backup.db");
    let revision = client.put("later", "x").unwrap();

    let plan = without_change(&scene, "snapshot restore backup.db --dry-run", DONE);
    assert!(plan.stdout.contains(&format!("cluster {:x},", scene.cluster_id)), "{plan}");
    let agreed = format!("{RESTORE} --expect-plan {}", digest(&plan));
    let export = fs::read(scene.lab.home().join("backup.db.v2.json")).unwrap();
    scene.lab.write("backup.db.v2.json", [&export[..], b"\n"].concat());
    scene.quorate(&agreed).assert_code(REFUSED).assert_says("digest");
    scene.lab.write("backup.db.v2.json", export);
    put(&scene, first, "later");
    scene.succeed(&agreed);
    assert_restored(&scene, &keys);
    assert!(wait_for("it takes a write", || client.put("after", "x")) > revision, "the revision went back");

    in_parallel(&scene.members, |host| lose_disk(&scene, host));
    scene.quorate("recover-cluster --yes").assert_code(REFUSED).assert_says("snapshot restore");
    scene.succeed(RESTORE);
    assert_restored(&scene, &keys);
    assert_eq!(scene.findings(DONE), [].into());

    fs::remove_file(scene.lab.home().join("backup.db.v2.json")).unwrap();
    scene.succeed(&format!("{RESTORE} --drop-v2-keys"));
    scene.cluster.assert_survives_power_cut(&scene.members, &keys);
    assert_eq!(client.get_v2(V2_KEYS[0].0).unwrap_err().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn a_database_or_a_backup_is_restored_from_its_host_with_v2_authentication() {
    let scene = spares!(Debian, "3.1", 1 + 0);
    let host = &scene.members[0];
    let keys = some_writes(&scene, host);
    scene.succeed("snapshot save open.db");
    host.sh("etcdctl set /network/cidr kept; etcdctl set --ttl 9000 /lease x; etcdctl user add root:secret; etcdctl user add reader:words
        etcdctl role add network; etcdctl role grant network --path '/network/*' --read; etcdctl user grant reader --roles network
        etcdctl auth enable; etcdctl -u root:secret role revoke guest --path '/*' --rw");
    host.set_variable("etcd_auth_password", "secret");
    scene.lab.write_inventory(&[("etcd", &scene.members)]);
    without_change(&scene, "snapshot restore open.db --yes", REFUSED).assert_says("--drop-auth");

    scene.succeed("restart --yes");
    let backup = host.sh("ls /var/lib/quorate/backups/*.db");
    let restore = format!("snapshot restore node1:{}", backup.trim());
    let agreed = digest(&scene.succeed(&format!("{restore} --dry-run")));
    scene.succeed(&format!("{restore} --yes --expect-plan {agreed}"));
    assert_ne!(scene.cluster.identity(host).cluster, scene.cluster_id);
    assert_eq!(host.sh("etcdctl -u reader:words get /network/cidr"), "kept\n");
    assert!(host.sh("etcdctl -u root:secret -o extended get /lease").contains("TTL: 8"));
    for denied in ["etcdctl get /network/cidr", "etcdctl -u reader:words get /lease"] {
        assert!(host.try_sh(denied).says("Insufficient credentials"), "{denied}");
    }

    let restore = format!("snapshot restore node1:{} --yes --drop-v2-keys --drop-auth", set_aside(&scene, host)[0]);
    without_change(&scene, &restore, REFUSED).assert_says("--skip-hash-check");
    scene.succeed(&format!("{restore} --skip-hash-check")).assert_says("only in its log");
    scene.cluster.assert_whole(&scene.members, None, &keys);
    scene.quorate("snapshot restore node1:/nowhere --yes").assert_code(BAD_INPUT).assert_says("/nowhere is no file");
}

#[test]
fn a_restore_that_cannot_stop_a_member_starts_the_others_again() {
    let scene = spares!(Debian, "3.5", 3 + 0);
    let (first, stubborn) = (&scene.members[0], &scene.members[1]);
    scene.succeed("snapshot save backup.db");
    let keys = [put(&scene, first, "later")];
    stubborn.write("/etc/systemd/system/etcd.service.d/stay.conf", "[Unit]\nRefuseManualStop=yes\n");
    stubborn.sh("systemctl daemon-reload");
    scene.quorate(RESTORE).assert_code(FAILED).assert_says("rolled back");
    scene.assert_whole(&scene.members, &keys);

    // This is what a host has that was down while a restore was finished without it.
    let note = r#"{"format":1,"note":"restoring","hosts":["node1","node2","node3"]}"#;
    first.write("/var/lib/quorate/notes/restoring.json", format!("{note}\n"));
    assert!(!scene.findings(DONE).contains("unfinished-restore"));
    scene.succeed("recover-cluster --yes");
    assert!(!first.exists("/var/lib/quorate/notes/restoring.json"));
}
