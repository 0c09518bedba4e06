//! `recover-cluster`: the least destructive repair that works.

use itertools::Itertools;
use quorate_base::words::{count, list};

use super::change::{Change, Way, way};
use super::draft::{Draft, Target};
use super::leave::{self, Leaver};
use super::{Action, Plan, Refusal, Seat, checks, gateway, join, prepare, rebuild};
use crate::api::AlarmKind;
use crate::diagnose::Holds;
use crate::note::Note;

const TITLE: &str = "recover the cluster";

pub fn recover(mut draft: Draft, lost: &[String]) -> Result<Plan, Refusal> {
    if finish_swaps(&mut draft) {
        return Ok(draft.finish(TITLE));
    }
    checks::cluster(&draft)?;
    let change = wanted(&draft, lost)?;
    let is_revivable = |target: &&Target| {
        !target.place.is_learner() && matches!(way(&draft, **target), Way::Stay | Way::Restart | Way::Adopt)
    };
    let (revivable, tally) = (change.voters.iter().filter(is_revivable).count(), draft.tally());
    let of_voters = format!("{revivable} of {}", count(tally.voters, "voter"));
    if rebuild::is_needed_for_equal_keys(&draft)? {
        draft.plan.reasons.push(
            "The members hold different keys, and one that joined again would get only those in the log.".to_owned(),
        );
        rebuild::rebuild(&mut draft, change)?;
    } else if tally.has_quorum() {
        draft = repair(draft, change)?;
    } else if revivable >= tally.quorum() {
        draft
            .plan
            .reasons
            .push(format!("{of_voters} can be started as they are. That is a quorum, so no rebuild is needed."));
        draft = repair(draft, change)?;
    } else if draft.picture.quorum().is_yes() {
        // The quorum rests on members that we cannot see, and a cluster that works is never rebuilt.
        checks::all_up(&draft, &[])?;
    } else {
        draft.plan.reasons.push(format!(
            "Only {of_voters} can run where the member list expects them, and a quorum is {}.",
            tally.quorum()
        ));
        rebuild::rebuild(&mut draft, change)?;
    }
    mend_rest(&mut draft)?;
    if draft.plan.is_empty() {
        checks::all_up(&draft, &[])?;
    } else {
        say_what_comes_next(&mut draft, lost);
    }
    Ok(draft.finish(TITLE))
}

fn say_what_comes_next(draft: &mut Draft, lost: &[String]) {
    let (voters, rebuilds) = (draft.tally().voters, draft.plan.rebuilds());
    let advice = &mut draft.plan.advice;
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

/// A host that lost power between moving its data aside and moving the staged copy in would look empty.
fn finish_swaps(draft: &mut Draft) -> bool {
    let pending = draft.targets().filter(|target| target.node.machine.swap_pending).collect_vec();
    draft.stage_at_once("Finish swapping in the staged data; the rest is planned afterwards");
    for &target in &pending {
        join::halt(draft, target);
        draft.step(target.name(), Action::Swap);
    }
    !pending.is_empty()
}

fn wanted<'a>(draft: &Draft<'a>, lost: &[String]) -> Result<Change<'a>, Refusal> {
    let picture = draft.picture;
    let named: Vec<_> = lost.iter().map(|word| Leaver::lost(draft, word)).try_collect()?;
    let never_started =
        |seat: &&Seat| picture.members.iter().any(|member| Some(member.id) == seat.id && !member.has_started());
    let unclaimed = draft
        .seats
        .iter()
        .filter(|seat| seat.host.is_none() && seat.urls.iter().all(|url| picture.observation.who_hears(url).is_none()))
        .filter(never_started)
        .map(|seat| Leaver::of(draft, seat, false));
    let leavers = named.into_iter().chain(unclaimed).collect_vec();
    leave::check_matched(draft, lost, &leavers)?;
    let leavers =
        leavers.into_iter().filter(|leaver| leaver.seat.is_some()).unique_by(|leaver| leaver.label().to_owned());
    let mut change =
        Change { leavers: leavers.collect(), gone: lost.to_vec(), keeps_trying: true, ..Change::default() };
    for target in draft.targets() {
        let place = target.place;
        let belongs = match place.holds {
            _ if change.leavers.iter().any(|leaver| leaver.label() == target.name()) => false,
            _ if place.is_unasked() => false,
            _ if place.entry.is_some() => true,
            _ if lost.iter().any(|word| word == target.name()) => false,
            _ if gateway::is_wanted(target) || picture.is_retired(place) => false,
            Holds::OtherCluster | Holds::Removed | Holds::Fork | Holds::Damaged => true,
            _ => target.node.has_note(&Note::Joining),
        };
        if belongs {
            change.voters.push(target);
        } else if place.holds == Holds::Duplicate && draft.is_running(target) {
            change.leavers.push(Leaver { seat: None, target: Some(target), retired: false });
        }
    }
    Ok(change)
}

/// Rungs 1 and 2. Where a join is refused, what can be done without it is still done.
fn repair<'a>(draft: Draft<'a>, change: Change<'a>) -> Result<Draft<'a>, Refusal> {
    let mut whole = draft.clone();
    let Err(refusal) = change.clone().carry_out(&mut whole) else { return Ok(whole) };
    let has_quorum = draft.tally().has_quorum();
    let mut gentle = change;
    gentle.voters.retain(|&target| match way(&draft, target) {
        Way::Stay | Way::Restart => checks::startable(target).is_ok(),
        Way::Adopt => !has_quorum && !target.place.is_learner(),
        _ => false,
    });
    let is_urgent = !gentle.leavers.is_empty() || gentle.voters.iter().any(|&target| way(&draft, target) != Way::Stay);
    // A running fork shares the members' IDs, and must not get to vote on their history.
    let is_safe = !draft.targets().any(|target| target.place.holds == Holds::Fork && draft.is_running(target));
    let mut part = draft;
    if !is_urgent || !is_safe || gentle.carry_out(&mut part).is_err() {
        return Err(refusal);
    }
    part.plan.warnings.push(format!("this is not the whole repair, because {refusal}"));
    Ok(part)
}

/// What keeps a cluster unhealthy although every member is in place.
fn mend_rest(draft: &mut Draft) -> Result<(), Refusal> {
    draft.stage_at_once("Mend names");
    prepare::peer_names(draft, &draft.serving())?;
    let is_gone = |member| !draft.seats.iter().any(|seat| seat.id == Some(member));
    let alarms = draft
        .picture
        .alarms()
        .iter()
        .filter(|alarm| alarm.kind == AlarmKind::Corrupt && is_gone(alarm.member))
        .collect_vec();
    draft.stage("Clear what no longer applies");
    if let Some(via) = draft.serving().first() {
        alarms.into_iter().for_each(|alarm| draft.step(via.name(), Action::Disarm(*alarm)));
    }
    // An unfinished restore was refused earlier, unless `--from` gives it up, so these notes are stale.
    draft.targets().for_each(|target| draft.forget(target, |note| matches!(note, Note::Restoring { .. })));
    let unseen = draft.seats.iter().map(Seat::label).filter(|label| draft.target(label).is_none()).collect_vec();
    if !unseen.is_empty() {
        let warning =
            format!("{} cannot be seen, and a member that is merely unreachable is never evicted", list(unseen));
        draft.plan.warnings.push(warning);
    }
    Ok(())
}
