//! Plans `snapshot schedule`, which installs a systemd timer on each member or removes it.

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, checks, snapshot};
use crate::observation::Schedule;

/// The step that writes the timer and its script.
#[derive(Clone, Debug)]
pub struct Timer {
    pub schedule: Schedule,
    pub etcdctl: String,
    /// For a member in a container, the shell functions that run a program from its image.
    pub runtime: Option<String>,
    /// Whether the timer is there already, and only its script has to follow a change to the member.
    pub is_refresh: bool,
}

pub fn schedule(mut builder: PlanBuilder, schedule: Schedule) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    builder.require_quorum()?;
    let voters: Vec<_> = builder.serving().into_iter().filter(|target| !target.host_status.is_learner()).collect();
    // One at a time, since each saves a first snapshot.
    builder.stage("Install the timers");
    for &target in &voters {
        snapshot::require_v3(target, "snapshots")?;
        install(&mut builder, target, schedule, false);
    }
    for member in builder.down() {
        builder.plan.warnings.push(format!("{member} is down or out of reach; run this again once it is back"));
    }
    if voters.iter().any(|target| target.facts.service.serves_v2()) {
        let warning = "these snapshots hold no v2 keys; `quorate snapshot save` saves those too";
        builder.plan.warnings.push(warning.to_owned());
    }
    if voters.iter().any(|target| target.facts.answer.as_ref().is_some_and(|answer| answer.auth_enabled.is_yes())) {
        let warning = "if etcd_auth_password is set, each host stores it in a script that only root can read";
        builder.plan.warnings.push(warning.to_owned());
    }
    builder
        .plan
        .advice
        .push("the snapshots stay on the members; `quorate snapshot save` takes one elsewhere".to_owned());
    Ok(builder.finish(format!("save a snapshot on each member every {:#}, keeping {}", schedule.every, schedule.keep)))
}

pub fn unschedule(mut builder: PlanBuilder) -> Result<Plan, Refusal> {
    remove_timers(&mut builder);
    for host in builder.status.hosts.iter().filter(|host_status| host_status.host.access_error().is_some()) {
        builder.plan.warnings.push(format!("{} could not be read; run this again once it is back", host.name()));
    }
    Ok(builder.finish("remove the snapshot timers, keeping their snapshots"))
}

pub fn remove_timers(builder: &mut PlanBuilder) {
    builder.stage_at_once("Remove the timers");
    for target in builder.targets().filter(|target| target.facts.system.schedule.is_some()) {
        builder.step(target.name(), Action::RemoveTimer);
    }
}

/// The script names the member's URL, certificates and image, so it is written again when one of those changes.
pub fn refresh(builder: &mut PlanBuilder, target: EtcdHost) {
    if let Some((schedule, _)) = target.facts.system.schedule {
        install(builder, target, schedule, true);
    }
}

fn install(builder: &mut PlanBuilder, target: EtcdHost, schedule: Schedule, is_refresh: bool) {
    let service = builder.service(target);
    let runtime = service.image().map(|_| service.runtime_script().finish());
    let timer = Timer { schedule, etcdctl: service.program("etcdctl"), runtime, is_refresh };
    builder.step(target.name(), Action::InstallTimer(Box::new(timer)));
}
