//! Reads a member's data directory without etcd's help, whether or not etcd is running.
//!
//! The files are treated as untrusted input. `Err` always means that they could not be read, never that they are
//! damaged.

mod backend;
mod bolt;
mod change;
mod contents;
mod files;
mod frames;
mod inspect;
mod listing;
mod log;
mod membership;
mod proto;
mod raft_snapshot;
pub mod snapshot;
mod stored_member;
mod tail;
#[cfg(test)]
mod tests;
mod v2_seed;
mod v2_store;
mod v3_store;
mod wal;

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::disk::{Disk, Keys, Paths};
use quorate_remote::Shell;

use files::{Fault, Files, READ_TIMEOUT};
use listing::Listing;

pub use stored_member::StoredMember;
pub use tail::Patch;
pub use v2_seed::{V2Node, seed_v2};

const ATTEMPTS: usize = 4;

/// Reads only the IDs, in two round trips.
pub async fn identify(shell: &Shell, paths: &Paths) -> Result<Disk> {
    read_until_stable(shell, paths, inspect::identify).await
}

/// Reads the log since the newest usable raft snapshot, and checks that etcd could start on it and its backend.
pub async fn read(shell: &Shell, paths: &Paths) -> Result<Disk> {
    read_until_stable(shell, paths, inspect::read).await
}

/// The client keys in this data directory. A key that an uncommitted entry may write or delete is listed.
pub async fn keys(shell: &Shell, paths: &Paths) -> Result<Keys> {
    read_keys(shell, paths, contents::keys).await
}

/// The v2 keys of a member that serves, hidden ones included, and v2 authentication. This does not read the backend.
pub async fn v2_keys(shell: &Shell, paths: &Paths) -> Result<Keys> {
    // A log of v3 requests can be larger than the database, so it is searched on the host before it is fetched. The raft
    // snapshot is read afterwards, and so covers any segment that was purged meanwhile.
    let search = Script::new().set("wal", &paths.wal_dir).code(include_str!("v2_writes.sh")).finish();
    if shell.run_with(&search, &[], Some(READ_TIMEOUT)).await?.stdout == b"none\n" {
        let keys = examine(shell, paths, contents::v2_keys_in_snapshot).await??;
        if keys.complete {
            return Ok(keys);
        }
    }
    read_keys(shell, paths, contents::v2_keys).await
}

/// What to write to a stopped member's log so that `--force-new-cluster` keeps all of it; `None` if nothing would be
/// dropped.
pub async fn commit_tail(shell: &Shell, staged: &Paths) -> Result<Option<Patch>> {
    examine(shell, staged, tail::commit).await?
}

/// Lists the files and runs `reader` on them. The outer error means that the host or its directories cannot be reached,
/// which a retry would not change.
async fn examine<T: Send + 'static>(shell: &Shell, paths: &Paths, reader: fn(&dyn Files, &Listing) -> T) -> Result<T> {
    let listing = Listing::fetch(shell, paths).await?;
    files::through(shell, move |files| reader(files, &listing)).await
}

async fn read_keys(shell: &Shell, paths: &Paths, reader: fn(&dyn Files, &Listing) -> Result<Keys>) -> Result<Keys> {
    match examine(shell, paths, reader).await? {
        Ok(keys) if keys.complete => Ok(keys),
        // A running etcd may have written during the read.
        _ => examine(shell, paths, reader).await?,
    }
}

/// A running etcd writes, cuts and purges files under the reader, so a fault counts only if two readings find the same one.
async fn read_until_stable(
    shell: &Shell,
    paths: &Paths,
    reader: fn(&dyn Files, &Listing) -> Result<Disk>,
) -> Result<Disk> {
    let mut previous = None;
    for _ in 0..ATTEMPTS {
        let outcome = examine(shell, paths, reader).await?;
        if matches!(outcome, Ok(Disk::Empty | Disk::Data(_))) || previous.as_ref() == Some(&outcome) {
            return outcome;
        }
        previous = Some(outcome);
    }
    Err(Error::from(Fault::Changed).within(&paths.data_dir))
}
