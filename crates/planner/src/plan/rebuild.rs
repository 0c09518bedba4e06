//! Recovery level 3: makes a one-member cluster from the most advanced raft log, and joins the other hosts to it.

use std::cmp::Reverse;

use itertools::Itertools;
use quorate_base::words::{count, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::change::Change;
use super::remove::Removal;
use super::{Action, PlannedMember, Refusal, certificates, checks, force_new_cluster, prepare, restart_stopped};
use crate::diagnose::DataDirState;
use crate::diagnose::foreign::keys_missing_from;
use crate::disk::Log;
use crate::note::{self, Note};
use crate::service::RunState;

/// Whether members that follow one leader differ in a way that joining some of them again would not fix.
///
/// A new member replays the leader's log. That gives it what most members have, and no key that is only in a database.
pub fn is_needed_for_equal_keys(builder: &PlanBuilder) -> Result<bool, Refusal> {
    let status = builder.status;
    let follows = |target: &EtcdHost| {
        let leader = target.facts.answer.as_ref().and_then(|answer| answer.status.leader);
        target.host_status.data_dir == DataDirState::Diverged && target.host_status.serves && leader == status.leader()
    };
    let others = builder.targets().filter(follows).map(|target| target.name().to_owned()).collect_vec();
    let Some(chosen) = status.authoritative.as_ref().filter(|_| !others.is_empty()) else { return Ok(false) };
    let mut keys = status.replicas().filter_map(|(_, facts)| facts.keys.as_deref());
    let has_unlogged_keys =
        keys.any(|keys| keys.since == 1 && keys.entries.values().any(|stamp| stamp.index.is_none()));
    match chosen.replicas.len() > others.len() && !has_unlogged_keys {
        true => Ok(false),
        false if builder.plan_options.from.is_some() => Ok(true),
        false => Err(Refusal::UnclearSide { clusters: vec![chosen.names(), others] }),
    }
}

pub fn rebuild<'a>(builder: &mut PlanBuilder<'a>, mut change: Change<'a>) -> Result<(), Refusal> {
    let is_accounted = |planned: &PlannedMember| {
        builder.target(planned.label()).is_some()
            || change.removals.iter().any(|removal| removal.label() == planned.label())
    };
    let members = builder
        .planned_members
        .iter()
        .filter(|planned| !planned.is_learner && !is_accounted(planned))
        .map(|planned| planned.label().to_owned())
        .collect_vec();
    if !members.is_empty() {
        return Err(Refusal::VotersUnaccounted { members });
    }
    let (survivor, log) = choose(builder, &change.voters)?;
    change.voters.retain(|target| target.name() != survivor.name());
    check(builder, survivor, &change)?;
    explain(builder, survivor, log, &change);

    let everyone = [vec![survivor], change.voters.clone()].concat();
    let notes = [notes(builder, survivor, log, &change), builder.shared_notes(), vec![Note::Joining]].concat();
    builder.stage_at_once("Prepare the hosts");
    prepare::peer_names(builder, &everyone)?;
    for &target in &everyone {
        builder.write_notes(target, notes.clone());
        builder.guard_early(target)?;
    }
    change.voters.iter().try_for_each(|&target| certificates::provide(builder, target, survivor))?;
    let is_live = builder.quorum_status().has_quorum();
    if is_live {
        // Clients are still writing. The survivor is made the leader and stops last, so that it has every acknowledged
        // write.
        prepare::backup(builder, &[])?;
        builder.stage(format!("Make {} the leader", survivor.name()));
        for target in builder
            .serving()
            .into_iter()
            .filter(|target| target.name() != survivor.name() && !target.host_status.is_learner())
        {
            builder.step(target.name(), Action::MoveLeader { transferees: vec![survivor.name().to_owned()] });
        }
    }
    builder.stage_at_once("Stop every member");
    let cluster = builder.plan.cluster;
    let is_same_cluster = |target: &EtcdHost| {
        target.is_among(&everyone) || target.facts.identity().is_some_and(|own| Some(own.cluster) == cluster)
    };
    let running =
        builder.targets().filter(|target| is_same_cluster(target) && target.facts.service.state != RunState::Stopped);
    let (last, first): (Vec<_>, Vec<_>) = running.partition(|target| is_live && target.name() == survivor.name());
    first.into_iter().for_each(|target| builder.stop(target));
    builder.stage("");
    last.into_iter().for_each(|target| builder.stop(target));
    builder.stage(format!("Rebuild on {}", survivor.name()));
    builder.allow_fallback();
    let replicas = everyone.iter().filter(|target| target.host_status.data_dir == DataDirState::Current && !is_live);
    let logs = replicas.filter_map(|target| Some((target.name().to_owned(), target.facts.log()?.last))).collect();
    force_new_cluster::force(builder, survivor, logs)?;

    // The data that the swap set aside is the backup.
    builder.has_backup = true;
    change.removals.clear();
    Change { is_prepared: true, ..change }.carry_out(builder)
}

