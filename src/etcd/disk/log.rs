//! The summary of a member's log that planning needs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::change::{Change, V2Kind};
use super::membership::Membership;
use super::raft_snapshot::RaftSnapshot;
use super::wal::Wal;
use crate::etcd::member::{Member, MemberId};

const FIRST_MARKS: u64 = 64;
const LAST_MARKS: u64 = 4096;
const MARK_INTERVAL: u64 = 256;

/// Ordered as raft orders logs: by term, then by index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// A lower bound on what the cluster committed: a follower learns of a commit late, and does not sync the mark.
    pub commit: u64,
    /// The lowest index that was read, or one past the last if the log holds no entry.
    pub first: u64,
    /// Of the last entry, or of the raft snapshot if none follows it.
    pub last: Position,
    /// The first known index of each term.
    pub terms: Vec<Position>,
    /// Checksums of the first and last entries and of a sample between, by index, to find where two logs diverge.
    pub marks: BTreeMap<u64, u32>,
    /// As of the commit mark, by ID.
    pub members: Vec<Member>,
    /// With the uncommitted tail applied.
    pub members_at_end: Vec<Member>,
    /// Committed removals.
    pub removed: BTreeSet<MemberId>,
    /// The index of an entry that removes this member, committed or not.
    pub own_removal: Option<u64>,
    /// A half-written record follows the last entry. That is normal after a crash, and etcd drops it.
    pub torn: bool,
    pub legacy: Legacy,
}

/// What this version of etcd starts on, and a later one does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Legacy {
    /// The backend has not recorded the raft snapshot's index, as after etcd 2. This stops 3.2.
    pub backend_is_behind: bool,
    /// The raft snapshot holds v2 keys, directories, users or roles. This stops 3.6.
    pub v2_data: bool,
    /// A v2 request follows the raft snapshot, other than etcd's own about its members. This stops 3.6.
    pub v2_requests: bool,
    /// Any v2 entry follows the raft snapshot. This stops 3.7.
    pub v2_entries: bool,
}

impl Legacy {
    /// `applied` is the backend's index, if it could be read.
    pub(super) fn of(wal: &Wal, snapshot: &RaftSnapshot, applied: Option<u64>) -> Self {
        let index = snapshot.position.index;
        let kinds = || wal.entries.iter().filter(|entry| entry.position.index > index).map(|entry| entry.v2);
        Self {
            backend_is_behind: applied.is_some_and(|applied| applied < index),
            v2_data: snapshot.has_v2_data,
            v2_requests: kinds().any(|kind| kind == V2Kind::Other),
            v2_entries: kinds().any(|kind| kind != V2Kind::NotV2),
        }
    }
}

impl Log {
    pub fn term_at(&self, index: u64) -> Option<u64> {
        let start = self.terms.iter().rfind(|start| start.index <= index)?;
        (index <= self.last.index).then_some(start.term)
    }

    /// Replays `wal` over `membership`, which goes from the snapshot's state to that at the end of the log.
    pub(super) fn replay(wal: &Wal, snapshot: Position, membership: &mut Membership) -> Self {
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
        Self {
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
}
