//! Holds the v2 users and roles. They live in the v2 store, and so are in no snapshot.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The v2 authentication settings. This is a stored format, as a part of the export of v2 keys.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct V2Auth {
    pub enabled: bool,
    /// Each record as etcd stores it, by name. It holds the password's hash.
    pub users: BTreeMap<String, String>,
    pub roles: BTreeMap<String, String>,
}

impl V2Auth {
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// etcd cannot have authentication on without the user root, so a missing root means that the users could not be
    /// read.
    pub fn is_complete(&self) -> bool {
        !self.enabled || self.users.contains_key("root")
    }
}

impl fmt::Debug for V2Auth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = formatter.debug_struct("V2Auth");
        shown.field("enabled", &self.enabled).field("users", &self.users.keys()).finish_non_exhaustive()
    }
}
