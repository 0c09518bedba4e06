//! Tests the kinds of damage that operators and disks do to a data directory.

use quorate_base::quote::quote;

use super::*;

for_each_release!(damage_is_named);
async fn damage_is_named(release: Release) {
    let shell = shell().await;
    let mut server = Server::alone(&release, &["--snapshot-count=10"]).await;
    let early_backend = std::fs::read(server.file("data/member/snap/db")).unwrap();
    let mut etcd = server.v3().await;
    for number in 0..35 {
        etcd.put(format!("key {number}"), [b'v'; 1000], None).await.unwrap();
    }
    assert!(server.v2(hyper::Method::PUT, "/key?value=v2").await);
    server.client().defragment().await.unwrap();
    server.kill();
    let Ok(Disk::Data(Data { identity, .. })) = identify(&shell, &server.paths()).await else { panic!() };

    let overwrite = "overwrite() { tr '\\0' \"$1\" </dev/zero | dd of=\"$2\" bs=512 seek=\"$3\" count=\"$4\" iflag=fullblock conv=notrunc; }";
    let ruined = async |harm: &str| {
        let copy = server.copy();
        std::fs::write(copy.file("data/member/early"), &early_backend).unwrap();
        let script = format!("{overwrite}\ncd {}/member && {harm}", quote(&copy.paths().data_dir));
        shell.run(&script).await.unwrap().text().unwrap();
        (read(&shell, &copy.paths()).await.unwrap(), keys(&shell, &copy.paths()).await.unwrap())
    };
    for (harm, expected, has_identity, salvaged) in [
        ("rm snap/db", "db: the database is missing", true, 36),
        (": >snap/db", "only 0 bytes long", true, 36),
        ("truncate -s 20000 snap/db", "db, offset 20000: the database is cut short", true, 36),
        ("overwrite '\\0' snap/db 0 16", "no valid meta page", true, 36),
        ("overwrite '\\0' snap/db 48 48", "the page has been overwritten", true, 36),
        ("overwrite x wal/*.wal 20 1", ".wal, offset ", true, 35),
        ("truncate -s 10000 wal/*.wal", "though the database has applied entry", true, 35),
        ("overwrite '\\0' wal/*.wal 20 8", "though the database has applied entry", true, 35),
        ("overwrite x wal/*.wal 0 1", "offset 0: this is not the start of a record", false, 35),
        ("rm -r wal", "the log is missing", false, 35),
        ("rm -r wal snap/*.snap", "db holds data", false, 35),
    ] {
        let (Disk::Damaged { identity: found, problem }, keys) = ruined(harm).await else {
            panic!("{harm} went unseen")
        };
        assert!(problem.contains(expected), "{harm}: {problem}");
        assert_eq!(found, has_identity.then_some(identity), "{harm}");
        assert!(!keys.complete && keys.entries.len() >= salvaged, "{harm}: {}", keys.entries.len());
    }

    let received = "for last in snap/*.snap; do :; done; mv snap/db \"snap/${last#*-}.db\" && mv early snap/db";
    for harmless in ["rm snap/*.snap", "for file in snap/*.snap; do : >\"$file\"; done", received] {
        let (disk, keys) = ruined(harmless).await;
        assert!(matches!(disk, Disk::Data(_)), "{harmless}: {disk:?}");
        assert_eq!((keys.complete, keys.entries.len()), (true, 36), "{harmless}");
    }
    if release.version.series() >= (3, 2) {
        let (Disk::Damaged { problem, .. }, _) = ruined("mv early snap/db").await else { panic!() };
        assert!(problem.contains("before the snapshot"), "{problem}");
    }
}

for_each_release!(a_failed_start_leaves_the_disk_empty);
async fn a_failed_start_leaves_the_disk_empty(release: Release) {
    let shell = shell().await;
    let mut server = Server::new(&release, "joiner");
    assert_eq!(read(&shell, &server.paths()).await, Ok(Disk::Empty));

    let absent = Server::new(&release, "absent");
    server.start(&[
        "--initial-cluster-state=existing",
        &format!("--initial-cluster={},{}", server.entry(), absent.entry()),
    ]);
    server.exited().await;
    assert!(server.file("data/member/snap/db").exists());
    assert_eq!(identify(&shell, &server.paths()).await, Ok(Disk::Empty));
    assert_eq!(keys(&shell, &server.paths()).await, Ok(Keys { complete: true, ..Keys::default() }));
}
