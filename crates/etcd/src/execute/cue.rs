//! Lets a step be carried out by someone else: a playbook's task, at its place in a plan.

use std::pin::pin;

use quorate_base::error::{Error, Result};
use quorate_planner::plan::{TaskKind, TaskStep};
use tokio::sync::Notify;

use super::task::Task;
use super::verify;

#[derive(Debug, Default)]
pub struct Cue {
    due: Notify,
    done: Notify,
}

impl Cue {
    /// Returns once the task has run.
    pub(super) async fn give(&self) {
        self.due.notify_one();
        self.done.notified().await;
    }

    /// Drives `change`, and runs `task` if the change comes to give the cue.
    pub async fn attend<C, T>(&self, change: impl Future<Output = C>, task: impl Future<Output = T>) -> (C, Option<T>) {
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

pub async fn by_task(task: &Task<'_>, TaskStep { kind, contact }: &TaskStep) -> Result<()> {
    task.check_lock(&task.step.host).await?;
    task.run.executor.cue.ok_or_else(|| Error::failed("no task was given"))?.give().await;
    if matches!(kind, TaskKind::Reboot | TaskKind::PowerOff) {
        return Ok(());
    }
    // A task may only queue its job, and the old process must not be taken for the new one.
    let (site, script) = (task.site()?, task.service()?.settled_script());
    let what = format!("the {} to end", kind.name());
    let settled = task.wait(&what, verify::patience(task), || async { Ok(site.run(&script).await?) });
    if let Err(error) = settled.await {
        return Err(verify::with_log(task, error).await);
    }
    if kind.leaves_running() {
        task.connect(&task.step.host, contact).await?;
    }
    Ok(())
}
