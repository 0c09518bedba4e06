//! Rung 3: makes a new one-member cluster of the most advanced log, and joins the rest to it.

use std::cmp::Reverse;

use itertools::Itertools;
use quorate_base::words::{count, list};

use super::change::Change;
use super::draft::{Draft, Target};
use super::leave::Leaver;
use super::{Action, Refusal, Seat, certificates, checks, force, prepare, revive};
use crate::diagnose::Holds;
use crate::diagnose::foreign::lacking;
use crate::disk::Log;
use crate::note::{self, Note};
use crate::service::RunState;

/// Whether members that follow one leader differ in a way that joining some of them again would not fix.
///
/// A new member replays the leader's log. That gives it what most members have, and no key that is only in a database.
pub fn is_needed_for_equal_keys(draft: &Draft) -> Result<bool, Refusal> {
    let picture = draft.picture;
    let follows = |target: &Target| {
        let leader = target.node.answer.as_ref().and_then(|answer| answer.status.leader);
        target.place.holds == Holds::Fork && target.place.serves && leader == picture.leader()
    };
    let others = draft.targets().filter(follows).map(|target| target.name().to_owned()).collect_vec();
    let Some(chosen) = picture.real.as_ref().filter(|_| !others.is_empty()) else { return Ok(false) };
    let mut keys = picture.holders().filter_map(|(_, node)| node.keys.as_deref());
    let has_unlogged_keys =
        keys.any(|keys| keys.since == 1 && keys.entries.values().any(|stamp| stamp.index.is_none()));
    match chosen.holders.len() > others.len() && !has_unlogged_keys {
        true => Ok(false),
        false if draft.terms.from.is_some() => Ok(true),
        false => Err(Refusal::UnclearSide { sides: vec![chosen.names(), others] }),
    }
}

pub fn rebuild<'a>(draft: &mut Draft<'a>, mut change: Change<'a>) -> Result<(), Refusal> {
    let is_accounted = |seat: &Seat| {
        draft.target(seat.label()).is_some() || change.leavers.iter().any(|leaver| leaver.label() == seat.label())
    };
    let members = draft
        .seats
        .iter()
        .filter(|seat| !seat.is_learner && !is_accounted(seat))
        .map(|seat| seat.label().to_owned())
        .collect_vec();
    if !members.is_empty() {
        return Err(Refusal::VotersUnaccounted { members });
    }
    let (survivor, log) = choose(draft, &change.voters)?;
    change.voters.retain(|target| target.name() != survivor.name());
    check(draft, survivor, &change)?;
    explain(draft, survivor, log, &change);

    let everyone = [vec![survivor], change.voters.clone()].concat();
    let notes = [notes(draft, survivor, log, &change), draft.shared_notes(), vec![Note::Joining]].concat();
    draft.stage_at_once("Prepare the hosts");
    prepare::peer_names(draft, &everyone)?;
    for &target in &everyone {
        draft.remember(target, notes.clone());
        draft.guard_early(target)?;
    }
    change.voters.iter().try_for_each(|&target| certificates::provide(draft, target, survivor))?;
    let is_live = draft.tally().has_quorum();
    if is_live {
        // Clients are still writing. As the leader, and the last to stop, the survivor has every acknowledged write.
        prepare::backup(draft, &[])?;
        draft.stage(format!("Make {} the leader", survivor.name()));
        for target in
            draft.serving().into_iter().filter(|target| target.name() != survivor.name() && !target.place.is_learner())
        {
            draft.step(target.name(), Action::HandOver { heirs: vec![survivor.name().to_owned()] });
        }
    }
    draft.stage_at_once("Stop every member");
    let cluster = draft.plan.cluster;
    let is_kin = |target: &Target| {
        target.is_among(&everyone) || target.node.identity().is_some_and(|own| Some(own.cluster) == cluster)
    };
    let running = draft.targets().filter(|target| is_kin(target) && target.node.service.state != RunState::Stopped);
    let (last, first): (Vec<_>, Vec<_>) = running.partition(|target| is_live && target.name() == survivor.name());
    first.into_iter().for_each(|target| draft.stop(target));
    draft.stage("");
    last.into_iter().for_each(|target| draft.stop(target));
    draft.stage(format!("Rebuild on {}", survivor.name()));
    draft.allow_fallback();
    let holders = everyone.iter().filter(|target| target.place.holds == Holds::History && !is_live);
    let logs = holders.filter_map(|target| Some((target.name().to_owned(), target.node.log()?.last))).collect();
    force::force(draft, survivor, logs)?;

    // The data that the swap set aside is the backup.
    draft.has_backup = true;
    change.leavers.clear();
    Change { is_prepared: true, ..change }.carry_out(draft)
}

