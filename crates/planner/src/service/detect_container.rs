//! Finds an etcd that no unit runs: one of k3s or RKE2, a static pod, or a container that its engine keeps running.

use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::command_line::CommandLine;
use super::config::EtcdConfig;
use super::container_run::is_supported;
use super::detect::Detector;
use super::host::File;
use super::inspected::Inspected;
use super::static_pod::StaticPod;
use super::syntax::Word;
use super::{RunState, Service, Supervisor};
use crate::member::Url;

impl Detector<'_> {
    pub(super) fn distribution(&mut self) -> Result<Option<Service>> {
        let Some(distribution) = &self.probed.distribution else { return Ok(None) };
        let arguments = vec![Word::untraced(&format!("--config-file={}", distribution.config_file))];
        let command_line = CommandLine { binary: distribution.program.clone(), arguments, ..CommandLine::default() };
        let config = EtcdConfig::of_command_line(command_line, &self.probed.host)?;
        let mut service = self.service(Supervisor::Distribution(distribution.clone()), None, config);
        if let Some(pid) = distribution.pid.filter(|_| distribution.embeds_etcd()) {
            service.state = RunState::Running { pid };
        }
        Ok(Some(service))
    }

    pub(super) fn static_pod(&mut self) -> Result<Option<Service>> {
        let Some(kubelet) = &self.probed.kubelet else { return Ok(None) };
        let Some((pod, path)) = StaticPod::find(kubelet, &self.probed.host, self.overrides, &mut self.unread)? else {
            return Ok(None);
        };
        // A stopped pod's manifest is known by the path that it will have again.
        let mut host = self.probed.host.clone();
        host.write(&pod.manifest, self.probed.host.text(&path));
        let config = EtcdConfig::of_manifest(&host, &pod.manifest)?;
        let state = if pod.is_in_folder() { RunState::Restarting } else { RunState::Stopped };
        let service = self.service(Supervisor::Kubelet(Box::new(pod)), None, config);
        Ok(Some(Service { state, enabled: state != RunState::Stopped, host: Arc::new(host), ..service }))
    }

    pub(super) fn engines_container(&mut self) -> Result<Option<Service>> {
        let mut found = Vec::new();
        for engine in &self.probed.engines {
            let question = format!("containers:{engine}");
            let containers = match self.probed.host.files.get(&question) {
                Some(File::Text(json)) => Inspected::list(engine, json)?,
                Some(_) if self.probed.processes.is_empty() => {
                    return Err(Error::failed(format!(
                        "`{engine} ps` fails, so a container with etcd may have been missed"
                    ))
                    .hint(format!("make {engine} work again there")));
                }
                Some(_) => Vec::new(),
                None => {
                    self.unread.insert(question);
                    Vec::new()
                }
            };
            for inspected in containers {
                let mut config = EtcdConfig::of_inspected(&self.probed.host, engine, &inspected)?;
                self.unread.append(&mut config.unread);
                let process = self.probed.processes.iter().find(|process| process.cgroup.contains(&inspected.id));
                if let Some(process) = process {
                    // An entry point may have changed the settings on its way to etcd.
                    let container = Some(inspected.container(engine));
                    let command_line = CommandLine { container, ..CommandLine::of_process(process) };
                    config = EtcdConfig::of_command_line(command_line, &self.probed.host)?;
                    self.unread.append(&mut config.unread);
                }
                if config.command_line.is_some() && !config.is_proxy() {
                    let supervisor = Supervisor::Container {
                        description: inspected.describe(engine),
                        compose_project: inspected.compose_project().cloned(),
                    };
                    found.push((
                        process.is_some(),
                        inspected.name().to_owned(),
                        self.service(supervisor, None, config),
                    ));
                }
            }
        }
        let is_asked_for = |service: &Service| {
            self.overrides.data_dir.as_ref().is_none_or(|path| service.resolve(&service.config.data_dir()) == *path)
        };
        found.retain(|(runs, _, service)| is_asked_for(service) && (*runs || self.probed.processes.is_empty()));
        if found.len() > 1 {
            let names = found.iter().map(|(_, name, _)| name).join(", ");
            return Err(Error::input(format!("several containers run etcd: {names}")).hint(
                "choose one by setting `etcd_data_dir` for this host in the inventory, to its path on the host",
            ));
        }
        Ok(found.pop().map(|(.., service)| service))
    }
}

/// Refuses a container that quorate could read, but could not safely stop or give new data.
pub fn check_container(service: &Service) -> Result<()> {
    let Some(container) = service.container() else { return Ok(()) };
    if service.static_pod().is_none() && !is_supported(&container.engine) {
        let engine = Some(container.engine.as_str())
            .filter(|engine| !engine.is_empty())
            .unwrap_or("a command that quorate cannot follow");
        return Err(Error::refused(format!("etcd runs in a container under {engine}, which quorate does not change"))
            .hint("make the change with the tool that deployed it"));
    }
    let listeners = Url::list(service.get("listen-client-urls").unwrap_or_default()).unwrap_or_default();
    if service.has_own_network() && !listeners.iter().any(|url| container.to_host_url(url, None).is_some()) {
        return Err(Error::refused(
            "etcd's container does not publish its client port, so it could not be checked after a start",
        )
        .hint("publish that port, if only on 127.0.0.1"));
    }
    match [service.data_dir(), service.wal_dir()].iter().any(|path| path.starts_with("/proc/")) {
        true => Err(Error::refused(
            "etcd's data is inside its container, or on a volume that could not be found on the host",
        )
        .hint("save a snapshot, then mount a directory of the host there, by a path that is written out")),
        false => Ok(()),
    }
}
