//! A time limit for all the scripts that some work runs, in any shell.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Deadline {
    pub at: Instant,
    /// Each script holds this for reading until it has ended or been killed.
    pub scripts: Arc<RwLock<()>>,
}

tokio::task_local!(static DEADLINE: Deadline);

impl Deadline {
    pub fn current() -> Option<Self> {
        DEADLINE.try_with(Self::clone).ok()
    }
}

/// Gives up on `work` after `limit`, once the scripts that it is running in any shell have been killed.
pub async fn with_time_limit<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let Some(at) = Instant::now().checked_add(limit) else { return Some(work.await) };
    let outer = Deadline::current().unwrap_or_else(|| Deadline { at, scripts: Arc::default() });
    let deadline = Deadline { at: at.min(outer.at), ..outer };
    let expired = async {
        tokio::time::sleep_until(at).await;
        drop(deadline.scripts.write().await);
    };
    tokio::select! {
        done = DEADLINE.scope(deadline.clone(), work) => Some(done).filter(|_| Instant::now() < at),
        () = expired => None,
    }
}
