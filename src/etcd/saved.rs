//! A saved snapshot on the operator's machine, and the export of v2 keys beside it.

use std::path::{Path, PathBuf};

use super::api::V2Export;
use super::disk::snapshot;
use super::plan::Snapshot;
use crate::error::{Error, Result};

pub fn v2_path(snapshot: &Path) -> PathBuf {
    let mut name = snapshot.as_os_str().to_owned();
    name.push(".v2.json");
    name.into()
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn read_v2(path: &Path) -> Result<V2Export> {
    let text = crate::inventory::text::read(path)?;
    serde_json::from_str(&text)
        .map_err(|cause| Error::input(format!("this is no export of v2 keys: {cause}")).at(path, cause.line()))
}

/// Reads both files through, so that a bad one is found before any host is touched.
pub fn verify(file: &Path) -> Result<Snapshot> {
    let snapshot::SnapshotFile { size, revision, keys, checksum } = snapshot::verify(file)?;
    let beside = v2_path(file);
    let export = beside.exists().then(|| read_v2(&beside)).transpose()?;
    if export.as_ref().and_then(|export| export.snapshot.as_ref()).is_some_and(|own| *own != checksum) {
        return Err(Error::input(format!(
            "{} was saved with another snapshot than {}",
            beside.display(),
            file.display()
        ))
        .hint("move it away; or, to restore the two together, delete its field \"snapshot\""));
    }
    let keys = usize::try_from(keys).unwrap_or(usize::MAX);
    Ok(Snapshot { file: file.to_owned(), size, revision, keys, v2: export.map(|export| (beside, export.len())) })
}
