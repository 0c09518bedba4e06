//! Summarizes a member's raft log for the planner.

use itertools::Itertools;
use quorate_planner::disk::{Legacy, Log, Position};

use super::change::{Change, V2Kind};
use super::membership::Membership;
use super::raft_snapshot::RaftSnapshot;
use super::wal::Wal;

const FIRST_MARKS: u64 = 64;
const LAST_MARKS: u64 = 4096;
const MARK_INTERVAL: u64 = 256;

/// `applied` is the backend's index, if it could be read.
pub(super) fn legacy(wal: &Wal, snapshot: &RaftSnapshot, applied: Option<u64>) -> Legacy {
    let index = snapshot.position.index;
    let kinds = || wal.entries.iter().filter(|entry| entry.position.index > index).map(|entry| entry.v2);
    Legacy {
        backend_is_behind: applied.is_some_and(|applied| applied < index),
        v2_data: snapshot.has_v2_data,
        v2_requests: kinds().any(|kind| kind == V2Kind::Other),
        v2_entries: kinds().any(|kind| kind != V2Kind::NotV2),
    }
}

/// Replays `wal` over `membership`, which goes from the snapshot's state to that at the end of the log.
pub(super) fn replay(wal: &Wal, snapshot: Position, membership: &mut Membership) -> Log {
    let positions = wal.entries.iter().map(|entry| entry.position);
    let last = positions.clone().next_back().unwrap_or(snapshot);
    let first = wal.first_index(snapshot);
    let before = (1..first).contains(&snapshot.index).then_some(snapshot);
    let is_marked =
        |index: u64| index <= FIRST_MARKS || index.is_multiple_of(MARK_INTERVAL) || last.index - index < LAST_MARKS;
    let marks = wal.entries.iter().map(|entry| (entry.position.index, entry.mark));

    let commit = wal.state.commit();
    let own = wal.identity.map(|identity| identity.member);
    let is_removed = |membership: &Membership| own.is_some_and(|own| membership.removed.contains(&own));
    let (mut committed, mut own_removal) = (None, None);
    for (index, change) in wal.changes_after(snapshot.index.max(membership.applied)) {
        let Change::Cluster(change) = change else { continue };
        if index > commit {
            committed.get_or_insert_with(|| membership.clone());
        }
        let was_removed = is_removed(membership);
        membership.apply(change);
        if !was_removed && is_removed(membership) {
            own_removal = Some(index);
        }
    }
    let committed = committed.as_ref().unwrap_or(membership);
    Log {
        commit,
        first,
        last,
        terms: before.into_iter().chain(positions).dedup_by(|earlier, later| earlier.term == later.term).collect(),
        marks: marks.filter(|&(index, _)| is_marked(index)).collect(),
        members: committed.list(),
        members_at_end: membership.list(),
        removed: committed.removed.clone(),
        own_removal,
        torn: wal.end.is_torn,
        legacy: Legacy::default(),
    }
}