/// The voter with the most advanced log: last term, then last index.
fn choose<'a>(draft: &Draft<'a>, candidates: &[Target<'a>]) -> Result<(Target<'a>, &'a Log), Refusal> {
    let voters = candidates.iter().filter(|target| target.place.holds == Holds::History && !target.place.is_learner());
    // A promotion that has not reached a member's own log leaves it a learner there, and forcing a learner panics.
    let votes = |target: &Target, log: &Log| {
        log.members_at_end.iter().any(|member| Some(member.id) == target.place.member() && !member.is_learner)
    };
    let eligible =
        voters.filter_map(|target| Some((*target, target.node.log()?))).filter(|(target, log)| votes(target, log));
    let is_asked_for = |target: &Target| Some(target.name()) == draft.terms.from.as_deref();
    // Where members serve, their logs were read at different moments, and the leader's is the longest.
    let length = |log: &Log| (!draft.picture.has_quorum()).then_some(log.last);
    // A lone member raises the cluster's version to its own, and older ones could then not join.
    let age = |target: &Target| Reverse(target.node.service.version.series());
    eligible
        .rev()
        .max_by_key(|(target, log)| (length(log), age(target), is_asked_for(target)))
        .ok_or_else(|| checks::no_data(draft.picture))
}

fn check<'a>(draft: &mut Draft<'a>, survivor: Target<'a>, change: &Change<'a>) -> Result<(), Refusal> {
    checks::startable(survivor)?;
    certificates::in_date(draft, survivor)?;
    checks::space(survivor, "a staged copy of its data", survivor.node.machine.data_bytes + checks::LOG_SPACE)?;
    checks::newcomers(draft, &change.voters, &[survivor])?;
    for &target in change.voters.iter().chain([&survivor]).filter(|target| target.place.has_moved()) {
        revive::check_move(draft, target, &change.gone)?;
    }
    for &target in &change.voters {
        checks::version(draft.picture, target)?;
        let (has, cluster) = (target.node.service.version, survivor.node.service.version);
        if has.series() < cluster.series() {
            return Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster });
        }
        checks::space(target, "the cluster's data", survivor.node.machine.data_bytes.max(checks::LOG_SPACE))?;
        certificates::check(draft, target, survivor)?;
        certificates::check(draft, survivor, target)?;
        match target.place.holds {
            Holds::History => checks::spare(draft, target, &lacking(draft.picture, target.place, Some(survivor.node)))?,
            _ => checks::dispensable(draft, target)?,
        }
    }
    Ok(())
}

fn explain(draft: &mut Draft, survivor: Target, log: &Log, change: &Change) {
    let end = |log: &Log| format!("term {}, index {}", log.last.term, log.last.index);
    let (name, reasons) = (survivor.name(), &mut draft.plan.reasons);
    if draft.picture.has_quorum() {
        return reasons.push(format!("Every member gets the database of {name}."));
    }
    reasons.push(format!("{name} has the most advanced log of a voter: {}.", end(log)));
    if let tail @ 1.. = log.last.index.saturating_sub(log.commit) {
        reasons.push(format!(
            "Its last {tail} entries are not marked as committed. Clients may have been told that they were, so they are kept."
        ));
    }
    let others = change.voters.iter().filter(|target| target.place.holds == Holds::History);
    for (other, theirs) in others.filter_map(|target| Some((target.name(), target.node.log()?))) {
        let is_own = |&index: &u64| {
            index > log.last.index
                || log.term_at(index).zip(theirs.term_at(index)).is_some_and(|(one, other)| one != other)
        };
        let own = (1..=theirs.last.index).rev().take_while(is_own).count();
        let lacks = if own == 0 { String::new() } else { format!(", with {} that {name} lacks", count(own, "record")) };
        reasons.push(format!("The log of {other} ends at {}{lacks}.", end(theirs)));
    }
    let lost = change.leavers.iter().map(Leaver::label).collect_vec();
    if !lost.is_empty() {
        draft.plan.warn_of_loss(format!(
            "a write that reached {} but not {name} is lost, even if it was acknowledged",
            list(lost)
        ));
    }
}

fn notes(draft: &Draft, survivor: Target, log: &Log, change: &Change) -> Vec<Note> {
    let picture = draft.picture;
    let end = |id| Some(picture.place_of(id).filter(|place| place.holds == Holds::History)?.host.node()?.log()?.last);
    let others = picture.members.iter().filter(|member| Some(member.id) != survivor.place.member());
    let rebuilt = picture.cluster().zip(survivor.place.member()).map(|(cluster, member)| {
        let evicted = others.map(|other| (other.id, end(other.id))).collect();
        Note::Rebuilt(note::Rebuild { cluster, survivor: member, index: log.last.index, evicted })
    });
    change.leavers.iter().filter_map(Leaver::note).chain(rebuilt).collect()
}
