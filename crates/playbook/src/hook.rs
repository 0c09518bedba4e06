//! Lets code outside the runner stand between a task and its module. This is how playbooks are kept from harming
//! etcd without the runner knowing of it.

use std::path::Path;

use futures::future::BoxFuture;
use quorate_base::error::Result;
use quorate_fleet::{ConnectionManager, RootLogin};
use quorate_inventory::Value;
use quorate_modules::{Module, ModuleResult, Parameters};
use quorate_template::{Scope, Templar};

use crate::connection::{TaskConnection, TaskError};
use crate::event::Notifier;
use crate::forks::Forks;

/// One call of a module, which does nothing until it is awaited. The task's `timeout` starts then.
pub type ModuleFuture<'a> = BoxFuture<'a, Result<ModuleResult, TaskError>>;

/// Lasts for a whole run.
pub trait TaskHook: Send + Sync {
    /// A task is about to run on this many hosts. Under the free strategy, each host starts the task for itself.
    fn task_started(&self, hosts: usize) -> Box<dyn HookedTask>;

    /// A host has begun to go through a play at its own pace, as under the free strategy.
    fn host_started(&self, host: &str);

    /// That host runs no more tasks of the play.
    fn host_ended(&self, host: &str);
}

/// Is shared by the hosts that run a task together.
pub trait HookedTask: Send + Sync {
    /// Is called for each item and each retry. It may delay the module, refuse it, or take its place.
    fn around<'a>(&'a self, task: &'a TaskContext<'a>, module: ModuleFuture<'a>) -> ModuleFuture<'a>;

    /// One of the hosts has finished the task, or skipped it.
    fn host_finished(&self);
}

/// What a hook may know and do while a task calls a module on one host.
pub struct TaskContext<'a> {
    /// The play's host.
    pub host: &'a str,
    /// The host that the module runs on, which differs under `delegate_to`.
    pub target: &'a str,
    /// The way to the target, unless the module needs no host.
    pub connection: Option<&'a TaskConnection<'a>>,
    pub module: &'static Module,
    pub parameters: &'a Parameters,
    pub is_check: bool,
    /// Whether the task has `poll: 0`.
    pub is_detached: bool,
    pub playbook_folder: &'a Path,
    pub fleet: &'a ConnectionManager,
    /// How this task would log in to another host and become root there.
    pub root_login: &'a (dyn Fn(&str) -> Result<RootLogin> + Sync),
    pub notifier: &'a Notifier,
    pub(crate) forks: &'a Forks,
    pub(crate) templar: &'a Templar,
    pub(crate) scope: &'a Scope,
}

impl TaskContext<'_> {
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        self.templar.variable(name, self.scope)
    }

    /// Lets other hosts have this one's fork while it waits for them.
    pub async fn release_fork_while<T>(&self, waiting: impl Future<Output = T>) -> T {
        self.forks.give_back();
        let awaited = waiting.await;
        self.forks.take().await;
        awaited
    }
}
