//! The steps around a playbook's task that takes a member out of service, or brings it back.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::draft::{Draft, Target};
use super::{Action, Plan, Refusal, checks, prepare};
use crate::diagnose::{Hint, Holds, Picture, Tally, stake};
use crate::endpoints::Contact;
use crate::observation::Observation;
use crate::service::RunState;

/// What a task does to a member, from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskKind {
    Start,
    Restart,
    Stop,
    Reboot,
    PowerOff,
}

#[derive(Clone, Debug)]
pub struct TaskChange {
    pub host: String,
    /// For a start, the task has already run, and the plan only waits until the member is healthy.
    pub kind: TaskKind,
    pub backs_up: bool,
    /// The members that earlier tasks stopped. One whose stop may be yet to come has the state that it had then, and
    /// counts as down for as long as that process lives.
    pub stopped: BTreeMap<String, Option<RunState>>,
}

/// The step at which the task runs.
#[derive(Clone, Debug)]
pub struct TaskStep {
    pub kind: TaskKind,
    /// Where etcd listens once it has started again.
    pub contact: Contact,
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

    /// Whether etcd runs when the step is over. A reboot ends the plan's logins, so a second plan awaits the member.
    pub fn leaves_running(self) -> bool {
        matches!(self, Self::Start | Self::Restart)
    }
}

/// The number of voters in the host's cluster, if the host holds one of them, with or without quorum.
pub fn voters_with(observation: &Observation, host: &str) -> Option<usize> {
    let picture = Picture::new(observation, &Hint { from: Some(host.to_owned()), ..Hint::default() });
    let place = picture.place(host)?;
    (place.holds == Holds::History && !place.is_learner()).then(|| picture.tally().voters)
}

/// `terms.tried` has the members that did not come back from an earlier task.
pub fn by_task(mut draft: Draft, change: &TaskChange) -> Result<Plan, Refusal> {
    let (host, kind) = (change.host.as_str(), change.kind);
    checks::cluster(&draft)?;
    let target = checks::seen(checks::place(draft.picture, host)?)?;
    if kind != TaskKind::Start {
        check_can_be_spared(&draft, target, change)?;
        if change.backs_up {
            prepare::backup(&mut draft, &[host])?;
        }
    }
    draft.stage(format!("Let the task {} {host}", kind.name()));
    if kind != TaskKind::Start {
        draft.hand_over(target, |other| !change.stopped.contains_key(other));
    }
    draft.step(host, Action::Task(Box::new(TaskStep { kind, contact: Contact::configured(&target.node.service) })));
    if kind == TaskKind::Start || (kind == TaskKind::Restart && draft.tally().has_quorum()) {
        draft.verify(target);
    }
    Ok(draft.finish(format!("{} {host} from a playbook", kind.name())))
}

fn check_can_be_spared(draft: &Draft, target: Target, change: &TaskChange) -> Result<(), Refusal> {
    let host = target.name();
    let rank = stake::rank(draft.picture.observation, host).map_err(|error| Refusal::unchangeable(host, error))?;
    let fallen = draft.down().into_iter().filter(|member| draft.terms.tried.contains(member)).collect_vec();
    if !fallen.is_empty() && !draft.terms.tried.contains(host) {
        return Err(Refusal::Fallen { members: fallen });
    }
    // A running member may go without a quorum only if there is known to be none, and the run's own stops are not why.
    let has_stopped_others = change.stopped.keys().any(|other| other != host && draft.seat(other).is_some());
    if draft.is_running(target) && (rank.is_some() || has_stopped_others) {
        draft.require_quorum()?;
    }
    if !draft.is_serving(target) {
        return Ok(());
    }
    let is_about_to_stop = |other: &Target| {
        other.name() != host && change.stopped.get(other.name()) == Some(&Some(other.node.service.state))
    };
    let stopping = draft.serving().into_iter().filter(is_about_to_stop).map(|other| other.name().to_owned());
    let (stopping, tally) = (stopping.collect_vec(), draft.tally());
    let (voters, up) = (tally.voters, tally.up.saturating_sub(1 + stopping.len()));
    let comes_back = matches!(change.kind, TaskKind::Restart | TaskKind::Reboot);
    match voters {
        _ if (Tally { up, ..tally }).has_quorum() => Ok(()),
        // So small a cluster cannot be restarted without an outage.
        1 => Ok(()),
        2 if comes_back && stopping.is_empty() => Ok(()),
        2 => Err(Refusal::Unchangeable {
            host: host.to_owned(),
            cause: "its cluster has two voters, and there is no quorum without both".to_owned(),
            way_out: Some("add a third member first".to_owned()),
        }),
        _ => {
            let down = [draft.down(), stopping].concat();
            Err(Refusal::WouldLoseQuorum { member: host.to_owned(), voters, up, down })
        }
    }
}
