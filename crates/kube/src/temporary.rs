//! Makes temporary changes to a StatefulSet, and undoes them.
//!
//! The same write that makes a change records the old values in an annotation, so any later run can put them back.

use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_planner::statefulset::FirstStart;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Progress, wait_for};
use crate::describe;
use crate::json::{is_being_deleted, items, name, remove, strings, text};
use crate::objects::REVISION_LABEL;
use crate::statefulset::StatefulSet;

const RECORD: &str = "quorate/undo";
const FORMAT: u32 = 1;
/// Is on each pod that was created from a changed template, until that pod has been given the original's revision.
const CHANGED_POD: &str = "quorate/first-start";
const TEMPLATE: &str = "/spec/template/";
const RETENTION_POLICY: &str = "/spec/persistentVolumeClaimRetentionPolicy";
const CONTROLLER_LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    fields: Vec<Field>,
}

/// Null stands for a field that is absent.
#[derive(Serialize, Deserialize)]
struct Field {
    /// The JSON pointer of the object that has the field.
    parent: String,
    key: String,
    original: Value,
    written: Value,
}

/// The changes that are undone together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Template,
    UpdateStrategy,
    RetentionPolicy,
}

impl Field {
    fn part(&self) -> Part {
        match self.parent.as_str() {
            RETENTION_POLICY => Part::RetentionPolicy,
            parent if parent.starts_with(TEMPLATE) => Part::Template,
            _ => Part::UpdateStrategy,
        }
    }
}

