//! Turns the API's objects into the planner's plain facts. It does no I/O.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use quorate_base::error::{Error, Result};
use quorate_planner::observation::Asked;
use quorate_planner::service::RunState;
use quorate_planner::statefulset::{Claim, ContainerSpec, Owner, StatefulSet, Volume};
use serde_json::Value;

use crate::json::{is_being_deleted, items, name, named, number, strings, text};
use crate::objects::{self, REVISION_LABEL};
use crate::references::Sources;
use crate::{programs, temporary};

pub fn statefulset(set: &Value, has_disruption_budget: Asked<bool>, is_operator_paused: bool) -> StatefulSet {
    StatefulSet {
        namespace: text(&set["metadata"]["namespace"]).to_owned(),
        name: name(set).to_owned(),
        replicas: replicas(set),
        first_ordinal: first_ordinal(set),
        owner: owner(&set["metadata"], is_operator_paused),
        has_disruption_budget,
        is_changed: temporary::is_changed(set),
    }
}

pub fn replicas(set: &Value) -> u32 {
    number(&set["spec"]["replicas"]).unwrap_or(1)
}

pub fn first_ordinal(set: &Value) -> u32 {
    number(&set["spec"]["ordinals"]["start"]).unwrap_or(0)
}

fn owner(metadata: &Value, is_paused: bool) -> Option<Owner> {
    if let Some(owner) = items(&metadata["ownerReferences"]).iter().max_by_key(|owner| owner["controller"] == true) {
        let object = format!("{}/{}", text(&owner["kind"]), text(&owner["name"]));
        return Some(Owner::Operator { object, is_paused });
    }
    let mark = |key: &str| metadata["annotations"][key].as_str().or(metadata["labels"][key].as_str());
    let marks = [
        ("argocd.argoproj.io/tracking-id", "the Argo CD application"),
        ("argocd.argoproj.io/instance", "the Argo CD application"),
        ("helm.toolkit.fluxcd.io/name", "the Flux HelmRelease"),
        ("kustomize.toolkit.fluxcd.io/name", "the Flux Kustomization"),
        ("meta.helm.sh/release-name", "the Helm release"),
    ];
    let marked = marks.iter().find_map(|(key, tool)| Some(format!("{tool} {}", mark(key)?.split(':').next()?)));
    let is_helms = mark("app.kubernetes.io/managed-by") == Some("Helm");
    marked.or(is_helms.then(|| "a Helm chart".to_owned())).map(Owner::Deployer)
}

pub fn selector(selector: &Value) -> Option<Selector> {
    serde_json::from_value::<Option<LabelSelector>>(selector.clone()).ok()??.try_into().ok()
}

/// Whether a label selector matches a pod, or a pod's template.
pub fn selects(label_selector: &Value, pod: &Value) -> bool {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
    selector(label_selector).is_some_and(|selector| selector.matches(&labels))
}

pub fn has_disruption_budget(set: &Value, budgets: &[Value]) -> bool {
    budgets.iter().any(|budget| selects(&budget["spec"]["selector"], &set["spec"]["template"]))
}

/// The name of the container that runs etcd, and not of an exporter or a backup beside it.
pub fn etcd_container(set: &Value) -> Result<String> {
    let signs = |container: &Value| {
        let words = [strings(&container["command"]), strings(&container["args"])].concat();
        let image = text(&container["image"]).rsplit('/').next().unwrap_or_default();
        let signs = [
            items(&container["ports"]).iter().any(|port| port["containerPort"] == 2380),
            container["name"] == "etcd",
            words.iter().any(|word| word.rsplit('/').next() == Some("etcd") || word.contains("-peer-urls")),
            image.contains("etcd"),
        ];
        signs.into_iter().filter(|&sign| sign).count()
    };
    let containers = items(&set["spec"]["template"]["spec"]["containers"]).iter().rev();
    let found = containers.max_by_key(|container| signs(container)).filter(|container| signs(container) > 0);
    found
        .map(|container| text(&container["name"]).to_owned())
        .ok_or_else(|| Error::input(format!("no container of the StatefulSet {} runs etcd", name(set))))
}

/// `claims` has the pod's own claims by name, with null for one that does not exist.
pub fn container(
    pod: &Value,
    container_name: &str,
    claims: &BTreeMap<String, Value>,
    sources: &Sources,
) -> Result<ContainerSpec> {
    let container = named(&pod["spec"]["containers"], container_name);
    let mount = |mount: &Value| {
        let volume = volume(named(&pod["spec"]["volumes"], text(&mount["name"])), claims);
        (text(&mount["mountPath"]).to_owned(), volume)
    };
    let hook = &container["lifecycle"]["preStop"];
    let request = hook["httpGet"].as_object().map(|_| format!("GET {}", text(&hook["httpGet"]["path"])));
    Ok(ContainerSpec {
        image: text(&container["image"]).to_owned(),
        command: strings(&container["command"]),
        args: strings(&container["args"]),
        env: sources.environment(pod, container)?,
        working_dir: container["workingDir"].as_str().map(str::to_owned),
        user: user(pod, container_name),
        volumes: items(&container["volumeMounts"]).iter().map(mount).collect(),
        stop_hook: hook.get("exec").map(|exec| strings(&exec["command"]).join(" ")).or(request),
        programs: programs::of(pod, container_name, sources),
    })
}

