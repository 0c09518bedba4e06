//! Decides what to undo after a failure: only what this run did, and only on evidence.

use std::collections::BTreeSet;

use crate::diagnose::{ClusterStatus, SourceChoice};
use crate::observation::Observation;
use crate::plan::{Action, Stage, Step};

/// The decision on how to roll back a failed stage.
pub enum Undo<'a> {
    Steps(Vec<&'a Step>),
    /// A rollback would be unsafe, for this reason.
    Unsafe(&'static str),
}

fn is_add(step: &Step) -> bool {
    matches!(step.action, Action::Add { .. })
}

fn rebuilds(stage: &Stage) -> bool {
    stage.rollback.iter().any(|step| matches!(step.action, Action::Rebuild(_)))
}

/// Whether the cluster must be observed again before the rollback. A `member add` that failed may still have been
/// applied, and a rebuild needs evidence that the quorum is gone.
pub fn needs_observation(stage: &Stage, ran: &[Step], failed: &[&Step]) -> bool {
    ran.iter().any(is_add) && (rebuilds(stage) || failed.iter().any(|step| is_add(step)))
}

/// Picks the rollback steps to run. `ran` has the steps of this stage that passed their check, and `now` is given if
/// [`needs_observation`] asked for it.
pub fn choose<'a>(stage: &'a Stage, ran: &[Step], stopped: &BTreeSet<String>, now: Option<&Observation>) -> Undo<'a> {
    let only_notes =
        || Undo::Steps(stage.rollback.iter().filter(|step| matches!(step.action, Action::DropNotes(_))).collect());
    if let Some(add @ Step { action: Action::Add { urls, .. }, .. }) = stage.steps.iter().find(|step| is_add(step)) {
        if !ran.iter().any(is_add) {
            return only_notes();
        }
        if let Some(now) = now {
            let voter =
                add.planned_members.iter().filter(|planned| planned.is_up).find_map(|planned| planned.host.clone());
            let status = ClusterStatus::new(now, &SourceChoice { from: voter, new_members: Vec::new() });
            if status.authoritative.is_none() || status.quorum().cause().is_some() {
                return Undo::Unsafe("the members could not be asked for the cluster's state");
            }
            if status.members.iter().all(|member| member.peer_urls != *urls) {
                return only_notes();
            }
            if rebuilds(stage) && status.quorum().is_yes() {
                return Undo::Unsafe("the cluster has a quorum with its new member, and the rollback is a rebuild");
            }
        }
    }
    let mut stopped = stopped.clone();
    let mut skipped_starts = BTreeSet::new();
    let steps = stage.rollback.iter().filter(|undo| match undo.action {
        Action::Start { .. } if !stopped.contains(&undo.host) => !skipped_starts.insert(&undo.host),
        Action::Verify { .. } | Action::VerifyGateway | Action::Finish { .. } => !skipped_starts.contains(&undo.host),
        _ if is_for_a_step_that_did_not_run(undo, stage, ran) => false,
        Action::Stop { .. } => {
            stopped.insert(undo.host.clone());
            true
        }
        _ => true,
    });
    Undo::Steps(steps.collect())
}

fn is_for_a_step_that_did_not_run(undo: &Step, stage: &Stage, ran: &[Step]) -> bool {
    let is_undone = |step: &Step| {
        step.host == undo.host
            && matches!(
                (&undo.action, &step.action),
                (Action::MemberRemoveByUrl { .. }, Action::Add { .. } | Action::Start { .. })
                    | (Action::Stop { .. } | Action::MoveDataAside(_), Action::Start { .. })
                    | (Action::Edit { .. }, Action::Edit { .. } | Action::Render { .. })
                    | (Action::Switch { .. }, Action::Switch { .. })
                    | (Action::Update { .. }, Action::Update { .. })
                    | (Action::RestoreFiles, Action::Renew(_) | Action::TrustCa { .. } | Action::DropOldCa { .. })
            )
    };
    stage.steps.iter().any(is_undone) && !ran.iter().any(is_undone)
}

/// Steps that start the members which this run stopped, unless it has since removed them or moved their data.
pub fn restarts(ran: &[Step], stopped: &BTreeSet<String>) -> Vec<Step> {
    let restart = |host: &String| {
        let stop = ran.iter().rposition(|step| step.host == *host && matches!(step.action, Action::Stop { .. }))?;
        let Action::Stop { dependents, may_resume: true, .. } = &ran[stop].action else { return None };
        let forbids = |step: &Step| match step.action {
            // After a swap, old data on any other host could form a second cluster.
            Action::Swap => true,
            Action::Remove { .. } | Action::MoveDataAside(_) => step.host == *host,
            _ => false,
        };
        let action = Action::Resume { dependents: dependents.clone() };
        (!ran[stop..].iter().any(forbids)).then(|| Step { action, needs_precondition: false, ..ran[stop].clone() })
    };
    stopped.iter().filter_map(restart).collect()
}
