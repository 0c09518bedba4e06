//! The readers against files that real etcd wrote, and against hostile ones.

mod database;
mod hostile;
mod image;
mod lab;
mod rules;
mod versions;

use std::collections::BTreeMap;

use quorate_planner::disk::{Data, Identity, Key, Legacy, Log, Position, V2Auth, digest};
use quorate_planner::member::{ClusterId, MemberId};
use quorate_remote::Become;

use super::*;
use crate::api::tests::server::local;

async fn shell() -> Shell {
    local().shell(&Become::Login).await.unwrap()
}

fn digests(keys: &Keys) -> BTreeMap<String, u64> {
    keys.entries.iter().map(|(key, stamp)| (key.to_string(), stamp.digest)).collect()
}

#[tokio::test]
async fn what_cannot_be_seen_is_not_empty() {
    let (shell, home) = (shell().await, tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink("unmounted", home.path().join("link")).unwrap();
    std::fs::write(home.path().join("file"), "").unwrap();
    for (name, expected) in [("link", "a link to something that does not exist"), ("file", "Not a directory")] {
        let data_dir = format!("{}/{name}", home.path().display());
        let paths = Paths { wal_dir: format!("{data_dir}/member/wal"), data_dir };
        assert!(identify(&shell, &paths).await.unwrap_err().message.contains(expected));
    }
}
