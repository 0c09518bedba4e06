//! What code outside the runner may know and do while a task calls a module on one host.

use std::path::Path;

use super::invoke::Invocation;
use super::turn::TaskRun;
use crate::error::Result;
use crate::fleet::{Fleet, WayToRoot};
use crate::inventory::Value;
use crate::playbook::connection::TaskConnection;
use crate::playbook::event::Event;
use crate::playbook::modules::{Module, Parameters};

pub struct TaskContext<'a> {
    pub(super) turn: &'a TaskRun<'a>,
    pub(super) invocation: &'a Invocation,
    pub(super) link: Option<&'a TaskConnection<'a>>,
}

impl<'a> TaskContext<'a> {
    /// The play's host.
    pub fn host(&self) -> &str {
        &self.invocation.host
    }

    /// The host that the module runs on, which differs under `delegate_to`.
    pub fn target(&self) -> &str {
        self.invocation.delegate.as_ref().unwrap_or(&self.invocation.host)
    }

    /// The way to the target, unless the module needs no host.
    pub fn link(&self) -> Option<&'a TaskConnection<'a>> {
        self.link
    }

    pub fn module(&self) -> &'static Module {
        self.invocation.module
    }

    pub fn parameters(&self) -> &Parameters {
        &self.invocation.parameters
    }

    pub fn is_check(&self) -> bool {
        self.invocation.check
    }

    /// `poll: 0`.
    pub fn is_detached(&self) -> bool {
        self.invocation.job.is_some_and(|job| job.detached)
    }

    pub fn playbook_folder(&self) -> &Path {
        &self.turn.batch.play.folder
    }

    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        self.turn.batch.runner.loader.templar.variable(name, &self.invocation.scope)
    }

    pub fn fleet(&self) -> &Fleet {
        self.turn.batch.runner.fleet
    }

    /// How this task would log in to another host and become root there.
    pub fn way_to_root(&self, host: &str) -> Result<WayToRoot> {
        self.turn.batch.way_to_root(self.turn.task, &self.turn.variables, &host.into())
    }

    /// Lets other hosts have this one's fork while it waits for them.
    pub async fn release_fork_while<T>(&self, waiting: impl Future<Output = T>) -> T {
        self.turn.release_fork_while(waiting).await
    }

    pub fn note(&self, message: &str) {
        self.turn.batch.runner.callback.notify(Event::Note(message));
    }

    pub fn warn(&self, message: &str) {
        self.turn.batch.runner.warn(message);
    }
}
