//! Runs what was loaded.
//!
//! A play runs as one or more [`Batch`]es of hosts. A batch walks the play's steps (`steps`), and gives each task a
//! turn (`turn`), in which every host has a job (`job`) of one or more invocations of a module (`invoke`).

mod background;
mod context;
mod directives;
mod etcd;
mod handlers;
mod hosts;
mod include;
mod invoke;
mod job;
mod looping;
mod play;
mod prompts;
mod reach;
mod steps;
mod turn;
mod variables;

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use self::background::Background;
use self::hosts::{HostState, Hosts};
pub use self::play::PlayListing;
use super::event::{Callback, Event};
use super::load::Loader;
use super::lock;
use super::model::{Play, Playbook};
use super::selection::Tags;
use crate::error::{Error, Result};
use crate::etcd::conduct::Audience;
use crate::fleet::Fleet;

/// What the command line asks of a run.
#[derive(Clone, Default)]
pub struct Request {
    pub check: bool,
    pub diff: bool,
    pub tags: Tags,
    pub start_at_task: Option<String>,
    pub step: bool,
    pub force_handlers: bool,
    /// Whether a task that would start etcd outside the cluster joins the host instead.
    pub join: bool,
    pub verbosity: u8,
    pub limit: Option<String>,
    pub inventory_sources: Vec<String>,
}

/// How a run ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Succeeded,
    HostsFailed,
    HostsUnreachable,
}

impl RunStatus {
    /// As Ansible's.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::HostsFailed => 2,
            Self::HostsUnreachable => 4,
        }
    }
}

/// What `ansible.cfg` says about running plays.
struct Defaults {
    gathering: Gathering,
    strategy: Option<String>,
    any_errors_fatal: bool,
    force_handlers: bool,
    missing_handler_is_fatal: bool,
    no_log: bool,
    task_timeout: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gathering {
    Implicit,
    Explicit,
    /// Once for each host.
    Smart,
}

pub struct Runner<'a> {
    fleet: &'a Fleet,
    loader: &'a Loader,
    callback: &'a dyn Callback,
    etcd: etcd::EtcdRunState<'a>,
    request: &'a Request,
    defaults: Defaults,
    hosts: Arc<Hosts>,
    forks: Semaphore,
    background: Background,
    /// False until `--start-at-task` finds its task.
    has_started: AtomicBool,
    is_stepping: AtomicBool,
    turns: AtomicUsize,
    warned: Mutex<Vec<String>>,
}

impl<'a> Runner<'a> {
    pub fn new(
        fleet: &'a Fleet,
        loader: &'a Loader,
        request: &'a Request,
        callback: &'a dyn Callback,
        audience: &'a dyn Audience,
    ) -> Result<Self> {
        let project = fleet.project();
        let config = &project.config;
        let flag = |key, variable, usual| Ok::<_, Error>(config.flag("defaults", key, &[variable])?.unwrap_or(usual));
        let defaults = Defaults {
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
        };
        let hosts = Hosts::new(
            project.inventory.clone(),
            loader.extra_vars.clone(),
            variables::run_magic(project, request, fleet.forks()),
            config.overlap()?,
            flag("inject_facts_as_vars", "ANSIBLE_INJECT_FACT_VARS", true)?,
        );
        Ok(Self {
            fleet,
            loader,
            callback,
            etcd: etcd::EtcdRunState::new(audience, request.join),
            request,
            defaults,
            hosts: Arc::new(hosts),
            forks: Semaphore::new(fleet.forks().unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS)),
            background: Background::default(),
            has_started: AtomicBool::new(request.start_at_task.is_none()),
            is_stepping: AtomicBool::new(request.step),
            turns: AtomicUsize::new(0),
            warned: Mutex::default(),
        })
    }

    /// Stops after the first playbook in which a host failed. An error is one that no single host is to blame for.
    pub async fn run(&self, playbooks: &[Playbook]) -> Result<RunStatus> {
        for playbook in playbooks {
            let outcome = self.plays(&playbook.plays).await;
            self.background.finish().await;
            self.callback.notify(Event::Recap(&self.hosts.stats()));
            outcome?;
            if self.hosts.any(HostState::Unreachable) {
                return Ok(RunStatus::HostsUnreachable);
            } else if self.hosts.any(HostState::Failed) {
                return Ok(RunStatus::HostsFailed);
            }
        }
        match &self.request.start_at_task {
            Some(name) if !self.has_started.load(std::sync::atomic::Ordering::Relaxed) => {
                Err(Error::failed(format!("--start-at-task: no task that was reached is named `{name}`"))
                    .hint("--list-tasks shows the names; tasks inside an include cannot be started at"))
            }
            _ => Ok(RunStatus::Succeeded),
        }
    }

    async fn plays(&self, plays: &[Arc<Play>]) -> Result<()> {
        for play in plays {
            if self.play(play).await?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Says each thing once, however many hosts give cause.
    fn warn(&self, message: &str) {
        let mut warned = lock(&self.warned);
        if !warned.iter().any(|earlier| earlier == message) {
            warned.push(message.to_owned());
            self.callback.notify(Event::Warning(message));
        }
    }
}
