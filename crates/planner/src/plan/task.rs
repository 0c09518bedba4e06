//! The steps around a playbook's task that takes a member out of service, or brings it back.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, checks, prepare};
use crate::diagnose::{ClusterStatus, DataDirState, QuorumStatus, SourceChoice, restart_safety};
use crate::endpoints::Endpoints;
use crate::observation::Observation;
use crate::service::RunState;

/// What a task does to a member, from the least to the most disruptive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskKind {
    Start,
    Restart,
    Stop,
    Reboot,
    PowerOff,
}

/// A playbook's task that starts or stops etcd on a host, or takes the host down.
#[derive(Clone, Debug)]
pub struct TaskChange {
    pub host: String,
    /// For a start, the task has already run, and the plan only waits until the member is healthy.
    pub kind: TaskKind,
    pub backs_up: bool,
    /// The members that earlier tasks stopped. If a stop may not have taken effect yet, the value is the member's state
    /// at the time, and it counts as down for as long as that process runs.
    pub stopped: BTreeMap<String, Option<RunState>>,
}

/// The step at which the task runs.
#[derive(Clone, Debug)]
pub struct TaskStep {
    pub kind: TaskKind,
    /// Where etcd listens once it has started again.
    pub endpoints: Endpoints,
}

impl TaskKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Restart => "restart",
            Self::Stop => "stop",
            Self::Reboot => "reboot",
            Self::PowerOff => "power off",
        }
    }

    /// Whether etcd runs when the step is over. A reboot closes the plan's connections, so a second plan waits for the
    /// member.
    pub fn leaves_running(self) -> bool {
        matches!(self, Self::Start | Self::Restart)
    }
}

/// The number of voters in the host's cluster, if the host holds one of them, with or without quorum.
pub fn voters_with(observation: &Observation, host: &str) -> Option<usize> {
    let status =
        ClusterStatus::new(observation, &SourceChoice { from: Some(host.to_owned()), ..SourceChoice::default() });
    let host_status = status.host(host)?;
    (host_status.data_dir == DataDirState::Current && !host_status.is_learner()).then(|| status.quorum_status().voters)
}

/// Plans around the task. [`PlanOptions::tried`](super::PlanOptions::tried) has the members that did not come back from
/// an earlier task.
pub fn by_task(mut builder: PlanBuilder, change: &TaskChange) -> Result<Plan, Refusal> {
    let (host, kind) = (change.host.as_str(), change.kind);
    checks::cluster(&builder)?;
    let target = checks::inspected(checks::host_status(builder.status, host)?)?;
    if kind != TaskKind::Start {
        check_can_stop(&builder, target, change)?;
        if change.backs_up {
            prepare::backup(&mut builder, &[host])?;
        }
    }
    builder.stage(format!("Let the task {} {host}", kind.name()));
    if kind != TaskKind::Start {
        builder.move_leader(target, |other| !change.stopped.contains_key(other));
    }
    builder.step(
        host,
        Action::RestartByTask(Box::new(TaskStep { kind, endpoints: Endpoints::configured(&target.facts.service) })),
    );
    if kind == TaskKind::Start || (kind == TaskKind::Restart && builder.quorum_status().has_quorum()) {
        builder.verify(target);
    }
    Ok(builder.finish(format!("{} {host} from a playbook", kind.name())))
}

fn check_can_stop(builder: &PlanBuilder, target: EtcdHost, change: &TaskChange) -> Result<(), Refusal> {
    let host = target.name();
    let order = restart_safety::restart_order(builder.status.observation, host)
        .map_err(|error| Refusal::unchangeable(host, error))?;
    let fallen = builder.down().into_iter().filter(|member| builder.plan_options.tried.contains(member)).collect_vec();
    if !fallen.is_empty() && !builder.plan_options.tried.contains(host) {
        return Err(Refusal::Fallen { members: fallen });
    }
    // Without a quorum, a running member may be stopped only if the quorum is known to be lost, and not because of this
    // run's own stops.
    let has_stopped_others =
        change.stopped.keys().any(|other| other != host && builder.planned_member(other).is_some());
    if builder.is_running(target) && (order.is_some() || has_stopped_others) {
        builder.require_quorum()?;
    }
    if !builder.is_serving(target) {
        return Ok(());
    }
    let is_about_to_stop = |other: &EtcdHost| {
        other.name() != host && change.stopped.get(other.name()) == Some(&Some(other.facts.service.state))
    };
    let stopping = builder.serving().into_iter().filter(is_about_to_stop).map(|other| other.name().to_owned());
    let (stopping, quorum_status) = (stopping.collect_vec(), builder.quorum_status());
    let (voters, up) = (quorum_status.voters, quorum_status.up.saturating_sub(1 + stopping.len()));
    let comes_back = matches!(change.kind, TaskKind::Restart | TaskKind::Reboot);
    match voters {
        _ if (QuorumStatus { up, ..quorum_status }).has_quorum() => Ok(()),
        // So small a cluster cannot be restarted without an outage.
        1 => Ok(()),
        2 if comes_back && stopping.is_empty() => Ok(()),
        2 => Err(Refusal::two_voters(host)),
        _ => {
            let down = [builder.down(), stopping].concat();
            Err(Refusal::WouldLoseQuorum { member: host.to_owned(), voters, up, down })
        }
    }
}
