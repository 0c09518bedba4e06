//! Decides from the probe's output which unit, command, container or process is a host's etcd.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;

use super::command_line::{CommandLine, SHELLS};
use super::config::EtcdConfig;
use super::container::{UNREACHABLE, version_of_image};
use super::host::{File, Process, Unit, file_name};
use super::probe_output::ProbeOutput;
use super::{Live, Overrides, RunState, Service, Supervisor};
use crate::member::Url;
use crate::version::Version;

/// What k3s and RKE2 have had for years. It only picks the API with which etcd is asked for its real version.
const ASSUMED_VERSION: Version = Version::new(3, 5, 0);
/// How each kind of container shows in a process's control group.
const CONTAINER_GROUPS: &[(&str, &str)] = &[
    ("kubepods", "a Kubernetes pod"),
    ("docker", "a docker container"),
    ("libpod", "a podman container"),
    ("machine-rkt", "a rkt pod"),
];

/// A process with its settings.
type Running<'a> = (&'a Process, EtcdConfig);

pub struct Detector<'a> {
    pub probed: &'a ProbeOutput,
    pub overrides: &'a Overrides,
    /// Files that the result depends on. Until they are fetched the result means nothing, even if it is an error.
    pub unread: BTreeSet<String>,
    /// Likewise, scripts whose records it depends on.
    pub scripts: Vec<String>,
}

impl<'a> Detector<'a> {
    pub fn detect(&mut self) -> Result<Option<Service>> {
        let mut processes = self.processes();
        let mut service = match (&self.overrides.start_command, &self.overrides.stop_command, self.unit()?) {
            (Some(start), Some(stop), _) => {
                let config = self.config(None)?;
                self.service(Supervisor::Commands { start: start.clone(), stop: stop.clone() }, None, config)
            }
            (.., unit) => match self.supervised(unit)? {
                Some(service) => service,
                None if processes.is_empty() => return self.check_not_masked().map(|()| None),
                None => self.service(Supervisor::Unmanaged, None, EtcdConfig::default()),
            },
        };
        let live = find_process(&service, &processes)?.map(|index| processes.swap_remove(index));
        let pid = live.as_ref().map(|(process, _)| process.pid);
        match live {
            Some((process, config)) => self.attach(&mut service, process, config),
            // The unit's process is only the engine's client.
            None if service.container().is_some() && service.unit.as_deref().is_some_and(Unit::is_supervising) => {
                service.state = RunState::Restarting
            }
            None => {}
        }
        check_data_dir_is_known(&service)?;
        check_data_dir_override(&service)?;
        self.infer_user(&mut service);
        match (self.version(&service, pid), &service.supervisor) {
            (Err(_), Supervisor::Distribution(_) | Supervisor::Container { .. }) => {
                (service.version, service.is_version_assumed) = (ASSUMED_VERSION, true);
            }
            (version, _) => service.version = version?,
        }
        service.guarded = service.finds_guard();
        Ok(Some(service))
    }

    /// A unit that works comes first. Any other may only be what a package left beside a pod or a container.
    fn supervised(&mut self, unit: Option<(&Unit, EtcdConfig)>) -> Result<Option<Service>> {
        let is_idle = unit.as_ref().is_none_or(|(unit, _)| unit.is_idle());
        let is_active = unit.as_ref().is_some_and(|(unit, _)| unit.property("ActiveState") == "active");
        let is_followed = unit.as_ref().is_some_and(|(_, config)| config.command_line.is_some());
        let has_server = self.probed.distribution.as_ref().is_some_and(|distribution| distribution.pid.is_some());
        let has_kubelet = self.probed.kubelet.as_ref().is_some_and(|kubelet| kubelet.is_installed);
        let mut other = None;
        if is_idle || (!is_active && has_server) {
            other = self.distribution()?;
        }
        if other.is_none() && (is_idle || (!is_active && has_kubelet)) {
            other = self.static_pod()?;
        }
        // A unit may only start a container that already exists.
        if other.is_none() && (!is_followed || (is_idle && !self.probed.processes.is_empty())) {
            other = self.engines_container()?;
        }
        let under_unit = |(unit, config): (&Unit, _)| {
            self.service(Supervisor::Systemd { unit: unit.name.clone() }, Some(unit), config)
        };
        Ok(other.or_else(|| unit.map(under_unit)))
    }

