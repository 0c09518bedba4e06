//! Keeps a v2 discovery entry equal to the member list, after a change or on `discovery sync`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::builder::PlanBuilder;
use super::{Action, Plan, Refusal, checks};
use crate::api::Listing;
use crate::diagnose::ClusterStatus;
use crate::member::{Member, Url};

/// A discovery entry's keys and values for these members.
pub fn discovery_entries(members: &[Member]) -> BTreeMap<String, String> {
    let value = |member: &Member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name)).join(",");
    members.iter().filter(|member| member.has_started()).map(|member| (member.id.to_string(), value(member))).collect()
}

pub fn changes_members(builder: &PlanBuilder) -> bool {
    builder.plan.steps().any(|step| match step.action {
        Action::Add { .. } | Action::Remove { .. } | Action::Update { .. } | Action::Rebuild(_) => true,
        Action::Start { with_ticket, .. } => with_ticket,
        _ => false,
    })
}

/// Whether the entry lists a present or past member of this cluster. A host that was cloned from another cluster's host
/// still has that cluster's discovery URL.
fn is_ours(status: &ClusterStatus, listing: &Listing) -> bool {
    let left = status.observation.departures().map(|departure| departure.member);
    let removed = status.authoritative.iter().flat_map(|candidate| candidate.removed());
    let ids: BTreeSet<_> = status.members.iter().map(|member| member.id).chain(left).chain(removed).collect();
    let urls: BTreeSet<_> = status.members.iter().flat_map(|member| &member.peer_urls).map(Url::to_string).collect();
    listing.members.iter().any(|(id, value)| {
        id.parse().is_ok_and(|id| ids.contains(&id))
            || value.split(',').any(|pair| pair.split_once('=').is_some_and(|(_, url)| urls.contains(url)))
    })
}

/// Updates the discovery entry after a change, if it is this cluster's.
pub fn follow_change(builder: &mut PlanBuilder) {
    let status = builder.status;
    let Some(discovery) = &status.observation.discovery else { return };
    let is_on_a_member = status.replicas().any(|(_, facts)| facts.service.get("discovery") == Some(&discovery.url));
    match &discovery.listing {
        Ok(listing) if !listing.members.is_empty() && is_ours(status, listing) => sync(builder),
        Ok(listing) if !listing.members.is_empty() && changes_members(builder) => builder
            .plan
            .warnings
            .push(format!("the discovery entry in the hosts' settings is left alone: {}", Refusal::ForeignDiscovery)),
        Ok(listing) if !listing.members.is_empty() => {}
        _ if is_on_a_member => sync(builder),
        _ => {}
    }
}

/// Adds a step that rewrites the discovery entry, if it is stale or the plan will make it so.
fn sync(builder: &mut PlanBuilder) {
    let Some(discovery) = &builder.status.observation.discovery else { return };
    let wanted = discovery_entries(&builder.status.members);
    match &discovery.listing {
        Err(error) if changes_members(builder) => {
            builder.plan.warnings.push(format!("the discovery entry cannot be read, and will be stale: {error}"));
            builder
                .plan
                .advice
                .push(format!("run `quorate discovery sync {}` once the service answers", discovery.url));
        }
        Ok(listing) if changes_members(builder) || listing.members != wanted || listing.size != Some(wanted.len()) => {
            let via = builder.serving().into_iter().min_by_key(|target| target.name() != discovery.via);
            if let Some(via) = via.filter(|_| builder.quorum_status().has_quorum()) {
                let stale = listing.members.iter().filter(|(id, value)| wanted.get(*id) != Some(value));
                let missing = wanted.iter().filter(|(id, value)| listing.members.get(*id) != Some(value));
                let reasons = &mut builder.plan.reasons;
                reasons.extend(
                    stale.map(|(id, value)| format!("The discovery entry has {id} as {value}, which is stale.")),
                );
                reasons.extend(missing.map(|(id, value)| format!("The discovery entry lacks {id} as {value}.")));
                builder.stage("Update the discovery entry");
                builder.step(via.name(), Action::SyncDiscovery { url: discovery.url.clone() });
            }
        }
        _ => {}
    }
}

pub fn sync_discovery(mut builder: PlanBuilder) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    let status = builder.status;
    if let Some(lists) = status.disagreement() {
        return Err(Refusal::ListsDisagree { lists });
    }
    builder.require_quorum()?;
    match status.observation.discovery.as_ref().map(|found| (&found.via, &found.listing)) {
        Some((host, Err(error))) => return Err(Refusal::Discovery { host: host.clone(), cause: error.to_string() }),
        Some((_, Ok(listing))) if !listing.members.is_empty() && !is_ours(status, listing) => {
            return Err(Refusal::ForeignDiscovery);
        }
        _ => sync(&mut builder),
    }
    Ok(builder.finish("update the discovery entry to match the member list"))
}
