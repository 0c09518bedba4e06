//! Gathers the client keys of a data directory, or as many as its damage allows.

use super::backend::{Backend, Summary};
use super::change::{Change, Detail};
use super::files::{Fault, Files, Reading};
use super::inspect::{History, check_empty};
use super::listing::{File, Listing};
use super::membership::Membership;
use super::v2_store::V2Store;
use super::v3_store::V3Store;
use super::{Keys, Log};
use crate::error::Result;

pub fn keys(files: &dyn Files, listing: &Listing) -> Result<Keys> {
    let mut keys = Keys { complete: true, ..Keys::default() };
    // The backend goes first, so that on a running member the log reaches at least as far.
    let mut v3 = V3Store::default();
    let current = listing.backend.as_ref().map(|file| restore(files, file, &mut v3));
    let (history, outcome) = History::load(files, listing, Detail::Keys);
    keys.salvage(outcome)?;
    let summary = match history.received_backend(listing, current.as_ref()) {
        Some(received) => Some(restore(files, received, &mut v3)),
        None => current,
    };
    let mut membership = keys
        .salvage(history.membership(summary.as_ref().and_then(|summary| summary.as_ref().ok())))?
        .unwrap_or_default();

    let mut at_end = membership.clone();
    let log = Log::replay(&history.wal, history.snapshot.position, &mut at_end);
    let summary = if listing.segments.is_empty() {
        keys.salvage(check_empty(files, listing))?;
        None
    } else {
        let summary = keys.salvage(summary.transpose())?.flatten();
        keys.salvage(history.check_commit(listing, &log))?;
        keys.salvage(history.check_backend(listing, summary.as_ref(), &log, at_end.version))?;
        keys.since = log.first;
        summary
    };

    let mut v2 = V2Store::new(&keys.salvage(history.snapshot.store())?.unwrap_or_default());
    // Without a whole backend, every entry that was read is replayed over what there is.
    let applied = summary.map_or(0, |summary| summary.applied);
    let mut committed = Some(log.commit.max(applied));
    for (index, change) in history.wal.changes_after(0) {
        // The tail may never commit, so what it deletes is still held.
        if committed.take_if(|committed| index > *committed).is_some() {
            keys.entries.extend(v2.stamps().chain(v3.stamps()));
        }
        match change {
            Change::V3(write) if index <= applied => v3.attribute(index, write),
            Change::V3(write) => v3.apply(index, write),
            _ => replay_v2(&mut v2, &mut membership, index, change, index <= history.snapshot.position.index),
        }
    }
    keys.entries.extend(v2.stamps().chain(v3.stamps()));
    keys.complete &= !v2.has_skipped;
    Ok(keys)
}

fn replay_v2(store: &mut V2Store, membership: &mut Membership, index: u64, change: &Change, is_in_snapshot: bool) {
    match change {
        Change::V2(write) if is_in_snapshot => store.attribute(index, write),
        Change::V2(write) => store.apply(index, write),
        Change::Cluster(change) if !is_in_snapshot => store.index = store.index.wrapping_add(membership.apply(change)),
        _ => {}
    }
}

/// After a fault, `store` holds the revisions that came before it.
fn restore(files: &dyn Files, file: &File, store: &mut V3Store) -> Reading<Summary> {
    let backend = Backend::open(files, file)?;
    let summary = backend.summary();
    *store = V3Store::new(summary.as_ref().unwrap_or(&Summary::default()));
    backend.revisions(|revision| store.restore(revision))?;
    summary
}

impl Keys {
    /// Goes on past damage, but not past a host that cannot be read.
    fn salvage<T>(&mut self, reading: Reading<T>) -> Result<Option<T>> {
        match reading {
            Ok(value) => Ok(Some(value)),
            Err(Fault::Unseen(error)) => Err(error),
            Err(Fault::Damage(_) | Fault::Changed) => {
                self.complete = false;
                Ok(None)
            }
        }
    }
}
