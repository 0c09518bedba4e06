//! What any plan needs if the hosts are a StatefulSet's pods: refusals, claims, and what the operator should know.

use itertools::Itertools;
use quorate_base::words::list;

use super::{Action, Intent, Plan, Refusal, Stage, Step};
use crate::diagnose::ClusterStatus;
use crate::statefulset::{Owner, StatefulSet};

/// Refuses the commands that work on a host's own files, which a pod gets from its template, image and Secrets.
pub fn check(status: &ClusterStatus, intent: &Intent) -> Result<(), Refusal> {
    let Some(set) = status.statefulset() else { return Ok(()) };
    let is_replica = |name: &String| set.index_of(name).is_some_and(|index| index < set.replicas);
    let hint = match intent {
        Intent::Recover { .. } | Intent::Restore { .. } | Intent::Scale { .. } | Intent::Apply { .. } => return Ok(()),
        Intent::Save { .. } | Intent::Defragment { .. } | Intent::MoveLeader { .. } | Intent::Restart { .. } => {
            return Ok(());
        }
        Intent::Add { hosts, role: None } if hosts.iter().all(is_replica) => return Ok(()),
        Intent::Remove { members } if members.iter().all(|name| status.host(name).is_none()) => return Ok(()),
        Intent::Add { .. } | Intent::Remove { .. } => "`quorate scale N` adds and removes the last pods",
        Intent::Replace { .. } => "delete that pod's claim and the pod, then run `quorate recover-cluster`",
        Intent::Bootstrap { .. } => "the StatefulSet starts a new cluster by itself",
        Intent::Schedule(_) => "run `quorate snapshot save` from a CronJob",
        Intent::Renew { .. } | Intent::RotateCa { .. } | Intent::EnableTls { .. } => {
            "change the Secrets, and then run `quorate restart`"
        }
        Intent::Configure { .. } | Intent::Upgrade(..) | Intent::FixStartScript { .. } => {
            "change the template where it is deployed from"
        }
        Intent::Clean(_) => "delete what you no longer need from a pod that mounts the claim",
        Intent::Reboot { .. } | Intent::SyncDiscovery { .. } | Intent::ByTask(_) => "it is for hosts in an inventory",
    };
    Err(Refusal::cannot_change(&set.full_name(), "this command does not work on a StatefulSet's pods", hint))
}

pub fn complete(status: &ClusterStatus, plan: &mut Plan, intent: &Intent) -> Result<(), Refusal> {
    let Some(set) = status.statefulset().filter(|_| !plan.is_empty()) else { return Ok(()) };
    check_volumes(status, plan, intent)?;
    for step in plan.steps() {
        let refusal = |error| Refusal::unchangeable(&step.host, error);
        match &step.action {
            Action::Add { .. } | Action::Remove { .. } => set.check_owner().map_err(refusal)?,
            // The pod to be deleted may be one that could not be read, and all share the template.
            Action::Stop { .. } | Action::Start { .. } | Action::Scale { .. } => {
                let own = status.inspected().max_by_key(|(host_status, _)| host_status.name() == step.host);
                own.map_or(Ok(()), |(_, facts)| facts.service.check_managed()).map_err(refusal)?;
            }
            Action::IssueCertificate(issue) => {
                let cause = format!("it lacks {}", issue.files.certificate.as_deref().unwrap_or_default());
                return Err(Refusal::cannot_change(&step.host, cause, "put it in the Secret that the pods mount"));
            }
            _ => {}
        }
    }
    create_claims(status, plan);
    explain(status, set, plan);
    if let Intent::Recover { lost, .. } = intent
        && !lost.is_empty()
    {
        plan.advice.push(format!("delete the claims and the pods of {}, and run `quorate apply`", list(lost)));
    }
    Ok(())
}

