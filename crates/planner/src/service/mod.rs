//! How etcd is installed, configured and started on one host.
//!
//! [`probe`] fetches the files and processes that matter. Everything after that is pure: a [`Service`] reads
//! those files as systemd, the shell and etcd would, and answers with settings, file edits and shell scripts.
//!
//! A service has three parts, which combine freely. Its [`Supervisor`] starts and stops it (`control.rs`). Its settings
//! come from a command line, a pod's manifest or an inspected container (`config.rs`), or from a StatefulSet's
//! template (`pod.rs`). Its runtime is a binary or an image (`runtime.rs`).

mod command_line;
mod config;
mod configure;
mod container;
mod container_run;
mod control;
mod detect;
mod detect_container;
mod distribution;
mod edit;
mod gateway;
mod guard;
mod host;
mod inspected;
mod install;
mod manifest;
mod overrides;
mod pod;
mod pod_template;
mod probe;
mod probe_output;
mod quadlet;
mod quoting;
mod render;
mod runtime;
mod script;
mod settings;
mod start_script;
mod static_pod;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod upgrade;

use std::net::IpAddr;
use std::sync::Arc;

use itertools::Itertools;

pub use container::version_of_image;
pub use control::{Dependency, RunState};
pub use distribution::Distribution;
pub use edit::FileEdit;
use host::{Host, Unit, absolute};
pub use overrides::{Overrides, Templates};
pub use probe::{Found, probe};
use quorate_base::error::{Error, Result};
pub use render::Format;
pub use settings::{Setting, default_of, is_for_first_start};
pub use static_pod::{Kubelet, StaticPod};

use crate::statefulset::Pod;
use crate::version::Version;
use config::EtcdConfig;

/// Defines the shell function `go_arch`, for scripts that run etcd outside its service.
pub const GO_ARCH: &str = include_str!("scripts/arch.sh");

/// What starts and stops etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supervisor {
    Systemd {
        unit: String,
    },
    /// The operator's own commands.
    Commands {
        start: String,
        stop: String,
    },
    Kubelet(Box<StaticPod>),
    /// It takes requests to the Kubernetes API, and so has no scripts in `control.rs`.
    StatefulSet(Box<Pod>),
    Distribution(Distribution),
    /// A container engine, or a tool above one. `description` completes "etcd runs in ...".
    Container {
        description: String,
        compose_project: Option<String>,
    },
    /// A process that no known supervisor would start again.
    Unmanaged,
}

/// One host's etcd. Methods that return edits leave it as the host will be after them, or as it was on an error.
#[derive(Clone, Debug)]
pub struct Service {
    pub supervisor: Supervisor,
    pub state: RunState,
    /// Whether it starts at boot, as far as can be told.
    pub enabled: bool,
    /// The program's path, or else the image.
    pub binary: String,
    pub version: Version,
    /// True if nothing on the host names the version, so that only etcd's answer can.
    pub is_version_assumed: bool,
    pub user: String,
    /// Empty for the user's own group, where its name is not known.
    pub group: String,
    /// Whether a start on an empty data directory would be refused.
    pub guarded: bool,
    /// The active units that stop with it.
    pub dependents: Vec<String>,
    host: Arc<Host>,
    unit: Option<Arc<Unit>>,
    overrides: Arc<Overrides>,
    /// What the files say.
    config: Arc<EtcdConfig>,
    live: Option<Arc<Live>>,
    /// The files that a host without etcd has yet to be given.
    unwritten: Vec<String>,
}

/// The running process.
#[derive(Debug)]
struct Live {
    /// What it was started with.
    config: EtcdConfig,
    /// Its address, if it has a network of its own.
    address: Option<IpAddr>,
}

impl Service {
    /// A setting by its flag name, as the next start would have it. `None` leaves it to etcd's default.
    pub fn get(&self, key: &str) -> Option<&str> {
        let EtcdConfig { command_line, computed, opaque, .. } = &*self.config;
        let configured = self.config.get(key);
        // The last start is the best evidence of what a script computes, except for the cluster state, which it picks
        // from the data directory.
        let is_computed = computed.contains_key(key) && key != "initial-cluster-state";
        let is_hidden = command_line.is_none() || opaque.is_some() || computed.contains_key("config-file");
        match &self.live {
            Some(live) if is_computed || is_hidden => live.config.get(key).or(configured),
            _ => configured,
        }
    }

    /// A setting as the live process has it, or with no such process as [`Self::get`] does.
    pub fn running(&self, key: &str) -> Option<&str> {
        match self.live().filter(|live| !live.is_proxy()) {
            // Mantl's script withholds these from a member that has data.
            Some(live) if key.starts_with("initial-") => live.get(key).or_else(|| self.get(key)),
            Some(live) => live.get(key),
            None => self.get(key),
        }
    }

    /// A variable for etcdctl that is kept with the settings, by its whole name, such as `ETCDCTL_CERT`.
    pub fn ctl(&self, name: &str) -> Option<&str> {
        let variable = self.config.command_line.as_ref()?.context.variables.get(name)?;
        Some(variable.value.text()).filter(|value| !value.is_empty() && !variable.value.is_unknown())
    }

