//! The signing keys that `apt_key` and `rpm_key` install.

use quorate_base::error::{Error, Result};

use crate::ModuleContext;
use crate::system::program::Program;

/// A key's ID or fingerprint, in capitals and without spaces.
pub fn key_id(given: &str) -> Option<String> {
    let id = given.to_uppercase().trim().trim_start_matches("0X").replace(' ', "");
    (id.len() >= 8 && id.chars().all(|digit| digit.is_ascii_hexdigit())).then_some(id)
}

/// The fingerprints in a file on the host, a primary key's first. gpg keeps its own files in `scratch`.
pub async fn offered(call: &ModuleContext, scratch: &str, file: &str) -> Result<Vec<String>> {
    let show = Program::new("gpg").words(["--homedir", scratch, "--batch", "--with-colons", "--with-fingerprint"]);
    let found = fingerprints(&show.words(["--", file]).text(call).await?);
    if found.is_empty() { Err(Error::failed("that is not an OpenPGP key")) } else { Ok(found) }
}

/// Reads what gpg prints under `--with-colons`.
pub fn fingerprints(listing: &str) -> Vec<String> {
    listing.lines().filter_map(|line| Some(line.strip_prefix("fpr:")?.trim_matches(':').to_owned())).collect()
}

pub fn has(fingerprints: &[String], id: &str) -> bool {
    fingerprints.iter().any(|fingerprint| fingerprint.ends_with(id))
}
