//! Composes the shell scripts, to be run as root, that start, stop and watch the service.

use itertools::Itertools;
use quorate_base::fnmatch::fnmatch;
use quorate_base::quote::quote;
use quorate_base::script::Script;

use super::host::{file_name, property};
use super::{Service, StaticPod, Supervisor};

/// The kernel keeps this much of a program's name.
const COMMAND_NAME_LENGTH: usize = 15;

/// Whether etcd is running, according to its supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Running {
        pid: u32,
    },
    /// It has not reported that it is ready, which a member without quorum never does.
    Starting {
        pid: u32,
    },
    /// It has no process just now, and its supervisor is about to try again.
    Restarting,
    Stopped,
}

/// Something other than etcd's own unit that etcd may stop or restart with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// Without `.service`.
    Unit(String),
    /// A name or an ID, as it is given to an engine.
    Container(String),
    /// Whichever Compose project a command means.
    ComposeProject,
    /// A static pod's manifest, by its path, a pattern or its folder; or `None` for whichever kubeadm writes.
    Manifest(Option<String>),
}

impl Dependency {
    /// Whether a word for a container is an ID, or is worked out by a script, and so may mean etcd's.
    pub fn may_be_any(word: &str) -> bool {
        word.starts_with('$') || (word.len() > 3 && word.chars().all(|digit| digit.is_ascii_hexdigit()))
    }
}

impl RunState {
    /// Reads the output of [`Service::state_script`].
    pub fn parse(output: &str) -> Self {
        match (property(output, "ActiveState"), property(output, "MainPID").parse().unwrap_or(0)) {
            ("activating", 0) => Self::Restarting,
            (_, 0) => Self::Stopped,
            ("activating", pid) => Self::Starting { pid },
            (_, pid) => Self::Running { pid },
        }
    }

    /// Whether there is a process.
    pub fn is_up(self) -> bool {
        self.pid().is_some()
    }

    pub fn pid(self) -> Option<u32> {
        if let Self::Running { pid } | Self::Starting { pid } = self { Some(pid) } else { None }
    }
}

impl Service {
    pub fn depends_on(&self, dependency: &Dependency) -> bool {
        let (pod, container) = (self.static_pod(), self.container());
        match dependency {
            // containerd, CRI-O and the kubelet leave containers running when they stop.
            Dependency::Unit(unit) if unit == "docker" => {
                container.is_some_and(|container| file_name(&container.engine) == "docker")
                    || pod.is_some_and(|pod| pod.kubelet.runtime_socket.contains("docker"))
            }
            Dependency::Unit(unit) => self.distribution().is_some_and(|distribution| distribution.unit() == unit),
            Dependency::Container(word) => container.is_some_and(|container| {
                Dependency::may_be_any(word) || container.name.as_ref().is_none_or(|name| name == word)
            }),
            Dependency::ComposeProject => {
                matches!(&self.supervisor, Supervisor::Container { compose_project: Some(_), .. })
            }
            Dependency::Manifest(path) => pod.is_some_and(|pod| {
                path.as_ref()
                    .is_none_or(|path| fnmatch(path, &pod.manifest) || path.trim_end_matches('/') == pod.kubelet.folder)
            }),
        }
    }

    /// Starts etcd without waiting until it is ready. With a ticket, the guard allows one start on an empty directory.
    pub fn start_script(&self, ticket: bool) -> String {
        match self.supervisor {
            _ if self.check_managed().is_err() => self.refusing_script(),
            Supervisor::Systemd { .. } if ticket => self.control("leave_ticket; start_unit"),
            Supervisor::Systemd { .. } => self.control("start_unit"),
            Supervisor::Kubelet(_) => self.control("start_pod"),
            _ => self.control("start_process"),
        }
    }

    /// Stops etcd, and fails unless it stays stopped.
    pub fn stop_script(&self) -> String {
        match self.supervisor {
            _ if self.check_managed().is_err() => self.refusing_script(),
            Supervisor::Systemd { .. } => self.control("drop_ticket; stop_unit"),
            Supervisor::Kubelet(_) => self.control("stop_pod"),
            _ => self.control("stop_process"),
        }
    }

    /// Prints what [`RunState::parse`] reads.
    pub fn state_script(&self) -> String {
        match &self.supervisor {
            Supervisor::Kubelet(_) => self.control("pod_state"),
            Supervisor::Distribution(distribution) if distribution.embeds_etcd() => {
                self.control("named_process_state k3s-server")
            }
            _ if self.unit.is_some() => self.control("unit_state"),
            _ => self.control("process_state"),
        }
    }

    /// Fails while the supervisor has yet to finish a stop or a start.
    pub fn settled_script(&self) -> String {
        match self.supervisor {
            Supervisor::Kubelet(_) => self.control("pod_is_settled"),
            _ if self.unit.is_some() => self.control("unit_is_settled"),
            _ => ":".to_owned(),
        }
    }

    /// Whether it is known not to start at boot, and [`Self::enable_script`] would change that.
    pub fn needs_enabling(&self) -> bool {
        !self.enabled && matches!(self.supervisor, Supervisor::Systemd { .. } | Supervisor::Kubelet(_))
    }

