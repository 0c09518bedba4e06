//! How etcd is installed, configured and started on one host.
//!
//! [`probe`] fetches the files and processes that matter. Everything after that is pure: a [`Service`] reads
//! those files as systemd, the shell and etcd would, and answers with settings, file edits and shell scripts.

mod command_line;
mod config;
mod configure;
mod control;
mod detect;
mod edit;
mod gateway;
mod guard;
mod host;
mod overrides;
mod probe;
mod probe_output;
mod quoting;
mod render;
mod script;
mod start_script;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod upgrade;

use std::sync::Arc;

use itertools::Itertools;

pub use control::RunState;
pub use edit::FileEdit;
use host::{Host, Unit, absolute};
pub use overrides::{Overrides, Templates};
pub use probe::probe;
use quorate_base::error::{Error, Result};
pub use render::Format;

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
    /// `description` completes "etcd runs in a container, under ...".
    Container {
        description: String,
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
    pub binary: String,
    pub version: Version,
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
    /// What the process was started with.
    live: Option<Arc<EtcdConfig>>,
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
            Some(live) if is_computed || is_hidden => live.get(key).or(configured),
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
        self.resolve(&data_dir(self.overrides.data_dir.as_deref().or_else(|| self.get("data-dir")), self.get("name")))
    }

    pub fn wal_dir(&self) -> String {
        self.get("wal-dir").map_or_else(|| absolute(&self.data_dir(), "member/wal"), |path| self.resolve(path))
    }

    /// A path from the settings, as seen from etcd's working directory.
    pub fn resolve(&self, path: &str) -> String {
        let is_known = self.config.command_line.is_some() && !self.config.directory().contains('\0');
        absolute(self.live.as_ref().filter(|_| !is_known).unwrap_or(&self.config).directory(), path)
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
        self.unit.as_ref().is_some_and(|unit| unit.property("Type") == "notify")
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
            Supervisor::Systemd { .. } | Supervisor::Commands { .. } => Ok(()),
            Supervisor::Container { description } => Err(Error::refused(format!(
                "etcd runs in a container, under {description}, which quorate does not change"
            ))
            .hint("make the change with the tool that deployed it")),
            Supervisor::Unmanaged => Err(Error::refused(
                "etcd runs outside any unit, so quorate could not start it again",
            )
            .hint("start it through its unit, or set `etcd_start_command` and `etcd_stop_command` in the inventory")),
        }
    }

    fn live(&self) -> Option<&EtcdConfig> {
        self.live.as_deref().filter(|_| self.state.is_up())
    }

    /// The service as it would be with one file changed.
    fn with_file(&self, path: &str, text: &str) -> Result<Self> {
        let mut next = self.clone();
        Arc::make_mut(&mut next.host).write(path, Some(text));
        next.config = Arc::new(EtcdConfig::read(&next.host, next.unit.as_deref(), &next.overrides)?);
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
