//! The steps that bring members back with their data: where they were, or at a new address.

use quorate_base::words::list;

use super::draft::{Draft, Target};
use super::{Action, Refusal, join, settings};
use crate::diagnose::addressing::{leads_to, parked};
use crate::diagnose::{Holds, Tally};
use crate::member::Url;

/// Starts members side by side, since none of them is ready until a quorum of them runs.
pub fn start_all(draft: &mut Draft, targets: &[Target]) -> Result<(), Refusal> {
    // One that runs without quorum is only waiting, as long as there are others to start.
    let are_waiting = !draft.tally().has_quorum() && !targets.iter().all(|&target| draft.is_running(target));
    let waits = |target: &Target| are_waiting && draft.is_running(*target);
    let to_start: Vec<_> = targets.iter().copied().filter(|target| !waits(target)).collect();
    draft.stage_at_once("Stop the members that are stuck");
    to_start.iter().for_each(|&target| join::halt(draft, target));
    draft.stage_at_once(format!("Start {}", list(to_start.iter().map(Target::name))));
    draft.allow_fallback();
    for target in to_start {
        let is_empty = target.place.holds != Holds::History;
        if is_empty {
            join::set_aside(draft, target);
            join::render(draft, target)?;
        } else {
            settings::fit_to_host(draft, target)?;
        }
        draft.chown(target);
        draft.start(target, is_empty);
    }
    // They are up as soon as the others are, which the first of them to be verified must already count on.
    draft
        .seats
        .iter_mut()
        .filter(|seat| targets.iter().any(|target| target.name() == seat.label()))
        .for_each(|seat| seat.is_up = true);
    verify_all(draft, targets)
}

pub fn verify_all(draft: &mut Draft, targets: &[Target]) -> Result<(), Refusal> {
    draft.stage_at_once("");
    draft.allow_fallback();
    for &target in targets {
        draft.verify(target);
        draft.guard(target)?;
        draft.finish_host(target);
    }
    Ok(())
}

/// The member's old place is silent, so moving it makes no second copy that runs. Hosts in `gone` are vouched for.
pub fn check_move(draft: &Draft, target: Target, gone: &[String]) -> Result<(), Refusal> {
    let (picture, Some(entry)) = (draft.picture, &target.place.entry) else { return Ok(()) };
    // Whatever answers at `localhost` is on the asking host, and is no second copy.
    for url in
        entry.peer_urls.iter().filter(|url| url.host != "localhost" && !(url.is_loopback() && draft.seats.len() == 1))
    {
        let owner = picture
            .places
            .iter()
            .find(|place| place.name() != target.name() && leads_to(url, place.host, picture.observation));
        let evidence = match owner {
            Some(owner) if owner.host.obstacle().is_none() => continue,
            _ if picture.observation.who_hears(url).is_some() => format!("something still answers at {url}"),
            Some(owner) if !gone.iter().any(|host| host == owner.name()) => {
                format!("{}, its old host, cannot be seen", owner.name())
            }
            _ => continue,
        };
        return Err(Refusal::OriginalMayLive { host: target.name().to_owned(), member: entry.id, evidence });
    }
    Ok(())
}

/// Gives members their new URLs. Each keeps its ID and its data.
pub fn relocate(draft: &mut Draft, targets: &[Target]) -> Result<(), Refusal> {
    for (number, &target) in targets.iter().enumerate() {
        let Some(id) = target.place.member() else { continue };
        draft.stage(format!("Move member {id} to {}", target.name()));
        make_way(draft, target, targets, number)?;
        let Tally { voters, up } = draft.tally();
        let is_needed = draft.is_serving(target) && !Tally { voters, up: up.saturating_sub(1) }.has_quorum();
        let listeners =
            Url::list(target.node.service.running("listen-peer-urls").unwrap_or_default()).unwrap_or_default();
        let must_restart = voters == 1 && listeners.iter().all(Url::is_loopback);
        if is_needed && must_restart {
            draft.plan.warnings.push(format!(
                "{} listens for peers on loopback only, so it is restarted, and takes no request meanwhile",
                target.name()
            ));
        } else if is_needed {
            draft.plan.advice.push(format!(
                "{} advertises its old client URL until it restarts, which would cost the quorum now",
                target.name()
            ));
        } else if draft.is_serving(target) {
            draft.hand_over(target, |_| true);
            draft.stop(target);
        } else {
            join::halt(draft, target);
        }
        settings::fit_to_host(draft, target)?;
        draft.step(target.name(), Action::Update { id, urls: target.place.urls.clone() });
        draft.stage("");
        draft.allow_fallback();
        if is_needed && must_restart {
            draft.stop(target);
        }
        if !is_needed || must_restart {
            draft.chown(target);
            draft.start(target, false);
            draft
                .seats
                .iter_mut()
                .filter(|seat| seat.id == Some(id))
                .for_each(|seat| seat.name = target.node.service.name());
        }
        draft.verify(target);
        draft.guard(target)?;
        draft.finish_host(target);
    }
    Ok(())
}

/// Where hosts have swapped addresses, the entry that has the wanted URL gives it up first.
fn make_way(draft: &mut Draft, target: Target, moving: &[Target], number: usize) -> Result<(), Refusal> {
    let wanted = |urls: &[_]| target.place.urls.iter().find(|url| urls.contains(*url)).cloned();
    let others = draft.seats.iter().filter(|seat| seat.label() != target.name());
    match others.filter_map(|seat| Some((seat.label().to_owned(), seat.id?, wanted(&seat.urls)?))).next() {
        Some((other, id, url)) if moving.iter().any(|mover| mover.name() == other) => {
            draft.step(&other, Action::Update { id, urls: vec![parked(&url, number)] });
            Ok(())
        }
        Some((other, _, url)) => {
            Err(Refusal::DuplicateUrl { host: target.name().to_owned(), url: url.to_string(), other })
        }
        None => Ok(()),
    }
}
