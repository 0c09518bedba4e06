//! What etcd's API answers, as plain data.

use std::collections::BTreeMap;

use crate::member::{ClusterId, MemberId};
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub member: MemberId,
    pub cluster: ClusterId,
    pub version: Version,
    pub leader: Option<MemberId>,
    pub term: u64,
    pub index: u64,
    /// Reported from 3.4.
    pub applied: Option<u64>,
    /// The v2 store's index, on etcd 2.
    pub revision: i64,
    /// Of the backend, in bytes. etcd 2 has none.
    pub size: u64,
    pub size_in_use: Option<u64>,
    pub is_learner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    pub member: MemberId,
    pub kind: AlarmKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

/// Hashes can be compared only between members with the same `compact_revision`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvHash {
    pub hash: u32,
    pub compact_revision: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    Different,
    /// The hashes cover different ranges of revisions, and say nothing about each other.
    Unknown,
}

pub fn likeness(one: KvHash, other: KvHash) -> Likeness {
    if one.compact_revision != other.compact_revision {
        Likeness::Unknown
    } else if one.hash == other.hash {
        Likeness::Same
    } else {
        Likeness::Different
    }
}

pub fn differ(one: KvHash, other: KvHash) -> bool {
    likeness(one, other) == Likeness::Different
}

/// What a discovery entry holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub size: Option<usize>,
    /// From a member's key, which etcd makes its ID, to `name=url`.
    pub members: BTreeMap<String, String>,
}
