//! The lock on a StatefulSet, which is a Lease beside it.
//!
//! No clock is compared with another machine's. A Lease counts as abandoned once this run has seen it stay unchanged
//! for its whole duration, and its holder stops writing well before that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use quorate_base::error::{Error, Result};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Resource;
use crate::json::text;

const DURATION: Duration = Duration::from_secs(15);
/// How long a renewal is trusted. What is left of the duration lets the last request arrive.
const TRUSTED: Duration = Duration::from_secs(8);
const RENEWAL: Duration = Duration::from_secs(2);
/// How long a holder that is alive is waited for.
const WAIT_LIMIT: Duration = Duration::from_secs(10);

/// A Lease that this run holds, and renews until it is dropped.
pub struct Lease {
    held: Arc<Held>,
    _renewals: AbortOnDropHandle<()>,
}

struct Held {
    leases: Resource,
    /// The Lease as it was last written, and when that request was sent.
    written: Mutex<(Value, Instant)>,
    is_lost: AtomicBool,
}

impl Lease {
    pub async fn take(leases: Resource, name: &str, holder: &str) -> Result<Self> {
        let began = Instant::now();
        let (mut last_seen, mut is_alive): (Option<(Value, Instant)>, bool) = (None, false);
        loop {
            let (found, asked) = (leases.get(name).await?, Instant::now());
            let spec =
                json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()});
            let taken = match (found, &last_seen) {
                (None, _) => leases.create(&json!({"metadata": {"name": name}, "spec": spec})).await?,
                (Some(mut lease), Some((last, since))) if lease == *last && since.elapsed() > DURATION => {
                    lease["spec"] = spec;
                    leases.replace(&lease).await?
                }
                (Some(lease), _) if is_alive && began.elapsed() > WAIT_LIMIT => {
                    let holder = text(&lease["spec"]["holderIdentity"]);
                    return Err(Error::refused(format!("the lock is held by {holder}"))
                        .hint("wait for that run to end; that releases the lock"));
                }
                (Some(lease), Some((last, _))) if lease == *last => None,
                (Some(lease), _) => {
                    is_alive = last_seen.replace((lease, asked)).is_some();
                    None
                }
            };
            if let Some(lease) = taken {
                let held = Arc::new(Held { leases, written: Mutex::new((lease, asked)), is_lost: false.into() });
                return Ok(Self { _renewals: AbortOnDropHandle::new(tokio::spawn(renew_on(held.clone()))), held });
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Fails unless no other run can have taken the Lease.
    pub fn confirm(&self) -> BoxFuture<'_, Result<()>> {
        async { self.held.renew_if_older(TRUSTED).await.inspect_err(|_| self.held.give_up()) }.boxed()
    }

    pub fn is_lost(&self) -> bool {
        self.held.is_lost.load(Ordering::Relaxed)
    }

    /// If this fails, the Lease runs out by itself.
    pub async fn release(&self) {
        if self.confirm().await.is_ok() {
            let written = self.held.written.lock().await;
            self.held.give_up();
            let _ = self.held.leases.delete(&written.0, None).await;
        }
    }
}

impl Held {
    /// The write fails if anyone else has written meanwhile, so even a late renewal proves that nobody has.
    async fn renew_if_older(&self, age: Duration) -> Result<()> {
        let mut written = self.written.lock().await;
        if !self.is_lost.load(Ordering::Relaxed) && written.1.elapsed() >= age {
            let (mut lease, sent) = (written.0.clone(), Instant::now());
            lease["spec"]["renewTime"] = now().into();
            match self.leases.replace(&lease).await.map_err(|error| error.within("the lock could not be renewed"))? {
                Some(lease) => *written = (lease, sent),
                None => self.give_up(),
            }
        }
        match self.is_lost.load(Ordering::Relaxed) {
            true => Err(Error::failed("the lock was lost, so this run does nothing more")
                .hint("run the same command again to go on from here")),
            false => Ok(()),
        }
    }

    fn give_up(&self) {
        self.is_lost.store(true, Ordering::Relaxed);
    }
}

/// A renewal that fails is tried again. It counts only once something depends on the Lease.
async fn renew_on(held: Arc<Held>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        let _ = held.renew_if_older(Duration::ZERO).await;
    }
}

/// The API server demands exactly six decimal places.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
