//! Decides from the probe's output which unit, command, container or process is a host's etcd.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::command_line::CommandLine;
use super::config::EtcdConfig;
use super::host::{File, Process, Unit, absolute};
use super::probe_output::ProbeOutput;
use super::syntax::Word;
use super::{Overrides, RunState, Service, Supervisor};
use crate::member::Url;
use crate::version::Version;

const STATIC_POD: &str = "/etc/kubernetes/manifests/etcd.yaml";
/// How each kind of container shows in a process's control group.
const CONTAINER_GROUPS: &[(&str, &str)] =
    &[("kubepods", "a Kubernetes pod"), ("docker", "docker"), ("libpod", "podman"), ("machine-rkt", "rkt")];

/// A process with its settings.
type Live<'a> = (&'a Process, EtcdConfig);

pub struct Detector<'a> {
    pub probed: &'a ProbeOutput,
    pub overrides: &'a Overrides,
    /// Files that the result depends on. Until they are fetched the result means nothing, even if it is an error.
    pub unread: BTreeSet<String>,
}

impl<'a> Detector<'a> {
    pub fn detect(&mut self) -> Result<Option<Service>> {
        let mut processes = self.processes();
        let mut service = match (&self.overrides.start_command, &self.overrides.stop_command, self.unit()?) {
            (Some(start), Some(stop), _) => {
                let config = self.config(None)?;
                self.service(Supervisor::Commands { start: start.clone(), stop: stop.clone() }, None, config)
            }
            (.., Some((unit, config))) => {
                self.service(Supervisor::Systemd { unit: unit.name.clone() }, Some(unit), config)
            }
            (.., None) => match self.static_pod()? {
                Some(config) => self.service(Supervisor::Unmanaged, None, config),
                None if processes.is_empty() => return Ok(None),
                None => self.service(Supervisor::Unmanaged, None, EtcdConfig::default()),
            },
        };
        let live = find_process(&service, &processes)?.map(|index| processes.swap_remove(index));
        let pid = live.as_ref().map(|(process, _)| process.pid);
        if let Some((process, config)) = live {
            self.attach(&mut service, process, config);
        }
        if let Some(tool) = service.config.command_line.as_ref().and_then(|command_line| command_line.container.clone())
        {
            service.supervisor = Supervisor::Container { description: tool };
        }
        check_data_dir_is_known(&service)?;
        check_data_dir_override(&service)?;
        self.infer_user(&mut service);
        service.version = self.version(&service, pid)?;
        service.guarded = service.finds_guard();
        Ok(Some(service))
    }

    fn config(&mut self, unit: Option<&Unit>) -> Result<EtcdConfig> {
        let mut config = EtcdConfig::read(&self.probed.host, unit, self.overrides)?;
        self.unread.append(&mut config.unread);
        Ok(config)
    }

