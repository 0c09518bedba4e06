//! Reads the status and changes the member list on etcd 2, which has no gRPC.

use std::time::Duration;

use hyper::{Method, StatusCode};
use quorate_planner::api::Status;
use quorate_planner::member::{Member, MemberId, Url};
use quorate_planner::version::Version;
use serde::Deserialize;
use serde_json::json;

use crate::api::http::{Answer, Request, Session};
use crate::api::{ApiError, membership};

#[derive(Deserialize)]
struct ListedMember {
    id: MemberId,
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Option<Vec<Url>>,
    #[serde(rename = "clientURLs")]
    client_urls: Option<Vec<Url>>,
}

impl From<ListedMember> for Member {
    fn from(ListedMember { id, name, peer_urls, client_urls }: ListedMember) -> Self {
        let (peer_urls, client_urls) = (peer_urls.unwrap_or_default(), client_urls.unwrap_or_default());
        Self { id, name, peer_urls, client_urls, is_learner: false }
    }
}

pub async fn status(mut session: Session<'_>, installed: Version) -> Result<Status, ApiError> {
    #[derive(Deserialize)]
    struct Identified {
        id: MemberId,
    }
    #[derive(Deserialize)]
    struct Versions {
        etcdserver: String,
    }
    let member = statistics(&mut session).await?.json::<Identified>("member's statistics")?.id;
    // The statistics name a leader too, but go on naming it after it is lost.
    let leader = match session.send(Request::get("/v2/members/leader")).await? {
        answer if answer.status == StatusCode::SERVICE_UNAVAILABLE => None,
        answer => Some(answer.json::<Identified>("leader")?.id),
    };
    // 2.0 answers in another form.
    let running = session.send(Request::get("/version")).await?.json::<Versions>("version").ok();
    let root = session.send(Request::get("/v2/keys/")).await?.success()?;
    let number = |header: &str| {
        let number = root.header(header).and_then(|text| text.parse::<u64>().ok());
        number.ok_or_else(|| ApiError::malformed("status", format_args!("it has no {header}")))
    };
    Ok(Status {
        member,
        cluster: root.cluster()?,
        version: running.and_then(|versions| versions.etcdserver.parse().ok()).unwrap_or(installed),
        leader,
        term: number("X-Raft-Term")?,
        index: number("X-Raft-Index")?,
        applied: None,
        revision: number("X-Etcd-Index")?.cast_signed(),
        size: 0,
        size_in_use: None,
        is_learner: false,
    })
}

/// For a second after its first message to a peer, etcd's rate is infinite, which it cannot write as JSON.
async fn statistics(session: &mut Session<'_>) -> Result<Answer, ApiError> {
    for _ in 0..10 {
        let answer = session.send(Request::get("/v2/stats/self")).await?;
        if !answer.body.is_empty() {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Err(ApiError::TimedOut)
}

pub async fn read_with_quorum(mut session: Session<'_>) -> Result<(), ApiError> {
    session.send(Request::get("/v2/keys/?quorum=true")).await?.success().map(drop)
}

pub async fn auth_enabled(mut session: Session<'_>) -> Result<bool, ApiError> {
    #[derive(Deserialize)]
    struct Switch {
        enabled: bool,
    }
    let answer = session.send(Request::get("/v2/auth/enable")).await?;
    // Authentication came with 2.1.
    Ok(!answer.is_missing() && answer.json::<Switch>("authentication status")?.enabled)
}

pub async fn members(mut session: Session<'_>) -> Result<Vec<Member>, ApiError> {
    #[derive(Deserialize)]
    struct List {
        members: Vec<ListedMember>,
    }
    let list: List = session.send(Request::get("/v2/members")).await?.json("member list")?;
    membership::sorted(list.members.into_iter().map(|member| Ok(member.into())))
}

pub async fn member_add(session: Session<'_>, urls: &[Url]) -> Result<Member, ApiError> {
    let request = Request::new(Method::POST, "/v2/members").json(&json!({ "peerURLs": urls }));
    Ok(change(session, request).await?.json::<ListedMember>("member")?.into())
}

pub async fn member_remove(session: Session<'_>, id: MemberId) -> Result<(), ApiError> {
    change(session, Request::new(Method::DELETE, format!("/v2/members/{id}"))).await.map(drop)
}

pub async fn member_update(session: Session<'_>, id: MemberId, urls: &[Url]) -> Result<(), ApiError> {
    let request = Request::new(Method::PUT, format!("/v2/members/{id}")).json(&json!({ "peerURLs": urls }));
    change(session, request).await.map(drop)
}

async fn change(mut session: Session<'_>, request: Request) -> Result<Answer, ApiError> {
    let answer = session.send(request).await?;
    match answer.status {
        StatusCode::NOT_FOUND | StatusCode::GONE if answer.cluster().is_ok() => Err(ApiError::MemberNotFound),
        // etcd gives this status for every change that it did not commit, and only logs the reason.
        StatusCode::INTERNAL_SERVER_ERROR => Err(ApiError::Unhealthy),
        _ => answer.success(),
    }
}
