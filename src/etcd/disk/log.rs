//! What a member's log says, in the little that planning needs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::membership::Membership;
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
    /// A lower bound on what the cluster committed: a follower hears of a commit late, and does not sync the news.
    pub commit: u64,
    /// The lowest index that was read, or one past the last if the log holds no entry.
    pub first: u64,
    /// Of the last entry, or of the raft snapshot if none follows it.
    pub last: Position,
    /// The first known index of each term.
    pub terms: Vec<Position>,
    /// Checksums of the first and last entries and of a sample between, by index, with which to find where logs part.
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
        for (index, change) in wal.changes_after(snapshot.index) {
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
        }
    }
}