/// Where the spec leaves the user to the image, newer kubelets report it.
pub fn user(pod: &Value, container_name: &str) -> Option<(u32, u32)> {
    let (container, reported) =
        (named(&pod["spec"]["containers"], container_name), &container_status(pod, container_name)["user"]["linux"]);
    let id = |key: &str, reported_key: &str| {
        let given = [container, &pod["spec"]].into_iter().find_map(|spec| number(&spec["securityContext"][key]));
        given.or(number(&reported[reported_key]))
    };
    Some((id("runAsUser", "uid")?, id("runAsGroup", "gid").unwrap_or(0)))
}

fn volume(volume: &Value, claims: &BTreeMap<String, Value>) -> Volume {
    if let Some((name, claim)) = claims.get_key_value(text(&volume["persistentVolumeClaim"]["claimName"])) {
        return Volume::Claim(Claim {
            name: name.clone(),
            // A claim that has lost its volume must not pass for a new one.
            is_bound: !claim.is_null() && claim["status"]["phase"] != "Pending",
            is_being_deleted: is_being_deleted(claim),
            is_exclusive: strings(&claim["spec"]["accessModes"]).iter().any(|mode| mode == "ReadWriteOncePod"),
        });
    }
    match volume.as_object().into_iter().flatten().find(|(key, _)| *key != "name") {
        Some((kind, _)) if kind != "emptyDir" => Volume::Other(kind.clone()),
        _ => Volume::EmptyDir,
    }
}

pub fn container_status<'a>(pod: &'a Value, container_name: &str) -> &'a Value {
    named(&pod["status"]["containerStatuses"], container_name)
}

/// The number of the container's start stands for a process ID.
pub fn state(pod: Option<&Value>, container_name: &str, is_replica: bool) -> RunState {
    let Some(pod) = pod else { return if is_replica { RunState::Restarting } else { RunState::Stopped } };
    let status = container_status(pod, container_name);
    match status["state"].get("running") {
        _ if objects::is_held(pod) && has_ended(pod) => RunState::Stopped,
        Some(_) if !has_ended(pod) => {
            RunState::Running { pid: number(&status["restartCount"]).unwrap_or(0).saturating_add(1) }
        }
        _ => RunState::Restarting,
    }
}

/// Once the kubelet has ended a deleted pod's containers, it deletes the pod again with no grace period.
pub fn has_ended(pod: &Value) -> bool {
    let runs = items(&pod["status"]["containerStatuses"]).iter().any(|status| status["state"].get("running").is_some());
    // When its node is deleted or marked out of service, only the phase changes.
    let is_over = ["Failed", "Succeeded"].contains(&text(&pod["status"]["phase"]));
    (is_over || !runs) && (pod["metadata"]["deletionGracePeriodSeconds"] == 0 || objects::is_placeholder(pod))
}

pub fn is_outdated(set: &Value, pod: &Value, index: u32) -> bool {
    set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
        && index >= partition(set)
        && pod["metadata"]["labels"][REVISION_LABEL] != set["status"]["updateRevision"]
}

pub fn is_below_partition(set: &Value, index: u32) -> bool {
    index < partition(set) && set["status"]["currentRevision"] != set["status"]["updateRevision"]
}

fn partition(set: &Value) -> u32 {
    number(&set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0)
}

pub fn has_selinux_level(pod: &Value, container_name: &str) -> bool {
    let specs = [named(&pod["spec"]["containers"], container_name), &pod["spec"]];
    let options = specs.into_iter().find_map(|spec| spec["securityContext"].get("seLinuxOptions"));
    options.is_some_and(|options| !text(&options["level"]).is_empty())
}

/// Why a pod's container has not started, as far as its status says.
pub fn delay(pod: &Value, container_name: &str) -> String {
    let waiting = &container_status(pod, container_name)["state"]["waiting"];
    let words = |source: &Value| {
        let words = [text(&source["reason"]), text(&source["message"])];
        Some(words.into_iter().filter(|words| !words.is_empty()).collect::<Vec<_>>().join(": "))
            .filter(|words| !words.is_empty())
    };
    let found = words(waiting).or_else(|| words(unscheduled(pod)?)).or_else(|| words(&pod["status"]));
    found.unwrap_or_else(|| "the kubelet has not reported on it".to_owned())
}

pub fn unscheduled(pod: &Value) -> Option<&Value> {
    items(&pod["status"]["conditions"]).iter().find(|condition| condition["reason"] == "Unschedulable")
}

/// Whether waiting will not help, as with an image that does not exist.
pub fn cannot_start(pod: &Value, container_name: &str) -> bool {
    let reason = text(&container_status(pod, container_name)["state"]["waiting"]["reason"]);
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"]
        .contains(&reason)
}
