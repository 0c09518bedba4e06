//! The steps that join one host to the cluster, and roll the join back if etcd does not come up.

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Expected, Refusal, force_new_cluster, settings};
use crate::diagnose::DataDirState;
use crate::diagnose::foreign::keys_of;
use crate::note::Note;
use crate::service::{FileEdit, RunState};
use crate::statefulset::Pod;

/// Stops etcd on a host that takes no part in the quorum, even if its service manager is between two restarts.
pub fn stop_unless_serving(builder: &mut PlanBuilder, target: EtcdHost) {
    let is_retrying = target.facts.service.state == RunState::Restarting
        && !builder.has_step(target.name(), |action| matches!(action, Action::Stop { .. }));
    if !builder.is_serving(target) && (builder.is_running(target) || is_retrying) {
        builder.stop(target);
    }
}

pub fn set_aside(builder: &mut PlanBuilder, target: EtcdHost) {
    if !target.facts.system.has_leftovers {
        return;
    }
    let is_foreign = matches!(
        target.host_status.data_dir,
        DataDirState::OtherCluster | DataDirState::Diverged | DataDirState::Removed
    );
    let may_take_writes = is_foreign
        && target.facts.service.state.is_up()
        && !target.host_status.serves
        && !builder.plan_options.discard_foreign_data;
    let keys = keys_of(builder.status, target.host_status).filter(|_| may_take_writes).map(|keys| keys.clone().into());
    builder.step(target.name(), Action::MoveDataAside(Expected::Disk { identity: target.facts.identity(), keys }));
}

/// Joins a stopped host as a new member, or under the unstarted entry that it already has.
pub fn join(builder: &mut PlanBuilder, target: EtcdHost, keeps_join_note: bool) -> Result<(), Refusal> {
    let is_adopted = builder.planned_member(target.name()).is_some();
    builder.stage(format!("Join {}", target.name()));
    set_aside(builder, target);
    builder.chown(target);
    // The rollback moves aside whatever is in the data directory, so its stage starts after the old data has been
    // moved.
    builder.stage("");
    if is_adopted {
        builder.allow_fallback();
    } else {
        add(builder, target)?;
    }
    let mut edits = render(builder, target)?;
    builder.start(target, true);
    edits.extend(guard_before_it_votes(builder, target)?);
    roll_back(builder, target, &edits, keeps_join_note)?;
    conclude(builder, target)
}

/// Finishes the join of a host that holds its member's log, and is still a learner or has not announced itself.
/// It has no rollback, since this run did not make the entry or the data.
pub fn resume(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    builder.stage(format!("Finish joining {}", target.name()));
    builder.allow_fallback();
    if !builder.is_running(target) {
        builder.chown(target);
        builder.start(target, false);
    }
    guard_before_it_votes(builder, target)?;
    conclude(builder, target)
}

/// Where installing the guard restarts etcd, does so while the new member is a learner.
fn guard_before_it_votes(builder: &mut PlanBuilder, target: EtcdHost) -> Result<Vec<FileEdit>, Refusal> {
    let is_learner = builder.planned_member(target.name()).is_some_and(|planned| planned.is_learner);
    if !is_learner || !target.facts.service.restarts_on_edit() {
        return Ok(Vec::new());
    }
    let edits = builder.guard_edits(target)?;
    if builder.needs_restart(target) {
        builder.step(target.name(), Action::CatchUp);
        builder.stop(target);
        builder.start(target, false);
    }
    Ok(edits)
}

fn add(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    if let Some(learner) = builder.planned_members.iter().find(|planned| planned.is_learner) {
        return Err(Refusal::LearnerInTheWay { member: learner.label().to_owned() });
    }
    let as_learner = builder.status.versions().all(|version| version.has_learners());
    if !as_learner && builder.quorum_status().voters == 1 {
        builder.plan.warnings.push(format!(
            "etcd before 3.4 has no learners, so there is no quorum from adding {} until it starts; if it does not, the rollback is a rebuild",
            target.name()
        ));
    }
    builder.step(target.name(), Action::Add { urls: target.host_status.urls.clone(), as_learner });
    Ok(())
}

pub fn render(builder: &mut PlanBuilder, target: EtcdHost) -> Result<Vec<FileEdit>, Refusal> {
    if let Some(planned) = builder.planned_members.iter_mut().find(|planned| planned.label() == target.name()) {
        planned.name = target.member_name();
    }
    let changes = settings::for_start(builder, target, "existing");
    let edits = builder.change(target, |service| service.configure(&changes))?;
    builder.step(target.name(), Action::Render { initial_cluster: builder.initial_cluster(), edits: edits.clone() });
    Ok(edits)
}

fn conclude(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    builder.verify(target);
    // The host is a voter now, so a failure of what is left is no reason to take it out again.
    builder.stage("");
    builder.guard(target)?;
    builder.drop_notes(target, |note| matches!(note, Note::Restoring { .. }));
    builder.finish_host(target);
    Ok(())
}

fn roll_back(
    builder: &mut PlanBuilder,
    target: EtcdHost,
    edits: &[FileEdit],
    keeps_join_note: bool,
) -> Result<(), Refusal> {
    let others: Vec<_> = builder.serving().into_iter().filter(|other| other.name() != target.name()).collect();
    let voters = builder.quorum_status().voters;
    let votes = builder.planned_member(target.name()).is_some_and(|planned| !planned.is_learner);
    builder.rollback(|builder| {
        match others.as_slice() {
            [first] if votes && voters == 2 => force_new_cluster::roll_back_second_voter(builder, *first, target)?,
            // With no quorum to remove the entry, it stays for a later run to adopt.
            _ if votes && others.len() <= voters / 2 => return Ok(()),
            _ => {
                builder.step(target.name(), Action::MemberRemoveByUrl { urls: target.host_status.urls.clone() });
                builder.stop(target);
            }
        }
        builder.step(target.name(), Action::MoveDataAside(Expected::Anything));
        builder.undo(target, edits);
        builder.guard_early(target)?;
        if !keeps_join_note {
            builder.drop_notes(target, |note| *note == Note::Joining);
            let is_last = |pod: &Pod| {
                let hosts = builder.planned_members.iter().filter_map(|planned| planned.host.as_deref());
                hosts.filter_map(|host| pod.set.index_of(host)).all(|index| index <= pod.index)
            };
            if let Some(pod) = target.facts.service.pod().filter(|pod| pod.is_scaled_away() && is_last(pod)) {
                builder.step(&pod.set.full_name(), Action::Scale { replicas: pod.index });
            }
        }
        Ok(())
    })
}
