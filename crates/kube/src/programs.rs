//! Collects the text of all that a pod runs, for the planner to look through. It does no I/O.

use std::collections::BTreeSet;

use quorate_base::error::Result;
use quorate_planner::statefulset::Program;
use serde_json::Value;

use crate::json::{items, strings, text};
use crate::references::{Kind, Reference, Sources, references};

/// The ConfigMaps that may hold their scripts. The other containers' Secrets are not read.
pub fn config_maps(pod: &Value) -> BTreeSet<Reference> {
    containers(pod).flat_map(|container| references(pod, container)).filter(|it| it.0 == Kind::ConfigMap).collect()
}

pub fn of(pod: &Value, etcd_container: &str, sources: &Sources) -> Vec<Program> {
    let is_init = |container: &Value| items(&pod["spec"]["initContainers"]).contains(container);
    let programs = containers(pod).flat_map(|container| {
        let name = text(&container["name"]);
        let (place, runs_at_start) = match is_init(container) && container["restartPolicy"] != "Always" {
            true => (format!("its init container {name}"), true),
            false if name == etcd_container => ("its start script".to_owned(), true),
            false => (format!("its container {name}"), false),
        };
        let command = [strings(&container["command"]), strings(&container["args"])].concat();
        let hook = strings(&container["lifecycle"]["postStart"]["exec"]["command"]);
        let given = [(place, command), (format!("the postStart hook of its container {name}"), hook)];
        given.into_iter().filter(|(_, words)| !words.is_empty()).map(move |(place, words)| Program {
            place,
            text: with_scripts(words.join(" "), pod, container, sources).into(),
            runs_at_start,
        })
    });
    programs.collect()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["containers"]).iter().chain(items(&pod["spec"]["initContainers"]))
}

/// Adds each mounted file that the command names, and each that those name.
fn with_scripts(mut all: String, pod: &Value, container: &Value, sources: &Sources) -> Result<String> {
    for reference in references(pod, container).iter().filter(|it| it.0 == Kind::ConfigMap) {
        sources.get(reference)?;
    }
    let mut files = sources.files(pod, container, &[]).by_path;
    let is_named = |all: &str, path: &str| path.rsplit('/').next().is_some_and(|name| all.contains(name));
    while let Some(path) = files.keys().find(|path| is_named(&all, path)).cloned() {
        all = format!("{all}\n{}", String::from_utf8_lossy(&files.remove(&path).unwrap_or_default()));
    }
    Ok(all)
}
