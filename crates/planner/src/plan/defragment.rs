//! Plans `defrag`, which takes one member at a time and the leader last.

use itertools::Itertools;
use quorate_base::words::{bytes, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{move_leader, order};
use super::{Action, Plan, Refusal, checks, prepare, snapshot};
use crate::api::AlarmKind;
use crate::diagnose::configuration::quota_of;

/// With a `threshold`, only members with at least that percentage of their store unused are taken.
pub fn defragment(mut builder: PlanBuilder, compact: bool, threshold: Option<u8>) -> Result<Plan, Refusal> {
    let mut members = order(&builder)?;
    checks::all_up(&builder, &[])?;
    let answering = members.iter().find_map(|first| Some((*first, first.facts.answer.as_ref()?)));
    let (first, answer) = answering.ok_or_else(|| checks::no_data(builder.status))?;
    snapshot::require_v3(first, "store to defragment")?;
    if let Some(cause) = answer.alarms.cause() {
        builder.plan.warnings.push(format!("the alarms could not be read, so none is cleared: {cause}"));
    }
    let alarms = builder.status.alarms().iter().filter(|alarm| alarm.kind == AlarmKind::NoSpace).collect_vec();
    if let Some(threshold) = threshold.filter(|_| alarms.is_empty())
        && let left @ [_, ..] = members.extract_if(.., |target| !is_over(*target, threshold)).collect_vec().as_slice()
    {
        let hosts = list(left.iter().map(EtcdHost::name));
        builder.plan.reasons.push(format!("Less than {threshold}% of the store is unused on {hosts}."));
    }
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

/// A version that does not report how much is in use counts as over any threshold.
fn is_over(target: EtcdHost, threshold: u8) -> bool {
    let Some(status) = target.facts.answer.as_ref().map(|answer| &answer.status) else { return true };
    let unused = status.size.saturating_sub(status.size_in_use.unwrap_or(0));
    u128::from(unused) * 100 >= u128::from(status.size) * u128::from(threshold)
}
