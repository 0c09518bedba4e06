//! Reads keys through the v2 HTTP API. It is the only API of etcd 2, and Calico and SkyDNS still use it on etcd 3.

pub mod cluster;
pub mod export;

use serde::Deserialize;

use super::ApiError;
use super::http::{Answer, Request, Session, escape_path};

const NOT_A_KEY: u64 = 102;
const NOT_A_DIRECTORY: u64 = 104;

/// A key or a directory as the v2 API lists it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub key: String,
    pub value: String,
    pub dir: bool,
    pub ttl: Option<i64>,
    pub modified_index: i64,
    pub nodes: Vec<Node>,
}

impl Node {
    pub fn from_answer(answer: &Answer) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Event {
            node: Node,
        }
        Ok(answer.json::<Event>("v2 key")?.node)
    }
}

fn key_target(key: &str) -> String {
    format!("/v2/keys{}", escape_path(key))
}

/// The start of `key` up to the end of its last part that begins with `_`.
pub fn innermost_hidden(key: &str) -> Option<&str> {
    let start = key.rfind("/_")? + 1;
    Some(key[start..].find('/').map_or(key, |length| &key[..start + length]))
}

/// Every key and directory that is listed or lies under one of `hidden`, each after its parent; `None` if the API is off.
pub async fn nodes(mut session: Session<'_>, hidden: &[String]) -> Result<Option<Vec<Node>>, ApiError> {
    let listing = |key: &str| Request::get(key_target(key) + "?recursive=true");
    let root = session.send(listing("/")).await?;
    if root.is_missing() {
        return Ok(None);
    }
    let mut pending = Node::from_answer(&root)?.nodes;
    for key in hidden {
        let answer = session.send(listing(key)).await?;
        if !answer.is_missing() && answer.error_code() != Some(NOT_A_DIRECTORY) {
            pending.push(Node::from_answer(&answer)?);
        }
    }
    let mut nodes = Vec::new();
    while let Some(mut node) = pending.pop() {
        pending.append(&mut node.nodes);
        nodes.push(node);
    }
    nodes.sort_by(|left, right| left.key.cmp(&right.key));
    Ok(Some(nodes))
}