    fn check_not_masked(&self) -> Result<()> {
        let Some(Unit { name, .. }) = self.probed.units.iter().find(|unit| unit.is_masked()) else { return Ok(()) };
        Err(Error::input(format!("{name} is masked"))
            .hint(format!("run `systemctl unmask {name}` there, or leave the host out of the group `etcd`")))
    }

    fn config(&mut self, unit: Option<&Unit>) -> Result<EtcdConfig> {
        let mut config = EtcdConfig::read(&self.probed.host, unit, self.overrides)?;
        self.unread.append(&mut config.unread);
        Ok(config)
    }

    fn processes(&mut self) -> Vec<Running<'a>> {
        let mut processes = Vec::new();
        // A wrapper script that is named etcd gives that name to its shell.
        for process in self.probed.processes.iter().filter(|process| !SHELLS.contains(&file_name(&process.binary))) {
            if let Ok(mut config) = EtcdConfig::of_command_line(CommandLine::of_process(process), &self.probed.host) {
                self.unread.append(&mut config.unread);
                processes.push((process, config));
            }
        }
        processes
    }

    fn unit(&mut self) -> Result<Option<(&'a Unit, EtcdConfig)>> {
        let units = self.probed.units.iter().unique_by(|unit| &unit.name).filter(|unit| !unit.is_masked());
        let mut servers = Vec::new();
        for unit in units {
            let config = self.config(Some(unit))?;
            let is_named = self.overrides.unit.is_some() || unit.property("Names").split(' ').contains(&"etcd.service");
            let runs_etcd =
                self.probed.processes.iter().any(|process| process.pid.to_string() == unit.property("MainPID"));
            if is_named || runs_etcd || config.command_line.is_some() {
                servers.push((unit, config));
            }
        }
        if let Some(index) =
            servers.iter().position(|(unit, _)| unit.property("Names").split(' ').contains(&"etcd.service"))
        {
            let (usual, config) = servers.remove(index);
            servers.retain(|(unit, own)| usual.is_idle() && !unit.is_idle() && takes_the_place_of(own, &config));
            if servers.is_empty() {
                servers.push((usual, config));
            }
        }
        if servers.len() > 1 {
            let names = servers.iter().map(|(unit, _)| &unit.name).join(", ");
            return Err(Error::input(format!("several units run etcd: {names}")).hint("choose one with --unit"));
        }
        match (servers.pop(), &self.overrides.unit) {
            (None, Some(unit)) if self.overrides.start_command.is_none() && !self.probed.processes.is_empty() => {
                Err(Error::input(format!("etcd runs here, but there is no unit {unit}")).hint("check --unit"))
            }
            (server, ..) => Ok(server),
        }
    }

    pub(super) fn service(&self, supervisor: Supervisor, unit: Option<&Unit>, config: EtcdConfig) -> Service {
        let command_line = config.command_line.as_ref();
        let configured_user = self.overrides.user.clone().or_else(|| command_line?.context.user.clone());
        let unit_user = unit.map(|unit| Some(unit.property("User")).filter(|user| !user.is_empty()).unwrap_or("root"));
        let user = configured_user.unwrap_or_else(|| unit_user.unwrap_or(&self.probed.login).to_owned());
        let groups = unit.filter(|_| unit_user == Some(&user)).map(|unit| [unit.property("Group"), &unit.group]);
        let group = groups.into_iter().flatten().find(|group| !group.is_empty()).unwrap_or_default().to_owned();
        // In a container it is not the unit's user, and `etcd_user` may be another tool's variable.
        let (user, group) = match config.container().map(|container| container.user) {
            None => (user, group),
            Some(None | Some((0, _))) => ("root".to_owned(), String::new()),
            Some(Some((user, group))) => (user.to_string(), group.to_string()),
        };
        Service {
            supervisor,
            state: unit.map_or(RunState::Stopped, |unit| RunState::parse(&unit.properties)),
            enabled: unit.is_none_or(|unit| {
                !matches!(unit.property("UnitFileState"), "disabled" | "enabled-runtime" | "linked")
            }),
            binary: command_line
                .map(|command_line| command_line.binary.clone())
                .or(self.overrides.binary.clone())
                .unwrap_or_default(),
            version: Version::new(0, 0, 0),
            is_version_assumed: false,
            group,
            user,
            guarded: false,
            unwritten: Vec::new(),
            dependents: unit.map(|unit| unit.dependents.clone()).unwrap_or_default(),
            host: Arc::new(self.probed.host.clone()),
            unit: unit.cloned().map(Arc::new),
            overrides: Arc::new(self.overrides.clone()),
            config: Arc::new(config),
            live: None,
        }
    }

    /// Lets the live process fill in what the configuration leaves open.
    fn attach(&self, service: &mut Service, process: &Process, mut config: EtcdConfig) {
        if let Some(command_line) = config.command_line.as_mut().filter(|_| belongs_to_unit(service, process)) {
            // A unit may give etcd a root directory of its own, as a snap does, and still manage it directly.
            command_line.container.take_if(|_| service.config.container().is_none());
        }
        let is_in_container = service.config.container().is_some();
        if !service.state.is_up() || service.unit.is_none() || is_in_container {
            service.state = RunState::Running { pid: process.pid };
            // The unit is down, so someone started this by hand.
            if service.unit.is_some() && !is_in_container && !belongs_to_unit(service, process) {
                (service.supervisor, service.unit) = (Supervisor::Unmanaged, None);
            }
        }
        let container = CONTAINER_GROUPS.iter().find(|(mark, _)| process.cgroup.contains(mark));
        if let (Supervisor::Unmanaged, Some((_, description))) = (&service.supervisor, container) {
            service.supervisor =
                Supervisor::Container { description: (*description).to_owned(), compose_project: None };
        }
        if !service.binary.starts_with('/') && !is_in_container {
            service.binary.clone_from(&process.binary);
        }
        let is_open = service.unit.is_none() || service.config.command_line.is_none();
        if is_in_container || (self.overrides.user.is_none() && is_open) {
            (service.user, service.group) = (process.user.clone(), process.group.clone());
        }
        service.live = Some(Arc::new(Live { config, address: process.address }));
    }

    /// With no unit, process or inventory variable to name the user, the owner of the data directory is the best
    /// evidence.
    fn infer_user(&mut self, service: &mut Service) {
        let is_named =
            service.config.command_line.as_ref().is_some_and(|command_line| command_line.context.user.is_some());
        let is_known = match service.container() {
            Some(container) => container.user.is_some(),
            None => service.unit.is_some() || self.overrides.user.is_some() || is_named,
        };
        if is_known || service.live.is_some() {
            return;
        }
        match self.probed.host.files.get(&service.data_dir()) {
            Some(File::Directory { user, group }) => (service.user, service.group) = (user.clone(), group.clone()),
            Some(_) => {}
            None => drop(self.unread.insert(service.data_dir())),
        }
    }

    /// The version of the image or binary that the next start would run, or else of the process.
    fn version(&mut self, service: &Service, pid: Option<u32>) -> Result<Version> {
        if let Some(version) = service.image().and_then(version_of_image) {
            return Ok(version);
        }
        let is_on_host = service.binary.starts_with('/') && service.check_managed().is_ok();
        let programs =
            is_on_host.then(|| service.binary.clone()).into_iter().chain(pid.map(|pid| format!("/proc/{pid}/exe")));
        for program in programs {
            match self.probed.host.files.get(&program) {
                Some(File::Program(Some(version))) => return Ok(*version),
                Some(_) => {}
                None => drop(self.unread.insert(program)),
            }
        }
        if let Some(image) = service.image().filter(|_| service.check_managed().is_ok() && self.unread.is_empty()) {
            // A tag such as `latest` says nothing, so the image itself is asked.
            let question = format!("image:{image}");
            match self.probed.host.files.get(&question) {
                Some(File::Program(Some(version))) => return Ok(*version),
                Some(_) => {
                    return Err(Error::input(format!("cannot tell the version of etcd in the image {image}"))
                        .hint("pull the image there, or name it by a tag with its version"));
                }
                None => {
                    let run = service.runtime_script().call("exec_program", &[&*service.program("etcd"), "--version"]);
                    self.scripts.push(format!("say program {} \"$(\n{}\n)\"\n", quote(&question), run.finish()));
                }
            }
        }
        Err(Error::input(format!("cannot tell the version of etcd: `{} --version` gives none", service.binary))
            .hint("install etcd there, or set `etcd_binary` for this host in the inventory"))
    }
}

