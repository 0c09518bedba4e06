//! The summary of a member's raft log that planning needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::member::{Member, MemberId};

/// A position in a raft log. Positions are ordered as raft orders logs: by term, then by index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub index: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// A lower bound on what the cluster committed: a follower learns of a commit late, and does not sync its commit
    /// index.
    pub commit: u64,
    /// The lowest index that was read, or one past the last if the log holds no entry.
    pub first: u64,
    /// The position of the last entry, or of the raft snapshot if no entry follows it.
    pub last: Position,
    /// The first known index of each term.
    pub terms: Vec<Position>,
    /// Checksums of the first and last entries and of a sample between, by index, to find where two logs diverge.
    pub marks: BTreeMap<u64, u32>,
    /// The members as of the commit index, sorted by ID.
    pub members: Vec<Member>,
    /// The members after the uncommitted entries are applied too.
    pub members_at_end: Vec<Member>,
    /// Committed removals.
    pub removed: BTreeSet<MemberId>,
    /// The index of an entry that removes this member, committed or not.
    pub own_removal: Option<u64>,
    /// A half-written record follows the last entry. That is normal after a crash, and etcd drops it.
    pub torn: bool,
    pub legacy: Legacy,
}

/// Leftovers of older versions that this version of etcd accepts, and that keep a later one from starting.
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

impl Log {
    pub fn term_at(&self, index: u64) -> Option<u64> {
        let start = self.terms.iter().rfind(|start| start.index <= index)?;
        (index <= self.last.index).then_some(start.term)
    }
}
