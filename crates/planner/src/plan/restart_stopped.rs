//! The steps that start members again with their data, at the same address or a new one.

use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Refusal, join, settings};
use crate::diagnose::addressing::{leads_to, placeholder_url};
use crate::diagnose::{DataDirState, QuorumStatus};
use crate::member::Url;

/// Starts members in parallel, since none of them is ready until a quorum of them runs.
pub fn start_all(builder: &mut PlanBuilder, targets: &[EtcdHost]) -> Result<(), Refusal> {
    // A member that runs without quorum needs no restart if there are others to start, since it is only waiting for
    // them.
    let are_waiting =
        !builder.quorum_status().has_quorum() && !targets.iter().all(|&target| builder.is_running(target));
    let waits = |target: &EtcdHost| are_waiting && builder.is_running(*target);
    let to_start: Vec<_> = targets.iter().copied().filter(|target| !waits(target)).collect();
    builder.stage_at_once("Stop the members that are stuck");
    to_start.iter().for_each(|&target| join::stop_unless_serving(builder, target));
    builder.stage_at_once(format!("Start {}", list(to_start.iter().map(EtcdHost::name))));
    builder.allow_fallback();
    for target in to_start {
        let is_empty = target.host_status.data_dir != DataDirState::Current;
        if is_empty {
            join::set_aside(builder, target);
            join::render(builder, target)?;
        } else {
            settings::fit_to_host(builder, target)?;
        }
        builder.chown(target);
        builder.start(target, is_empty);
    }
    // The waiting members are up as soon as the others start, and the first verify step must already expect that.
    builder
        .planned_members
        .iter_mut()
        .filter(|planned| targets.iter().any(|target| target.name() == planned.label()))
        .for_each(|planned| planned.is_up = true);
    verify_all(builder, targets)
}

pub fn verify_all(builder: &mut PlanBuilder, targets: &[EtcdHost]) -> Result<(), Refusal> {
    builder.stage_at_once("");
    builder.allow_fallback();
    for &target in targets {
        builder.verify(target);
        builder.guard(target)?;
        builder.finish_host(target);
    }
    Ok(())
}

/// Checks that nothing runs at the member's old address, so that moving it cannot leave two running copies. The
/// operator has said that the hosts in `gone` are powered off.
pub fn check_move(builder: &PlanBuilder, target: EtcdHost, gone: &[String]) -> Result<(), Refusal> {
    let (status, Some(entry)) = (builder.status, &target.host_status.entry) else { return Ok(()) };
    // Whatever answers at `localhost` is on the asking host, and is no second copy.
    for url in entry
        .peer_urls
        .iter()
        .filter(|url| url.host != "localhost" && !(url.is_loopback() && builder.planned_members.len() == 1))
    {
        let owner = status.hosts.iter().find(|host_status| {
            host_status.name() != target.name() && leads_to(url, host_status.host, status.observation)
        });
        let evidence = match owner {
            Some(owner) if owner.host.access_error().is_none() => continue,
            _ if status.observation.who_hears(url).is_some() => format!("something still answers at {url}"),
            Some(owner) if !gone.iter().any(|host| host == owner.name()) => {
                format!("{}, its old host, is unreachable or unreadable", owner.name())
            }
            _ => continue,
        };
        return Err(Refusal::OriginalMayLive { host: target.name().to_owned(), member: entry.id, evidence });
    }
    Ok(())
}

/// Gives members their new URLs. Each keeps its ID and its data.
pub fn relocate(builder: &mut PlanBuilder, targets: &[EtcdHost]) -> Result<(), Refusal> {
    for (number, &target) in targets.iter().enumerate() {
        let Some(id) = target.host_status.member() else { continue };
        builder.stage(format!("Move member {id} to {}", target.name()));
        free_peer_url(builder, target, targets, number)?;
        let QuorumStatus { voters, up } = builder.quorum_status();
        let is_needed = builder.is_serving(target) && !QuorumStatus { voters, up: up.saturating_sub(1) }.has_quorum();
        let listeners =
            Url::list(target.facts.service.running("listen-peer-urls").unwrap_or_default()).unwrap_or_default();
        let must_restart = voters == 1 && listeners.iter().all(Url::is_loopback);
        if is_needed && must_restart {
            builder.plan.warnings.push(format!(
                "{} listens for peers on loopback only, so it is restarted, and takes no request meanwhile",
                target.name()
            ));
        } else if is_needed {
            builder.plan.advice.push(format!(
                "{} advertises its old client URL until it restarts, which would cost the quorum now",
                target.name()
            ));
        } else if builder.is_serving(target) {
            builder.move_leader(target, |_| true);
            builder.stop(target);
        } else {
            join::stop_unless_serving(builder, target);
        }
        settings::fit_to_host(builder, target)?;
        builder.step(target.name(), Action::Update { id, urls: target.host_status.urls.clone() });
        builder.stage("");
        builder.allow_fallback();
        if is_needed && must_restart {
            builder.stop(target);
        }
        if !is_needed || must_restart {
            builder.chown(target);
            builder.start(target, false);
            builder
                .planned_members
                .iter_mut()
                .filter(|planned| planned.id == Some(id))
                .for_each(|planned| planned.name = target.facts.service.name());
        }
        builder.verify(target);
        builder.guard(target)?;
        builder.finish_host(target);
    }
    Ok(())
}

/// Where hosts have swapped addresses, the entry that has the wanted URL gives it up first.
fn free_peer_url(
    builder: &mut PlanBuilder,
    target: EtcdHost,
    moving: &[EtcdHost],
    number: usize,
) -> Result<(), Refusal> {
    let wanted = |urls: &[_]| target.host_status.urls.iter().find(|url| urls.contains(*url)).cloned();
    let others = builder.planned_members.iter().filter(|planned| planned.label() != target.name());
    match others.filter_map(|planned| Some((planned.label().to_owned(), planned.id?, wanted(&planned.urls)?))).next() {
        Some((other, id, url)) if moving.iter().any(|mover| mover.name() == other) => {
            builder.step(&other, Action::Update { id, urls: vec![placeholder_url(&url, number)] });
            Ok(())
        }
        Some((other, _, url)) => {
            Err(Refusal::DuplicateUrl { host: target.name().to_owned(), url: url.to_string(), other })
        }
        None => Ok(()),
    }
}
