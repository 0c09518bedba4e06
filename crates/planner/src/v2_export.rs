//! Defines the file in which v2 keys are saved beside a snapshot.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::disk::V2Auth;

const KEYS_ONLY: u32 = 1;
/// A file with authentication has its own version, so that a release which would ignore that part refuses it.
const WITH_AUTH: u32 = 2;

/// The saved v2 keys, users and roles. This is a stored format, so later releases must go on reading it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct V2Export {
    #[serde(deserialize_with = "known_version")]
    pub version: u32,
    /// The SHA-256 that ends the snapshot which this was saved with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    #[serde(default, skip_serializing_if = "V2Auth::is_unused")]
    pub auth: V2Auth,
    pub nodes: Vec<ExportedNode>,
}

/// One v2 key or directory in an export.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportedNode {
    #[serde(deserialize_with = "absolute_key")]
    pub key: String,
    /// `None` for a directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The seconds it had left, which start again on import, as a lease's do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<u64>,
}

impl std::fmt::Debug for ExportedNode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ExportedNode").field("key", &self.key).field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        known @ (KEYS_ONLY | WITH_AUTH) => Ok(known),
        other => {
            Err(de::Error::custom(format!("this release reads up to version {WITH_AUTH} of the file, not {other}")))
        }
    }
}

/// A key goes into a URL, where `..` would lead out of the key space and into the rest of the API.
fn absolute_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let key = String::deserialize(deserializer)?;
    match key.strip_prefix('/') {
        Some(path) if path.split('/').all(|part| !matches!(part, "" | "." | "..")) => Ok(key),
        _ => Err(de::Error::custom(format!("{key:?} is not a v2 key"))),
    }
}

impl V2Export {
    pub fn new(nodes: Vec<ExportedNode>) -> Self {
        Self { version: KEYS_ONLY, snapshot: None, auth: V2Auth::default(), nodes }
    }

    pub fn with_auth(self, auth: V2Auth) -> Self {
        Self { version: if auth.is_unused() { KEYS_ONLY } else { WITH_AUTH }, auth, ..self }
    }

    /// Counts keys and directories.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }
}
