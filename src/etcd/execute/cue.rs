//! Lets a step be carried out by someone else: a playbook's task, at its place in a plan.

use std::pin::pin;

use tokio::sync::Notify;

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
