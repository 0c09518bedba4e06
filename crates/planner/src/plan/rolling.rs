//! Plans `restart` and `defrag`, which take one member at a time and the leader last.

use itertools::Itertools;
use quorate_base::words::bytes;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, certificates, checks, prepare, settings, snapshot};
use crate::api::AlarmKind;
use crate::diagnose::DataDirState;
use crate::diagnose::configuration::quota_of;
use crate::version::Version;

/// The members in the order to take them: one that an interrupted run left stopped, the followers, then the leader.
pub fn order<'a>(builder: &PlanBuilder<'a>) -> Result<Vec<EtcdHost<'a>>, Refusal> {
    checks::cluster(builder)?;
    let members = builder.targets().filter(|target| target.host_status.entry.is_some()).collect_vec();
    let paused = members.iter().copied().find(|target| target.facts.paused().is_some() && !target.host_status.serves);
    // Of two voters, the one that runs cannot serve until the other is back.
    let awaits_it =
        |target: &EtcdHost| paused.is_some() && builder.quorum_status().voters == 2 && builder.is_running(*target);
    checks::all_up(builder, &members.iter().copied().filter(awaits_it).chain(paused).collect_vec())?;
    if let Some(unsound) = members
        .iter()
        .find(|target| target.host_status.data_dir != DataDirState::Current || target.host_status.is_learner())
    {
        return Err(Refusal::MembersDown { members: vec![unsound.name().to_owned()] });
    }
    let leader = builder.status.leader();
    let turn = |target: &EtcdHost| (!target.is_among(paused.as_slice()), target.host_status.member() == leader);
    Ok(members.into_iter().sorted_by_key(turn).collect())
}

/// The version of the running process. It is older than the binary's if a package was upgraded without a restart.
pub fn running(target: EtcdHost) -> Version {
    target.facts.answer.as_ref().map_or(target.facts.service.version, |answer| answer.status.version)
}

/// Prepares a member to be stopped, so that it can start again as the same member.
pub fn make_ready(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    certificates::in_date(builder, target)?;
    builder.guard(target)?;
    settings::fit_to_host(builder, target)
}

/// A restart must not become an upgrade, since it would skip the upgrade's checks and its changes to the settings.
fn same_series(target: EtcdHost) -> Result<(), Refusal> {
    let (from, to) = (running(target), target.facts.service.version);
    if from.series() == to.series() {
        return Ok(());
    }
    Err(Refusal::Unchangeable {
        host: target.name().to_owned(),
        cause: format!("it runs etcd {from}, but {} is now {to}", target.facts.service.binary),
        advice: Some("`quorate upgrade FILE` changes the version, and the settings with it".to_owned()),
    })
}

pub fn warn_of_outage(builder: &mut PlanBuilder) {
    if builder.quorum_status().voters < 3 {
        builder
            .plan
            .warnings
            .push("with fewer than three voters, the cluster takes no request while one is stopped".to_owned());
    }
}

/// Passes leadership to a member that has had its turn, if there is one.
pub fn move_leader(builder: &mut PlanBuilder, target: EtcdHost, done: &[EtcdHost]) {
    builder.move_leader(target, |host| done.iter().any(|other| other.name() == host));
}

pub fn restart(mut builder: PlanBuilder) -> Result<Plan, Refusal> {
    let members = order(&builder)?;
    warn_of_outage(&mut builder);
    for (turn, &target) in members.iter().enumerate() {
        restart_one(&mut builder, target, &members[..turn])?;
    }
    Ok(builder.finish("restart the members one at a time"))
}

/// `done` has the members that have had their turn.
pub fn restart_one(builder: &mut PlanBuilder, target: EtcdHost, done: &[EtcdHost]) -> Result<(), Refusal> {
    checks::startable(target)?;
    same_series(target)?;
    prepare::backup(builder, &[])?;
    builder.stage(format!("Restart {}", target.name()));
    make_ready(builder, target)?;
    move_leader(builder, target, done);
    builder.stop(target);
    builder.chown(target);
    builder.start(target, false);
    builder.verify(target);
    builder.finish_host(target);
    Ok(())
}

pub fn defragment(mut builder: PlanBuilder, compact: bool) -> Result<Plan, Refusal> {
    let members = order(&builder)?;
    checks::all_up(&builder, &[])?;
    let answering = members.iter().find_map(|first| Some((*first, first.facts.answer.as_ref()?)));
    let (first, answer) = answering.ok_or_else(|| checks::no_data(builder.status))?;
    snapshot::require_v3(first, "store to defragment")?;
    if let Some(cause) = answer.alarms.cause() {
        builder.plan.warnings.push(format!("the alarms could not be read, so none is cleared: {cause}"));
    }
    let alarms = builder.status.alarms().iter().filter(|alarm| alarm.kind == AlarmKind::NoSpace).collect_vec();
    prepare::backup(&mut builder, &[])?;
    let revision = (compact || !alarms.is_empty()).then_some(answer.status.revision);
    if let Some(revision) = revision {
        let size = bytes(answer.status.size);
        let state = if alarms.is_empty() { "takes" } else { "is full at" };
        builder.plan.reasons.push(format!("The store {state} {size}. Compacting drops the values that were overwritten or deleted up to revision {revision}."));
        builder.plan.warn_of_loss(
            "old revisions go, so clients that watch from one must list again; every key keeps its present value"
                .to_owned(),
        );
    }
    for (turn, &target) in members.iter().enumerate() {
        let size =
            target.facts.answer.as_ref().map_or(0, |answer| answer.status.size_in_use.unwrap_or(answer.status.size));
        checks::space(target, "a defragmented copy of its store", size)?;
        builder.stage(format!("Defragment {}", target.name()));
        move_leader(&mut builder, target, &members[..turn]);
        if let Some(revision) = revision {
            // Members compact in the background. Asking each again waits until that one has finished.
            builder.step(target.name(), Action::Compact { revision });
        }
        let quota = if alarms.is_empty() { u64::MAX } else { quota_of(&target.facts.service) };
        builder.step(target.name(), Action::Defragment { quota });
        builder.verify(target);
    }
    builder.stage("Clear the NOSPACE alarms");
    alarms.into_iter().for_each(|alarm| builder.step(first.name(), Action::Disarm(*alarm)));
    Ok(builder.finish("defragment the members one at a time"))
}
