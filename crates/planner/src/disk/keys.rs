//! Holds a member's client keys, in one form whether they came from its API or from its disk.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use sha2::{Digest, Sha256};

use super::V2Auth;

/// The client keys of one member, without their values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    pub entries: BTreeMap<Key, Stamp>,
    /// False if there may be keys that could not be read.
    pub complete: bool,
    /// The lowest raft index that was searched for `Stamp::index`, or 0 if no log was read.
    pub since: u64,
    /// Users and roles are there only if the disk was read.
    pub v2_auth: V2Auth,
    /// Known only if the backend was read.
    pub has_v3_auth: bool,
}

/// The API that a key belongs to. v2 and v3 have separate key spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    V2,
    V3,
}

/// The name of a client key in the v2 or the v3 key space.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub api: Api,
    /// A v2 name starts with a slash. Directories are not keys.
    pub name: Vec<u8>,
}

impl Key {
    pub fn v2(name: impl Into<Vec<u8>>) -> Self {
        Self { api: Api::V2, name: name.into() }
    }

    pub fn v3(name: impl Into<Vec<u8>>) -> Self {
        Self { api: Api::V3, name: name.into() }
    }
}

impl Display for Key {
    /// Names are arbitrary bytes, so they are escaped before they reach a terminal.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.name.utf8_chunks() {
            write!(formatter, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())?;
        }
        if self.api == Api::V2 { formatter.write_str(" (v2)") } else { Ok(()) }
    }
}

/// A digest of a key's value and the time of its last change, so that values can be compared without being kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub digest: u64,
    /// The v3 revision or v2 index of the last change, or 0 if that is not known.
    pub revision: i64,
    /// The raft index of the last entry that may have written it, unless no log was read or the write is older.
    pub index: Option<u64>,
}

impl Stamp {
    pub fn new(value: &[u8], revision: i64) -> Self {
        Self { digest: digest(value), revision, index: None }
    }
}

pub fn digest(value: &[u8]) -> u64 {
    Sha256::digest(value).iter().take(8).fold(0, |digest, &byte| digest << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_shown_escaped() {
        assert_eq!(Key::v3(*b"caf\xc3\xa9\x1b[2J\n\xff").to_string(), r"café\u{1b}[2J\n\xff");
        assert_eq!(Key::v2("/calico/v1").to_string(), "/calico/v1 (v2)");
    }
}
