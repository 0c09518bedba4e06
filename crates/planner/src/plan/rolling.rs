//! `restart` and `defrag`: one member at a time, the leader last.

use itertools::Itertools;
use quorate_base::words::bytes;

use super::draft::{Draft, Target};
use super::{Action, Plan, Refusal, certificates, checks, prepare, settings, snapshot};
use crate::api::AlarmKind;
use crate::diagnose::Holds;
use crate::diagnose::setup::quota_of;
use crate::version::Version;

/// The members in the order to take them: one that a cut-short run left stopped, the followers, then the leader.
pub fn order<'a>(draft: &Draft<'a>) -> Result<Vec<Target<'a>>, Refusal> {
    checks::cluster(draft)?;
    let members = draft.targets().filter(|target| target.place.entry.is_some()).collect_vec();
    let paused = members.iter().copied().find(|target| target.node.paused().is_some() && !target.place.serves);
    // Of two voters, the one that runs cannot serve until the other is back.
    let awaits_it = |target: &Target| paused.is_some() && draft.tally().voters == 2 && draft.is_running(*target);
    checks::all_up(draft, &members.iter().copied().filter(awaits_it).chain(paused).collect_vec())?;
    if let Some(unsound) =
        members.iter().find(|target| target.place.holds != Holds::History || target.place.is_learner())
    {
        return Err(Refusal::MembersDown { members: vec![unsound.name().to_owned()] });
    }
    let leader = draft.picture.leader();
    let turn = |target: &Target| (!target.is_among(paused.as_slice()), target.place.member() == leader);
    Ok(members.into_iter().sorted_by_key(turn).collect())
}

/// The version of the process, which a package manager may have left behind that of the binary.
pub fn running(target: Target) -> Version {
    target.node.answer.as_ref().map_or(target.node.service.version, |answer| answer.status.version)
}

/// What a member needs before it is stopped, so that it comes back, and as the member that it was.
pub fn make_ready(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    certificates::in_date(draft, target)?;
    draft.guard(target)?;
    settings::fit_to_host(draft, target)
}

/// A restart must not be an upgrade that skips the gates and the settings.
fn same_series(target: Target) -> Result<(), Refusal> {
    let (from, to) = (running(target), target.node.service.version);
    if from.series() == to.series() {
        return Ok(());
    }
    Err(Refusal::Unchangeable {
        host: target.name().to_owned(),
        cause: format!("it runs etcd {from}, but {} is now {to}", target.node.service.binary),
        way_out: Some("`quorate upgrade FILE` changes the version, and the settings with it".to_owned()),
    })
}

pub fn warn_of_outage(draft: &mut Draft) {
    if draft.tally().voters < 3 {
        draft
            .plan
            .warnings
            .push("with fewer than three voters, the cluster takes no request while one is stopped".to_owned());
    }
}

/// Passes leadership to a member that has had its turn, if there is one.
pub fn hand_over(draft: &mut Draft, target: Target, done: &[Target]) {
    draft.hand_over(target, |host| done.iter().any(|other| other.name() == host));
}

pub fn restart(mut draft: Draft) -> Result<Plan, Refusal> {
    let members = order(&draft)?;
    warn_of_outage(&mut draft);
    for (turn, &target) in members.iter().enumerate() {
        checks::startable(target)?;
        same_series(target)?;
        prepare::backup(&mut draft, &[])?;
        draft.stage(format!("Restart {}", target.name()));
        make_ready(&mut draft, target)?;
        hand_over(&mut draft, target, &members[..turn]);
        draft.stop(target);
        draft.chown(target);
        draft.start(target, false);
        draft.verify(target);
        draft.finish_host(target);
    }
    Ok(draft.finish("restart the members one at a time"))
}

pub fn defragment(mut draft: Draft, compact: bool) -> Result<Plan, Refusal> {
    let members = order(&draft)?;
    checks::all_up(&draft, &[])?;
    let answering = members.iter().find_map(|first| Some((*first, first.node.answer.as_ref()?)));
    let (first, answer) = answering.ok_or_else(|| checks::no_data(draft.picture))?;
    snapshot::require_v3(first, "store to defragment")?;
    if let Some(cause) = answer.alarms.cause() {
        draft.plan.warnings.push(format!("the alarms could not be read, so none is cleared: {cause}"));
    }
    let alarms = draft.picture.alarms().iter().filter(|alarm| alarm.kind == AlarmKind::NoSpace).collect_vec();
    prepare::backup(&mut draft, &[])?;
    let revision = (compact || !alarms.is_empty()).then_some(answer.status.revision);
    if let Some(revision) = revision {
        let size = bytes(answer.status.size);
        let state = if alarms.is_empty() { "takes" } else { "is full at" };
        draft.plan.reasons.push(format!("The store {state} {size}. Compacting drops the values that were overwritten or deleted up to revision {revision}."));
        draft.plan.warn_of_loss(
            "old revisions go, so clients that watch from one must list again; every key keeps its present value"
                .to_owned(),
        );
    }
    for (turn, &target) in members.iter().enumerate() {
        let size =
            target.node.answer.as_ref().map_or(0, |answer| answer.status.size_in_use.unwrap_or(answer.status.size));
        checks::space(target, "a defragmented copy of its store", size)?;
        draft.stage(format!("Defragment {}", target.name()));
        hand_over(&mut draft, target, &members[..turn]);
        if let Some(revision) = revision {
            // Members compact in the background. Asking each again waits until that one has finished.
            draft.step(target.name(), Action::Compact { revision });
        }
        let quota = if alarms.is_empty() { u64::MAX } else { quota_of(&target.node.service) };
        draft.step(target.name(), Action::Defragment { quota });
        draft.verify(target);
    }
    draft.stage("Take writes again");
    alarms.into_iter().for_each(|alarm| draft.step(first.name(), Action::Disarm(*alarm)));
    Ok(draft.finish("defragment the members one at a time"))
}