/// `defrag` changes no key, so it goes on without its backup. Other changes need every member's volume.
fn check_volumes(status: &ClusterStatus, plan: &mut Plan, intent: &Intent) -> Result<(), Refusal> {
    let unread = |host: &str| status.host(host)?.host.facts()?.system.unread.clone();
    if !intent.needs_only_etcd() {
        return match status.hosts.iter().find_map(|host| Some((host.name(), unread(host.name())?))) {
            Some((host, cause)) => Err(Refusal::cannot_change(
                host,
                format!("its volume could not be read: {cause}"),
                "a change needs a helper pod on each member's claim",
            )),
            None => Ok(()),
        };
    }
    let backup = plan.steps().find(|step| matches!(step.action, Action::Backup(_)));
    if let Some(cause) = backup.and_then(|step| unread(&step.host)) {
        plan.stages.retain(|stage| !stage.steps.iter().any(|step| matches!(step.action, Action::Backup(_))));
        plan.warnings.push(format!("no backup is taken first, so run `quorate snapshot save` before: {cause}"));
    }
    Ok(())
}

/// Notes and data go on a pod's volumes, so it gets those before its first step.
fn create_claims(status: &ClusterStatus, plan: &mut Plan) {
    let Some(first) = plan.steps().next().cloned() else { return };
    let starts = |name: &str| plan.steps().any(|step| step.host == name && matches!(step.action, Action::Start { .. }));
    let pods = status.inspected().filter_map(|(_, facts)| facts.service.pod());
    let steps = pods.filter(|pod| !pod.has_volumes() && starts(&pod.name)).map(|pod| {
        let claims = pod.template.claims().filter(|claim| !claim.is_bound).map(|claim| claim.name.clone());
        let action = Action::CreateClaims(claims.unique().collect());
        Step { host: pod.name.clone(), action, needs_precondition: false, after: plan.before, ..first.clone() }
    });
    let steps = steps.collect_vec();
    if !steps.is_empty() {
        // One at a time, so that the scheduler sees each helper pod when it places the next.
        plan.stages.insert(0, Stage { title: "Create the volumes".to_owned(), steps, ..Stage::default() });
    }
}

fn explain(status: &ClusterStatus, set: &StatefulSet, plan: &mut Plan) {
    let started = plan.steps().filter(|step| matches!(step.action, Action::Start { .. }));
    let Some(needed) = started.filter_map(|step| Some(set.index_of(&step.host)? + 1)).max() else {
        return advise_of_replicas(set, plan, set.replicas);
    };
    if needed > set.replicas {
        plan.reasons.push(format!("As the pods start, the replicas go up from {} to {needed}.", set.replicas));
    }
    if plan.steps().any(|step| matches!(step.action, Action::Start { with_ticket: true, .. })) {
        plan.reasons.push(
            "A pod that joins gets its peer list from a change to the template, which is undone once that pod exists \
             and restarts no other."
                .to_owned(),
        );
    }
    let stops = |name: &str| plan.steps().any(|step| step.host == name && matches!(step.action, Action::Stop { .. }));
    let pods = status.inspected().filter_map(|(_, facts)| facts.service.pod());
    let outdated = pods.filter(|pod| pod.is_outdated && !stops(&pod.name)).map(|pod| &pod.name).collect_vec();
    if !outdated.is_empty() {
        let pods = list(outdated);
        plan.warnings.push(format!("a rollout is under way, and Kubernetes restarts {pods} once the others are ready"));
    }
    advise_of_replicas(set, plan, needed.max(set.replicas));
}

fn advise_of_replicas(set: &StatefulSet, plan: &mut Plan, raised: u32) {
    let scaled =
        plan.steps().find_map(|step| if let Action::Scale { replicas } = step.action { Some(replicas) } else { None });
    let replicas = scaled.unwrap_or(raised);
    let source = match &set.owner {
        Some(Owner::Deployer(tool)) => {
            plan.warnings.push(format!("{tool} may undo this; do not let it upgrade or sync until this has ended"));
            format!("in the values or files of {tool}")
        }
        Some(Owner::Operator { object, .. }) => format!("in {object}, before its operator runs again"),
        None => "in the manifest that the StatefulSet is applied from".to_owned(),
    };
    if replicas != set.replicas {
        plan.advice.push(format!("set the size to {replicas} {source}"));
    }
}
