//! Locks a file while a task edits it. Tasks that several hosts delegate to one would otherwise undo each other's edits.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::ModuleContext;

type Queue = tokio::sync::Mutex<()>;

/// The lock is held until the guard is dropped.
pub async fn lock_path(call: &ModuleContext, path: &str) -> OwnedMutexGuard<()> {
    static QUEUES: LazyLock<Mutex<HashMap<String, Weak<Queue>>>> = LazyLock::new(Mutex::default);
    let place = format!("{} {path}", call.connection.as_ref().map_or("", |connection| connection.address()));
    let queue = {
        let mut queues = QUEUES.lock();
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let known = queues.entry(place).or_default();
        let queue = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&queue);
        queue
    };
    queue.lock_owned().await
}
