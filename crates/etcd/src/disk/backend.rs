//! Reads etcd's backend, the bbolt database at `member/snap/db`.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::Message;
use quorate_planner::member::MemberId;
use quorate_planner::version::Version;

use super::StoredMember;
use super::bolt::{Bolt, Bucket, Coverage, Visitor};
use super::files::{Files, Reading};
use super::listing::File;
use super::proto::KeyValue;

/// etcd reads every page as it starts. Past this size, doing the same over SSH would hold up a recovery.
const LARGEST_CHECKED_WHOLE: u64 = 32 << 20;

/// What a backend records besides its keys: its raft index, compaction, version, members and authentication.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The index of the last entry that it has applied, or 0 if that was never saved.
    pub applied: u64,
    /// The revision up to which the keys have been compacted, or are being compacted.
    pub compacted: i64,
    pub has_authentication: bool,
    /// The newer of the cluster version and the storage version, if either is recorded.
    pub version: Option<Version>,
    /// As of the applied entry. A record that cannot be parsed gives `None`.
    pub members: BTreeMap<MemberId, Option<StoredMember>>,
    pub removed: BTreeSet<MemberId>,
}

/// One change to one key.
pub struct Revision {
    pub number: i64,
    pub is_deletion: bool,
    pub pair: KeyValue,
}

/// An open backend database.
pub struct Backend<'a> {
    bolt: Bolt<'a>,
    buckets: BTreeMap<Vec<u8>, Bucket>,
}

impl<'a> Backend<'a> {
    pub fn open(files: &'a dyn Files, file: &'a File) -> Reading<Self> {
        let bolt = Bolt::open(files, file)?;
        Ok(Self { buckets: bolt.buckets()?, bolt })
    }

    pub fn is_etcds(&self) -> bool {
        self.buckets.contains_key(b"key".as_slice()) && self.buckets.contains_key(b"meta".as_slice())
    }

    pub fn summary(&self) -> Reading<Summary> {
        let (members, removed) = (self.members("members")?, self.members("members_removed")?.into_keys().collect());
        let mut summary = Summary { members, removed, ..Summary::default() };
        let version = |value: &[u8]| str::from_utf8(value).ok()?.parse::<Version>().ok();
        self.walk("meta", Coverage::All, &mut |key, value| {
            let number = || value.first_chunk().copied().map(u64::from_be_bytes).ok_or("a counter is cut short");
            match key {
                b"consistent_index" => summary.applied = number()?,
                b"scheduledCompactRev" | b"finishedCompactRev" => {
                    summary.compacted = summary.compacted.max(number()?.cast_signed())
                }
                b"storageVersion" => summary.version = version(&value),
                _ => {}
            }
            Ok(())
        })?;
        self.walk("cluster", Coverage::All, &mut |key, value| {
            summary.version = summary.version.max(version(&value).filter(|_| key == b"clusterVersion"));
            Ok(())
        })?;
        self.walk("auth", Coverage::All, &mut |key, value| {
            summary.has_authentication |= key == b"authEnabled" && value[..] == [1];
            Ok(())
        })?;
        Ok(summary)
    }

    /// Visits every stored revision of every key, oldest first.
    pub fn revisions(&self, visit: impl FnMut(Revision)) -> Reading<()> {
        self.walk_revisions(Coverage::All, visit)
    }

    /// Looks for pages on which etcd would crash. It checks all pages of a small database, and a sample of a large one.
    pub fn check(&self) -> Reading<()> {
        let coverage = if self.bolt.size() <= LARGEST_CHECKED_WHOLE { Coverage::All } else { Coverage::Sample };
        self.walk_revisions(coverage, drop)?;
        self.check_other_buckets(coverage)
    }

    /// Walks every bucket but that of the keys.
    pub fn check_other_buckets(&self, coverage: Coverage) -> Reading<()> {
        let mut others = self.buckets.iter().filter(|(name, _)| *name != b"key");
        others.try_for_each(|(_, bucket)| self.bolt.walk(bucket, coverage, &mut |_, _| Ok(())))
    }

    fn walk_revisions(&self, coverage: Coverage, mut visit: impl FnMut(Revision)) -> Reading<()> {
        self.walk("key", coverage, &mut |key, value| {
            visit(revision(key, value).ok_or("the page holds something that is not a revision of a key")?);
            Ok(())
        })
    }

    fn members(&self, bucket: &str) -> Reading<BTreeMap<MemberId, Option<StoredMember>>> {
        let mut members = BTreeMap::new();
        self.walk(bucket, Coverage::All, &mut |key, value| {
            let id = str::from_utf8(key).ok().and_then(|id| id.parse::<MemberId>().ok());
            members.extend(id.map(|id| (id, serde_json::from_slice(&value).ok())));
            Ok(())
        })?;
        Ok(members)
    }

    /// A bucket that was never made is empty.
    fn walk(&self, bucket: &str, coverage: Coverage, visitor: &mut Visitor) -> Reading<()> {
        self.buckets.get(bucket.as_bytes()).map_or(Ok(()), |bucket| self.bolt.walk(bucket, coverage, visitor))
    }
}

/// The key is the main revision, `_` and the sub-revision, followed by `t` for a deletion.
fn revision(key: &[u8], value: Bytes) -> Option<Revision> {
    let (number, rest) = key.split_first_chunk()?;
    let is_deletion = match rest {
        [b'_', place @ ..] if place.len() == 8 => false,
        [b'_', place @ .., b't'] if place.len() == 8 => true,
        _ => return None,
    };
    Some(Revision { number: i64::from_be_bytes(*number), is_deletion, pair: KeyValue::decode(value).ok()? })
}
