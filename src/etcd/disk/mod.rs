//! Reads a member's data directory without etcd's help.

mod keys;
mod stored_member;

pub use keys::{Api, Key, Keys, Stamp};
pub use stored_member::StoredMember;
