//! Sends requests to a member's peer port. They need no quorum and no user, and a learner answers them too.

use std::time::Duration;

use quorate_planner::api::KvHash;
use quorate_planner::member::{ClusterId, Member, Url};
use quorate_remote::Connection;
use serde::Deserialize;
use serde_json::json;

use super::http::{Answer, Request, Session};
use super::maintenance::SCAN_TIMEOUT;
use super::transport::Endpoint;
use super::{Access, ApiError, DEFAULT_TIMEOUT, membership};
use crate::disk::StoredMember;

/// The cluster's ID and members as this member knows them, which may be out of date.
pub async fn peer_member_list(
    connection: &Connection,
    url: &Url,
    access: &Access,
) -> Result<(ClusterId, Vec<Member>), ApiError> {
    let answer = ask(connection, url, access, Request::get("/members"), DEFAULT_TIMEOUT).await?;
    let members = answer.json::<Vec<StoredMember>>("member list")?;
    Ok((answer.cluster()?, membership::sorted(members.into_iter().map(|member| Ok(member.into())))?))
}

/// The hash that members give each other for etcd's own corruption check, from 3.4.4. It equals that of `HashKV`.
pub async fn peer_hash(connection: &Connection, url: &Url, access: &Access, revision: i64) -> Result<KvHash, ApiError> {
    #[derive(Deserialize)]
    struct Hash {
        hash: u32,
        #[serde(default)]
        compact_revision: i64,
    }
    // The long time-out is for hashing. A port that does not answer at all should not use it up.
    ask(connection, url, access, Request::get("/version"), DEFAULT_TIMEOUT).await?;
    let request = Request::get("/members/hashkv").json(&json!({ "revision": revision }));
    let Hash { hash, compact_revision } = ask(connection, url, access, request, SCAN_TIMEOUT).await?.json("hash")?;
    Ok(KvHash { hash, compact_revision })
}

async fn ask(
    connection: &Connection,
    url: &Url,
    access: &Access,
    request: Request,
    timeout: Duration,
) -> Result<Answer, ApiError> {
    // The peer port has no use for a password.
    let endpoint = Endpoint::new(connection.clone(), url.clone(), Access { user: None, ..access.clone() });
    Session::new(&endpoint, timeout).send(request).await
}
