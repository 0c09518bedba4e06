//! Turns v2 nodes into an export, and writes an export back.

use itertools::Itertools;
use quorate_planner::v2_export::{ExportedNode, V2Export};

use super::{NOT_A_KEY, Node, key_target};
use crate::api::ApiError;
use crate::api::http::{Request, Session};

/// etcd syncs concurrent writes together. Each writer takes a channel, and sshd allows ten where it cannot forward.
const WRITERS: usize = 4;
const SLOWEST_WRITES_PER_SECOND: u64 = 20;

pub fn export(nodes: Vec<Node>) -> V2Export {
    let exported = |node: Node| ExportedNode {
        key: node.key,
        value: (!node.dir).then_some(node.value),
        ttl: node.ttl.map(|seconds| seconds.max(1).unsigned_abs()),
    };
    V2Export::new(nodes.into_iter().map(exported).collect())
}

pub async fn import<'a>(export: &V2Export, session: impl Fn() -> Session<'a>) -> Result<(), ApiError> {
    // From 3.5 a directory gets a TTL only when it is created, so such directories go first, outermost first. Their
    // TTL must outlast the import: if one expired meanwhile, its next key would create it again without a TTL.
    let (mut expiring, rest): (Vec<_>, Vec<_>) =
        export.nodes.iter().partition(|node| node.value.is_none() && node.ttl.is_some());
    expiring.sort_by_key(|node| &node.key);
    let shortest = 10 + export.len() as u64 / SLOWEST_WRITES_PER_SECOND;
    let extended = expiring
        .into_iter()
        .map(|node| ExportedNode { ttl: node.ttl.max(Some(shortest)), ..node.clone() })
        .collect_vec();
    write_all(session(), &extended.iter().collect_vec()).await?;

    let shares = rest.chunks(rest.len().div_ceil(WRITERS).max(1));
    let writers = shares.map(|share| write_all(session(), share)).collect_vec();
    futures::future::try_join_all(writers).await.map(drop)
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
