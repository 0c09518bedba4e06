//! What etcd keeps in its bbolt database.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::Message;

use super::bolt::{Bolt, Bucket, Coverage, Visitor};
use super::files::{Files, Reading};
use super::listing::File;
use super::proto::KeyValue;
use crate::etcd::member::MemberId;

/// etcd reads every page as it starts. Past this size, doing the same over SSH would hold up a recovery.
const LARGEST_CHECKED_WHOLE: u64 = 32 << 20;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The index of the last entry that it has applied, or 0 if that was never saved.
    pub applied: u64,
    /// The revision up to which history has been dropped, or is being dropped.
    pub compacted: i64,
    pub has_authentication: bool,
    pub members: BTreeSet<MemberId>,
    pub removed: BTreeSet<MemberId>,
}

/// One change to one key.
pub struct Revision {
    pub number: i64,
    pub is_deletion: bool,
    pub pair: KeyValue,
}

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
        let mut summary =
            Summary { members: self.ids("members")?, removed: self.ids("members_removed")?, ..Summary::default() };
        self.walk("meta", Coverage::All, &mut |key, value| {
            let number = || value.first_chunk().copied().map(u64::from_be_bytes).ok_or("a counter is cut short");
            match key {
                b"consistent_index" => summary.applied = number()?,
                b"scheduledCompactRev" | b"finishedCompactRev" => {
                    summary.compacted = summary.compacted.max(number()?.cast_signed())
                }
                _ => {}
            }
            Ok(())
        })?;
        self.walk("auth", Coverage::All, &mut |key, value| {
            summary.has_authentication |= key == b"authEnabled" && value[..] == [1];
            Ok(())
        })?;
        Ok(summary)
    }

    /// Visits the history of all keys, oldest first.
    pub fn revisions(&self, visit: impl FnMut(Revision)) -> Reading<()> {
        self.walk_revisions(Coverage::All, visit)
    }

    /// Looks for pages on which etcd would crash: at all of them in a small database, and at a sample in a large one.
    pub fn check(&self) -> Reading<()> {
        let coverage = if self.bolt.size() <= LARGEST_CHECKED_WHOLE { Coverage::All } else { Coverage::Sample };
        self.walk_revisions(coverage, drop)?;
        let mut others = self.buckets.iter().filter(|(name, _)| *name != b"key");
        others.try_for_each(|(_, bucket)| self.bolt.walk(bucket, coverage, &mut |_, _| Ok(())))
    }

    fn walk_revisions(&self, coverage: Coverage, mut visit: impl FnMut(Revision)) -> Reading<()> {
        self.walk("key", coverage, &mut |key, value| {
            visit(revision(key, value).ok_or("the page holds something that is not a revision of a key")?);
            Ok(())
        })
    }

    fn ids(&self, bucket: &str) -> Reading<BTreeSet<MemberId>> {
        let mut ids = BTreeSet::new();
        self.walk(bucket, Coverage::All, &mut |key, _| {
            ids.extend(str::from_utf8(key).ok().and_then(|id| id.parse::<MemberId>().ok()));
            Ok(())
        })?;
        Ok(ids)
    }

    /// A bucket that was never made is empty.
    fn walk(&self, bucket: &str, coverage: Coverage, visitor: &mut Visitor) -> Reading<()> {
        self.buckets.get(bucket.as_bytes()).map_or(Ok(()), |bucket| self.bolt.walk(bucket, coverage, visitor))
    }
}

/// The key is the revision, `_` and the change's place within it, followed by `t` for a deletion.
fn revision(key: &[u8], value: Bytes) -> Option<Revision> {
    let (number, rest) = key.split_first_chunk()?;
    let is_deletion = match rest {
        [b'_', place @ ..] if place.len() == 8 => false,
        [b'_', place @ .., b't'] if place.len() == 8 => true,
        _ => return None,
    };
    Some(Revision { number: i64::from_be_bytes(*number), is_deletion, pair: KeyValue::decode(value).ok()? })
}
