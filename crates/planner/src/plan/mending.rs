//! The commands that leave the membership alone: `fix-start-script`, `discovery sync` and `render`.

use super::draft::Draft;
use super::{Action, Plan, Refusal, aftermath, checks, join};
use crate::diagnose::Holds;
use crate::service::Service;

pub fn fix_start_script(mut draft: Draft, undo: bool) -> Result<Plan, Refusal> {
    draft.stage_at_once(if undo { "Take the guard off" } else { "Mend and guard" });
    for place in &draft.picture.places {
        match checks::seen(place) {
            Ok(target) if undo => drop(draft.edit(target, "take the guard off", Service::unguard)?),
            Ok(target)
                if place.entry.is_some()
                    || place.holds != Holds::Nothing
                    || target.node.service.guesses().is_some() =>
            {
                checks::manageable(target)?;
                draft.guard(target)?;
            }
            Err(refusal @ Refusal::Unreadable { .. }) => return Err(refusal),
            Err(refusal @ Refusal::Unseen { .. }) => {
                draft.plan.warnings.push(format!("{refusal}; run this again once it is back"))
            }
            _ => {}
        }
    }
    Ok(draft.finish(if undo {
        "let etcd start on an empty data directory again"
    } else {
        "keep emptied hosts from founding a cluster"
    }))
}

pub fn sync_discovery(mut draft: Draft) -> Result<Plan, Refusal> {
    checks::cluster(&draft)?;
    let picture = draft.picture;
    if let Some(lists) = picture.disagreement() {
        return Err(Refusal::ListsDisagree { lists });
    }
    draft.require_quorum()?;
    match picture.observation.discovery.as_ref().map(|found| (&found.via, &found.listing)) {
        Some((host, Err(error))) => return Err(Refusal::Discovery { host: host.clone(), cause: error.to_string() }),
        Some((_, Ok(listing))) if !listing.members.is_empty() && !aftermath::is_ours(picture, listing) => {
            return Err(Refusal::ForeignDiscovery);
        }
        _ => aftermath::sync_discovery(&mut draft),
    }
    Ok(draft.finish("bring the discovery entry to the member list"))
}

/// The host's service with the settings that it needs to be a member beside the present ones.
pub fn render(mut draft: Draft, host: &str) -> Result<Service, Refusal> {
    let target = checks::seen(checks::place(draft.picture, host)?)?;
    checks::cluster(&draft)?;
    let urls = target.place.urls.clone();
    match draft.seats.iter_mut().find(|seat| seat.label() == host) {
        Some(seat) => seat.urls = urls,
        None => draft.step(host, Action::Add { urls, as_learner: false }),
    }
    draft.change(target, Service::mend_start_script)?;
    join::render(&mut draft, target)?;
    Ok(draft.service(target).clone())
}
