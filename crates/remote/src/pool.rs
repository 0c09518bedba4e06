//! The open shells of one identity on one connection.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use tokio::sync::{Notify, OwnedSemaphorePermit, RwLock, Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::launch::Launcher;
use super::session::{Request, Session};
use super::{Become, LoginError, Output};

/// About what a second shell costs to start, and so how long it pays to wait for a busy one.
const WAIT_FOR_IDLE_SHELL: Duration = Duration::from_millis(50);

/// The same for a shell that is only finishing some probes.
const WAIT_FOR_PROBES: Duration = Duration::from_millis(500);

const MOST_SCRIPTS_AT_ONCE: usize = 32;

pub struct Pool {
    pub launcher: Arc<Launcher>,
    identity: Become,
    idle: Mutex<Vec<Session>>,
    released: Notify,
    slots: Arc<Semaphore>,
    /// Is held for reading by each shell whose early probes are still running.
    probing: Arc<RwLock<()>>,
}

/// A shell in use. Unless it is released, it is not used again.
pub struct Lease {
    pub session: Session,
    _slot: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(launcher: Arc<Launcher>, identity: Become) -> Self {
        let (idle, released, probing) = Default::default();
        Self { launcher, identity, idle, released, slots: Arc::new(Semaphore::new(MOST_SCRIPTS_AT_ONCE)), probing }
    }

    pub async fn add_shell(&self) -> Result<(), LoginError> {
        let session = Session::new(self.launcher.shell(&self.identity).await?);
        self.idle.lock().push(session);
        Ok(())
    }

    pub async fn lease(&self) -> Result<Lease> {
        let _slot = self.slots.clone().acquire_owned().await.map_err(Error::failed)?;
        let is_second = self.slots.available_permits() + 2 == MOST_SCRIPTS_AT_ONCE;
        let follows_probes = is_second && self.probing.try_write().is_err();
        let deadline = Instant::now() + if follows_probes { WAIT_FOR_PROBES } else { WAIT_FOR_IDLE_SHELL };
        loop {
            if let Some(session) = self.take_idle() {
                return Ok(Lease { session, _slot });
            }
            let is_alone = self.slots.available_permits() + 1 == MOST_SCRIPTS_AT_ONCE;
            if is_alone || timeout_at(deadline, self.released.notified()).await.is_err() {
                return Ok(Lease { session: Session::new(self.launcher.shell(&self.identity).await?), _slot });
            }
        }
    }

    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle.lock();
        idle.retain_mut(Session::is_reusable);
        idle.pop()
    }

    pub fn release(&self, Lease { mut session, _slot }: Lease) {
        if session.is_reusable() {
            self.idle.lock().push(session);
            self.released.notify_one();
        }
    }

    /// Releases the shell once its early probes have ended. Each output comes as soon as it is known, so a slow probe
    /// delays only those after it. After an error, the rest never come.
    pub async fn collect_probes(self: &Arc<Self>, mut lease: Lease) -> Vec<oneshot::Receiver<Output>> {
        let count = lease.session.unread_probes();
        let (senders, receivers): (Vec<_>, _) = (0..count).map(|_| oneshot::channel()).unzip();
        let (pool, probing) = (self.clone(), self.probing.clone().read_owned().await);
        tokio::spawn(async move {
            let _probing = probing;
            for sender in senders {
                let Some(output) = lease.session.next_probe().await else { return };
                let _ = sender.send(output);
            }
            pool.release(lease);
        });
        receivers
    }

    /// The shell must outlive the kill, which finds the script's processes through it.
    pub async fn kill(&self, lease: Option<Lease>, limit: Duration) {
        let running = lease.map(|lease| lease.session);
        if let Some(script) = running.as_ref().and_then(Session::kill_script) {
            let _ = timeout(limit, self.run_quietly(&script)).await;
        }
    }

    async fn run_quietly(&self, script: &str) -> Result<()> {
        let mut lease = self.lease().await?;
        lease.session.run(Request::of(script), &mut tokio::io::sink()).await?;
        self.release(lease);
        Ok(())
    }

    pub async fn close_idle(&self, limit: Duration) {
        let _ = timeout(limit, self.probing.write()).await;
        let idle = std::mem::take(&mut *self.idle.lock());
        let _ = timeout(limit, join_all(idle.into_iter().map(Session::close))).await;
    }
}
