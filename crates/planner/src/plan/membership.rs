//! `add`, `remove`, `replace` and `apply`, each as a [`Change`].

use itertools::Itertools;
use quorate_base::words::list;

use super::change::Change;
use super::draft::{Draft, Target};
use super::leave::{self, Leaver};
use super::{Plan, Refusal, checks, gateway};
use crate::diagnose::Holds;
use crate::member::Url;
use crate::note::Note;
use crate::observation::Role;

fn named<'a>(draft: &Draft<'a>, host: &str) -> Result<Target<'a>, Refusal> {
    checks::seen(checks::place(draft.picture, host)?)
}

pub fn add(mut draft: Draft, hosts: &[String], role: Option<Role>) -> Result<Plan, Refusal> {
    let targets: Vec<_> = hosts.iter().unique().map(|host| named(&draft, host)).try_collect()?;
    checks::cluster(&draft)?;
    let (gateways, mut voters): (Vec<Target>, Vec<_>) =
        targets.iter().partition(|target| role.or(target.place.host.role) == Some(Role::Gateway));
    // A lone member on `localhost` must first get the URL at which the new members will reach it.
    let is_on_loopback = |target: &Target| {
        target.place.has_moved() && target.place.entry.iter().flat_map(|entry| &entry.peer_urls).all(Url::is_loopback)
    };
    voters.extend(draft.targets().filter(|target| is_on_loopback(target) && !target.is_among(&targets)));
    draft.stage_at_once("Note the roles");
    for &target in gateways.iter().filter(|target| target.place.host.role.is_none()) {
        draft.remember(target, [Note::Gateway]);
    }
    Change { voters, gateways, ..Change::default() }.carry_out(&mut draft)?;
    Ok(draft.finish(format!("add {}", list(targets.iter().map(Target::name)))))
}

pub fn remove(mut draft: Draft, members: &[String]) -> Result<Plan, Refusal> {
    checks::cluster(&draft)?;
    let leavers: Vec<_> = members.iter().map(|word| Leaver::named(&draft, word, true)).try_collect()?;
    leave::check_matched(&draft, members, &leavers)?;
    let leavers = leavers.into_iter().unique_by(|leaver| leaver.label().to_owned()).collect();
    Change { leavers, ..Change::default() }.carry_out(&mut draft)?;
    Ok(draft.finish(format!("remove {}", list(members))))
}

pub fn replace(mut draft: Draft, old: &str, new: &str) -> Result<Plan, Refusal> {
    let newcomer = named(&draft, new)?;
    checks::cluster(&draft)?;
    let leaver = match Leaver::named(&draft, old, true) {
        // A member that moved to its new host has lost its old name, and left no note of leaving.
        Err(Refusal::UnknownMember { candidates, .. })
            if newcomer.place.holds == Holds::History && candidates.is_empty() =>
        {
            None
        }
        // The new host has the member's place already, or its data.
        Ok(leaver) if leaver.label() == new => None,
        other => Some(other?),
    };
    if !newcomer.place.has_moved() {
        leave::check_matched(&draft, &[old.to_owned()], leaver.as_slice())?;
    } else {
        draft
            .plan
            .reasons
            .push(format!("{new} holds a member's data, so that member keeps its ID and only its URL changes."));
        draft.plan.warnings.push(format!("{old} must never run etcd on its old data again"));
    }
    let change = Change {
        voters: vec![newcomer],
        leavers: Vec::from_iter(leaver),
        gone: vec![old.to_owned()],
        leave_first: true,
        ..Change::default()
    };
    change.carry_out(&mut draft)?;
    Ok(draft.finish(format!("replace {old} with {new}")))
}

pub fn apply(mut draft: Draft, prune: bool) -> Result<Plan, Refusal> {
    checks::cluster(&draft)?;
    let mut change = Change::default();
    for place in &draft.picture.places {
        match checks::seen(place) {
            Ok(target) if gateway::is_wanted(target) => change.gateways.push(target),
            Ok(target) => change.voters.push(target),
            Err(refusal @ Refusal::Unseen { .. }) => {
                draft.plan.warnings.push(format!("{refusal}; it is left as it is"))
            }
            Err(refusal) => return Err(refusal),
        }
    }
    let unlisted: Vec<_> =
        draft.seats.iter().filter(|seat| seat.host.is_none()).map(|seat| Leaver::of(&draft, seat, true)).collect();
    let may_be_members =
        draft.picture.places.iter().filter(|place| place.host.obstacle().is_some() && place.entry.is_none());
    let hosts = may_be_members.map(|place| place.name().to_owned()).collect_vec();
    if prune && !unlisted.is_empty() && !hosts.is_empty() {
        let members = unlisted.iter().map(|leaver| leaver.label().to_owned()).collect();
        return Err(Refusal::MayBeInInventory { members, hosts });
    } else if prune {
        change.leavers = unlisted;
    } else if !unlisted.is_empty() {
        draft.plan.warnings.push(format!(
            "the inventory lacks {}; only --prune removes members",
            list(unlisted.iter().map(Leaver::label))
        ));
    }
    change.carry_out(&mut draft)?;
    Ok(draft.finish("bring the membership to the inventory"))
}
