//! Decides from a host's report which unit, command, container or process is its etcd.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::host::{File, Process, Unit, absolute};
use super::launch::Launch;
use super::report::Report;
use super::setup::Setup;
use super::syntax::Word;
use super::{Manager, Overrides, RunState, Service};
use crate::member::Url;
use crate::version::Version;

const STATIC_POD: &str = "/etc/kubernetes/manifests/etcd.yaml";
/// How each kind of container shows in a process's control group.
const CONTAINER_GROUPS: &[(&str, &str)] =
    &[("kubepods", "a Kubernetes pod"), ("docker", "docker"), ("libpod", "podman"), ("machine-rkt", "rkt")];

/// A process with its settings.
type Live<'a> = (&'a Process, Setup);

pub struct Recogniser<'a> {
    pub report: &'a Report,
    pub overrides: &'a Overrides,
    /// Files that the answer depends on. Until they are fetched it means nothing, even if it is an error.
    pub unread: BTreeSet<String>,
}

impl<'a> Recogniser<'a> {
    pub fn recognise(&mut self) -> Result<Option<Service>> {
        let mut processes = self.processes();
        let mut service = match (&self.overrides.start_command, &self.overrides.stop_command, self.unit()?) {
            (Some(start), Some(stop), _) => {
                let setup = self.setup(None)?;
                self.service(Manager::Commands { start: start.clone(), stop: stop.clone() }, None, setup)
            }
            (.., Some((unit, setup))) => self.service(Manager::Systemd { unit: unit.name.clone() }, Some(unit), setup),
            (.., None) => match self.static_pod()? {
                Some(setup) => self.service(Manager::Unmanaged, None, setup),
                None if processes.is_empty() => return Ok(None),
                None => self.service(Manager::Unmanaged, None, Setup::default()),
            },
        };
        let live = find_process(&service, &processes)?.map(|index| processes.swap_remove(index));
        let pid = live.as_ref().map(|(process, _)| process.pid);
        if let Some((process, setup)) = live {
            self.attach(&mut service, process, setup);
        }
        if let Some(tool) = service.setup.launch.as_ref().and_then(|launch| launch.container.clone()) {
            service.manager = Manager::Container { description: tool };
        }
        check_data_dir_is_known(&service)?;
        check_data_dir_override(&service)?;
        self.infer_user(&mut service);
        service.version = self.version(&service, pid)?;
        service.guarded = service.finds_guard();
        Ok(Some(service))
    }

    fn setup(&mut self, unit: Option<&Unit>) -> Result<Setup> {
        let mut setup = Setup::read(&self.report.host, unit, self.overrides)?;
        self.unread.append(&mut setup.unread);
        Ok(setup)
    }

