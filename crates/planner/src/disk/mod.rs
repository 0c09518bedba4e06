//! What was read from a member's data directory or from a snapshot file, as plain data.

mod keys;
mod log;
mod v2_auth;

pub use keys::{Api, Key, Keys, Stamp, digest};
pub use log::{Legacy, Log, Position};
pub use v2_auth::V2Auth;

use crate::member::{ClusterId, MemberId};
use crate::version::Version;

/// The directories in which a member keeps its data and its WAL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub data_dir: String,
    pub wal_dir: String,
}

/// What a member's data directory holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disk {
    /// No log and no data. The empty backend that a failed start leaves does not count.
    Empty,
    Data(Data),
    Damaged {
        identity: Option<Identity>,
        /// The file, the offset where there is one, and the cause.
        problem: String,
    },
}

/// An intact data directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    pub identity: Identity,
    /// `None` if only the identity was read.
    pub log: Option<Log>,
}

/// The member ID and the cluster ID that a member's data belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub member: MemberId,
    pub cluster: ClusterId,
}

/// What was read from a verified snapshot file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotFile {
    pub size: u64,
    pub revision: i64,
    /// The live keys. A snapshot that was taken in the middle of a compaction gives too high a count.
    pub keys: u64,
    /// The backend's SHA-256 with which the file ends, in hexadecimal. A copied database has none.
    pub checksum: Option<String>,
    /// The SHA-256 of the whole file, as it was read here.
    pub sha256: String,
    /// The version of etcd that the data is meant for, if it records one.
    pub version: Option<Version>,
    pub has_authentication: bool,
}
