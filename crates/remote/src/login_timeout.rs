//! How long a login is waited for.
//!
//! Hundreds of logins at once can be slowed by what they share: a bastion, an uplink, a hypervisor. They would then
//! all run out of time together, so the time-out is put off for as long as other logins keep getting through.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

/// A login never gets more than this many time-outs, whatever other logins do.
const MOST_EXTENSION: u32 = 6;

/// Holds the time at which any login last advanced. Clones share it.
#[derive(Clone, Default)]
pub struct LoginTimeout(Arc<Mutex<Option<Instant>>>);

impl LoginTimeout {
    pub fn note_progress(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    /// Gives `None` once `timeout` has passed since `start`, and no login has advanced for a third of it.
    pub async fn wait<T>(&self, start: Instant, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let mut deadline = start + timeout;
        loop {
            if let Ok(outcome) = timeout_at(deadline, &mut work).await {
                return Some(outcome);
            }
            let progress = (*self.0.lock())?;
            let extended = (progress + timeout / 3).min(start + timeout * MOST_EXTENSION);
            if extended <= deadline {
                return None;
            }
            deadline = extended;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(300);

    #[tokio::test]
    async fn only_recent_progress_puts_a_time_out_off_and_not_for_ever() {
        let login_timeout = LoginTimeout::default();
        let long_ago = Instant::now() - TIMEOUT * MOST_EXTENSION;
        let overdue = Instant::now() - TIMEOUT;
        let slow = || tokio::time::sleep(Duration::from_millis(500));
        assert_eq!(login_timeout.wait(overdue, TIMEOUT, pending::<()>()).await, None);
        login_timeout.note_progress();
        assert_eq!(login_timeout.wait(overdue, TIMEOUT, slow()).await, Some(()));
        assert_eq!(login_timeout.wait(long_ago, TIMEOUT, pending::<()>()).await, None);
    }
}
