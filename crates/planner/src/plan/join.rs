//! The steps that bring one host into the cluster, and back out if it does not come up.

use super::draft::{Draft, Target};
use super::{Action, Expected, Refusal, force, settings};
use crate::diagnose::Holds;
use crate::diagnose::foreign::keys_of;
use crate::note::Note;
use crate::service::{FileEdit, RunState};

/// Stops a host that takes no part in the quorum, even between two of its service manager's retries.
pub fn halt(draft: &mut Draft, target: Target) {
    let is_retrying = target.node.service.state == RunState::Restarting
        && !draft.has_step(target.name(), |action| matches!(action, Action::Stop { .. }));
    if !draft.is_serving(target) && (draft.is_running(target) || is_retrying) {
        draft.stop(target);
    }
}

pub fn set_aside(draft: &mut Draft, target: Target) {
    if !target.node.machine.has_leftovers {
        return;
    }
    let is_stranger = matches!(target.place.holds, Holds::OtherCluster | Holds::Fork | Holds::Removed);
    let may_take_writes =
        is_stranger && target.node.service.state.is_up() && !target.place.serves && !draft.terms.discard_foreign_data;
    let keys = keys_of(draft.picture, target.place).filter(|_| may_take_writes).map(|keys| keys.clone().into());
    draft.step(target.name(), Action::SetAside(Expected::Disk { identity: target.node.identity(), keys }));
}

/// Joins a stopped host as a new member, or under the unstarted entry that it already has.
pub fn join(draft: &mut Draft, target: Target, keeps_trying: bool) -> Result<(), Refusal> {
    let is_adopted = draft.seat(target.name()).is_some();
    draft.stage(format!("Join {}", target.name()));
    set_aside(draft, target);
    draft.chown(target);
    // A rollback sets aside what the join wrote, so it must not begin before the old data is out of the way.
    draft.stage("");
    if is_adopted {
        draft.allow_fallback();
    } else {
        add(draft, target)?;
    }
    let edits = render(draft, target)?;
    draft.start(target, true);
    roll_back(draft, target, &edits, keeps_trying)?;
    conclude(draft, target)
}

/// Finishes the join of a host that holds its member's log, and is still a learner or has not announced itself.
/// It has no rollback, since this run did not make the entry or the data.
pub fn resume(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    draft.stage(format!("Finish joining {}", target.name()));
    draft.allow_fallback();
    if !draft.is_running(target) {
        draft.chown(target);
        draft.start(target, false);
    }
    conclude(draft, target)
}

fn add(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    if let Some(learner) = draft.seats.iter().find(|seat| seat.is_learner) {
        return Err(Refusal::LearnerInTheWay { member: learner.label().to_owned() });
    }
    let as_learner = draft.picture.versions().all(|version| version.has_learners());
    if !as_learner && draft.tally().voters == 1 {
        draft.plan.warnings.push(format!(
            "etcd before 3.4 has no learners, so there is no quorum from adding {} until it starts; if it does not, the rollback is a rebuild",
            target.name()
        ));
    }
    draft.step(target.name(), Action::Add { urls: target.place.urls.clone(), as_learner });
    Ok(())
}

pub fn render(draft: &mut Draft, target: Target) -> Result<Vec<FileEdit>, Refusal> {
    if let Some(seat) = draft.seats.iter_mut().find(|seat| seat.label() == target.name()) {
        seat.name = target.member_name();
    }
    let changes = settings::for_start(draft, target, "existing");
    let edits = draft.change(target, |service| service.configure(&changes))?;
    draft.step(target.name(), Action::Render { initial_cluster: draft.initial_cluster(), edits: edits.clone() });
    Ok(edits)
}

fn conclude(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    draft.verify(target);
    // The host is a voter now, so a failure of what is left is no reason to take it out again.
    draft.stage("");
    draft.guard(target)?;
    draft.forget(target, |note| matches!(note, Note::Restoring { .. }));
    draft.finish_host(target);
    Ok(())
}

fn roll_back(draft: &mut Draft, target: Target, edits: &[FileEdit], keeps_trying: bool) -> Result<(), Refusal> {
    let others: Vec<_> = draft.serving().into_iter().filter(|other| other.name() != target.name()).collect();
    let voters = draft.tally().voters;
    let votes = draft.seat(target.name()).is_some_and(|seat| !seat.is_learner);
    draft.rollback(|draft| {
        match others.as_slice() {
            [first] if votes && voters == 2 => force::without(draft, *first, target)?,
            // With no quorum to remove the entry, it stays for a later run to adopt.
            _ if votes && others.len() <= voters / 2 => return Ok(()),
            _ => {
                draft.step(target.name(), Action::Withdraw { urls: target.place.urls.clone() });
                draft.stop(target);
            }
        }
        draft.step(target.name(), Action::SetAside(Expected::Anything));
        draft.undo(target, edits);
        draft.guard_early(target)?;
        if !keeps_trying {
            draft.forget(target, |note| *note == Note::Joining);
        }
        Ok(())
    })
}
