//! Plans `add`, `remove`, `replace` and `apply`, each as a [`Change`].

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::change::Change;
use super::checks::named;
use super::remove::{self, Removal};
use super::{Plan, PlannedMember, Refusal, checks, gateway};
use crate::diagnose::DataDirState;
use crate::member::Url;
use crate::note::Note;
use crate::observation::Role;

pub fn add(mut builder: PlanBuilder, hosts: &[String], role: Option<Role>) -> Result<Plan, Refusal> {
    let targets: Vec<_> = hosts.iter().unique().map(|host| named(&builder, host)).try_collect()?;
    checks::cluster(&builder)?;
    let (gateways, mut voters): (Vec<EtcdHost>, Vec<_>) =
        targets.iter().partition(|target| role.or(target.host_status.host.role) == Some(Role::Gateway));
    // A lone member on `localhost` must first get the URL at which the new members will reach it.
    let is_on_loopback = |target: &EtcdHost| {
        target.host_status.has_moved()
            && target.host_status.entry.iter().flat_map(|entry| &entry.peer_urls).all(Url::is_loopback)
    };
    voters.extend(builder.targets().filter(|target| is_on_loopback(target) && !target.is_among(&targets)));
    builder.stage_at_once("Record the roles");
    for &target in gateways.iter().filter(|target| target.host_status.host.role.is_none()) {
        builder.write_notes(target, [Note::Gateway]);
    }
    Change { voters, gateways, ..Change::default() }.carry_out(&mut builder)?;
    Ok(builder.finish(format!("add {}", list(targets.iter().map(EtcdHost::name)))))
}

pub fn remove(mut builder: PlanBuilder, members: &[String]) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    let removals: Vec<_> = members.iter().map(|word| Removal::named(&builder, word, true)).try_collect()?;
    remove::check_matched(&builder, members, &removals)?;
    let removals = removals.into_iter().unique_by(|removal| removal.label().to_owned()).collect();
    Change { removals, ..Change::default() }.carry_out(&mut builder)?;
    Ok(builder.finish(format!("remove {}", list(members))))
}

pub fn replace(mut builder: PlanBuilder, old: &str, new: &str) -> Result<Plan, Refusal> {
    let new_member = named(&builder, new)?;
    checks::cluster(&builder)?;
    let removal = match Removal::named(&builder, old, true) {
        // A member whose data moved to the new host has lost its old name, and there is no note of its removal.
        Err(Refusal::UnknownMember { candidates, .. })
            if new_member.host_status.data_dir == DataDirState::Current && candidates.is_empty() =>
        {
            None
        }
        // The new host already has that member's entry, or its data.
        Ok(removal) if removal.label() == new => None,
        other => Some(other?),
    };
    if !new_member.host_status.has_moved() {
        remove::check_matched(&builder, &[old.to_owned()], removal.as_slice())?;
    } else {
        builder
            .plan
            .reasons
            .push(format!("{new} holds a member's data, so that member keeps its ID and only its URL changes."));
        builder.plan.warnings.push(format!("{old} must never run etcd on its old data again"));
    }
    // Adding first never lowers the number of copies, but two members cannot share a name or a URL.
    let clashes = |old: &PlannedMember| {
        old.name == new_member.member_name() || old.urls.iter().any(|url| new_member.host_status.urls.contains(url))
    };
    let is_old = |planned: &&PlannedMember| removal.as_ref().is_some_and(|removal| removal.label() == planned.label());
    let adds_first = builder.planned_members.iter().find(is_old).is_some_and(|old| !old.is_learner && !clashes(old));
    let change = Change {
        voters: vec![new_member],
        removals: Vec::from_iter(removal),
        gone: vec![old.to_owned()],
        leave_first: !adds_first,
        ..Change::default()
    };
    change.carry_out(&mut builder)?;
    Ok(builder.finish(format!("replace {old} with {new}")))
}

pub fn apply(mut builder: PlanBuilder, prune: bool) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    let mut change = Change::default();
    for host_status in &builder.status.hosts {
        match checks::inspected(host_status) {
            Ok(target) if gateway::is_wanted(target) => change.gateways.push(target),
            Ok(target) => change.voters.push(target),
            Err(refusal @ Refusal::Unseen { .. }) => {
                builder.plan.warnings.push(format!("{refusal}; it is left as it is"))
            }
            Err(refusal) => return Err(refusal),
        }
    }
    let unlisted: Vec<_> = builder
        .planned_members
        .iter()
        .filter(|planned| planned.host.is_none())
        .map(|planned| Removal::of(&builder, planned, true))
        .collect();
    let may_be_members = builder
        .status
        .hosts
        .iter()
        .filter(|host_status| host_status.host.access_error().is_some() && host_status.entry.is_none());
    let hosts = may_be_members.map(|host_status| host_status.name().to_owned()).collect_vec();
    if prune && !unlisted.is_empty() && !hosts.is_empty() {
        let members = unlisted.iter().map(|removal| removal.label().to_owned()).collect();
        return Err(Refusal::MayBeInInventory { members, hosts });
    } else if prune {
        change.removals = unlisted;
    } else if !unlisted.is_empty() {
        builder.plan.warnings.push(format!(
            "the inventory lacks {}; only --prune removes members",
            list(unlisted.iter().map(Removal::label))
        ));
    }
    change.carry_out(&mut builder)?;
    Ok(builder.finish("make the membership match the inventory"))
}
