//! Plans `recover-cluster`, choosing the least destructive repair that works.

use itertools::Itertools;
use quorate_base::words::{count, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::change::{Change, JoinMethod, method};
use super::remove::{self, Removal};
use super::{Action, Plan, PlannedMember, Refusal, checks, gateway, join, prepare, rebuild};
use crate::api::AlarmKind;
use crate::diagnose::DataDirState;
use crate::note::Note;

const TITLE: &str = "recover the cluster";

pub fn recover(mut builder: PlanBuilder, lost: &[String]) -> Result<Plan, Refusal> {
    if finish_swaps(&mut builder) {
        return Ok(builder.finish(TITLE));
    }
    checks::cluster(&builder)?;
    let change = wanted_membership(&builder, lost)?;
    let can_start = |target: &&EtcdHost| {
        !target.host_status.is_learner()
            && matches!(method(&builder, **target), JoinMethod::Stay | JoinMethod::Restart | JoinMethod::Adopt)
    };
    let (startable, quorum_status) = (change.voters.iter().filter(can_start).count(), builder.quorum_status());
    let of_voters = format!("{startable} of {}", count(quorum_status.voters, "voter"));
    if rebuild::is_needed_for_equal_keys(&builder)? {
        builder.plan.reasons.push(
            "The members hold different keys, and one that joined again would get only those in the log.".to_owned(),
        );
        rebuild::rebuild(&mut builder, change)?;
    } else if quorum_status.has_quorum() {
        builder = repair(builder, change)?;
    } else if startable >= quorum_status.quorum() {
        builder
            .plan
            .reasons
            .push(format!("{of_voters} can be started as they are. That is a quorum, so no rebuild is needed."));
        builder = repair(builder, change)?;
    } else if builder.status.quorum().is_yes() {
        // The quorum depends on members that were not inspected, and a cluster that works is never rebuilt.
        checks::all_up(&builder, &[])?;
    } else {
        builder.plan.reasons.push(format!(
            "Only {of_voters} can run where the member list expects them, and a quorum is {}.",
            quorum_status.quorum()
        ));
        rebuild::rebuild(&mut builder, change)?;
    }
    fix_the_rest(&mut builder)?;
    if builder.plan.is_empty() {
        checks::all_up(&builder, &[])?;
    } else {
        advise_next_steps(&mut builder, lost);
    }
    Ok(builder.finish(TITLE))
}

fn advise_next_steps(builder: &mut PlanBuilder, lost: &[String]) {
    let (voters, rebuilds) = (builder.quorum_status().voters, builder.plan.rebuilds());
    let advice = &mut builder.plan.advice;
    if voters < 3 {
        advice.push(format!(
            "the cluster has {}, and survives no failure; `quorate add HOST...` grows it",
            count(voters, "voter")
        ));
    }
    if !lost.is_empty() {
        advice.push(format!(
            "keep etcd off on {}; to take one back, start its host and run `quorate recover-cluster`",
            list(lost)
        ));
    }
    if rebuilds {
        advice.push(
            "restart clients that watch or cache keys, and take a backup with `quorate snapshot save FILE`".to_owned(),
        );
    }
    advice.push("check the cluster with `quorate doctor`".to_owned());
}

/// Finishes interrupted swaps, and says whether there were any. A host that lost power between moving its data aside
/// and moving the staged copy in would otherwise look empty.
fn finish_swaps(builder: &mut PlanBuilder) -> bool {
    let pending = builder.targets().filter(|target| target.facts.system.swap_pending).collect_vec();
    builder.stage_at_once("Finish swapping in the staged data; the rest is planned afterwards");
    for &target in &pending {
        join::stop_unless_serving(builder, target);
        builder.step(target.name(), Action::Swap);
    }
    !pending.is_empty()
}

fn wanted_membership<'a>(builder: &PlanBuilder<'a>, lost: &[String]) -> Result<Change<'a>, Refusal> {
    let status = builder.status;
    let named: Vec<_> = lost.iter().map(|word| Removal::lost(builder, word)).try_collect()?;
    let never_started = |planned: &&PlannedMember| {
        status.members.iter().any(|member| Some(member.id) == planned.id && !member.has_started())
    };
    let unclaimed = builder
        .planned_members
        .iter()
        .filter(|planned| {
            planned.host.is_none() && planned.urls.iter().all(|url| status.observation.who_hears(url).is_none())
        })
        .filter(never_started)
        .map(|planned| Removal::of(builder, planned, false));
    let removals = named.into_iter().chain(unclaimed).collect_vec();
    remove::check_matched(builder, lost, &removals)?;
    let removals = removals
        .into_iter()
        .filter(|removal| removal.planned.is_some())
        .unique_by(|removal| removal.label().to_owned());
    let mut change =
        Change { removals: removals.collect(), gone: lost.to_vec(), keeps_join_note: true, ..Change::default() };
    for target in builder.targets() {
        let host_status = target.host_status;
        let belongs = match host_status.data_dir {
            _ if change.removals.iter().any(|removal| removal.label() == target.name()) => false,
            _ if host_status.is_unasked() => false,
            _ if host_status.entry.is_some() => true,
            _ if lost.iter().any(|word| word == target.name()) => false,
            _ if gateway::is_wanted(target) || status.is_retired(host_status) => false,
            DataDirState::OtherCluster | DataDirState::Removed | DataDirState::Diverged | DataDirState::Damaged => true,
            _ => target.facts.has_note(&Note::Joining),
        };
        if belongs {
            change.voters.push(target);
        } else if host_status.data_dir == DataDirState::Duplicate && builder.is_running(target) {
            change.removals.push(Removal { planned: None, target: Some(target), retired: false });
        }
    }
    Ok(change)
}

