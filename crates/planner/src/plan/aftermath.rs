//! What must follow a new member list: the discovery entry, and lists that clients keep.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::Draft;
use super::{Action, Refusal};
use crate::api::Listing;
use crate::diagnose::Picture;
use crate::diagnose::addressing::is_loopback;
use crate::member::{Member, Url};

/// A discovery entry's keys and values for these members.
pub fn discovery_entries(members: &[Member]) -> BTreeMap<String, String> {
    let value = |member: &Member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name)).join(",");
    members.iter().filter(|member| member.has_started()).map(|member| (member.id.to_string(), value(member))).collect()
}

fn changes_members(draft: &Draft) -> bool {
    draft.plan.steps().any(|step| match step.action {
        Action::Add { .. } | Action::Remove { .. } | Action::Update { .. } | Action::Rebuild(_) => true,
        Action::Start { with_ticket, .. } => with_ticket,
        _ => false,
    })
}

/// Whether the entry lists a member of this cluster, of today or of the past. A host cloned from another cluster's names that one's entry.
pub fn is_ours(picture: &Picture, listing: &Listing) -> bool {
    let left = picture.observation.departures().map(|departure| departure.member);
    let removed = picture.real.iter().flat_map(|side| side.removed());
    let ids: BTreeSet<_> = picture.members.iter().map(|member| member.id).chain(left).chain(removed).collect();
    let urls: BTreeSet<_> = picture.members.iter().flat_map(|member| &member.peer_urls).map(Url::to_string).collect();
    listing.members.iter().any(|(id, value)| {
        id.parse().is_ok_and(|id| ids.contains(&id))
            || value.split(',').any(|pair| pair.split_once('=').is_some_and(|(_, url)| urls.contains(url)))
    })
}

/// Keeps the discovery entry in step with a change, if it is this cluster's.
pub fn discovery(draft: &mut Draft) {
    let picture = draft.picture;
    let Some(discovery) = &picture.observation.discovery else { return };
    let is_on_a_member = picture.holders().any(|(_, node)| node.service.get("discovery") == Some(&discovery.url));
    match &discovery.listing {
        Ok(listing) if !listing.members.is_empty() && is_ours(picture, listing) => sync_discovery(draft),
        Ok(listing) if !listing.members.is_empty() && changes_members(draft) => draft
            .plan
            .warnings
            .push(format!("the discovery entry in the hosts' settings is left alone: {}", Refusal::ForeignDiscovery)),
        Ok(listing) if !listing.members.is_empty() => {}
        _ if is_on_a_member => sync_discovery(draft),
        _ => {}
    }
}

/// Brings the discovery entry that was looked at into step, if it is not or will not be.
pub fn sync_discovery(draft: &mut Draft) {
    let Some(discovery) = &draft.picture.observation.discovery else { return };
    let wanted = discovery_entries(&draft.picture.members);
    match &discovery.listing {
        Err(error) if changes_members(draft) => {
            draft.plan.warnings.push(format!("the discovery entry cannot be read, and will be stale: {error}"));
            draft.plan.advice.push(format!("run `quorate discovery sync {}` once the service answers", discovery.url));
        }
        Ok(listing) if changes_members(draft) || listing.members != wanted || listing.size != Some(wanted.len()) => {
            let via = draft.serving().into_iter().min_by_key(|target| target.name() != discovery.via);
            if let Some(via) = via.filter(|_| draft.tally().has_quorum()) {
                let stale = listing.members.iter().filter(|(id, value)| wanted.get(*id) != Some(value));
                let missing = wanted.iter().filter(|(id, value)| listing.members.get(*id) != Some(value));
                let reasons = &mut draft.plan.reasons;
                reasons.extend(
                    stale.map(|(id, value)| format!("The discovery entry has {id} as {value}, which is stale.")),
                );
                reasons.extend(missing.map(|(id, value)| format!("The discovery entry lacks {id} as {value}.")));
                draft.stage("Keep the discovery entry in step");
                draft.step(via.name(), Action::SyncDiscovery { url: discovery.url.clone() });
            }
        }
        _ => {}
    }
}

/// Names the client lists and gateways that the change makes stale.
pub fn advice(draft: &mut Draft) {
    if !changes_members(draft) {
        return;
    }
    let picture = draft.picture;
    let voters: BTreeSet<_> = draft.seats.iter().map(|seat| seat.label()).collect();
    let member_at = |url: &Url| {
        let is_its_host =
            |member: &Member| picture.place_of(member.id).is_some_and(|place| place.host.is_called(&url.host));
        let member = picture
            .members
            .iter()
            .find(|member| !is_loopback(url) && (member.client_urls.contains(url) || is_its_host(member)));
        member.map(|member| picture.label(member))
    };
    let mut advice = Vec::new();
    for (place, node) in picture.seen() {
        for list in &node.network.client_lists {
            let named: BTreeSet<_> = list.urls.iter().filter_map(member_at).collect();
            let is_gone = |host: &String| {
                !voters.contains(host.as_str()) || picture.place(host).is_some_and(|place| place.has_moved())
            };
            // A list of one is the client's own host, by design.
            if named.iter().any(is_gone) || (named.len() > 1 && named.len() != voters.len()) {
                advice.push(format!(
                    "{} on {} still lists the old members: {}",
                    list.path,
                    place.name(),
                    list.urls.iter().join(",")
                ));
            }
        }
        if node.service.is_gateway() && !draft.has_step(place.name(), |_| true) {
            advice.push(format!(
                "the gateway on {} still lists the old members; `quorate apply` updates it",
                place.name()
            ));
        }
    }
    draft.plan.advice.extend(advice);
}
