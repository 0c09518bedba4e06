//! Resolves the variables and files that a container takes from ConfigMaps, Secrets and its own pod.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use quorate_base::error::{Error, Result};
use quorate_planner::statefulset::{EnvValue, POD_ADDRESS};
use serde_json::Value;

use crate::json::{items, name, named, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
}

pub type Reference = (Kind, String);
type Data = BTreeMap<String, Vec<u8>>;

/// The data of each ConfigMap and Secret, or why it could not be read. It is kept in memory only.
#[derive(Clone, Default)]
pub struct Sources(pub BTreeMap<Reference, Result<Data>>);

/// The files that ConfigMaps and Secrets give a container.
#[derive(Clone, Default)]
pub struct MountedFiles {
    pub by_path: Data,
    /// By mount path. An error says why the files there are not all known.
    pub mounts: BTreeMap<String, Result<()>>,
}

/// An object that does not exist has no data.
pub fn data_of(kind: Kind, object: &Value) -> Data {
    let entries = |field: &str| object[field].as_object().into_iter().flatten();
    let decode = |(key, value): (&String, &Value)| {
        Some((key.clone(), base64::engine::general_purpose::STANDARD.decode(text(value)).ok()?))
    };
    match kind {
        Kind::Secret => entries("data").filter_map(decode).collect(),
        Kind::ConfigMap => {
            let texts = entries("data").map(|(key, value)| (key.clone(), text(value).into()));
            texts.chain(entries("binaryData").filter_map(decode)).collect()
        }
    }
}

/// Everything that `container` of `pod` refers to.
pub fn references(pod: &Value, container: &Value) -> BTreeSet<Reference> {
    let single = items(&container["env"]).iter().filter_map(|entry| selected(&entry["valueFrom"], "KeyRef"));
    let whole = items(&container["envFrom"]).iter().filter_map(|entry| selected(entry, "Ref"));
    let mounted = items(&container["volumeMounts"]).iter().flat_map(|mount| projections(pod, mount));
    single.chain(whole).chain(mounted).map(|(reference, _)| reference).collect()
}

/// Reads whichever of `configMapSUFFIX` and `secretSUFFIX` the entry has.
fn selected<'a>(entry: &'a Value, suffix: &str) -> Option<(Reference, &'a Value)> {
    [(Kind::ConfigMap, "configMap"), (Kind::Secret, "secret")].into_iter().find_map(|(kind, field)| {
        let selector = entry.get(format!("{field}{suffix}"))?;
        Some(((kind, text(selector.get("secretName").unwrap_or(&selector["name"])).to_owned()), selector))
    })
}

fn projections<'a>(pod: &'a Value, mount: &Value) -> Vec<(Reference, &'a Value)> {
    let volume = named(&pod["spec"]["volumes"], text(&mount["name"]));
    // Every pod is given the service account's token and CA, which say nothing about etcd.
    let is_wanted = !text(&volume["name"]).starts_with("kube-api-access-");
    let sources = std::iter::once(volume).chain(items(&volume["projected"]["sources"]));
    sources.filter(|_| is_wanted).filter_map(|source| selected(source, "")).collect()
}

impl Sources {
    pub fn get(&self, reference: &Reference) -> Result<&Data> {
        let found = self.0.get(reference).ok_or_else(|| Error::failed(format!("{} was not read", reference.1)))?;
        found.as_ref().map_err(Clone::clone)
    }

    /// Fails if a whole set of variables could not be read, since it could hold any setting.
    pub fn environment(&self, pod: &Value, container: &Value) -> Result<Vec<(String, EnvValue)>> {
        let resolved = |bytes: &Vec<u8>| EnvValue::Resolved(String::from_utf8_lossy(bytes).into_owned());
        let mut variables = Vec::new();
        for entry in items(&container["envFrom"]) {
            let Some((reference, _)) = selected(entry, "Ref") else { continue };
            let prefixed = |(key, bytes)| (format!("{}{key}", text(&entry["prefix"])), resolved(bytes));
            variables.extend(self.get(&reference)?.iter().map(prefixed));
        }
        for entry in items(&container["env"]) {
            let value = match (&entry["valueFrom"], selected(&entry["valueFrom"], "KeyRef")) {
                (Value::Null, _) => Some(EnvValue::Written(text(&entry["value"]).to_owned())),
                (_, Some((reference, selector))) => match self.get(&reference) {
                    Ok(data) => data.get(text(&selector["key"])).map(resolved),
                    Err(_) => Some(EnvValue::Unknown),
                },
                (source, None) => Some(
                    field(pod, text(&source["fieldRef"]["fieldPath"])).map_or(EnvValue::Unknown, EnvValue::Resolved),
                ),
            };
            variables.extend(value.map(|value| (text(&entry["name"]).to_owned(), value)));
        }
        Ok(variables)
    }

    pub fn files(&self, pod: &Value, container: &Value, variables: &[(String, EnvValue)]) -> MountedFiles {
        let mut files = MountedFiles::default();
        for mount in items(&container["volumeMounts"]) {
            let (at, below) = (text(&mount["mountPath"]).trim_end_matches('/'), sub_path(mount, variables));
            for (reference, selector) in projections(pod, mount) {
                let (state, data) = (files.mounts.entry(at.to_owned()).or_insert(Ok(())), self.get(&reference));
                if let Err(error) = &data {
                    *state = Err(error.clone());
                }
                for (key, bytes) in data.into_iter().flatten() {
                    let chosen = items(&selector["items"]).iter().filter(|item| item["key"] == **key);
                    let whole = items(&selector["items"]).is_empty().then_some(key.as_str());
                    for path in chosen.map(|item| text(&item["path"])).chain(whole) {
                        let Ok(rest) = std::path::Path::new(path).strip_prefix(&below) else { continue };
                        let path = format!("{at}/{}", rest.display());
                        files.by_path.insert(path.trim_end_matches('/').to_owned(), bytes.clone());
                    }
                }
            }
        }
        files
    }
}

/// The part of its volume that a mount shows, which may depend on the pod's name.
pub fn sub_path(mount: &Value, variables: &[(String, EnvValue)]) -> String {
    let Some(expression) = mount["subPathExpr"].as_str() else { return text(&mount["subPath"]).to_owned() };
    variables.iter().rev().fold(expression.to_owned(), |path, (name, value)| match value {
        EnvValue::Written(value) | EnvValue::Resolved(value) => path.replace(&format!("$({name})"), value),
        EnvValue::Unknown => path,
    })
}

/// A field of the downward API. Those that depend on the node are unknown until the pod has one.
fn field(pod: &Value, path: &str) -> Option<String> {
    let entry = |map: &str| {
        let key = path.strip_prefix(&format!("metadata.{map}['"))?.strip_suffix("']")?;
        Some(text(&pod["metadata"][map][key]))
    };
    let value = match path {
        "metadata.name" => name(pod),
        "metadata.namespace" => text(&pod["metadata"]["namespace"]),
        "status.podIP" | "status.podIPs" => POD_ADDRESS,
        _ => entry("labels").or_else(|| entry("annotations"))?,
    };
    Some(value.to_owned())
}
