//! Joins the playbook runner to etcd.

use std::sync::Arc;

use quorate_etcd::change::Reporter;
use quorate_modules::Module;
use quorate_playbook::hook::{HookedTask, ModuleFuture, TaskContext, TaskHook};

use super::call::EtcdServiceCall;
use super::member::{self, ETCD_MEMBER};
use super::queue::Queue;
use super::state::{EtcdRunState, EtcdTaskState};

/// The modules that the hook carries out, and which the loader must therefore know.
pub static MODULES: &[&Module] = &[&ETCD_MEMBER];

pub struct EtcdHook(Arc<EtcdRunState>);

impl EtcdHook {
    /// `joins` is `--join`.
    pub fn new(reporter: Arc<dyn Reporter>, joins: bool) -> Self {
        Self(Arc::new(EtcdRunState { reporter, joins, changes: Default::default(), absences: Default::default() }))
    }
}

impl TaskHook for EtcdHook {
    fn task_started(&self, hosts: usize) -> Box<dyn HookedTask> {
        let (run, queue) = (self.0.clone(), Queue::new(hosts));
        Box::new(EtcdTaskState { run, queue, surveys: Default::default(), has_announced: false.into() })
    }

    fn host_started(&self, host: &str) {
        self.0.absences.set_running(host, true);
    }

    fn host_ended(&self, host: &str) {
        self.0.absences.set_running(host, false);
    }
}

impl HookedTask for EtcdTaskState {
    fn around<'a>(&'a self, task: &'a TaskContext<'a>, module: ModuleFuture<'a>) -> ModuleFuture<'a> {
        // This ignores `timeout`, since cutting a membership change short would only leave it for the next run.
        if std::ptr::eq(task.module, &ETCD_MEMBER) {
            return Box::pin(async { Ok(member::run(&self.run, task).await?) });
        }
        let calls = EtcdServiceCall::all(self, task);
        if calls.is_empty() {
            return module;
        }
        Box::pin(async move {
            for call in calls {
                if call.reaches_etcd().await? {
                    return call.run(module).await;
                }
            }
            module.await
        })
    }

    fn host_finished(&self) {
        self.queue.host_finished();
    }
}
