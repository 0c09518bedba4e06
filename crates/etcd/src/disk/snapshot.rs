//! Checks a snapshot on this machine: a backend followed by its SHA-256, or a bare copy of `member/snap/db`.

use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_planner::disk::SnapshotFile;
use sha2::{Digest, Sha256};

use super::backend::{Backend, Summary};
use super::bolt::Coverage;
use super::files::{BLOCK, Fault, Files, Reading};
use super::listing::File;

const CHECKSUM_SIZE: u64 = 32;
const READ_SIZE: u64 = 1 << 20;

/// Reads the whole file, and so blocks for a while.
pub fn verify(path: &Path) -> Result<SnapshotFile> {
    let name = path.display().to_string();
    let unreadable = |error| Error::input(error).within(&name);
    // This is checked first, since opening a named pipe would wait for ever.
    let metadata = std::fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::input("it is not a file").within(&name));
    }
    let opened = std::fs::File::open(path).map_err(unreadable)?;
    check(&opened, &name, metadata.len()).map_err(|fault| {
        Error::input(Error::from(fault))
            .hint("use a file that `quorate snapshot save` or `etcdctl snapshot save` finished, or a whole copy of a stopped member's member/snap/db")
    })
}

pub(super) fn check(files: &dyn Files, path: &str, size: u64) -> Reading<SnapshotFile> {
    if size == 0 || !matches!(size % BLOCK, 0 | CHECKSUM_SIZE) {
        let cause = "it ends with neither a checksum nor a whole page, so it is cut short, or no snapshot at all";
        return Err(Fault::damage(path, cause));
    }
    let database = File { path: path.to_owned(), size: size / BLOCK * BLOCK };
    let (checksum, sha256) = checksums(files, &database)?;
    let backend = Backend::open(files, &database)?;
    if !backend.is_etcds() {
        return Err(Fault::damage(path, "it is a bbolt database, but not etcd's"));
    }
    backend.check_other_buckets(Coverage::All)?;

    // Keys are counted without being kept. Compaction leaves one revision of each key that was live then; after it,
    // a key's first version adds one and its deletion takes one away.
    let Summary { compacted, version, has_authentication, .. } = backend.summary()?;
    let (mut revision, mut keys) = (compacted.max(1), 0_u64);
    backend.revisions(|change| {
        revision = revision.max(change.number);
        match (change.is_deletion, change.number <= compacted) {
            (false, is_compacted) => keys += u64::from(is_compacted || change.pair.version == 1),
            (true, false) => keys = keys.saturating_sub(1),
            (true, true) => {}
        }
    })?;
    Ok(SnapshotFile { size, revision, keys, checksum, sha256, version, has_authentication })
}

/// The checksum that follows the database, if there is one, and that of the whole file.
fn checksums(files: &dyn Files, File { path, size }: &File) -> Reading<(Option<String>, String)> {
    let mut hasher = Sha256::new();
    for start in (0..*size).step_by(READ_SIZE as usize) {
        hasher.update(files.read_range(path, start..(start + READ_SIZE).min(*size))?);
    }
    let stored = files.read_range(path, *size..size + BLOCK)?;
    if !stored.is_empty() && hasher.clone().finalize().as_slice() != stored {
        return Err(Fault::damage(path, "it does not match its checksum"));
    }
    Ok(((!stored.is_empty()).then(|| hex::encode(&stored)), hex::encode(hasher.chain_update(&stored).finalize())))
}