/// Tells an operator's own unit, which replaces the package's unused one, from a second cluster such as kubespray's
/// `etcd-events`.
fn takes_the_place_of(own: &EtcdConfig, usual: &EtcdConfig) -> bool {
    let port = |config: &EtcdConfig| Some(Url::list(config.get("listen-peer-urls")?).ok()?.first()?.port);
    port(usual).is_none_or(|usual| port(own).unwrap_or(2380) == usual)
}

fn belongs_to_unit(service: &Service, process: &Process) -> bool {
    service.unit.as_ref().is_some_and(|unit| {
        unit.property("MainPID") == process.pid.to_string()
            || process.cgroup.split(' ').any(|group| group.ends_with(&format!("/{}", unit.name)))
    })
}

/// The process in the service's unit, or else the one that uses its data directory.
fn find_process(service: &Service, processes: &[Running]) -> Result<Option<usize>> {
    if let Some(index) = processes.iter().position(|(process, _)| belongs_to_unit(service, process)) {
        return Ok(Some(index));
    }
    let mut servers = processes.iter().enumerate().filter(|(_, (_, config))| !config.is_proxy());
    if check_data_dir_is_known(service).is_ok() || service.config.container().is_some() {
        let wanted = if service.container().is_some() { service.config.data_dir() } else { service.data_dir() };
        // Containers with different volumes may use the same path inside.
        let is_same = |key: &str, config: &EtcdConfig| {
            service.config.computed.contains_key(key) || config.get(key) == service.get(key)
        };
        let has_same_url = |config| {
            service.get("initial-advertise-peer-urls").is_some() && is_same("initial-advertise-peer-urls", config)
        };
        let is_ours = |config| {
            EtcdConfig::data_dir(config) == wanted
                && (service.container().is_none() || is_same("name", config) || has_same_url(config))
        };
        return Ok(servers.find(|(_, (_, config))| is_ours(config)).map(|(index, _)| index));
    }
    match (servers.next(), servers.next()) {
        _ if service.unit.is_some() => Ok(None),
        (Some(_), Some(_)) => Err(Error::input("several etcd processes run here, and none under a unit")
            .hint("set `etcd_data_dir` for this host in the inventory")),
        (only, _) => Ok(only.map(|(index, _)| index).or((processes.len() == 1).then_some(0))),
    }
}

