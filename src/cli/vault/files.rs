//! Reads and replaces the files that `quorate vault` is given.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_base::text;
use zeroize::Zeroizing;

use crate::report;

pub const STANDARD_STREAM: &str = "-";

pub fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::new());
    let read = match path == Path::new(STANDARD_STREAM) {
        true => io::stdin().read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map(|_| bytes).map_err(|cause| text::unreadable(path, &cause))
}

/// Writes the whole file or nothing, through a link if it is one. Only its owner can read it afterwards.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == Path::new(STANDARD_STREAM) {
        report::verbatim(bytes);
        return Ok(());
    }
    let replace = || {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return std::fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(bytes)?;
        if let Some(old) = old {
            // Only root may give a file away, and nobody else needs to.
            let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    replace().map_err(|cause: io::Error| Error::failed(format!("cannot write {}: {cause}", path.display())))
}
