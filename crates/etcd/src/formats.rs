//! Tests that the files which earlier releases stored can still be read.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use quorate_planner::disk::Paths;
use quorate_planner::note::Note;
use quorate_planner::plan::Snapshot;
use quorate_remote::{Become, Shell};

use crate::api::tests::server::local;
use crate::history::Record;
use crate::{disk, snapshot_file};

const SET_ASIDE: &str = "data/member.quorate-20261227T131524Z";

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-1").join(path)
}

async fn shell() -> Shell {
    local().shell(&Become::Login).await.unwrap()
}

async fn fetch(path: &str) -> Snapshot {
    let scratch = tempfile::tempdir().unwrap();
    snapshot_file::fetch(&shell().await, "node1", fixture(path).to_str().unwrap(), scratch.path()).await.unwrap()
}

#[tokio::test]
async fn a_saved_snapshot_and_an_automatic_backup() {
    for snapshot in
        [snapshot_file::verify(&fixture("saved.db")).unwrap(), fetch("state/backups/auto-20261227T131522Z.db").await]
    {
        assert_eq!((snapshot.contents.keys, snapshot.contents.checksum.is_some()), (2, true));
        let export = snapshot.v2.unwrap().export;
        let nodes = export.nodes.iter().map(|node| (node.key.as_str(), node.value.as_deref(), node.ttl.is_some()));
        let expected =
            [("/calico/v1/pool", Some("10.1.0.0"), false), ("/empty", None, false), ("/lease", Some("x"), true)];
        assert_eq!(nodes.skip(2).collect_vec(), expected);
        assert!(export.auth.is_unused());
    }
}

#[tokio::test]
async fn data_that_was_set_aside() {
    let snapshot = fetch(SET_ASIDE).await;
    assert_eq!((snapshot.contents.keys, snapshot.contents.checksum), (2, None));

    // It is also a whole member directory, which works again once it is moved back.
    let home = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(fixture(SET_ASIDE), home.path().join("member")).unwrap();
    let data_dir = home.path().display().to_string();
    let paths = Paths { wal_dir: format!("{data_dir}/member/wal"), data_dir };
    let keys = disk::keys(&shell().await, &paths).await.unwrap();
    assert!(keys.complete);
    assert_eq!(keys.entries.keys().join(", "), "/calico/v1/pool (v2), /lease (v2), founded, greeting");
}

#[test]
fn the_history() {
    let text = fs::read_to_string(fixture("state/history")).unwrap();
    let records = text.lines().map(|line| serde_json::from_str::<Record>(line).unwrap()).collect_vec();
    let steps = records.iter().map(|record| &record.step).dedup().join(", ");
    assert_eq!(steps, "backup, restore, edit, note, stop, swap data");
    assert!(records[1].outcome.as_ref().unwrap().ends_with("auto-20261227T131522Z.db"));
}

#[test]
fn each_kind_of_note() {
    let files = fs::read_dir(fixture("state/notes")).unwrap().map(|entry| entry.unwrap().path()).collect_vec();
    assert_eq!(files.len(), 7);
    for file in files {
        let line = fs::read_to_string(&file).unwrap();
        let note = Note::from_line(&line).unwrap();
        // A note is dropped by its name, so that must not change either.
        assert!(file.ends_with(note.file_name()), "{note:?}");
        assert_eq!(note.to_line(), line.trim_end());
    }
}

#[test]
fn a_ticket_lets_an_empty_member_past_the_old_guard_and_the_new() {
    for guard in [fixture("unit/quorate-guard.sh"), fixture("../../../templates/quorate/guard.sh")] {
        let passes = |ticket| {
            let arguments = [guard.clone(), "check".into(), fixture("data/member/wal"), fixture(ticket)];
            Command::new("sh").args(arguments).output().unwrap().status.success()
        };
        assert_eq!(["run/etcd.ticket", "run/absent.ticket"].map(passes), [true, false], "{guard:?}");
    }
}
