//! Reads OpenSSH's files, allowing for byte-order marks, CRLF and stray spaces.

use std::io;
use std::path::Path;

use itertools::Itertools;
use quorate_base::text::decode_lossy;
use zeroize::Zeroizing;

/// Drops the spaces around lines, which would spoil a key's base64.
pub fn read(path: &Path) -> io::Result<Zeroizing<String>> {
    let text = decode_lossy(&Zeroizing::new(std::fs::read(path)?));
    Ok(Zeroizing::new(text.lines().map(str::trim).join("\n")))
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