    pub fn name(&self) -> String {
        self.get("name").unwrap_or(DEFAULT_NAME).to_owned()
    }

    pub fn data_dir(&self) -> String {
        match &self.overrides.data_dir {
            Some(path) => self.absolute(path),
            None => self.resolve(&data_dir(self.get("data-dir"), self.get("name"))),
        }
    }

    pub fn config_file(&self) -> Option<&str> {
        self.config.config_file.as_deref()
    }

    pub fn wal_dir(&self) -> String {
        self.get("wal-dir").map_or_else(|| absolute(&self.data_dir(), "member/wal"), |path| self.resolve(path))
    }

    /// Settings given as both flag and variable. etcd refuses those from 3.4. Before that they count only if the
    /// values differ, since the unit that CentOS ships repeats its variables as flags.
    pub fn conflicts(&self) -> Vec<String> {
        let is_fatal = self.version.series() >= (3, 4);
        self.config
            .duplicates()
            .into_iter()
            .filter(|(_, agree)| is_fatal || !agree)
            .map(|(key, _)| key.to_owned())
            .collect()
    }

    /// Whether "running" means that etcd has told systemd that it is ready.
    pub fn reports_readiness(&self) -> bool {
        self.container().is_none() && self.unit.as_ref().is_some_and(|unit| unit.property("Type") == "notify")
    }

    /// The settings in which the next start would differ from the running process.
    pub fn changed_settings(&self) -> Vec<String> {
        let Some(live) = self.live().filter(|live| !live.is_proxy() && self.check_managed().is_ok()) else {
            return Vec::new();
        };
        // etcd reads these only on an empty data directory.
        let is_for_first_start =
            |key: &str| ["initial-", "discovery", "proxy"].iter().any(|start| key.starts_with(start));
        let keys = live.settings.keys().chain(self.config.settings.keys()).sorted().dedup();
        let keys = keys.filter(|key| !is_for_first_start(key) && *key != "force-new-cluster");
        keys.filter(|key| self.get(key) != live.get(key)).cloned().collect()
    }

    /// Refuses a service that quorate can read but not change.
    pub fn check_managed(&self) -> Result<()> {
        match &self.supervisor {
            Supervisor::Systemd { .. } | Supervisor::Commands { .. } => detect_container::check_container(self),
            Supervisor::Kubelet(pod) => pod.check_managed().and(detect_container::check_container(self)),
            Supervisor::StatefulSet(pod) => self.check_pod(pod),
            Supervisor::Distribution(distribution) => Err(distribution.refusal()),
            Supervisor::Container { description, .. } => Err(Error::refused(format!(
                "etcd runs in {description}, whose settings cannot be changed without creating it again"
            ))
            .hint("make the change with the tool that deployed it, or run the container from a systemd unit")),
            Supervisor::Unmanaged => Err(Error::refused(
                "etcd runs outside any unit, so quorate could not start it again",
            )
            .hint("start it through its unit, or set `etcd_start_command` and `etcd_stop_command` in the inventory")),
        }
    }

    fn live(&self) -> Option<&EtcdConfig> {
        self.live.as_ref().map(|live| &live.config).filter(|_| self.state.is_up())
    }

    /// The service as it would be with one file changed.
    fn with_file(&self, path: &str, text: &str) -> Result<Self> {
        let mut next = self.clone();
        Arc::make_mut(&mut next.host).write(path, Some(text));
        next.config = Arc::new(match next.static_pod() {
            Some(pod) => EtcdConfig::of_manifest(&next.host, &pod.manifest)?,
            None => EtcdConfig::read(&next.host, next.unit.as_deref(), &next.overrides)?,
        });
        Ok(next)
    }

    /// Makes all of a change or none of it, and gives the edits that do the same on the host.
    fn transact(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<FileEdit>> {
        let mut next = self.clone();
        change(&mut next)?;
        let changed = next.host.files.keys().filter(|path| self.host.text(path) != next.host.text(path));
        let text = |service: &Self, path| service.host.text(path).map(str::to_owned);
        let mut edits: Vec<_> = changed.map(|path| FileEdit::new(path, text(self, path), text(&next, path))).collect();
        // A script must exist for as long as the drop-in that runs it.
        edits.sort_by_key(|edit| edit.path.ends_with(".sh") == edit.after.is_none());
        if !edits.is_empty() {
            self.check_managed()?;
        }
        if let Some(pod) = self.static_pod() {
            for edit in edits.iter_mut().filter(|edit| edit.path == pod.manifest) {
                edit.path = pod.stopped_manifest();
            }
        }
        if next.unit.is_none() {
            next.guarded = next.finds_guard();
        }
        *self = next;
        Ok(edits)
    }
}

const DEFAULT_NAME: &str = "default";

/// The data directory as etcd chooses it, which may be relative.
fn data_dir(configured: Option<&str>, name: Option<&str>) -> String {
    configured.map_or_else(|| format!("{}.etcd", name.unwrap_or(DEFAULT_NAME)), str::to_owned)
}
