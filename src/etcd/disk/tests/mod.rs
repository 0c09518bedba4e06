//! The readers against files that real etcd wrote, and against hostile ones.

mod damage;
mod hostile;
mod image;
mod real;
mod rules;
mod survivor;

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::*;
use crate::etcd::api::tests::server::{Release, Server, eventually, for_each_release, local};
use crate::remote::Become;

async fn shell() -> Shell {
    local().shell(&Become::Login).await.unwrap()
}

async fn log_of(shell: &Shell, server: &Server) -> Log {
    match read(shell, &server.paths()).await.unwrap() {
        Disk::Data(Data { log: Some(log), .. }) => log,
        other => panic!("{other:?}"),
    }
}

fn digests(keys: &Keys) -> BTreeMap<String, u64> {
    keys.entries.iter().map(|(key, stamp)| (key.to_string(), stamp.digest)).collect()
}

/// A server's files with this extension, oldest first.
fn files_of(server: &Server, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(server.file("data/member").join(extension)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}
