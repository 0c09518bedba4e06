//! Builds the pods and claims that quorate creates. It does no I/O.

use quorate_planner::statefulset::EnvValue;
use serde_json::{Value, json};

use crate::describe;
use crate::json::{copy_of, is_being_deleted, items, name, named, remove, strings, text};
use crate::references::sub_path;

/// A deleted pod stays for as long as it has this. Its name stays taken, so the controller cannot start it again.
pub const FINALIZER: &str = "quorate/stopped";
pub const REVISION_LABEL: &str = "controller-revision-hash";
/// Has the StatefulSet's UID on each helper pod, since its name may be too long for a label.
pub const HELPER_LABEL: &str = "quorate/helper-for";
/// Tells one run's helper pods from another's.
pub const RUN_LABEL: &str = "quorate/run";
/// Has the StatefulSet's UID on each placeholder.
pub const PLACEHOLDER_LABEL: &str = "quorate/placeholder-for";
pub const HELPER_CONTAINER: &str = "helper";
/// Ends a one-off etcd whose run has died.
const LONGEST_HELPER_SECONDS: u32 = 6 * 3600;

pub fn pod_name(set: &Value, index: u32) -> String {
    format!("{}-{}", name(set), describe::first_ordinal(set).saturating_add(index))
}

/// The claims that the StatefulSet's controller would create for the pod.
pub fn claims(set: &Value, pod_name: &str) -> Vec<Value> {
    let claim = |template: &Value| {
        let mut metadata = copy_of(&template["metadata"], &["labels", "annotations"]);
        metadata["name"] = format!("{}-{pod_name}", name(template)).into();
        for (key, value) in set["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten() {
            metadata["labels"][key] = value.clone();
        }
        json!({"metadata": metadata, "spec": template["spec"]})
    };
    items(&set["spec"]["volumeClaimTemplates"]).iter().map(claim).collect()
}

/// The pod that the StatefulSet's controller would create.
pub fn member(set: &Value, index: u32) -> Value {
    let (pod_name, template) = (pod_name(set, index), &set["spec"]["template"]);
    let mut metadata = copy_of(&template["metadata"], &["labels", "annotations", "finalizers"]);
    metadata["name"] = pod_name.as_str().into();
    metadata["namespace"] = set["metadata"]["namespace"].clone();
    metadata["labels"]["statefulset.kubernetes.io/pod-name"] = pod_name.as_str().into();
    metadata["labels"]["apps.kubernetes.io/pod-index"] = pod_name.rsplit('-').next().into();
    metadata["labels"][REVISION_LABEL] = text(&set["status"]["updateRevision"]).into();
    metadata["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "StatefulSet", "name": name(set), "uid": set["metadata"]["uid"], "controller": true,
    }]);

    let mut spec = template["spec"].clone();
    let claim_templates = items(&set["spec"]["volumeClaimTemplates"]);
    let claimed = claim_templates.iter().zip(claims(set, &pod_name));
    let claimed = claimed
        .map(|(template, claim)| json!({"name": name(template), "persistentVolumeClaim": {"claimName": name(&claim)}}));
    let is_replaced = |volume: &Value| claim_templates.iter().any(|template| volume["name"] == name(template));
    let others = items(&template["spec"]["volumes"]).iter().filter(|volume| !is_replaced(volume));
    spec["volumes"] = claimed.chain(others.cloned()).collect();
    spec["hostname"] = pod_name.into();
    spec["subdomain"] = text(&set["spec"]["serviceName"]).into();
    json!({"metadata": metadata, "spec": spec})
}

/// Takes the name of a pod that does not exist, and never runs. It lacks the StatefulSet's labels, so the controller
/// neither counts it nor applies the claim retention policy for it.
pub fn placeholder(set: &Value, index: u32) -> Value {
    let mut pod = member(set, index);
    pod["metadata"] = json!({
        "name": name(&pod), "labels": {PLACEHOLDER_LABEL: set["metadata"]["uid"]}, "finalizers": [FINALIZER],
    });
    remove(&mut pod["spec"], "nodeName");
    pod["spec"]["schedulerName"] = "quorate-never".into();
    pod
}

pub fn is_placeholder(pod: &Value) -> bool {
    !pod["metadata"]["labels"][PLACEHOLDER_LABEL].is_null()
}