/// Assuming the wrong directory would make a member with data look empty.
fn check_data_dir_is_known(service: &Service) -> Result<()> {
    if service.overrides.data_dir.is_some() || service.live.is_some() || service.config.is_proxy() {
        return Ok(());
    }
    let config = &service.config;
    let hint = "set `etcd_data_dir`, `etcd_env_file` or `etcd_config_file` for this host in the inventory";
    if config.command_line.is_none() {
        let error = Error::input("cannot tell how this starts etcd, or where its data is").hint(hint);
        return Err(match &config.exec_start {
            Some(span) => service.locate(error, Some(span)),
            None => error.within(service.unit.as_ref().map_or("etcd_start_command", |unit| &unit.name)),
        });
    }
    if let Some(path) = config.config_file.as_ref().filter(|path| service.host.text(path).is_none()) {
        return Err(Error::input(format!("etcd's configuration file {path} does not exist")));
    }
    if service.data_dir().starts_with(UNREACHABLE) {
        return Err(Error::input(format!(
            "etcd's data directory, {}, is on no volume that could be found",
            config.data_dir()
        ))
        .hint("start the container; or mount a directory of the host there, by a path that is written out"));
    }
    let name = if config.get("data-dir").is_none() { "name" } else { "data-dir" };
    let computed = ["data-dir", "wal-dir", "config-file", name].into_iter().find_map(|key| config.computed.get(key));
    let doubt = computed.or(Some(&config.opaque).filter(|opaque| opaque.is_some() && name == "name"));
    if doubt.is_some() || service.data_dir().contains('\0') {
        let error = Error::input("etcd's data directory is worked out at each start").hint(hint);
        return Err(service.locate(error, doubt.and_then(Option::as_ref)));
    }
    Ok(())
}

/// Mantl and kubespray have an `etcd_data_dir` of their own, which may no longer be what a host uses.
fn check_data_dir_override(service: &Service) -> Result<()> {
    let used = service.get("data-dir").map(|path| service.resolve(path));
    let Some(used) = used.filter(|used| *used != service.data_dir() && service.check_managed().is_ok()) else {
        return Ok(());
    };
    let error = Error::input(format!("etcd keeps its data in {used}, but `etcd_data_dir` is {}", service.data_dir()));
    Err(service.locate(error, service.definition("data-dir")).hint("correct or remove that variable in the inventory"))
}
