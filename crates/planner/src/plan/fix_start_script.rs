//! Plans `fix-start-script`, which installs the guard on each host, or removes it.

use super::builder::PlanBuilder;
use super::{Plan, Refusal, checks};
use crate::diagnose::DataDirState;
use crate::service::Service;

pub fn fix_start_script(mut builder: PlanBuilder, undo: bool) -> Result<Plan, Refusal> {
    builder.stage_at_once(if undo { "Remove the guard" } else { "Fix the start scripts and install the guard" });
    for host_status in &builder.status.hosts {
        match checks::inspected(host_status) {
            Ok(target) if undo => drop(builder.edit(target, "remove the guard", Service::unguard)?),
            Ok(target)
                if host_status.entry.is_some()
                    || host_status.data_dir != DataDirState::Nothing
                    || target.facts.service.picks_cluster_state().is_some() =>
            {
                checks::manageable(target)?;
                builder.guard(target)?;
            }
            Err(refusal @ Refusal::Unreadable { .. }) => return Err(refusal),
            Err(refusal @ Refusal::Unseen { .. }) => {
                builder.plan.warnings.push(format!("{refusal}; run this again once it is back"))
            }
            _ => {}
        }
    }
    Ok(builder.finish(if undo {
        "let etcd start on an empty data directory again"
    } else {
        "keep hosts that have lost their data from bootstrapping a cluster"
    }))
}