    pub fn enable_script(&self) -> String {
        if self.static_pod().is_some() { self.control("restore_manifest") } else { self.systemctl("enable") }
    }

    pub fn disable_script(&self) -> String {
        self.systemctl("disable")
    }

    pub fn drop_ticket_script(&self) -> String {
        format!("rm -f -- {}", quote(&self.run_file("ticket")))
    }

    /// Starts the units that stopped with etcd, without waiting for them.
    pub fn start_units_script(&self, units: &[String]) -> String {
        if units.is_empty() {
            return ":".to_owned();
        }
        let units = units.iter().map(|unit| quote(unit)).join(" ");
        format!("systemctl reset-failed -- {units} 2>/dev/null; systemctl start --no-block -- {units}")
    }

    /// Prints etcd's latest log lines.
    pub fn log_script(&self, lines: usize) -> String {
        let file =
            self.get("log-outputs").and_then(|outputs| outputs.split(',').find(|output| output.starts_with('/')));
        let tail = |file: &str| format!("tail -n {lines} -- {} 2>/dev/null || :", quote(file));
        match (file, &self.unit) {
            (Some(file), _) => tail(&self.resolve(file)),
            (None, Some(_)) => self.control(&format!("unit_log {lines}")),
            (None, None) if self.static_pod().is_some() => self.control(&format!("pod_log {lines}")),
            (None, None) if self.container().is_some() => self.control(&format!("container_log {lines}")),
            (None, None) => tail(&self.run_file("log")),
        }
    }

    /// The path of this service's ticket or log.
    pub(super) fn run_file(&self, kind: &str) -> String {
        let service = self.unit.as_ref().map_or("etcd", |unit| unit.name.trim_end_matches(".service"));
        format!("{}/{service}.{kind}", self.overrides.run_dir)
    }

    fn systemctl(&self, verb: &str) -> String {
        match &self.supervisor {
            Supervisor::Systemd { unit } => {
                // systemd does not sync the links that it makes and removes.
                let links = "/etc/systemd/system /etc/systemd/system/*.wants";
                format!("systemctl -q {verb} -- {} && {{ sync -- {links} 2>/dev/null || sync; }}", quote(unit))
            }
            _ => ":".to_owned(),
        }
    }

    fn refusing_script(&self) -> String {
        let reason = self.check_managed().err().map(|error| error.message).unwrap_or_default();
        format!("printf '%s\\n' {} >&2; exit 1", quote(&reason))
    }

    fn control(&self, call: &str) -> String {
        let container = self.container();
        let inside = |path: &str| container.map(|_| self.path_for_etcd(path).unwrap_or_default()).unwrap_or_default();
        let binary_name: String = file_name(&self.program("etcd")).chars().take(COMMAND_NAME_LENGTH).collect();
        let variables = [
            ("unit", self.unit.as_ref().map_or("", |unit| &unit.name)),
            ("start_command", self.overrides.start_command.as_deref().unwrap_or_default()),
            ("stop_command", self.overrides.stop_command.as_deref().unwrap_or_default()),
            ("user", &self.user),
            ("binary_name", &binary_name),
            ("data_dir", &self.data_dir()),
            ("data_dir_inside", &inside(&self.data_dir())),
            ("engine", container.map_or("", |container| &container.engine)),
            ("container", container.and_then(|container| container.name.as_deref()).unwrap_or_default()),
            ("wal_dir", &self.wal_dir()),
            ("run_dir", &self.overrides.run_dir),
            ("ticket", &self.run_file("ticket")),
            ("log", &self.run_file("log")),
            ("marks", &self.marks().join("\n")),
        ];
        let mut script = Script::new().set_all(&variables).code(include_str!("scripts/control.sh"));
        if let Some(pod @ StaticPod { kubelet, namespace, name, .. }) = self.static_pod() {
            let variables = [
                ("manifest", &*pod.manifest),
                ("stopped_manifest", &pod.stopped_manifest()),
                ("kubelet_unit", &kubelet.unit),
                ("pod_logs", &format!("/var/log/pods/{namespace}_{name}-{}_", kubelet.node_name)),
            ];
            script = script.set_all(&variables).code(include_str!("scripts/static_pod.sh"));
        }
        script.code(call).finish()
    }

    /// Arguments and variables that show a process to be this etcd before it has opened its data.
    fn marks(&self) -> Vec<String> {
        let (flag, variable, path) = match &self.config.config_file {
            Some(path) => {
                let given = self.config.config_file_argument.as_ref().filter(|given| given.starts_with('/'));
                ("config-file", "ETCD_CONFIG_FILE", given.unwrap_or(path).clone())
            }
            None => {
                let written = self.get("data-dir").filter(|path| path.starts_with('/'));
                ("data-dir", "ETCD_DATA_DIR", written.map_or_else(|| self.data_dir(), str::to_owned))
            }
        };
        vec![format!("--{flag}={path}"), format!("-{flag}={path}"), format!("{variable}={path}"), path]
    }
}
