//! Lists the client keys in a data directory. If it is damaged, lists those that can still be read.

use quorate_base::error::Result;
use quorate_planner::disk::Keys;

use super::backend::{Backend, Summary};
use super::change::{Change, Detail};
use super::files::{Fault, Files, Reading};
use super::inspect::{History, check_empty};
use super::listing::{File, Listing};
use super::raft_snapshot::RaftSnapshot;
use super::v2_store::V2Store;
use super::v3_store::V3Store;

pub fn keys(files: &dyn Files, listing: &Listing) -> Result<Keys> {
    let mut keys = Keys { complete: true, ..Keys::default() };
    // The backend is read first, so that on a running member the log reaches at least as far.
    let mut v3 = V3Store::new(&Summary::default());
    let current = listing.backend.as_ref().map(|file| restore(files, file, &mut v3));
    let history = read_history(&mut keys, files, listing, Detail::Keys, current.as_ref())?;
    let summary = match history.received_backend(listing, current.as_ref()) {
        Some(received) => Some(restore(files, received, &mut v3)),
        None => current,
    };
    let summary = salvage(&mut keys, summary.transpose())?.flatten();

    let mut membership = salvage(&mut keys, history.membership(summary.as_ref()))?.unwrap_or_default();
    let log = super::log::replay(&history.wal, history.snapshot.position, &mut membership);
    salvage(&mut keys, history.check_commit(listing, &log))?;
    salvage(&mut keys, history.check_backend(listing, summary.as_ref(), &log, membership.version))?;
    replay(&mut keys, &history, v3, summary.as_ref())?;
    keys.has_v3_auth = summary.is_some_and(|summary| summary.has_authentication);
    Ok(keys)
}

pub fn v2_keys(files: &dyn Files, listing: &Listing) -> Result<Keys> {
    let mut keys = Keys { complete: true, ..Keys::default() };
    let history = read_history(&mut keys, files, listing, Detail::V2Keys, None)?;
    replay(&mut keys, &history, V3Store::new(&Summary::default()), None)?;
    Ok(keys)
}

/// For a log that has no v2 writes.
pub fn v2_keys_in_snapshot(files: &dyn Files, listing: &Listing) -> Result<Keys> {
    let mut keys = Keys { complete: true, ..Keys::default() };
    let newest = listing.snapshots.first().map(|file| RaftSnapshot::load(files, file)).transpose();
    let snapshot = salvage(&mut keys, newest)?.flatten().unwrap_or_default();
    keys.complete &= listing.segments.first().is_some_and(|oldest| oldest.first_index <= snapshot.position.index);
    let v2 = V2Store::new(&salvage(&mut keys, snapshot.store())?.unwrap_or_default());
    keys.entries.extend(v2.stamps());
    Ok(Keys { v2_auth: v2.auth(), complete: keys.complete && !v2.has_skipped, ..keys })
}

/// After a fault, `store` holds the revisions that came before it.
fn restore(files: &dyn Files, file: &File, store: &mut V3Store) -> Reading<Summary> {
    let backend = Backend::open(files, file)?;
    let summary = backend.summary();
    *store = V3Store::new(summary.as_ref().unwrap_or(&Summary::default()));
    backend.revisions(|revision| store.restore(revision))?;
    summary
}

fn read_history(
    keys: &mut Keys,
    files: &dyn Files,
    listing: &Listing,
    detail: Detail,
    backend: Option<&Reading<Summary>>,
) -> Result<History> {
    let (history, outcome) = History::load_beside(files, listing, detail, backend);
    salvage(keys, outcome)?;
    if listing.segments.is_empty() {
        salvage(keys, check_empty(files, listing))?;
    } else {
        keys.since = history.wal.first_index(history.snapshot.position);
    }
    Ok(history)
}

/// If the backend could not be read in full, there is no summary, and every entry is replayed over the keys that were
/// read.
fn replay(keys: &mut Keys, history: &History, mut v3: V3Store, summary: Option<&Summary>) -> Result<()> {
    let mut v2 = V2Store::new(&salvage(keys, history.snapshot.store())?.unwrap_or_default());
    let mut membership = salvage(keys, history.membership(summary))?.unwrap_or_default();
    let (saved, applied) = (history.snapshot.position.index, summary.map_or(0, |summary| summary.applied));
    let mut committed = Some(history.wal.state.commit().max(applied));
    for (index, change) in history.wal.changes_after(0) {
        // The uncommitted entries may never commit, so the keys that they delete are listed too.
        if committed.take_if(|committed| index > *committed).is_some() {
            keys.entries.extend(v2.stamps().chain(v3.stamps()));
        }
        match change {
            Change::V3(write) if index <= applied => v3.attribute(index, write),
            Change::V3(write) => v3.apply(index, write),
            Change::V2(write) if index <= saved => v2.attribute(index, write),
            Change::V2(write) => v2.apply(index, write, membership.version),
            Change::Cluster(_) if index <= saved => {}
            Change::Cluster(change) => v2.index = v2.index.wrapping_add(membership.apply(change)),
        }
    }
    keys.entries.extend(v2.stamps().chain(v3.stamps()));
    keys.v2_auth = v2.auth();
    keys.complete &= !v2.has_skipped;
    Ok(())
}

/// Damage only marks the keys as incomplete, whereas a host that cannot be read is an error.
fn salvage<T>(keys: &mut Keys, reading: Reading<T>) -> Result<Option<T>> {
    match reading {
        Ok(value) => Ok(Some(value)),
        Err(Fault::Unreadable(error)) => Err(error),
        Err(Fault::Damage(_) | Fault::Changed) => {
            keys.complete = false;
            Ok(None)
        }
    }
}
