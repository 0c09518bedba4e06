//! The tests that need real etcd.

mod damage;
mod hostile;
mod real;
mod survivor;

use std::path::PathBuf;

use quorate_planner::disk::{Api, Data, Identity, Key, Log, Position};

use super::{digests, shell};
use crate::api::tests::server::{Release, Server, eventually, for_each_release};
use crate::disk::*;

async fn log_of(shell: &Shell, server: &Server) -> Log {
    match read(shell, &server.paths()).await.unwrap() {
        Disk::Data(Data { log: Some(log), .. }) => log,
        other => panic!("{other:?}"),
    }
}

/// A server's files with this extension, oldest first.
fn files_of(server: &Server, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(server.file("data/member").join(extension)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}
