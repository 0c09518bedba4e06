//! What differs between versions of etcd, on files that are built as their source code writes them.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::database::database;
use super::image::*;
use super::*;

const SNAP: &str = "snap/0000000000000001-0000000000000003.snap";

fn with_backend(mut image: Image, version: &str, applied: u64, members: &[u64]) -> Image {
    let record = |id: &u64| (format!("{id:x}"), format!(r#"{{"id":{id},"peerURLs":["http://127.0.0.1:{id}"]}}"#));
    let (members, applied): (Vec<_>, _) = (members.iter().map(record).collect(), applied.to_be_bytes());
    let mut records = vec![("cluster", "clusterVersion", version.as_bytes()), ("meta", "consistent_index", &applied)];
    records.extend(members.iter().map(|(id, json)| ("members", id.as_str(), json.as_bytes())));
    image.files.insert("snap/db".into(), database(&records));
    image
}

fn with_snapshot() -> Writer {
    let mut writer = Writer::founded();
    writer.v2_put("/1/old", "").v2_put("/0/members/a/attributes", "{}").snapshot(1, 3);
    writer
}

fn seeded(mut image: Image, auth: &V2Auth, nodes: &[(&str, Option<&str>)]) -> Result<Image> {
    let nodes = nodes.iter().map(|&(key, value)| V2Node { key, value, expires: None });
    let file = seed_v2(image.files[SNAP].clone(), auth, nodes)?;
    image.files.insert(SNAP.into(), file.into());
    Ok(image)
}

fn root_only() -> V2Auth {
    V2Auth { enabled: true, users: [("root".into(), r#"{"user":"root"}"#.into())].into(), ..V2Auth::default() }
}

#[test]
fn only_v2_entries_after_the_snapshot_count() {
    let mut writer = with_snapshot();
    assert_eq!(writer.put("v3", "").image().log().legacy, Legacy::default());
    let own = Legacy { v2_entries: true, ..Legacy::default() };
    assert_eq!(writer.v2_put("/0/members/a/attributes", "{}").image().log().legacy, own);
    // `/health` logs this read while the v2 API is on.
    writer.entry(0, &proto::V2Request { method: "QGET".into(), ..Default::default() });
    assert_eq!(writer.image().log().legacy, Legacy { v2_requests: true, ..own });
}

#[test]
fn v2_data_in_the_snapshot_is_found_as_3_6_finds_it() {
    let has_data = |auth, nodes: &[_]| seeded(with_snapshot().image(), &auth, nodes).unwrap().log().legacy.v2_data;
    assert!(!has_data(V2Auth::default(), &[]), "empty directories of users and roles are allowed");
    assert!(has_data(V2Auth::default(), &[("/empty", None)]));
    assert!(has_data(root_only(), &[]));
}

#[test]
fn a_backend_from_etcd_2_is_behind_the_snapshot() {
    let is_behind =
        |applied| with_backend(with_snapshot().image(), "3.1.0", applied, &[OWN]).log().legacy.backend_is_behind;
    assert_eq!([0, 3].map(is_behind), [true, false]);
}

#[test]
fn from_3_7_a_member_needs_no_snap_file() {
    let mut writer = with_snapshot();
    writer.cut(3).put("a", "").snapshot(1, 4).change(ADD, 0xb, "b").put("b", "").change(ADD, 0xd, "dd").commit(7);
    // A snapshot that was recorded but not committed does not count.
    writer.record(frames::SNAPSHOT, &proto::SnapshotMark { index: 9, term: 1 });
    let mut image = writer.image();
    image.files.retain(|path, _| path.starts_with("wal/") && *path != segment_name(0, 0));

    let sound = with_backend(image.clone(), "3.7.0", 5, &[OWN, 0xb]);
    let log = sound.log();
    assert_eq!((log.last.index, log.members.iter().map(|member| member.id.0).collect()), (7, vec![OWN, 0xb, 0xd]));
    assert_eq!((sound.keys().complete, digests(&sound.keys()).into_keys().collect()), (true, vec!["b".to_owned()]));
    assert!(with_backend(image.clone(), "3.7.0", 3, &[OWN]).problem().contains("before the snapshot"));
    assert!(with_backend(image, "3.6.0", 5, &[OWN, 0xb]).problem().contains("no usable snapshot"));
}

#[test]
fn v2_users_come_from_the_snapshot_and_the_log() {
    let mut writer = with_snapshot();
    writer.v2_put("/2/roles/_hidden", "a role").v2_put("/2/users/root", "a new password").commit(5);
    let keys = seeded(writer.image(), &root_only(), &[("/a/b", Some("c"))]).unwrap().keys();
    let (users, roles) = ([("root".into(), "a new password".into())], [("_hidden".into(), "a role".into())]);
    assert_eq!(keys.v2_auth, V2Auth { enabled: true, users: users.into(), roles: roles.into() });
    assert_eq!(digests(&keys), [("/a/b (v2)".to_owned(), digest(b"c"))].into());
}

#[test]
fn an_export_that_is_no_tree_is_not_seeded() {
    let deep = "/a".repeat(100);
    for (nodes, cause) in [
        ([("/a", Some("")), ("/a/b", Some(""))], "under a key"),
        ([("/a/b", Some("")), ("/a", Some(""))], "both a key and a directory"),
        ([("/a", None), (deep.as_str(), None)], "levels deep"),
    ] {
        let error = seeded(with_snapshot().image(), &root_only(), &nodes).err().unwrap();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_snapshot_tells_its_version_with_or_without_a_checksum() {
    let check = |bytes: &[u8]| {
        let image = Image { files: [("db".into(), Bytes::copy_from_slice(bytes))].into(), ..Image::default() };
        snapshot::check(&image, "db", bytes.len() as u64).map_err(|fault| Error::from(fault).message)
    };
    // In a downgrade the cluster version falls before the storage version does.
    let copy = database(&[
        ("cluster", "clusterVersion", b"3.6.0"),
        ("meta", "storageVersion", b"3.7.0"),
        ("auth", "authEnabled", &[1]),
    ]);
    let bare = check(&copy).unwrap();
    assert_eq!((bare.version, bare.has_authentication, &bare.checksum), ("3.7.0".parse().ok(), true, &None));

    let saved = [&copy[..], &Sha256::digest(&copy)].concat();
    let file = check(&saved).unwrap();
    assert_eq!((file.checksum, file.sha256), (Some(bare.sha256), hex::encode(Sha256::digest(&saved))));
    assert!(check(&[&copy[..], &[0; 32]].concat()).unwrap_err().contains("does not match its checksum"));
    for length in [0, 5000, 8192] {
        assert!(check(&copy[..length]).unwrap_err().contains("cut short"), "{length}");
    }
}
