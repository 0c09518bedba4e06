//! Keeps tasks from breaking an etcd cluster. Members are restarted, stopped and rebooted only while the others have a
//! quorum, and an empty host is joined or not started.

mod call;
mod effect;
mod member;
mod probe;
mod queue;
mod rolling;
mod shell;
mod state;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Mutex;

use super::context::TaskContext;
use crate::error::Result;
use crate::etcd::conduct::Audience;
use crate::playbook::connection::TaskError;
use crate::playbook::modules::ModuleResult;
use crate::playbook::values;
use crate::template;
use call::EtcdServiceCall;
use queue::Queue;
use state::Absences;
use survey::Survey;

/// The variables that turn the two protections off.
const ROLLS: &str = "etcd_rolling_restart";
const GUARDS: &str = "etcd_guard_start";

/// What a run remembers from one task to the next.
pub struct EtcdRunState<'a> {
    audience: &'a dyn Audience,
    /// `--join`.
    joins: bool,
    /// Held throughout each change, so that a run makes one at a time.
    changes: Mutex<Changes>,
    pub absences: Absences,
}

#[derive(Default)]
struct Changes {
    has_backup: bool,
}

impl<'a> EtcdRunState<'a> {
    pub fn new(audience: &'a dyn Audience, joins: bool) -> Self {
        Self { audience, joins, changes: Mutex::default(), absences: Absences::default() }
    }
}

/// What the hosts of one task share.
pub struct EtcdTaskState<'a> {
    run: &'a EtcdRunState<'a>,
    pub queue: Queue,
    /// By unit. Each is taken before the task has started that unit anywhere.
    surveys: Mutex<HashMap<String, Arc<Survey>>>,
    has_announced: AtomicBool,
}

impl<'a> EtcdTaskState<'a> {
    pub fn new(run: &'a EtcdRunState<'a>) -> Self {
        Self { run, queue: Queue::new(), surveys: Mutex::default(), has_announced: AtomicBool::new(false) }
    }

    /// Runs the module at a moment when that is safe, or fails if it would harm a cluster.
    pub async fn around(
        &self,
        task: &TaskContext<'_>,
        module: impl Future<Output = Result<ModuleResult, TaskError>>,
    ) -> Result<ModuleResult, TaskError> {
        // This ignores `timeout`, since cutting a membership change short would only leave it for the next run.
        if task.module().name == "etcd_member" {
            return Ok(Box::pin(member::run(self.run, task)).await?);
        }
        match EtcdServiceCall::of(self, task) {
            Some(call) => Box::pin(call.run(module)).await,
            None => module.await,
        }
    }
}

fn text_variable(task: &TaskContext, name: &str) -> Result<Option<String>> {
    Ok(task.variable(name)?.filter(|value| value.is_true()).map(|value| template::text(&value)))
}

fn is_on(task: &TaskContext, name: &str) -> Result<bool> {
    task.variable(name)?.map_or(Ok(true), |value| values::boolean(&value).map_err(|error| error.within(name)))
}