/// The voter with the most advanced log: last term, then last index.
fn choose<'a>(builder: &PlanBuilder<'a>, candidates: &[EtcdHost<'a>]) -> Result<(EtcdHost<'a>, &'a Log), Refusal> {
    let voters = candidates
        .iter()
        .filter(|target| target.host_status.data_dir == DataDirState::Current && !target.host_status.is_learner());
    // A promotion that has not reached a member's own log leaves it a learner there, and forcing a learner panics.
    let votes = |target: &EtcdHost, log: &Log| {
        log.members_at_end.iter().any(|member| Some(member.id) == target.host_status.member() && !member.is_learner)
    };
    let eligible =
        voters.filter_map(|target| Some((*target, target.facts.log()?))).filter(|(target, log)| votes(target, log));
    let is_asked_for = |target: &EtcdHost| Some(target.name()) == builder.plan_options.from.as_deref();
    // If the members serve, their logs were read at different moments, so the lengths cannot be compared. The survivor
    // is made the leader instead.
    let length = |log: &Log| (!builder.status.has_quorum()).then_some(log.last);
    // A lone member raises the cluster's version to its own, and older ones could then not join.
    let age = |target: &EtcdHost| Reverse(target.facts.service.version.series());
    eligible
        .rev()
        .max_by_key(|(target, log)| (length(log), age(target), is_asked_for(target)))
        .ok_or_else(|| checks::no_data(builder.status))
}

fn check<'a>(builder: &mut PlanBuilder<'a>, survivor: EtcdHost<'a>, change: &Change<'a>) -> Result<(), Refusal> {
    checks::startable(survivor)?;
    certificates::in_date(builder, survivor)?;
    checks::space(survivor, "a staged copy of its data", survivor.facts.system.data_bytes + checks::LOG_SPACE)?;
    checks::new_members(builder, &change.voters, &[survivor])?;
    for &target in change.voters.iter().chain([&survivor]).filter(|target| target.host_status.has_moved()) {
        restart_stopped::check_move(builder, target, &change.gone)?;
    }
    for &target in &change.voters {
        checks::version(builder.status, target)?;
        let (has, cluster) = (target.facts.service.version, survivor.facts.service.version);
        if has.series() < cluster.series() {
            return Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster });
        }
        checks::space(target, "the cluster's data", survivor.facts.system.data_bytes.max(checks::LOG_SPACE))?;
        certificates::check(builder, target, survivor)?;
        certificates::check(builder, survivor, target)?;
        match target.host_status.data_dir {
            DataDirState::Current => checks::may_discard(
                builder,
                target,
                &keys_missing_from(builder.status, target.host_status, Some(survivor.facts)),
            )?,
            _ => checks::has_no_unique_keys(builder, target)?,
        }
    }
    Ok(())
}

fn explain(builder: &mut PlanBuilder, survivor: EtcdHost, log: &Log, change: &Change) {
    let end = |log: &Log| format!("term {}, index {}", log.last.term, log.last.index);
    let (name, reasons) = (survivor.name(), &mut builder.plan.reasons);
    if builder.status.has_quorum() {
        return reasons.push(format!("Every member gets the database of {name}."));
    }
    reasons.push(format!("{name} has the most advanced log of a voter: {}.", end(log)));
    if let tail @ 1.. = log.last.index.saturating_sub(log.commit) {
        reasons.push(format!(
            "Its last {tail} entries are not marked as committed. Clients may have been told that they were, so they are kept."
        ));
    }
    let others = change.voters.iter().filter(|target| target.host_status.data_dir == DataDirState::Current);
    for (other, theirs) in others.filter_map(|target| Some((target.name(), target.facts.log()?))) {
        let is_own = |&index: &u64| {
            index > log.last.index
                || log.term_at(index).zip(theirs.term_at(index)).is_some_and(|(one, other)| one != other)
        };
        let own = (1..=theirs.last.index).rev().take_while(is_own).count();
        let lacks = if own == 0 { String::new() } else { format!(", with {} that {name} lacks", count(own, "record")) };
        reasons.push(format!("The log of {other} ends at {}{lacks}.", end(theirs)));
    }
    let lost = change.removals.iter().map(Removal::label).collect_vec();
    if !lost.is_empty() {
        builder.plan.warn_of_loss(format!(
            "a write that reached {} but not {name} is lost, even if it was acknowledged",
            list(lost)
        ));
    }
}

fn notes(builder: &PlanBuilder, survivor: EtcdHost, log: &Log, change: &Change) -> Vec<Note> {
    let status = builder.status;
    let end = |id| {
        Some(
            status
                .host_of(id)
                .filter(|host_status| host_status.data_dir == DataDirState::Current)?
                .host
                .facts()?
                .log()?
                .last,
        )
    };
    let others = status.members.iter().filter(|member| Some(member.id) != survivor.host_status.member());
    let rebuilt = status.cluster().zip(survivor.host_status.member()).map(|(cluster, member)| {
        let evicted = others.map(|other| (other.id, end(other.id))).collect();
        Note::Rebuilt(note::Rebuild { cluster, survivor: member, index: log.last.index, evicted })
    });
    change.removals.iter().filter_map(Removal::note).chain(rebuilt).collect()
}