/// Recovery levels 1 and 2: restarts members, and joins again those that need it. If a join is refused, the rest is
/// still planned.
fn repair<'a>(builder: PlanBuilder<'a>, change: Change<'a>) -> Result<PlanBuilder<'a>, Refusal> {
    let mut whole = builder.clone();
    let Err(refusal) = change.clone().carry_out(&mut whole) else { return Ok(whole) };
    let has_quorum = builder.quorum_status().has_quorum();
    let mut restarts_only = change;
    restarts_only.voters.retain(|&target| match method(&builder, target) {
        JoinMethod::Stay | JoinMethod::Restart => checks::startable(target).is_ok(),
        JoinMethod::Adopt => !has_quorum && !target.host_status.is_learner(),
        _ => false,
    });
    let is_urgent = !restarts_only.removals.is_empty()
        || restarts_only.voters.iter().any(|&target| method(&builder, target) != JoinMethod::Stay);
    // A running member with a diverged log has the same cluster ID, and must not get to vote when the others start.
    let is_safe = !builder
        .targets()
        .any(|target| target.host_status.data_dir == DataDirState::Diverged && builder.is_running(target));
    let mut part = builder;
    if !is_urgent || !is_safe || restarts_only.carry_out(&mut part).is_err() {
        return Err(refusal);
    }
    part.plan.warnings.push(format!("this is not the whole repair, because {refusal}"));
    Ok(part)
}

/// Fixes what keeps a cluster unhealthy once its membership is right: name resolution, stale alarms and stale notes.
fn fix_the_rest(builder: &mut PlanBuilder) -> Result<(), Refusal> {
    builder.stage_at_once("Fix name resolution");
    prepare::peer_names(builder, &builder.serving())?;
    let is_gone = |member| !builder.planned_members.iter().any(|planned| planned.id == Some(member));
    let alarms = builder
        .status
        .alarms()
        .iter()
        .filter(|alarm| alarm.kind == AlarmKind::Corrupt && is_gone(alarm.member))
        .collect_vec();
    builder.stage("Clear stale alarms and notes");
    if let Some(via) = builder.serving().first() {
        alarms.into_iter().for_each(|alarm| builder.step(via.name(), Action::Disarm(*alarm)));
    }
    // An unfinished restore was refused earlier, unless `--from` gives it up, so these notes are stale.
    builder.targets().for_each(|target| builder.drop_notes(target, |note| matches!(note, Note::Restoring { .. })));
    let unseen = builder
        .planned_members
        .iter()
        .map(PlannedMember::label)
        .filter(|label| builder.target(label).is_none())
        .collect_vec();
    if !unseen.is_empty() {
        let warning = format!(
            "{} could not be reached or read, and a member that is merely unreachable is never evicted",
            list(unseen)
        );
        builder.plan.warnings.push(warning);
    }
    Ok(())
}
