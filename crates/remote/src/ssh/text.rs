//! Reads OpenSSH's files as editors leave them.

use std::io;
use std::path::Path;

use itertools::Itertools;
use zeroize::Zeroizing;

/// Drops a byte order mark and the spaces around lines, and ends lines with `\n` alone.
pub fn read(path: &Path) -> io::Result<Zeroizing<String>> {
    let bytes = Zeroizing::new(std::fs::read(path)?);
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    Ok(Zeroizing::new(lines.map(str::trim).join("\n")))
}

/// A file that does not exist is empty.
pub fn read_if_present(path: &Path) -> io::Result<Zeroizing<String>> {
    match read(path) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(Zeroizing::default())
        }
        outcome => outcome,
    }
}
