//! Lets a playbook's task perform one step of a plan.

use std::pin::pin;

use quorate_base::error::{Error, Result};
use quorate_planner::plan::{TaskKind, TaskStep};
use tokio::sync::Notify;

use super::context::StepContext;
use super::verify;

/// The handover between a plan and the task that performs one of its steps.
#[derive(Debug, Default)]
pub struct ExternalStep {
    due: Notify,
    done: Notify,
}

impl ExternalStep {
    /// Tells the task to run, and returns once it has.
    pub(super) async fn hand_over(&self) {
        self.due.notify_one();
        self.done.notified().await;
    }

    /// Drives `change`, and runs `task` if and when the change reaches its external step.
    pub async fn run_with_task<C, T>(
        &self,
        change: impl Future<Output = C>,
        task: impl Future<Output = T>,
    ) -> (C, Option<T>) {
        let mut change = pin!(change);
        tokio::select! {
            ended = &mut change => return (ended, None),
            () = self.due.notified() => {}
        }
        let result = task.await;
        self.done.notify_one();
        (change.await, Some(result))
    }
}

pub async fn by_task(context: &StepContext<'_>, TaskStep { kind, endpoints }: &TaskStep) -> Result<()> {
    context.check_lock(&context.step.host).await?;
    context.run.executor.external_step.ok_or_else(|| Error::failed("no task was given"))?.hand_over().await;
    if matches!(kind, TaskKind::Reboot | TaskKind::PowerOff) {
        return Ok(());
    }
    // A task may only have queued its systemd job, and the old process must not be taken for the new one.
    let (remote, script) = (context.remote()?, context.service()?.settled_script());
    let what = format!("the {} to end", kind.name());
    let settled = context.wait(&what, verify::start_timeout(context), || async { Ok(remote.run(&script).await?) });
    if let Err(error) = settled.await {
        return Err(verify::with_log(context, error).await);
    }
    if kind.leaves_running() {
        context.connect(&context.step.host, endpoints).await?;
    }
    Ok(())
}
