//! Composes the shell scripts, to be run as root, that start, stop and watch the service.

use itertools::Itertools;
use quorate_base::quote::quote;
use quorate_base::script::Script;

use super::host::{file_name, property};
use super::{Service, Supervisor};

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
    /// It has no process just now, and systemd is about to try again.
    Restarting,
    Stopped,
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
        matches!(self, Self::Running { .. } | Self::Starting { .. })
    }
}

impl Service {
    /// Starts etcd without waiting until it is ready. With a ticket, the guard allows one start on an empty directory.
    pub fn start_script(&self, ticket: bool) -> String {
        match self.supervisor {
            Supervisor::Systemd { .. } if ticket => self.control("leave_ticket; start_unit"),
            Supervisor::Systemd { .. } => self.control("start_unit"),
            Supervisor::Commands { .. } => self.control("start_process"),
            Supervisor::Container { .. } | Supervisor::Unmanaged => self.refusing_script(),
        }
    }

    /// Stops etcd, and fails unless it stays stopped.
    pub fn stop_script(&self) -> String {
        match self.supervisor {
            Supervisor::Systemd { .. } => self.control("drop_ticket; stop_unit"),
            Supervisor::Commands { .. } => self.control("stop_process"),
            Supervisor::Container { .. } | Supervisor::Unmanaged => self.refusing_script(),
        }
    }

    /// Prints what [`RunState::parse`] reads.
    pub fn state_script(&self) -> String {
        self.control(if self.unit.is_some() { "unit_state" } else { "process_state" })
    }

    /// Fails while systemd still has a job for the unit.
    pub fn settled_script(&self) -> String {
        if self.unit.is_some() { self.control("unit_is_settled") } else { ":".to_owned() }
    }

    pub fn enable_script(&self) -> String {
        self.systemctl("enable")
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
            (None, Some(_)) => self.control(&format!("unit_log {lines}")),
            (None, None) => tail(&self.run_file("log")),
            (Some(file), _) => tail(file),
        }
    }

    /// The path of this service's ticket or log.
    pub(super) fn run_file(&self, kind: &str) -> String {
        let service = self.unit.as_ref().map_or("etcd", |unit| unit.name.trim_end_matches(".service"));
        format!("{}/{service}.{kind}", self.overrides.run_dir)
    }

    fn systemctl(&self, verb: &str) -> String {
        match &self.supervisor {
            Supervisor::Systemd { unit } => format!("systemctl -q {verb} -- {}", quote(unit)),
            _ => ":".to_owned(),
        }
    }

    fn refusing_script(&self) -> String {
        let reason = self.check_managed().err().map(|error| error.message).unwrap_or_default();
        format!("printf '%s\\n' {} >&2; exit 1", quote(&reason))
    }

    fn control(&self, call: &str) -> String {
        let binary_name: String = file_name(&self.binary).chars().take(COMMAND_NAME_LENGTH).collect();
        let variables = [
            ("unit", self.unit.as_ref().map_or("", |unit| &unit.name)),
            ("start_command", self.overrides.start_command.as_deref().unwrap_or_default()),
            ("stop_command", self.overrides.stop_command.as_deref().unwrap_or_default()),
            ("user", &self.user),
            ("binary_name", &binary_name),
            ("data_dir", &self.data_dir()),
            ("wal_dir", &self.wal_dir()),
            ("run_dir", &self.overrides.run_dir),
            ("ticket", &self.run_file("ticket")),
            ("log", &self.run_file("log")),
            ("marks", &self.marks().join("\n")),
        ];
        Script::new().set_all(&variables).code(include_str!("scripts/control.sh")).code(call).finish()
    }

    /// Arguments and variables that show a process to be this etcd before it has opened its data.
    fn marks(&self) -> Vec<String> {
        let (flag, variable, path) = match &self.config.config_file {
            Some(path) => ("config-file", "ETCD_CONFIG_FILE", path.clone()),
            None => {
                let written = self.get("data-dir").filter(|path| path.starts_with('/'));
                ("data-dir", "ETCD_DATA_DIR", written.map_or_else(|| self.data_dir(), str::to_owned))
            }
        };
        vec![format!("--{flag}={path}"), format!("-{flag}={path}"), format!("{variable}={path}"), path]
    }
}
