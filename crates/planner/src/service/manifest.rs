//! Reads how a pod's manifest runs etcd.

use quorate_base::error::{Error, Result};

use super::command_line::{Context, Walk};
use super::container::{Container, Mount};
use super::syntax::document::{self, Node};
use super::syntax::spanned::{Spanned, UNKNOWN};
use super::syntax::{Variable, Variables, Word};

pub fn parse(path: &str, text: &str) -> Result<Node> {
    document::read(&Spanned::file(path, text))
        .map_err(|(line, cause)| Error::input(cause).within(format!("{path}:{line}")))
}

impl Walk<'_> {
    /// Follows the containers of a pod until one runs etcd.
    pub fn pod(&mut self, pod: &Node) {
        let spec = pod.at(&["spec"]);
        for container in spec.at(&["containers"]).items() {
            let variables = environment(&container);
            let words = ["command", "args"].into_iter().flat_map(|key| container.at(&[key]).items());
            let command: Vec<_> = words.filter_map(|word| Some(expand(word.word()?, &variables))).collect();
            let directory = container.at(&["workingDir"]).text().unwrap_or_else(|| "/".to_owned());
            self.in_container(
                describe(&spec, &container),
                &command,
                &Context { variables, directory, ..Context::default() },
            );
            if !self.command_lines.is_empty() {
                return;
            }
        }
    }
}

fn describe(spec: &Node, container: &Node) -> Container {
    let volumes = spec.at(&["volumes"]).items();
    let mount = |mount: Node| {
        let volume = volumes.iter().find(|volume| volume.at(&["name"]).text() == mount.at(&["name"]).text())?;
        let on_host = [volume.at(&["hostPath", "path"]).text()?, mount.at(&["subPath"]).text().unwrap_or_default()];
        Some(Mount::new(&on_host.join("/"), &mount.at(&["mountPath"]).text()?))
    };
    let id = |key| [container, spec].iter().find_map(|node| node.at(&["securityContext", key]).text()?.parse().ok());
    let is_on_host_network = spec
        .at(&["hostNetwork"])
        .text()
        .is_some_and(|value| ["true", "yes", "on"].contains(&value.to_lowercase().as_str()));
    Container {
        image: container.at(&["image"]).word().unwrap_or_default(),
        name: container.at(&["name"]).text(),
        mounts: container.at(&["volumeMounts"]).items().into_iter().filter_map(mount).collect(),
        ports: (!is_on_host_network).then(Vec::new),
        user: id("runAsUser").map(|user| (user, id("runAsGroup").unwrap_or(0))),
        ..Container::default()
    }
}

fn environment(container: &Node) -> Variables {
    let mut variables = Variables::new();
    for entry in container.at(&["env"]).items() {
        let Some(name) = entry.at(&["name"]).word() else { continue };
        let value = match (entry.at(&["value"]).word(), entry.at(&["valueFrom"])) {
            (Some(value), _) => expand(value, &variables).value,
            (None, Node::Missing) => Spanned::default(),
            (None, _) => Spanned::untraced(UNKNOWN),
        };
        variables.insert(name.text().to_owned(), Variable::exported(value, None));
    }
    variables
}

/// Replaces each `$(NAME)` that names a variable, as the kubelet does.
pub fn expand(word: Word, variables: &Variables) -> Word {
    let (text, mut value, mut at) = (word.text(), Spanned::default(), 0);
    while let Some(start) = text[at..].find('$').map(|offset| at + offset) {
        value.push(&word.value, at..start);
        let name = text[start..].strip_prefix("$(").and_then(|rest| rest.get(..rest.find([')', '$'])?));
        at = match name.and_then(|name| Some((name, variables.get(name)?))) {
            Some((name, variable)) => {
                let end = start + name.len() + "$()".len();
                value.push_expansion(&variable.value, &word.value.slice(start..end));
                end
            }
            None => {
                value.push(&word.value, start..start + 1);
                start + if text[start..].starts_with("$$") { 2 } else { 1 }
            }
        };
    }
    value.push(&word.value, at..text.len());
    Word { value, ..word }
}
