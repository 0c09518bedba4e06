//! Tells whether a task stops or restarts a container, or changes the manifest of etcd's static pod.

use quorate_modules::Parameters;
use quorate_planner::plan::TaskKind;
use quorate_planner::service::Dependency;

use super::effect::Effect;

pub fn of_module(module: &str, parameters: &Parameters) -> Option<Effect> {
    let path = parameters.text("dest").or(parameters.text("path"))?;
    match module {
        "copy" | "template" => written(parameters.text("src").unwrap_or_default(), path),
        "lineinfile" | "blockinfile" | "replace" => on_manifest(TaskKind::Restart, path),
        "file" if parameters.text("state") == Some("absent") => removed(path),
        _ => None,
    }
}

/// `is_in_place` is whether the command has sed's `-i`.
pub fn of_program(program: &str, operands: &[&str], is_in_place: bool) -> Vec<Effect> {
    match (program, operands) {
        ("docker" | "podman", ["compose", words @ ..]) | ("docker-compose" | "podman-compose", words) => {
            let kind = words.iter().find_map(|word| match *word {
                "restart" | "up" => Some(TaskKind::Restart),
                "down" | "stop" | "kill" => Some(TaskKind::Stop),
                _ => None,
            });
            Vec::from_iter(kind.map(|kind| on(kind, Dependency::ComposeProject)))
        }
        ("docker" | "podman" | "nerdctl" | "crictl", ["container", verb, names @ ..] | [verb, names @ ..]) => {
            let kind = match *verb {
                "start" => TaskKind::Start,
                "restart" => TaskKind::Restart,
                // The kubelet starts it again.
                "stop" | "rm" | "stopp" | "rmp" if program == "crictl" => TaskKind::Restart,
                "stop" | "kill" | "rm" | "pause" => TaskKind::Stop,
                _ => return Vec::new(),
            };
            // A short number is the value of `-t`.
            let names = names.iter().filter(|name| name.parse::<u8>().is_err());
            names.map(|name| on(kind, Dependency::Container((*name).to_owned()))).collect()
        }
        ("kubeadm", ["upgrade", "apply" | "node", ..]) => vec![on(TaskKind::Restart, Dependency::Manifest(None))],
        ("rm", paths) => paths.iter().filter_map(|path| removed(path)).collect(),
        ("sed", paths) if is_in_place => paths.iter().filter_map(|path| on_manifest(TaskKind::Restart, path)).collect(),
        ("mv" | "cp" | "install", [sources @ .., target]) => {
            let moved = sources.iter().filter(|_| program == "mv").filter_map(|source| removed(source));
            moved.chain(sources.iter().filter_map(|source| written(source, target))).collect()
        }
        _ => Vec::new(),
    }
}

fn on(kind: TaskKind, subject: Dependency) -> Effect {
    Effect { kind, subject: Some(subject), is_deferred: false }
}

fn removed(path: &str) -> Option<Effect> {
    let folder = is_manifests_folder(path).then(|| on(TaskKind::Stop, Dependency::Manifest(Some(path.to_owned()))));
    folder.or_else(|| on_manifest(TaskKind::Stop, path))
}

fn is_manifests_folder(path: &str) -> bool {
    ["manifests", "kubelet.d"].iter().any(|name| path.trim_end_matches('/').ends_with(name))
}

/// The target is the file, or its directory.
fn written(source: &str, target: &str) -> Option<Effect> {
    let in_directory = format!("{}/{}", target.trim_end_matches('/'), source.rsplit('/').next()?);
    on_manifest(TaskKind::Restart, target).or_else(|| on_manifest(TaskKind::Restart, &in_directory))
}

/// This only spares other files a look at the host, which then shows whether it is etcd's manifest.
fn on_manifest(kind: TaskKind, path: &str) -> Option<Effect> {
    let (directory, file) = path.rsplit_once('/')?;
    let may_be = (file.contains("etcd") || file.contains('*')) && is_manifests_folder(directory);
    may_be.then(|| on(kind, Dependency::Manifest(Some(path.to_owned()))))
}