/// A field's parent and key, and its value for the time being.
pub type Change = (String, &'static str, Value);

pub fn is_changed(set: &Value) -> bool {
    !set["metadata"]["annotations"][RECORD].is_null()
}

/// The changes with which the next pod to be created gets `first_start`, and no other is replaced.
pub fn for_first_start(set: &Value, container_name: &str, first_start: &FirstStart) -> Vec<Change> {
    let template = &set["spec"]["template"];
    let containers = items(&template["spec"]["containers"]);
    let Some(position) = containers.iter().position(|container| container["name"] == container_name) else {
        return Vec::new();
    };
    let (container, parent) = (&containers[position], format!("{TEMPLATE}spec/containers/{position}"));
    let kept = items(&container["env"]).iter().filter(|entry| !first_start.env.contains_key(text(&entry["name"])));
    // The kubelet would expand `$(NAME)`. The API server leaves an empty value out.
    let given = first_start.env.iter().map(|(name, value)| match value.replace('$', "$$") {
        value if value.is_empty() => json!({"name": name}),
        value => json!({"name": name, "value": value}),
    });
    let mut annotations = template["metadata"]["annotations"].clone();
    annotations[CHANGED_POD] = "true".into();
    let mut changes = vec![
        ("/spec".to_owned(), "updateStrategy", json!({"type": "OnDelete"})),
        (format!("{TEMPLATE}metadata"), "annotations", annotations),
    ];
    for (key, words) in [("command", &first_start.command), ("args", &first_start.args)] {
        changes.extend((strings(&container[key]) != *words).then(|| (parent.clone(), key, json!(words))));
    }
    changes.extend((!first_start.env.is_empty()).then(|| (parent, "env", kept.cloned().chain(given).collect())));
    changes
}

/// The change with which scaling down deletes no claim.
pub fn to_keep_claims(set: &Value) -> Vec<Change> {
    let deletes = set.pointer(RETENTION_POLICY).is_some_and(|policy| policy["whenScaled"] == "Delete");
    Vec::from_iter(deletes.then(|| (RETENTION_POLICY.to_owned(), "whenScaled", "Retain".into())))
}

pub fn apply(set: &mut Value, changes: Vec<Change>) {
    let mut fields = record(set).unwrap_or_default();
    fields.extend(changes.into_iter().filter_map(|(parent, key, written)| {
        let original = set.pointer_mut(&parent)?.as_object_mut()?.insert(key.to_owned(), written.clone());
        Some(Field { parent, key: key.to_owned(), original: original.unwrap_or_default(), written })
    }));
    write_record(set, fields);
}

fn write_record(set: &mut Value, fields: Vec<Field>) {
    if !fields.is_empty() {
        set["metadata"]["annotations"][RECORD] = json!(Record { format: FORMAT, fields }).to_string().into();
    } else if is_changed(set) {
        remove(&mut set["metadata"]["annotations"], RECORD);
    }
}

fn record(set: &Value) -> Result<Vec<Field>> {
    let unreadable = |cause: String| {
        Error::input(format!("cannot read the StatefulSet's annotation {RECORD}: {cause}"))
            .hint("apply the StatefulSet again from its source, and remove that annotation")
    };
    match serde_json::from_str(text(&set["metadata"]["annotations"][RECORD])) {
        Ok(Record { format: FORMAT, fields }) => Ok(fields),
        Ok(Record { format, .. }) => Err(unreadable(format!("it is in format {format}, from a newer quorate"))),
        Err(cause) => Err(unreadable(cause.to_string())),
    }
}

/// Puts back the recorded fields of one part. A field that someone has changed since is theirs.
pub fn undo(set: &mut Value, part: Part) {
    let Ok(fields) = record(set) else { return };
    let (undone, kept): (Vec<_>, _) = fields.into_iter().partition(|field| field.part() == part);
    for Field { parent, key, original, written } in undone {
        match set.pointer_mut(&parent).filter(|parent| parent.get(&key) == Some(&written)) {
            Some(parent) if original.is_null() => remove(parent, &key),
            Some(parent) => parent[&key] = original,
            None => {}
        }
    }
    if let Some(annotations) = set.pointer_mut("/spec/template/metadata/annotations") {
        remove(annotations, CHANGED_POD);
    }
    write_record(set, kept);
}

impl StatefulSet {
    /// Changes the StatefulSet, and gives it once its controller has seen that.
    pub(crate) async fn change(&self, change: impl Fn(&mut Value)) -> Result<Value> {
        self.sets.modify(&self.selector.name, change).await?;
        wait_for("the StatefulSet's controller", CONTROLLER_LIMIT, || async {
            let set = self.get().await?;
            Ok(match set["status"]["observedGeneration"].as_u64() >= set["metadata"]["generation"].as_u64() {
                true => Progress::Done(set),
                false => Progress::NotYet("it has not seen the last change; check kube-controller-manager".to_owned()),
            })
        })
        .await
    }

    /// The update strategy goes back once no pod has the revision of the changed template, so that none is replaced.
    pub(crate) async fn undo_changes(&self) -> Result<()> {
        let set = self.get().await?;
        if !is_changed(&set) {
            return Ok(());
        }
        record(&set)?;
        let set = self.change(|set| undo(set, Part::Template)).await?;
        let pods = self.existing_pods(&set).await?;
        for pod in pods.iter().filter(|pod| has_first_start(pod)) {
            let relabel = |pod: &mut Value| {
                pod["metadata"]["labels"][REVISION_LABEL] = set["status"]["updateRevision"].clone();
                remove(&mut pod["metadata"]["annotations"], CHANGED_POD);
            };
            self.pods.modify(name(pod), relabel).await?;
        }
        // The controller learns of pods and of StatefulSets separately, and must have the new labels first.
        wait_for("the StatefulSet's controller", CONTROLLER_LIMIT, || async {
            let set = self.get().await?;
            let is_updated = |pod: &&Value| {
                pod["metadata"]["labels"][REVISION_LABEL] == set["status"]["updateRevision"] && !is_being_deleted(pod)
            };
            let updated = self.existing_pods(&set).await?.iter().filter(is_updated).count();
            Ok(match set["status"]["updatedReplicas"].as_u64().unwrap_or(0) >= updated as u64 {
                true => Progress::Done(()),
                false => Progress::NotYet("it has not counted every pod".to_owned()),
            })
        })
        .await?;
        let set = self.change(|set| undo(set, Part::UpdateStrategy)).await?;
        // Under `Delete`, a pod beyond the replicas would take its claims with it.
        if is_changed(&set) && self.pods_beyond(&set, describe::replicas(&set)).await?.is_empty() {
            self.change(|set| undo(set, Part::RetentionPolicy)).await?;
        }
        Ok(())
    }
}

/// Whether the pod was created from a template that [`for_first_start`] had changed.
pub fn has_first_start(pod: &Value) -> bool {
    !pod["metadata"]["annotations"][CHANGED_POD].is_null()
}
