//! Limits how many hosts run a task at once.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A host needs one of the run's `forks`, and a place under the task's `throttle` if it has one.
#[derive(Clone)]
pub struct Forks {
    pub run: Arc<Semaphore>,
    pub throttle: Option<Arc<Semaphore>>,
}

impl Forks {
    pub async fn take(&self) {
        for limit in self.throttle.iter().chain([&self.run]) {
            limit.acquire().await.into_iter().for_each(SemaphorePermit::forget);
        }
    }

    pub fn give_back(&self) {
        self.throttle.iter().chain([&self.run]).for_each(|limit| limit.add_permits(1));
    }
}
