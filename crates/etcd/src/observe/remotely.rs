//! Queries members from another host, where they could not be queried on their own host.

use std::collections::BTreeMap;

use futures::future::join_all;
use quorate_planner::disk::Identity;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::member::Member;
use quorate_planner::observation::{HostFacts, Observation};

use super::live::REQUEST_TIMEOUT;
use crate::api::ApiError;
use crate::hosts::{ClusterHosts, HostConnection};

/// How many hosts to ask from. More would only repeat the answer.
const MOST_ASKERS: usize = 2;

/// A host to ask from. Its certificates and etcd user are used for the request.
type Asker<'a> = (&'a HostConnection, &'a HostFacts);

/// Whether each member that answers is in a quorum.
pub async fn ask(remotes: &ClusterHosts, observation: &Observation) -> BTreeMap<Identity, bool> {
    let mut askers: BTreeMap<Identity, (&Member, Vec<Asker>)> = BTreeMap::new();
    for (host, facts) in observation.inspected() {
        let Some((own, remote)) = facts.identity().zip(remotes.get(&host.name)) else { continue };
        for member in facts.listed_members().filter(|member| member.id != own.member && member.has_taken_part()) {
            let identity = Identity { member: member.id, ..own };
            let is_worth_asking = match observation.inspected().find(|(_, other)| other.identity() == Some(identity)) {
                Some((_, other)) => other.is_unasked(),
                // Dialling a dead host would cost another time-out.
                None => member.peer_urls.iter().any(|url| observation.who_hears(url).is_some()),
            };
            if is_worth_asking {
                let (_, known) = askers.entry(identity).or_insert((member, Vec::new()));
                if known.len() < MOST_ASKERS && known.iter().all(|(other, _)| other.name != remote.name) {
                    known.push((remote, facts));
                }
            }
        }
    }
    let questions = askers.iter().flat_map(|(&identity, (member, askers))| {
        askers.iter().map(move |&(remote, facts)| async move {
            Some((identity, ask_from(remote, facts, member, identity).await?))
        })
    });
    let mut answers = BTreeMap::new();
    for (identity, is_in_quorum) in join_all(questions).await.into_iter().flatten() {
        *answers.entry(identity).or_default() |= is_in_quorum;
    }
    answers
}

async fn ask_from(remote: &HostConnection, facts: &HostFacts, member: &Member, identity: Identity) -> Option<bool> {
    let client_url = member.client_urls.iter().min_by_key(|url| url.is_loopback())?.clone();
    let client =
        remote.client(&Endpoints { client_url, ..facts.endpoints.clone() }).await.ok()?.with_timeout(REQUEST_TIMEOUT);
    let status = client.status().await.ok()?;
    // The address may lead to another etcd by now.
    if (status.member, status.cluster) != (identity.member, identity.cluster) {
        return None;
    }
    if status.is_learner || status.leader.is_none() {
        return Some(status.leader.is_some());
    }
    match client.read_with_quorum().await {
        Ok(()) => Some(true),
        Err(ApiError::TimedOut | ApiError::NoLeader) => Some(false),
        Err(_) => None,
    }
}
