//! The file in which v2 keys are saved beside a snapshot.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{NOT_A_KEY, Node, key_target};
use crate::etcd::api::ApiError;
use crate::etcd::api::http::{Request, Session};
use crate::etcd::disk::V2Auth;

const KEYS_ONLY: u32 = 1;
/// A file with authentication has its own version, so that a release which would ignore that part refuses it.
const WITH_AUTH: u32 = 2;
/// etcd syncs concurrent writes together. Each writer takes a channel, and sshd allows ten where it cannot forward.
const WRITERS: usize = 4;
const SLOWEST_WRITES_PER_SECOND: u64 = 20;

/// A stored format: later releases must go on reading it.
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

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportedNode {
    #[serde(deserialize_with = "absolute_key")]
    pub key: String,
    /// A directory has none.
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
    pub(in crate::etcd::api) fn new(nodes: Vec<Node>) -> Self {
        let export = |node: Node| ExportedNode {
            key: node.key,
            value: (!node.dir).then_some(node.value),
            ttl: node.ttl.map(|seconds| seconds.max(1).unsigned_abs()),
        };
        let nodes = nodes.into_iter().map(export).collect();
        Self { version: KEYS_ONLY, snapshot: None, auth: V2Auth::default(), nodes }
    }

    pub fn with_auth(self, auth: V2Auth) -> Self {
        Self { version: if auth.is_unused() { KEYS_ONLY } else { WITH_AUTH }, auth, ..self }
    }

    /// Counts keys and directories.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(in crate::etcd::api) async fn import<'a>(&self, session: impl Fn() -> Session<'a>) -> Result<(), ApiError> {
        // From 3.5 a directory gets a TTL only when it is created, so such directories go first, outermost first. Their
        // TTL must outlast the import: if one expired meanwhile, its next key would create it again without a TTL.
        let (mut expiring, rest): (Vec<_>, Vec<_>) =
            self.nodes.iter().partition(|node| node.value.is_none() && node.ttl.is_some());
        expiring.sort_by_key(|node| &node.key);
        let shortest = 10 + self.len() as u64 / SLOWEST_WRITES_PER_SECOND;
        let extended = expiring
            .into_iter()
            .map(|node| ExportedNode { ttl: node.ttl.max(Some(shortest)), ..node.clone() })
            .collect_vec();
        write_all(session(), &extended.iter().collect_vec()).await?;

        let shares = rest.chunks(rest.len().div_ceil(WRITERS).max(1));
        let writers = shares.map(|share| write_all(session(), share)).collect_vec();
        futures::future::try_join_all(writers).await.map(drop)
    }
}

async fn write_all(mut session: Session<'_>, nodes: &[&ExportedNode]) -> Result<(), ApiError> {
    for node in nodes {
        write(&mut session, node).await.map_err(|error| match error {
            ApiError::Other(message) => ApiError::Other(format!("v2 key {:?}: {message}", node.key)),
            other => other,
        })?;
    }
    Ok(())
}

async fn write(session: &mut Session<'_>, node: &ExportedNode) -> Result<(), ApiError> {
    let ttl = node.ttl.map(|seconds| seconds.to_string()).unwrap_or_default();
    let content = node.value.as_deref().map_or(("dir", "true"), |value| ("value", value));
    let answer = session.send(Request::put_form(key_target(&node.key), &[content, ("ttl", &ttl)])).await?;
    // The directory is there already.
    if node.value.is_none() && answer.error_code() == Some(NOT_A_KEY) {
        return Ok(());
    }
    if answer.is_missing() && answer.cluster().is_err() {
        return Err(ApiError::Other("the v2 API is off on this member".to_owned()));
    }
    answer.success().map(drop)
}
