//! Plans `fix-start-script`, which installs the guard on each host, or removes it.

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, roll};
use super::{Plan, Refusal, checks};
use crate::diagnose::DataDirState;
use crate::note::Note;
use crate::service::Service;

pub fn fix_start_script(mut builder: PlanBuilder, undo: bool) -> Result<Plan, Refusal> {
    builder.stage_at_once(if undo { "Remove the guard" } else { "Fix the start scripts and install the guard" });
    for host_status in &builder.status.hosts {
        match checks::inspected(host_status) {
            Ok(target) if !target.facts.service.is_installed() => {}
            Ok(target) if undo => unguard(&mut builder, target)?,
            Ok(target)
                if host_status.entry.is_some()
                    || host_status.data_dir != DataDirState::Nothing
                    || target.facts.service.picks_cluster_state().is_some() =>
            {
                checks::manageable(target)?;
                builder.drop_notes(target, |note| *note == Note::Unguarded);
                builder.guard(target)?;
            }
            Err(refusal @ Refusal::Unreadable { .. }) => return Err(refusal),
            Err(refusal @ Refusal::Unseen { .. }) => {
                builder.plan.warnings.push(format!("{refusal}; run this again once it is back"))
            }
            _ => {}
        }
    }
    if !undo {
        restart_for_the_guard(&mut builder)?;
    }
    Ok(builder.finish(if undo {
        "let etcd start on an empty data directory again"
    } else {
        "keep hosts that have lost their data from bootstrapping a cluster"
    }))
}

pub fn unguard(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    if target.facts.service.clone().unguard().is_ok_and(|edits| !edits.is_empty()) {
        builder.write_notes(target, [Note::Unguarded]);
    }
    builder.edit(target, "remove the guard", Service::unguard).map(drop)
}

/// A static pod takes its guard only with a restart. One that an interrupted run left stopped is started again.
fn restart_for_the_guard(builder: &mut PlanBuilder) -> Result<(), Refusal> {
    let is_due = |builder: &PlanBuilder, target: EtcdHost| {
        let was_interrupted = target.facts.service.restarts_on_edit() && target.facts.paused().is_some();
        target.host_status.entry.is_some() && (builder.needs_restart(target) || was_interrupted)
    };
    if !builder.targets().any(|target| is_due(builder, target)) {
        return Ok(());
    }
    let mut members = roll::order(builder)?;
    members.retain(|&target| is_due(builder, target));
    roll(builder, Pass::new("Restart"), &members, |_| true, |_, _| Ok(MemberChange::default()))
}
