//! Reads `docker inspect` and `podman inspect`, for a container that the engine itself keeps running.

use std::collections::BTreeMap;

use quorate_base::error::{Error, Result};
use serde::Deserialize;

use super::command_line::{Context, Walk};
use super::container::{Container, Mount, PublishedPort};
use super::syntax::Word;

/// One container, with the fields that both engines print.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Inspected {
    pub id: String,
    name: String,
    path: String,
    args: Option<Vec<String>>,
    config: Config,
    host_config: HostConfig,
    mounts: Option<Vec<Volume>>,
    network_settings: NetworkSettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    image: String,
    env: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    user: String,
    working_dir: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    network_mode: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Volume {
    source: String,
    destination: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NetworkSettings {
    /// By the port inside, as in `2379/tcp`.
    ports: Option<BTreeMap<String, Option<Vec<Binding>>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Binding {
    host_ip: String,
    host_port: String,
}

impl Inspected {
    /// Leaves out the containers of pods, and quorate's own.
    pub fn list(engine: &str, json: &str) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = serde_json::from_str(json)
            .map_err(|cause| Error::failed(format!("cannot read what `{engine} inspect` printed: {cause}")))?;
        all.retain(|one| one.label("io.kubernetes.pod.name").is_none() && !one.name().starts_with("quorate-one-off"));
        Ok(all)
    }

    pub fn name(&self) -> &str {
        self.name.trim_start_matches('/')
    }

    fn label(&self, name: &str) -> Option<&String> {
        self.config.labels.as_ref()?.get(name)
    }

    pub fn compose_project(&self) -> Option<&String> {
        self.label("com.docker.compose.project")
    }

    /// Completes "etcd runs in ...".
    pub fn describe(&self, engine: &str) -> String {
        match self.compose_project() {
            Some(project) => format!("the container {} of the Compose project {project}", self.name()),
            None => format!("the {engine} container {}", self.name()),
        }
    }

    pub fn container(&self, engine: &str) -> Container {
        let ports = self.network_settings.ports.iter().flatten().flat_map(|(inside, bindings)| {
            bindings.iter().flatten().filter_map(|binding| {
                let inside = inside.strip_suffix("/tcp")?.parse().ok()?;
                Some(PublishedPort {
                    address: binding.host_ip.parse().ok(),
                    on_host: binding.host_port.parse().ok()?,
                    inside,
                })
            })
        });
        Container {
            engine: engine.to_owned(),
            image: Word::untraced(&self.config.image),
            name: Some(self.name().to_owned()),
            mounts: self
                .mounts
                .iter()
                .flatten()
                .map(|volume| Mount::new(&volume.source, &volume.destination))
                .collect(),
            ports: (self.host_config.network_mode != "host").then(|| ports.collect()),
            user: Container::parse_user(&self.config.user),
            ..Container::default()
        }
    }
}

impl Walk<'_> {
    pub fn inspected(&mut self, engine: &str, inspected: &Inspected) {
        let Inspected { path, args, config, .. } = inspected;
        // podman repeats a program that has no arguments as its only argument.
        let arguments = args.iter().flatten().skip_while(|argument| *argument == path);
        let command: Vec<_> = std::iter::once(path).chain(arguments).map(|word| Word::untraced(word)).collect();
        let variables = config.env.iter().flatten().filter_map(|entry| Word::untraced(entry).assignment()).collect();
        let context = Context { variables, directory: config.working_dir.clone(), ..Context::default() };
        self.in_container(inspected.container(engine), &command, &context);
    }
}
