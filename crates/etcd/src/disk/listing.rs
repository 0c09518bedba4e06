//! Lists the WAL segments, raft snapshots and backends in a data directory.

use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_planner::disk::Paths;
use quorate_remote::Shell;

use super::files::READ_TIMEOUT;

/// A file's path, and its size in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub size: u64,
}

/// One WAL file, with the numbers in its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub path: String,
    pub sequence: u64,
    /// One more than the last index that was written before it.
    pub first_index: u64,
}

/// The files that etcd has in its WAL and snapshot directories.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub wal_dir: String,
    pub snap_dir: String,
    /// Oldest first.
    pub segments: Vec<Segment>,
    /// etcd takes any `*.wal` to mean that there is a log, and then reads only the well-named ones.
    pub misnamed_segment: Option<String>,
    /// Newest first.
    pub snapshots: Vec<File>,
    pub backend: Option<File>,
    /// Backends that a leader sent and that were not yet moved into place, with the index of each.
    pub received_backends: Vec<(u64, File)>,
}

impl Listing {
    pub async fn fetch(shell: &Shell, paths: &Paths) -> Result<Self> {
        if paths.data_dir.is_empty() || paths.wal_dir.is_empty() {
            return Err(Error::failed("etcd's data directory is not known"));
        }
        let mut listing = Self::empty(paths);
        let (wal_dir, snap_dir) = (quote(&listing.wal_dir), quote(&listing.snap_dir));
        let script = format!("{}\nlist wal {wal_dir} && list snap {snap_dir}", include_str!("list.sh"));
        for line in shell.run_with(&script, &[], Some(READ_TIMEOUT)).await?.text()?.lines() {
            let mut fields = line.splitn(3, ' ');
            if let (Some(kind), Some(Ok(size)), Some(name)) =
                (fields.next(), fields.next().map(str::parse), fields.next())
            {
                listing.add(kind == "wal", name, size);
            }
        }
        Ok(listing)
    }

    pub fn empty(paths: &Paths) -> Self {
        let snap_dir = format!("{}/member/snap", paths.data_dir.trim_end_matches('/'));
        Self { wal_dir: paths.wal_dir.clone(), snap_dir, ..Self::default() }
    }

    pub fn add(&mut self, is_in_wal_dir: bool, name: &str, size: u64) {
        let directory = if is_in_wal_dir { &self.wal_dir } else { &self.snap_dir };
        let path = format!("{}/{name}", directory.trim_end_matches('/'));
        if is_in_wal_dir {
            match name.strip_suffix(".wal").map(two_numbers) {
                Some(Some((sequence, first_index))) => self.segments.push(Segment { path, sequence, first_index }),
                Some(None) => self.misnamed_segment = Some(path),
                None => {}
            }
            self.segments.sort_by_key(|segment| segment.sequence);
        } else if name == "db" {
            self.backend = Some(File { path, size });
        } else if let Some(index) = name.strip_suffix(".snap.db").and_then(number) {
            self.received_backends.push((index, File { path, size }));
        } else if name.strip_suffix(".snap").and_then(two_numbers).is_some() {
            self.snapshots.push(File { path, size });
            self.snapshots.sort_by(|left, right| right.path.cmp(&left.path));
        }
    }
}

fn number(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16)
}

fn two_numbers(text: &str) -> Option<(u64, u64)> {
    let (first, second) = text.split_once('-')?;
    number(first).zip(number(second))
}
