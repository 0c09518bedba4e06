//! Plans `scale`, and `apply` for a StatefulSet. Members are added before their pods, and removed before them too.

use itertools::Itertools;
use quorate_base::words::{count, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::change::Change;
use super::remove::Removal;
use super::{Action, Plan, PlannedMember, Refusal, checks};
use crate::note::Note;
use crate::statefulset::{Pod, StatefulSet};

pub fn scale(builder: PlanBuilder, replicas: u32) -> Result<Plan, Refusal> {
    let set = statefulset(&builder)?;
    resize(builder, set, replicas, true)
        .map(|builder| builder.finish(format!("scale {} to {}", set.full_name(), count(replicas as usize, "member"))))
}

pub fn apply(builder: PlanBuilder, prune: bool) -> Result<Plan, Refusal> {
    let set = statefulset(&builder)?;
    resize(builder, set, set.replicas, prune).map(|builder| builder.finish("make the membership match the replicas"))
}

fn statefulset<'a>(builder: &PlanBuilder<'a>) -> Result<&'a StatefulSet, Refusal> {
    checks::cluster(builder)?;
    builder.status.statefulset().ok_or_else(|| {
        Refusal::cannot_change("the cluster", "it is no StatefulSet", "use `quorate add` and `quorate remove`")
    })
}

fn resize<'a>(
    mut builder: PlanBuilder<'a>,
    set: &StatefulSet,
    replicas: u32,
    removes: bool,
) -> Result<PlanBuilder<'a>, Refusal> {
    let is_wanted = |name: &str| set.index_of(name).is_some_and(|index| index < replicas);
    let wanted = builder.status.hosts.iter().filter(|host_status| is_wanted(host_status.name()));
    let voters: Vec<_> = wanted.map(checks::inspected).try_collect()?;
    let mut removals = surplus(&builder, set, replicas);
    if !removes && let members @ [_, ..] = removals.iter().filter(|it| it.planned.is_some()).collect_vec().as_slice() {
        builder.plan.warnings.push(format!(
            "the replicas do not include {}; only --prune removes members",
            list(members.iter().map(|removal| removal.label()))
        ));
        removals.clear();
    }
    let is_settled = |pod: &Pod| pod.index < replicas || !pod.exists;
    let has_surplus_pod = !builder.targets().filter_map(|target| target.facts.service.pod()).all(is_settled);
    Change { voters, removals, ..Change::default() }.carry_out(&mut builder)?;

    // Starting a pod raises the replicas to include it.
    let starts = builder.plan.steps().filter(|step| matches!(step.action, Action::Start { .. }));
    let raised = starts.filter_map(|step| Some(set.index_of(&step.host)? + 1)).fold(set.replicas, u32::max);
    let keeps_members = builder.planned_members.iter().any(|planned| is_beyond(planned, set, replicas));
    if !keeps_members && (raised != replicas || has_surplus_pod) {
        builder.stage("Scale the StatefulSet");
        builder.step(&set.full_name(), Action::Scale { replicas });
    }
    Ok(builder)
}

/// A member whose pod and claim have gone is known by the pod's name, which begins the host in its peer URL.
fn is_beyond(planned: &PlannedMember, set: &StatefulSet, replicas: u32) -> bool {
    let in_urls = planned.urls.iter().filter_map(|url| url.host.split('.').next());
    let mut names = planned.host.as_deref().into_iter().chain(in_urls.filter(|_| planned.host.is_none()));
    names.any(|name| set.index_of(name).is_some_and(|index| index >= replicas))
}

/// The members beyond `replicas`, the last first, and the pods there on which a run was cut short.
fn surplus<'a>(builder: &PlanBuilder<'a>, set: &StatefulSet, replicas: u32) -> Vec<Removal<'a>> {
    let has_volumes = |target: &EtcdHost| target.facts.service.pod().is_some_and(|pod| pod.has_volumes());
    let members = builder.planned_members.iter().filter(|planned| is_beyond(planned, set, replicas));
    let members = members.map(|planned| Removal::of(builder, planned, true));
    let members = members.map(|removal| Removal { target: removal.target.filter(has_volumes), ..removal });
    let unfinished = builder.targets().filter(|target| {
        set.index_of(target.name()).is_some_and(|index| index >= replicas)
            && target.host_status.entry.is_none()
            && (target.facts.has_note(&Note::Joining) || target.facts.paused().is_some())
    });
    let unfinished = unfinished.map(|target| Removal { planned: None, target: Some(target), retired: true });
    members.chain(unfinished).sorted_by_key(|removal| set.index_of(removal.label())).rev().collect()
}
