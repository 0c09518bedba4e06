//! What stays the same for a whole run.

use std::sync::Arc;

use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_inventory::{AnsibleVersion, Config, Project, Value, Vars};
use quorate_modules::values;
use quorate_template::{self as template, Scope};
use tokio::sync::Semaphore;

use super::background::Background;
use super::fact_cache::FactCache;
use super::store::HostStore;
use crate::event::{Callback, CustomStats, Notifier};
use crate::hook::TaskHook;
use crate::load::Loader;
use crate::selection::Tags;

/// What the command line asks of a run.
#[derive(Clone, Default)]
pub struct Request {
    pub check: bool,
    pub diff: bool,
    pub tags: Tags,
    pub start_at_task: Option<String>,
    pub step: bool,
    pub force_handlers: bool,
    pub flush_cache: bool,
    pub verbosity: u8,
    pub limit: Option<String>,
    pub inventory_sources: Vec<String>,
}

/// What `ansible.cfg` says about running plays.
pub struct Defaults {
    pub gathering: Gathering,
    pub strategy: Option<String>,
    pub any_errors_fatal: bool,
    pub force_handlers: bool,
    pub missing_handler_is_fatal: bool,
    pub no_log: bool,
    pub task_timeout: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    Implicit,
    Explicit,
    /// Once for each host.
    Smart,
}

pub struct RunContext {
    pub fleet: ConnectionManager,
    pub loader: Arc<Loader>,
    pub notifier: Notifier,
    pub hook: Arc<dyn TaskHook>,
    pub request: Request,
    pub defaults: Defaults,
    pub hosts: Arc<HostStore>,
    pub forks: Arc<Semaphore>,
    pub background: Background,
    pub fact_cache: Option<FactCache>,
    pub custom_stats: Mutex<CustomStats>,
}

impl RunContext {
    pub fn new(
        fleet: &ConnectionManager,
        loader: Arc<Loader>,
        request: Request,
        callback: Arc<dyn Callback>,
        hook: Arc<dyn TaskHook>,
    ) -> Result<Self> {
        let project = fleet.project();
        let config = &project.config;
        let defaults = Defaults::read(config, &request)?;
        let notifier = Notifier::new(callback);
        let hosts = HostStore::new(
            project.inventory.clone(),
            loader.extra_vars.clone(),
            run_magic(project, &request, fleet.forks(), fleet.templar().ansible_version()),
            config.overlap()?,
            config.flag("defaults", "inject_facts_as_vars", &["ANSIBLE_INJECT_FACT_VARS"])?.unwrap_or(true),
        );
        Ok(Self {
            fleet: fleet.clone(),
            loader,
            fact_cache: FactCache::configured(config, &notifier)?,
            notifier,
            hook,
            request,
            defaults,
            hosts: Arc::new(hosts),
            forks: Arc::new(Semaphore::new(fleet.forks().unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS))),
            background: Background::default(),
            custom_stats: Mutex::default(),
        })
    }

    pub fn save_facts(&self) {
        if let Some(cache) = &self.fact_cache {
            cache.save(&self.hosts, &self.notifier);
        }
    }

    /// Templates a keyword's value. One that comes to `omit` or null counts as not set.
    pub fn resolve<T>(
        &self,
        value: Option<&Value>,
        scope: &Scope,
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let value = value.map(|value| self.loader.templar.value(value, scope)).transpose()?;
        value.filter(|value| !template::is_omit(value) && !value.is_none()).map(|value| read(&value)).transpose()
    }
}

impl Defaults {
    fn read(config: &Config, request: &Request) -> Result<Self> {
        let flag = |key, variable, usual| Ok::<_, Error>(config.flag("defaults", key, &[variable])?.unwrap_or(usual));
        Ok(Self {
            gathering: match config.get("defaults", "gathering", &["ANSIBLE_GATHERING"]).as_deref() {
                None | Some("implicit") => Gathering::Implicit,
                Some("explicit") => Gathering::Explicit,
                Some("smart") => Gathering::Smart,
                Some(other) => {
                    return Err(Error::input(format!("gathering must be implicit, explicit or smart, not `{other}`")));
                }
            },
            strategy: config.get("defaults", "strategy", &["ANSIBLE_STRATEGY"]),
            any_errors_fatal: flag("any_errors_fatal", "ANSIBLE_ANY_ERRORS_FATAL", false)?,
            force_handlers: request.force_handlers || flag("force_handlers", "ANSIBLE_FORCE_HANDLERS", false)?,
            missing_handler_is_fatal: flag("error_on_missing_handler", "ANSIBLE_ERROR_ON_MISSING_HANDLER", true)?,
            no_log: flag("no_log", "ANSIBLE_NO_LOG", false)?,
            task_timeout: config.number("defaults", "task_timeout", &["ANSIBLE_TASK_TIMEOUT"])?.unwrap_or(0),
        })
    }
}

/// The magic variables that describe the run.
fn run_magic(project: &Project, request: &Request, forks: Option<usize>, version: AnsibleVersion) -> Vars {
    let AnsibleVersion([major, minor, revision]) = version;
    let full = Value::from(format!("{major}.{minor}.{revision}"));
    let numbers = [("major", major), ("minor", minor), ("revision", revision)].map(|(name, n)| (name, Value::from(n)));
    let version = Value::from_pairs([("string", full.clone()), ("full", full)].into_iter().chain(numbers));
    let run_tags = match request.tags.only.as_slice() {
        [] => Value::from_iter(["all"]),
        only => only.iter().collect(),
    };
    let mut magic = values::vars([
        ("ansible_version", version),
        ("ansible_check_mode", request.check.into()),
        ("ansible_diff_mode", request.diff.into()),
        ("ansible_verbosity", request.verbosity.into()),
        ("ansible_forks", forks.unwrap_or_else(|| project.inventory.hosts().len().max(1)).into()),
        ("ansible_run_tags", run_tags),
        ("ansible_skip_tags", request.tags.skip.iter().collect()),
        ("ansible_inventory_sources", request.inventory_sources.iter().collect()),
        ("ansible_config_file", project.config.file().map(values::from_path).into()),
    ]);
    magic.extend(request.limit.as_ref().map(|limit| ("ansible_limit".into(), Value::from(limit))));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let python = std::env::split_paths(&path).map(|folder| folder.join("python3")).find(|path| path.is_file());
    magic.extend(python.map(|python| ("ansible_playbook_python".into(), values::from_path(&python))));
    magic
}