    fn processes(&mut self) -> Vec<Live<'a>> {
        let mut processes = Vec::new();
        for process in &self.probed.processes {
            if let Ok(mut config) = EtcdConfig::of_command_line(CommandLine::of_process(process), &self.probed.host) {
                self.unread.append(&mut config.unread);
                processes.push((process, config));
            }
        }
        processes
    }

    fn unit(&mut self) -> Result<Option<(&'a Unit, EtcdConfig)>> {
        let (masked, units): (Vec<&Unit>, Vec<&Unit>) = self
            .probed
            .units
            .iter()
            .unique_by(|unit| &unit.name)
            .partition(|unit| unit.property("LoadState") == "masked");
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
        match (servers.pop(), masked.first(), &self.overrides.unit) {
            (None, Some(unit), _) if self.probed.processes.is_empty() => {
                let hint =
                    format!("run `systemctl unmask {}` there, or leave the host out of the group `etcd`", unit.name);
                Err(Error::input(format!("{} is masked", unit.name)).hint(hint))
            }
            (None, _, Some(unit)) if self.overrides.start_command.is_none() && !self.probed.processes.is_empty() => {
                Err(Error::input(format!("etcd runs here, but there is no unit {unit}")).hint("check --unit"))
            }
            (server, ..) => Ok(server),
        }
    }

    fn static_pod(&self) -> Result<Option<EtcdConfig>> {
        let Some(manifest) = self.probed.host.text(STATIC_POD).filter(|_| self.overrides.unit.is_none()) else {
            return Ok(None);
        };
        let pod: serde_yaml::Value =
            serde_yaml::from_str(manifest).map_err(|error| Error::input(error).within(STATIC_POD))?;
        let container = &pod["spec"]["containers"][0];
        let words = ["command", "args"].into_iter().filter_map(|key| container[key].as_sequence()).flatten();
        let command_line = CommandLine {
            binary: container["image"].as_str().unwrap_or_default().to_owned(),
            arguments: words.filter_map(|word| word.as_str()).skip(1).map(Word::untraced).collect(),
            container: Some(format!("the static pod {STATIC_POD}")),
            ..CommandLine::default()
        };
        EtcdConfig::of_command_line(command_line, &self.probed.host).map(Some)
    }

    fn service(&self, supervisor: Supervisor, unit: Option<&Unit>, config: EtcdConfig) -> Service {
        let command_line = config.command_line.as_ref();
        let configured_user = self.overrides.user.clone().or_else(|| command_line?.context.user.clone());
        let unit_user = unit.map(|unit| Some(unit.property("User")).filter(|user| !user.is_empty()).unwrap_or("root"));
        let user = configured_user.unwrap_or_else(|| unit_user.unwrap_or(&self.probed.login).to_owned());
        let groups = unit.filter(|_| unit_user == Some(&user)).map(|unit| [unit.property("Group"), &unit.group]);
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
            group: groups.into_iter().flatten().find(|group| !group.is_empty()).unwrap_or_default().to_owned(),
            user,
            guarded: false,
            dependents: unit.map(|unit| unit.dependents.clone()).unwrap_or_default(),
            host: Arc::new(self.probed.host.clone()),
            unit: unit.cloned().map(Arc::new),
            overrides: Arc::new(self.overrides.clone()),
            config: Arc::new(config),
            live: None,
        }
    }

    /// Lets the live process fill in what the configuration leaves open.
    fn attach(&self, service: &mut Service, process: &Process, config: EtcdConfig) {
        let is_in_container =
            service.config.command_line.as_ref().is_some_and(|command_line| command_line.container.is_some());
        if !service.state.is_up() || service.unit.is_none() {
            service.state = RunState::Running { pid: process.pid };
            // The unit is down, so someone started this by hand.
            if service.unit.is_some() && !is_in_container && !belongs_to_unit(service, process) {
                (service.supervisor, service.unit) = (Supervisor::Unmanaged, None);
            }
        }
        let container = CONTAINER_GROUPS.iter().find(|(mark, _)| process.cgroup.contains(mark));
        if let (Supervisor::Unmanaged, Some((_, description))) = (&service.supervisor, container) {
            service.supervisor = Supervisor::Container { description: (*description).to_owned() };
        }
        if !service.binary.starts_with('/') && !is_in_container {
            service.binary.clone_from(&process.binary);
        }
        if self.overrides.user.is_none() && (service.unit.is_none() || service.config.command_line.is_none()) {
            (service.user, service.group) = (process.user.clone(), process.group.clone());
        }
        service.live = Some(Arc::new(config));
    }

    /// With no unit, process or inventory variable to name the user, the owner of the data directory is the best
    /// evidence.
    fn infer_user(&mut self, service: &mut Service) {
        let is_named =
            service.config.command_line.as_ref().is_some_and(|command_line| command_line.context.user.is_some());
        if service.unit.is_some() || service.live.is_some() || self.overrides.user.is_some() || is_named {
            return;
        }
        match self.probed.host.files.get(&service.data_dir()) {
            Some(File::Directory { user, group }) => (service.user, service.group) = (user.clone(), group.clone()),
            Some(_) => {}
            None => drop(self.unread.insert(service.data_dir())),
        }
    }

    /// The version of the binary that the next start would run, or else of the process, or else of the image.
    fn version(&mut self, service: &Service, pid: Option<u32>) -> Result<Version> {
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
        service.binary.rsplit(':').next().and_then(|tag| tag.parse().ok()).ok_or_else(|| {
            Error::input(format!("cannot tell the version of etcd: `{} --version` gives none", service.binary))
                .hint("install etcd there, or set `etcd_binary` for this host in the inventory")
        })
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
fn find_process(service: &Service, processes: &[Live]) -> Result<Option<usize>> {
    if let Some(index) = processes.iter().position(|(process, _)| belongs_to_unit(service, process)) {
        return Ok(Some(index));
    }
    let mut servers = processes.iter().enumerate().filter(|(_, (_, config))| !config.is_proxy());
    if check_data_dir_is_known(service).is_ok() {
        let data_dir = |config: &EtcdConfig| {
            absolute(config.directory(), &super::data_dir(config.get("data-dir"), config.get("name")))
        };
        return Ok(servers.find(|(_, (_, config))| data_dir(config) == service.data_dir()).map(|(index, _)| index));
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