pub fn has_finalizer(pod: &Value) -> bool {
    strings(&pod["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER)
}

/// Whether quorate has stopped the pod, or is stopping it.
pub fn is_held(pod: &Value) -> bool {
    has_finalizer(pod) && (is_being_deleted(pod) || is_placeholder(pod))
}

pub fn drop_finalizer(pod: &mut Value) {
    if let Some(Value::Array(finalizers)) = pod["metadata"].get_mut("finalizers") {
        finalizers.retain(|finalizer| finalizer != FINALIZER);
    }
}

/// Where a helper pod runs.
pub enum Placement<'a> {
    /// A ReadWriteOnce volume can be shared only on the node that has it.
    Node(&'a str),
    /// The scheduler follows the node affinity of the pod and of its volumes.
    WithVolumes,
    /// The volumes are yet to be provisioned where it runs, so it must go only where the pod could.
    LikeThePod,
}

/// What a helper pod has in common with the pod whose volumes it mounts.
pub struct Model<'a> {
    pub pod: &'a Value,
    pub container_name: &'a str,
    pub variables: &'a [(String, EnvValue)],
    /// The names of the claims to mount.
    pub claims: &'a [String],
}

impl Model<'_> {
    pub fn container(&self) -> &Value {
        named(&self.pod["spec"]["containers"], self.container_name)
    }

    pub fn mounts(&self, volume: &Value) -> bool {
        self.claims.iter().any(|claim| volume["persistentVolumeClaim"]["claimName"] == **claim)
    }

    /// A pod that runs `container` as etcd's user, with etcd's claims at their usual paths. It has none of the pod's
    /// labels, so no Service sends it traffic.
    pub fn helper(&self, mut container: Value, placement: Placement, labels: Value) -> Value {
        let kept = ["securityContext", "serviceAccountName", "imagePullSecrets", "tolerations", "priorityClassName"];
        let kept = [&kept[..], &["runtimeClassName", "hostUsers", "nodeSelector", "affinity", "dnsConfig"]].concat();
        let mut spec = copy_of(&self.pod["spec"], &kept);
        match placement {
            Placement::Node(node) => {
                remove(&mut spec, "affinity");
                spec["nodeName"] = node.into();
            }
            Placement::WithVolumes => spec["affinity"] = copy_of(&spec["affinity"], &["nodeAffinity"]),
            Placement::LikeThePod => self.place_like_the_pod(&mut spec, &mut container, &labels),
        }
        if !spec["securityContext"]["fsGroup"].is_null() {
            // The kubelet would otherwise change the mode of every file under the running etcd.
            spec["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch".into();
        }
        spec["volumes"] =
            items(&self.pod["spec"]["volumes"]).iter().filter(|volume| self.mounts(volume)).cloned().collect();
        let mounts = items(&self.container()["volumeMounts"]).iter();
        let mounts = mounts.filter(|mount| !named(&spec["volumes"], text(&mount["name"])).is_null()).map(|mount| {
            json!({"name": mount["name"], "mountPath": mount["mountPath"], "subPath": sub_path(mount, self.variables)})
        });
        container["volumeMounts"] = mounts.collect();
        container["name"] = HELPER_CONTAINER.into();
        container["securityContext"] = self.container()["securityContext"].clone();
        if let Some((user, group)) = describe::user(self.pod, self.container_name) {
            container["securityContext"]["runAsUser"] = user.into();
            container["securityContext"]["runAsGroup"] = group.into();
        }
        spec["containers"] = json!([container]);
        spec["restartPolicy"] = "Never".into();
        spec["activeDeadlineSeconds"] = LONGEST_HELPER_SECONDS.into();
        spec["automountServiceAccountToken"] = false.into();
        spec["enableServiceLinks"] = false.into();
        json!({"metadata": {"generateName": format!("quorate-{}-", name(self.pod)), "labels": labels}, "spec": spec})
    }

    /// Pods that do not exist yet cannot repel it. So this run's other helpers, one on each volume, stand for them.
    fn place_like_the_pod(&self, spec: &mut Value, container: &mut Value, labels: &Value) {
        let for_helpers = |term: &Value| {
            let mut term = Some(term.clone()).filter(|term| describe::selects(&term["labelSelector"], self.pod))?;
            term["labelSelector"] = json!({"matchLabels": copy_of(labels, &[RUN_LABEL])});
            ["matchLabelKeys", "mismatchLabelKeys"].into_iter().for_each(|key| remove(&mut term, key));
            Some(term)
        };
        let required = "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";
        if let Some(Value::Array(terms)) = spec.pointer_mut(required) {
            terms.extend(terms.iter().filter_map(for_helpers).collect::<Vec<_>>());
        }
        let preferred = "/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution";
        if let Some(Value::Array(terms)) = spec.pointer_mut(preferred) {
            let weighted = |term: &Value| {
                Some(json!({"weight": term["weight"], "podAffinityTerm": for_helpers(&term["podAffinityTerm"])?}))
            };
            terms.extend(terms.iter().filter_map(weighted).collect::<Vec<_>>());
        }
        let spread = items(&self.pod["spec"]["topologySpreadConstraints"]).iter();
        spec["topologySpreadConstraints"] =
            spread.map(|term| for_helpers(term).unwrap_or_else(|| term.clone())).collect();
        spec["schedulerName"] = self.pod["spec"]["schedulerName"].clone();
        if self.container()["resources"].as_object().is_some_and(|resources| !resources.is_empty()) {
            container["resources"] = self.container()["resources"].clone();
        }
    }
}
