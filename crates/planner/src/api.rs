//! Holds the answers of etcd's API as plain data.

use std::collections::BTreeMap;

use crate::member::{ClusterId, MemberId};
use crate::version::Version;

/// A member's status, as `etcdctl endpoint status` shows it.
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

/// An alarm that one member has raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    pub member: MemberId,
    pub kind: AlarmKind,
}

/// etcd's alarms, NOSPACE and CORRUPT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

/// A member's answer to `HashKV`. Hashes can be compared only between members with the same `compact_revision`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvHash {
    pub hash: u32,
    pub compact_revision: i64,
}

/// The result of comparing two members' hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashComparison {
    Same,
    Different,
    /// The hashes cover different ranges of revisions, and say nothing about each other.
    Unknown,
}

pub fn compare_hashes(one: KvHash, other: KvHash) -> HashComparison {
    if one.compact_revision != other.compact_revision {
        HashComparison::Unknown
    } else if one.hash == other.hash {
        HashComparison::Same
    } else {
        HashComparison::Different
    }
}

pub fn differ(one: KvHash, other: KvHash) -> bool {
    compare_hashes(one, other) == HashComparison::Different
}

/// What a discovery entry holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub size: Option<usize>,
    /// Maps each member's key, which etcd sets to its ID, to `name=url`.
    pub members: BTreeMap<String, String>,
}