    fn processes(&mut self) -> Vec<Live<'a>> {
        let mut processes = Vec::new();
        for process in &self.report.processes {
            if let Ok(mut setup) = Setup::of_launch(Launch::of_process(process), &self.report.host) {
                self.unread.append(&mut setup.unread);
                processes.push((process, setup));
            }
        }
        processes
    }

    fn unit(&mut self) -> Result<Option<(&'a Unit, Setup)>> {
        let (masked, units): (Vec<&Unit>, Vec<&Unit>) = self
            .report
            .units
            .iter()
            .unique_by(|unit| &unit.name)
            .partition(|unit| unit.property("LoadState") == "masked");
        let mut servers = Vec::new();
        for unit in units {
            let setup = self.setup(Some(unit))?;
            let is_named = self.overrides.unit.is_some() || unit.property("Names").split(' ').contains(&"etcd.service");
            let runs_etcd =
                self.report.processes.iter().any(|process| process.pid.to_string() == unit.property("MainPID"));
            if is_named || runs_etcd || setup.launch.is_some() {
                servers.push((unit, setup));
            }
        }
        if let Some(index) =
            servers.iter().position(|(unit, _)| unit.property("Names").split(' ').contains(&"etcd.service"))
        {
            let (usual, setup) = servers.remove(index);
            servers.retain(|(unit, own)| usual.is_idle() && !unit.is_idle() && takes_the_place_of(own, &setup));
            if servers.is_empty() {
                servers.push((usual, setup));
            }
        }
        if servers.len() > 1 {
            let names = servers.iter().map(|(unit, _)| &unit.name).join(", ");
            return Err(Error::input(format!("several units run etcd: {names}")).hint("choose one with --unit"));
        }
        match (servers.pop(), masked.first(), &self.overrides.unit) {
            (None, Some(unit), _) if self.report.processes.is_empty() => {
                let hint =
                    format!("run `systemctl unmask {}` there, or leave the host out of the group `etcd`", unit.name);
                Err(Error::input(format!("{} is masked", unit.name)).hint(hint))
            }
            (None, _, Some(unit)) if self.overrides.start_command.is_none() && !self.report.processes.is_empty() => {
                Err(Error::input(format!("etcd runs here, but there is no unit {unit}")).hint("check --unit"))
            }
            (server, ..) => Ok(server),
        }
    }

    fn static_pod(&self) -> Result<Option<Setup>> {
        let Some(manifest) = self.report.host.text(STATIC_POD).filter(|_| self.overrides.unit.is_none()) else {
            return Ok(None);
        };
        let pod: serde_yaml::Value =
            serde_yaml::from_str(manifest).map_err(|error| Error::input(error).within(STATIC_POD))?;
        let container = &pod["spec"]["containers"][0];
        let words = ["command", "args"].into_iter().filter_map(|key| container[key].as_sequence()).flatten();
        let launch = Launch {
            binary: container["image"].as_str().unwrap_or_default().to_owned(),
            arguments: words.filter_map(|word| word.as_str()).skip(1).map(Word::untraced).collect(),
            container: Some(format!("the static pod {STATIC_POD}")),
            ..Launch::default()
        };
        Setup::of_launch(launch, &self.report.host).map(Some)
    }

    fn service(&self, manager: Manager, unit: Option<&Unit>, setup: Setup) -> Service {
        let launch = setup.launch.as_ref();
        let configured_user = self.overrides.user.clone().or_else(|| launch?.context.user.clone());
        let unit_user = unit.map(|unit| Some(unit.property("User")).filter(|user| !user.is_empty()).unwrap_or("root"));
        let user = configured_user.unwrap_or_else(|| unit_user.unwrap_or(&self.report.login).to_owned());
        let groups = unit.filter(|_| unit_user == Some(&user)).map(|unit| [unit.property("Group"), &unit.group]);
        Service {
            manager,
            state: unit.map_or(RunState::Stopped, |unit| RunState::parse(&unit.properties)),
            enabled: unit.is_none_or(|unit| {
                !matches!(unit.property("UnitFileState"), "disabled" | "enabled-runtime" | "linked")
            }),
            binary: launch.map(|launch| launch.binary.clone()).or(self.overrides.binary.clone()).unwrap_or_default(),
            version: Version::new(0, 0, 0),
            group: groups.into_iter().flatten().find(|group| !group.is_empty()).unwrap_or_default().to_owned(),
            user,
            guarded: false,
            dependents: unit.map(|unit| unit.dependents.clone()).unwrap_or_default(),
            host: Arc::new(self.report.host.clone()),
            unit: unit.cloned().map(Arc::new),
            overrides: Arc::new(self.overrides.clone()),
            setup: Arc::new(setup),
            live: None,
        }
    }

    /// Lets the live process fill in what the configuration leaves open.
    fn attach(&self, service: &mut Service, process: &Process, setup: Setup) {
        let is_in_container = service.setup.launch.as_ref().is_some_and(|launch| launch.container.is_some());
        if !service.state.is_up() || service.unit.is_none() {
            service.state = RunState::Running { pid: process.pid };
            // The unit is down, so someone started this by hand.
            if service.unit.is_some() && !is_in_container && !belongs_to_unit(service, process) {
                (service.manager, service.unit) = (Manager::Unmanaged, None);
            }
        }
        let container = CONTAINER_GROUPS.iter().find(|(mark, _)| process.cgroup.contains(mark));
        if let (Manager::Unmanaged, Some((_, description))) = (&service.manager, container) {
            service.manager = Manager::Container { description: (*description).to_owned() };
        }
        if !service.binary.starts_with('/') && !is_in_container {
            service.binary.clone_from(&process.binary);
        }
        if self.overrides.user.is_none() && (service.unit.is_none() || service.setup.launch.is_none()) {
            (service.user, service.group) = (process.user.clone(), process.group.clone());
        }
        service.live = Some(Arc::new(setup));
    }

    /// With no unit, process or word from the operator, the owner of the data directory is the best evidence.
    fn infer_user(&mut self, service: &mut Service) {
        let is_named = service.setup.launch.as_ref().is_some_and(|launch| launch.context.user.is_some());
        if service.unit.is_some() || service.live.is_some() || self.overrides.user.is_some() || is_named {
            return;
        }
        match self.report.host.files.get(&service.data_dir()) {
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
            match self.report.host.files.get(&program) {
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

/// Tells a site's own unit beside the package's unused one from a second cluster, such as kubespray's `etcd-events`.
fn takes_the_place_of(own: &Setup, usual: &Setup) -> bool {
    let port = |setup: &Setup| Some(Url::list(setup.get("listen-peer-urls")?).ok()?.first()?.port);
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
    let mut servers = processes.iter().enumerate().filter(|(_, (_, setup))| !setup.is_proxy());
    if check_data_dir_is_known(service).is_ok() {
        let data_dir =
            |setup: &Setup| absolute(setup.directory(), &super::data_dir(setup.get("data-dir"), setup.get("name")));
        return Ok(servers.find(|(_, (_, setup))| data_dir(setup) == service.data_dir()).map(|(index, _)| index));
    }
    match (servers.next(), servers.next()) {
        _ if service.unit.is_some() => Ok(None),
        (Some(_), Some(_)) => Err(Error::input("several etcd processes run here, and none under a unit")
            .hint("set `etcd_data_dir` for this host in the inventory")),
        (only, _) => Ok(only.map(|(index, _)| index).or((processes.len() == 1).then_some(0))),
    }
}

/// A wrong guess here would make a member with data look empty.
fn check_data_dir_is_known(service: &Service) -> Result<()> {
    if service.overrides.data_dir.is_some() || service.live.is_some() || service.setup.is_proxy() {
        return Ok(());
    }
    let setup = &service.setup;
    let hint = "set `etcd_data_dir`, `etcd_env_file` or `etcd_config_file` for this host in the inventory";
    if setup.launch.is_none() {
        let error = Error::input("cannot tell how this starts etcd, or where its data is").hint(hint);
        return Err(match &setup.exec_start {
            Some(place) => service.locate(error, Some(place)),
            None => error.within(service.unit.as_ref().map_or("etcd_start_command", |unit| &unit.name)),
        });
    }
    if let Some(path) = setup.config_file.as_ref().filter(|path| service.host.text(path).is_none()) {
        return Err(Error::input(format!("etcd's configuration file {path} does not exist")));
    }
    let name = if setup.get("data-dir").is_none() { "name" } else { "data-dir" };
    let computed = ["data-dir", "wal-dir", "config-file", name].into_iter().find_map(|key| setup.computed.get(key));
    let doubt = computed.or(Some(&setup.opaque).filter(|opaque| opaque.is_some() && name == "name"));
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
