//! Reads and changes the member list.

use etcd_client::MemberAddOptions;
use quorate_planner::member::{Member, MemberId, Url};

use super::{ApiError, Client, v2};

impl Client {
    /// This member's own list, by ID. It needs no quorum, and a learner does not serve it.
    pub async fn members(&self) -> Result<Vec<Member>, ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::members(self.http()).await;
        }
        let answer = self.grpc.call(self.timeout, |mut etcd| async move { etcd.member_list().await }).await?;
        sorted(answer.members().iter().map(convert))
    }

    pub async fn member_add(&self, urls: &[Url], learner: bool) -> Result<Member, ApiError> {
        self.require(!learner || self.version.has_learners(), "learners")?;
        if !self.serves_v3().await? {
            return v2::cluster::member_add(self.http(), urls).await;
        }
        let add = |mut etcd: etcd_client::Client| async move {
            etcd.member_add(texts(urls), learner.then(|| MemberAddOptions::new().with_is_learner())).await
        };
        let answer = self.grpc.call(self.timeout, add).await?;
        convert(answer.member().ok_or_else(|| ApiError::malformed("member", "it is empty"))?)
    }

    pub async fn member_remove(&self, id: MemberId) -> Result<(), ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::member_remove(self.http(), id).await;
        }
        self.grpc.call(self.timeout, |mut etcd| async move { etcd.member_remove(id.0).await }).await.map(drop)
    }

    pub async fn member_update(&self, id: MemberId, urls: &[Url]) -> Result<(), ApiError> {
        if !self.serves_v3().await? {
            return v2::cluster::member_update(self.http(), id, urls).await;
        }
        let update = |mut etcd: etcd_client::Client| async move { etcd.member_update(id.0, texts(urls)).await };
        self.grpc.call(self.timeout, update).await.map(drop)
    }

    pub async fn member_promote(&self, id: MemberId) -> Result<(), ApiError> {
        self.require(self.version.has_learners(), "learners")?;
        self.grpc.call(self.timeout, |mut etcd| async move { etcd.member_promote(id.0).await }).await.map(drop)
    }

    /// Only the leader can hand its leadership over.
    pub async fn move_leader(&self, id: MemberId) -> Result<(), ApiError> {
        self.require(self.version.can_move_leader(), "way to move leadership")?;
        self.grpc.call(self.timeout, |mut etcd| async move { etcd.move_leader(id.0).await }).await.map(drop)
    }
}

fn texts(urls: &[Url]) -> Vec<String> {
    urls.iter().map(Url::to_string).collect()
}

fn convert(member: &etcd_client::Member) -> Result<Member, ApiError> {
    let parse = |urls: &[String]| {
        let urls = urls.iter().map(|url| url.parse());
        urls.collect::<Result<_, _>>().map_err(|error| ApiError::malformed("member", error))
    };
    Ok(Member {
        id: MemberId(member.id()),
        name: member.name().to_owned(),
        peer_urls: parse(member.peer_urls())?,
        client_urls: parse(member.client_urls())?,
        is_learner: member.is_learner(),
    })
}

pub(super) fn sorted(members: impl Iterator<Item = Result<Member, ApiError>>) -> Result<Vec<Member>, ApiError> {
    let mut members = members.collect::<Result<Vec<_>, _>>()?;
    members.sort();
    Ok(members)
}
