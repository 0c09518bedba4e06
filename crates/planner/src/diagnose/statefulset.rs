//! Findings about a StatefulSet as a whole: its template, its storage and what else manages it.

use super::{ClusterStatus, Code, Finding, RECOVER};
use crate::observation::Asked;
use crate::service::Service;
use crate::statefulset::{Owner, StatefulSet, Volume};

pub fn findings(status: &ClusterStatus) -> Vec<Finding> {
    let Some((service, pod)) = status.inspected().find_map(|(_, facts)| Some((&facts.service, facts.service.pod()?)))
    else {
        return Vec::new();
    };
    let mut found = Vec::from_iter(on_start(service));
    if matches!(pod.template.volume_of(&service.data_dir()), None | Some((_, Volume::EmptyDir)))
        && let Err(error) = service.check_pod_storage()
    {
        found.push(Code::EphemeralData.found(format!("in each pod, {error}"), error.hint.unwrap_or_default()));
    }
    found.extend(disruption_budget(&pod.set));
    found.extend(pod.set.owner.as_ref().map(|owner| match owner {
        Owner::Operator { object, .. } => Code::ExternallyManaged.found(
            format!("the StatefulSet belongs to {object}, whose operator would undo a change"),
            "before a repair, pause that operator and pass --operator-paused",
        ),
        Owner::Deployer(tool) => Code::ExternallyManaged.found(
            format!("the StatefulSet comes from {tool}, which may undo a change"),
            "let it neither upgrade nor sync during a repair, and give it the new size after quorate scale",
        ),
    }));
    if pod.set.is_changed {
        let evidence = "a run is under way or was cut short, and has not yet undone its changes to the StatefulSet";
        found.push(Code::Unfinished.found(evidence, format!("run that command again, or {RECOVER}")));
    }
    found
}

fn on_start(service: &Service) -> Option<Finding> {
    if let Err(error) = service.check_pod_scripts() {
        let evidence = format!("{error}, so quorate stops and starts no pod");
        return Some(Code::UnsafeStartScript.found(evidence, error.hint.unwrap_or_default()));
    }
    let outcome = match service.get("initial-cluster-state") {
        _ if service.guarded => return None,
        Some("existing") => "start under its old ID, and could vote with an empty log",
        _ => "bootstrap a new cluster under this one's ID, unless a member answers it",
    };
    Some(Code::UnguardedTemplate.found(
        format!("a pod on an empty volume would {outcome}"),
        "in the template, set initial-cluster-state to existing, and initial-cluster to the pod's own name and peer URL",
    ))
}

fn disruption_budget(set: &StatefulSet) -> Option<Finding> {
    match &set.has_disruption_budget {
        Asked::Answered(true) => None,
        Asked::Answered(false) => Some(Code::NoDisruptionBudget.found(
            "no PodDisruptionBudget covers the pods, so draining nodes may evict several at once",
            "create one with maxUnavailable 1",
        )),
        Asked::Unanswered(cause) => {
            let evidence = format!("the disruption budgets could not be listed: {cause}");
            Some(Code::NotChecked.found(evidence, "allow listing poddisruptionbudgets").warning())
        }
    }
}

/// Replaces the fixes that are for hosts in an inventory.
pub fn use_own_commands(status: &ClusterStatus, findings: &mut [Finding]) {
    let Some(set) = status.statefulset() else { return };
    for finding in findings {
        let host = finding.host.as_deref().and_then(|host| status.host(host));
        let is_unread = host.is_some_and(|host_status| host_status.host.access_error().is_some());
        finding.fix = match (finding.code, host) {
            (Code::SingleVoter, _) => "quorate scale 3".to_owned(),
            (Code::EvenSize | Code::TooManyVoters, _) => "quorate scale 3, or quorate scale 5".to_owned(),
            (Code::NotAMember, _) => "quorate apply".to_owned(),
            (Code::MemberDown, Some(host)) if set.index_of(host.name()).is_some_and(|index| index >= set.replicas) => {
                format!("it was scaled away by hand: {RECOVER} starts it, and quorate apply --prune removes it")
            }
            (Code::MemberDown | Code::NotChecked, Some(host)) if is_unread => {
                format!("fix that; or, if its node and volume are gone for good, {RECOVER} --lost {}", host.name())
            }
            (Code::BadCertificate | Code::CertificateExpiry, _) => {
                "renew it in the Secret that the pods mount".to_owned()
            }
            (Code::MixedVersions, _) => "finish the StatefulSet's rollout".to_owned(),
            _ => continue,
        };
    }
}
