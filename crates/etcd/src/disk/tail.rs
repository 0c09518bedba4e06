//! Marks a survivor's whole log as committed.
//!
//! `--force-new-cluster` drops every entry past the commit index. A follower's commit index trails its log, so those
//! entries include writes that were acknowledged to clients. One more state record, with the commit index at the last
//! entry, keeps them.

use prost::Message;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;

use super::files::Files;
use super::inspect::IntactData;
use super::listing::Listing;
use super::{frames, proto};

/// The last release whose source was checked for changes to the log's format.
const NEWEST_KNOWN_SERIES: (u32, u32) = (3, 7);

/// Bytes to write at the end of a WAL segment. They replace the preallocated zeros or the torn record at `offset`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub path: String,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Patch {
    /// Cuts the file at the offset, writes the bytes and syncs them. Running it again changes nothing.
    pub fn script(&self) -> String {
        let escapes: String = self.bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        format!(
            "file={}\n\
             [ -f \"$file\" ] || {{ printf '%s is missing\\n' \"$file\" >&2; exit 1; }}\n\
             printf '{escapes}' | dd of=\"$file\" bs=1 seek={} conv=fsync",
            quote(&self.path),
            self.offset
        )
    }
}

pub fn commit(files: &dyn Files, listing: &Listing) -> Result<Option<Patch>> {
    let refuse = |reason: &str| Err(Error::refused(format!("{}: {reason}", listing.wal_dir)));
    let Some(newest) = listing.segments.last() else { return refuse("there is no log") };
    let IntactData { wal, log, version, is_in_use } = IntactData::load(files, listing)?;
    if is_in_use {
        return refuse("etcd is running on this data");
    }
    if wal.has_unknown_state || version.is_some_and(|version| version.series() > NEWEST_KNOWN_SERIES) {
        return refuse("the log was written by an etcd that is newer than this release knows");
    }
    if wal.identity.is_some_and(|identity| log.removed.contains(&identity.member)) {
        return refuse("the log's own member has been removed from the cluster");
    }
    let commit = log.own_removal.map_or(log.last.index, |removal| removal - 1);
    if commit <= log.commit {
        return Ok(None);
    }
    // Entries are written before the state that goes with them, so a crash can leave them a term ahead of it.
    let (term, vote) = (wal.state.term(), wal.state.vote());
    let (term, vote) = if log.last.term > term { (log.last.term, 0) } else { (term, vote) };
    let state = proto::HardState { term: Some(term), vote: Some(vote), commit: Some(commit) };
    let (bytes, _) = frames::encode(wal.end, frames::STATE, state.encode_to_vec());
    Ok(Some(Patch { path: newest.path.clone(), offset: wal.end.offset, bytes }))
}
