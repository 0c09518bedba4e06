//! The facts that only the routine jobs need, and that are gathered only for those.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use quorate_base::error::Error;
use serde::{Deserialize, Serialize};

use super::Asked;
use crate::certificate::Certificate;

/// Each part is empty unless [`GatherOptions`](super::GatherOptions) asks for it.
#[derive(Clone, Debug, Default)]
pub struct UpkeepFacts {
    pub certificates: Vec<CertificateInUse>,
    pub ca_files: Vec<CaFile>,
    /// For each private key that was tried, the CA that it belongs to, or why it cannot sign.
    pub signers: Vec<Result<Signer, String>>,
    /// What this host's etcd says against the settings that the operator named. It is empty if etcd accepts them.
    pub rejected_settings: Option<Asked<Vec<RejectedSetting>>>,
    pub metrics: Option<Asked<Metrics>>,
    pub leftovers: Vec<Leftover>,
}

/// A certificate of the host's etcd, or of a client of it on that host.
#[derive(Clone, Debug)]
pub struct CertificateInUse {
    /// Such as `server`, `peer` and `etcdctl`. One file often has several.
    pub uses: Vec<&'static str>,
    pub path: String,
    pub key: Option<String>,
    pub parsed: Result<Certificate, Error>,
}

/// A file of the CA certificates that etcd trusts.
#[derive(Clone, Debug)]
pub struct CaFile {
    pub uses: Vec<&'static str>,
    pub path: String,
    pub pem: Vec<u8>,
    /// The path of a private key that lies beside it, as kubeadm's and kubespray's do.
    pub key: Option<String>,
}

/// A CA whose private key is at hand.
#[derive(Clone, Debug)]
pub struct Signer {
    pub pem: Vec<u8>,
    /// The key's path on this host, or `None` for the operator's `--ca-key`.
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedSetting {
    pub name: String,
    pub cause: String,
    /// The closest name that etcd does know, if it does not know this one.
    pub nearest: Option<String>,
}

/// The figures from etcd's `/metrics`, which count from the start of its process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    pub uptime: SignedDuration,
    pub leader_changes: u64,
    pub fsyncs: u64,
    /// The syncs of the raft log that took longer than [`Self::SLOW_FSYNC`].
    pub slow_fsyncs: u64,
}

impl Metrics {
    /// In seconds. It is the first of etcd's histogram buckets above the default heartbeat interval.
    pub const SLOW_FSYNC: f64 = 0.128;
}

/// How far a host's clock is ahead of ours. It is a range, since the answer took a while to arrive.
pub type ClockOffset = RangeInclusive<SignedDuration>;

/// A file or directory on a host, or in a place that holds snapshots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StoredFile {
    pub path: String,
    pub size: u64,
    pub time: Timestamp,
}

impl StoredFile {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    pub fn is_scheduled_snapshot(&self) -> bool {
        self.name().starts_with("scheduled-")
    }

    /// Whether it holds the data that a restore replaced, which is seldom what the next restore should bring back.
    pub fn is_from_before_a_restore(&self) -> bool {
        self.name().ends_with("-before-restore.db")
    }
}

/// Something that quorate has left on a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub kind: LeftoverKind,
    pub file: StoredFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LeftoverKind {
    /// A member's data that was moved aside
    Data,
    /// A snapshot, or the v2 keys beside it
    Backup,
    /// Another version of one of etcd's programs
    Program,
    /// A settings file, certificate or key as it was before a change
    File,
}

/// How often a member saves a snapshot on its own host, and how many it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub every: SignedDuration,
    pub keep: u32,
}
