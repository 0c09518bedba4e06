//! Runs scripts on a host as one identity.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use parking_lot::Mutex;
use quorate_base::effects::Effect;
use quorate_base::error::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Notify, RwLock, Semaphore, SemaphorePermit, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::launch::Launcher;
use super::session::{Input, Session};
use super::stream::{Pipes, Reader};
use super::trace::ScriptTrace;
use super::{Become, LoginError, Output};

/// Input up to this size is sent inside the request. It fits in any pipe, so a script need not read it.
const INLINE_INPUT_BYTES: usize = 16 * 1024;

/// About what a second shell costs to start, and so how long it pays to wait for a busy one.
const WAIT_FOR_IDLE_SHELL: Duration = Duration::from_millis(50);

/// The same for a shell that is only finishing some probes.
const WAIT_FOR_PROBES: Duration = Duration::from_millis(500);

const MOST_SCRIPTS_AT_ONCE: usize = 32;

/// How much of each stream a script may write, where that is kept in memory.
const MOST_OUTPUT_BYTES: usize = 256 << 20;

/// Room for what the shell itself writes around a script's output.
const FRAMING_BYTES: usize = 1024;

/// How long the host gets to kill a script that ran out of time. It may well be hung.
const KILL_TIME: Duration = Duration::from_secs(2);

/// The same under [`with_time_limit`], whose caller counts on the kill more than on a prompt answer.
const TASK_KILL_TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
struct Deadline {
    at: Instant,
    /// Each script holds this for reading until it has ended or been killed.
    scripts: Arc<RwLock<()>>,
}

tokio::task_local!(static DEADLINE: Deadline);

/// Gives up on `work` after `limit`, once the scripts that it is running in any shell have been killed.
pub async fn with_time_limit<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let Some(at) = Instant::now().checked_add(limit) else { return Some(work.await) };
    let outer = DEADLINE.try_with(Deadline::clone).unwrap_or_else(|_| Deadline { at, scripts: Arc::default() });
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

/// Each script runs in a subshell of a shell that stays open, with stdin from `/dev/null` unless input is given.
///
/// Scripts that overlap get a shell each. If a future is dropped, its script is left to end by itself on the host,
/// and the next one gets a new shell.
#[derive(Clone)]
pub struct Shell {
    pool: Arc<Pool>,
    host: Arc<str>,
}

struct Pool {
    launcher: Arc<Launcher>,
    identity: Become,
    idle: Mutex<Vec<CappedSession>>,
    released: Notify,
    slots: Semaphore,
    /// Is held for reading by each set of probes that is still running.
    probing: Arc<RwLock<()>>,
}

impl Shell {
    pub(super) async fn open(launcher: Arc<Launcher>, identity: Become, host: Arc<str>) -> Result<Self, LoginError> {
        let first = CappedSession::new(launcher.shell(&identity).await?);
        let shell = Self::lazy(launcher, identity, host);
        shell.pool.idle.lock().push(first);
        Ok(shell)
    }

    pub(super) fn lazy(launcher: Arc<Launcher>, identity: Become, host: Arc<str>) -> Self {
        let (idle, slots) = (Mutex::default(), Semaphore::new(MOST_SCRIPTS_AT_ONCE));
        Self {
            pool: Arc::new(Pool { launcher, identity, idle, released: Notify::new(), slots, probing: Arc::default() }),
            host,
        }
    }

    pub(super) fn named(&self, host: Arc<str>) -> Self {
        Self { pool: self.pool.clone(), host }
    }

    /// Ends the processes that are waiting for a script. A later script starts a new one.
    pub(super) async fn close_idle(&self) {
        let _ = timeout(KILL_TIME, self.pool.probing.write()).await;
        let idle = std::mem::take(&mut *self.pool.idle.lock());
        let _ = timeout(KILL_TIME, join_all(idle.into_iter().map(|idle| idle.session.close()))).await;
    }

    /// A script that fails gives `Ok`, with its status. `Err` means that the host or the shell was lost.
    pub async fn run(&self, script: &str) -> Result<Output> {
        self.run_with(script, &[], None).await
    }

    /// A script that passes its time limit is killed, with its children, and gives `Err`.
    pub async fn run_with(&self, script: &str, input: &[u8], limit: Option<Duration>) -> Result<Output> {
        let _effect = Effect::begin();
        self.capture(script, input, limit).await
    }

    /// As [`Self::run`], for a script that only reads.
    pub async fn probe(&self, script: &str) -> Result<Output> {
        self.capture(script, &[], None).await
    }

    /// Sends probes in one round trip. Each output comes as soon as it is known, so a slow probe delays only those after
    /// it. After an error, the rest never come.
    pub(super) async fn start_probes(&self, scripts: Vec<String>) -> Vec<oneshot::Receiver<Output>> {
        let (senders, receivers): (Vec<_>, _) = scripts.iter().map(|_| oneshot::channel()).unzip();
        let (Self { pool, host }, probing) = (self.clone(), self.pool.probing.clone().read_owned().await);
        tokio::spawn(async move {
            let (_probing, mut senders) = (probing, senders.into_iter());
            let mut trace = Some(ScriptTrace::of_probes(&host, scripts.len()));
            let (mut leased, _slot) = pool.lease().await?;
            leased.allow(MOST_OUTPUT_BYTES);
            let deliver = |output| {
                // The round trip is over when the first output comes.
                trace.take().into_iter().for_each(|mut trace| trace.outcome = "ok");
                senders.next().map(|sender| sender.send(output));
            };
            leased.session.run_all(&scripts, deliver).await.map(|()| pool.release(leased))
        });
        receivers
    }

    /// Whether both run their scripts on one connection as one identity.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pool, &other.pool)
    }

    async fn capture(&self, script: &str, mut input: &[u8], limit: Option<Duration>) -> Result<Output> {
        let input_bytes = input.len();
        let input = if input_bytes <= INLINE_INPUT_BYTES { Input::Inline(input) } else { Input::Stream(&mut input) };
        let mut stdout = Vec::new();
        let output = self.exchange(script, input, &mut stdout, MOST_OUTPUT_BYTES, limit).await?;
        tracing::trace!(host = &*self.host, input_bytes, stdout_bytes = stdout.len(), "script data");
        Ok(Output { stdout, ..output })
    }

    /// Streams the script's stdout to `sink`, and flushes it. A status other than 0 is an error.
    pub async fn download(&self, script: &str, sink: impl AsyncWrite + Send) -> Result<Output> {
        let _effect = Effect::begin();
        self.exchange(script, Input::Inline(&[]), &mut std::pin::pin!(sink), usize::MAX, None).await?.checked()
    }

    /// Streams `source` to the script's stdin. A status other than 0 is an error. If the transfer breaks off, the
    /// script is killed before it sees the end of its input.
    pub async fn upload(&self, script: &str, source: impl AsyncRead + Send) -> Result<Output> {
        let (_effect, mut stdout) = (Effect::begin(), Vec::new());
        let output = self
            .exchange(script, Input::Stream(&mut std::pin::pin!(source)), &mut stdout, MOST_OUTPUT_BYTES, None)
            .await?;
        Output { stdout, ..output }.checked()
    }

    /// Whether the connection has ended, which tells an unreachable host from a script that timed out.
    pub fn is_lost(&self) -> bool {
        self.pool.launcher.transport().is_lost()
    }

    async fn exchange(
        &self,
        script: &str,
        input: Input<'_>,
        sink: &mut (impl AsyncWrite + Unpin),
        most_stdout: usize,
        limit: Option<Duration>,
    ) -> Result<Output> {
        let deadline = DEADLINE.try_with(Deadline::clone).ok();
        let _running = OptionFuture::from(deadline.as_ref().map(|deadline| deadline.scripts.read())).await;
        let left = deadline.as_ref().map(|deadline| deadline.at.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(Error::failed("the time limit has passed"));
        }
        let (limit, kill_time) = (limit.into_iter().chain(left).min(), left.map_or(KILL_TIME, |_| TASK_KILL_TIME));
        let mut trace = ScriptTrace::start(&self.host, script);
        let mut lease = None;
        let work = async { lease.insert(self.pool.lease().await?).0.run(script, input, sink, most_stdout).await };
        let Ok(outcome) = timeout(limit.unwrap_or(Duration::MAX), work).await else {
            trace.outcome = "timed-out";
            self.pool.kill(lease, kill_time).await;
            return Err(Error::failed(format!("timed out after {} s", limit.unwrap_or_default().as_secs_f32())));
        };
        if lease.as_ref().is_some_and(|(session, _slot)| session.has_overflowed()) {
            trace.outcome = "lost";
            self.pool.kill(lease, kill_time).await;
            let limit = MOST_OUTPUT_BYTES >> 20;
            return Err(Error::failed(format!(
                "the command wrote more than the limit of {limit} MiB, and was stopped"
            ))
            .hint("redirect its output to a file"));
        }
        if let Some((session, _slot)) = lease {
            self.pool.release(session);
        }
        trace.outcome = "lost";
        // A failed write says only that the pipe broke, so the connection's own reason is preferred.
        let (status, stderr) = outcome.map_err(|error| self.pool.launcher.transport().loss().unwrap_or(error))?;
        trace.exited(status, script.len(), stderr.len());
        Ok(Output { status, stdout: Vec::new(), stderr })
    }
}

impl Pool {
    async fn lease(&self) -> Result<(CappedSession, SemaphorePermit<'_>)> {
        let slot = self.slots.acquire().await.map_err(Error::failed)?;
        let is_second = self.slots.available_permits() + 2 == MOST_SCRIPTS_AT_ONCE;
        let follows_probes = is_second && self.probing.try_write().is_err();
        let deadline = Instant::now() + if follows_probes { WAIT_FOR_PROBES } else { WAIT_FOR_IDLE_SHELL };
        loop {
            if let Some(session) = self.take_idle() {
                return Ok((session, slot));
            }
            let is_alone = self.slots.available_permits() + 1 == MOST_SCRIPTS_AT_ONCE;
            if is_alone || timeout_at(deadline, self.released.notified()).await.is_err() {
                return Ok((CappedSession::new(self.launcher.shell(&self.identity).await?), slot));
            }
        }
    }

    fn take_idle(&self) -> Option<CappedSession> {
        let mut idle = self.idle.lock();
        idle.retain_mut(|idle| idle.session.is_reusable());
        idle.pop()
    }

    fn release(&self, mut used: CappedSession) {
        if used.session.is_reusable() {
            self.idle.lock().push(used);
            self.released.notify_one();
        }
    }

    async fn kill(&self, lease: Option<(CappedSession, SemaphorePermit<'_>)>, limit: Duration) {
        // The shell must outlive the kill, which finds the script's processes through it.
        let running = lease.map(|(running, _slot)| running);
        if let Some(script) = running.as_ref().and_then(|running| running.session.kill_script()) {
            let _ = timeout(limit, self.run_quietly(&script)).await;
        }
    }

    async fn run_quietly(&self, script: &str) -> Result<()> {
        let (mut session, _slot) = self.lease().await?;
        session.run(script, Input::Inline(&[]), &mut tokio::io::sink(), usize::MAX).await?;
        self.release(session);
        Ok(())
    }
}

/// A session that stops reading from a script that writes too much.
struct CappedSession {
    session: Session,
    /// How many more bytes stdout and stderr may bring.
    allowances: [Arc<AtomicUsize>; 2],
}

impl CappedSession {
    fn new(Pipes { stdin, stdout, stderr }: Pipes) -> Self {
        let allowances = [(); 2].map(|()| Arc::new(AtomicUsize::new(MOST_OUTPUT_BYTES)));
        let stdout = CappedReader { reader: stdout.into_reader(), allowance: allowances[0].clone() };
        let stderr = CappedReader { reader: stderr.into_reader(), allowance: allowances[1].clone() };
        Self { session: Session::new(Pipes::new(stdin, Box::new(stdout), Box::new(stderr))), allowances }
    }

    async fn run(
        &mut self,
        script: &str,
        input: Input<'_>,
        sink: &mut (impl AsyncWrite + Unpin),
        most_stdout: usize,
    ) -> Result<(i32, Vec<u8>)> {
        self.allow(most_stdout);
        self.session.run(script, input, sink).await
    }

    fn allow(&self, most_stdout: usize) {
        for (allowance, most) in self.allowances.iter().zip([most_stdout, MOST_OUTPUT_BYTES]) {
            allowance.store(most.saturating_add(FRAMING_BYTES), Relaxed);
        }
    }

    fn has_overflowed(&self) -> bool {
        self.allowances.iter().any(|allowance| allowance.load(Relaxed) == 0)
    }
}

struct CappedReader {
    reader: Reader,
    allowance: Arc<AtomicUsize>,
}

impl AsyncRead for CappedReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (left, before) = (self.allowance.load(Relaxed), buffer.filled().len());
        if left == 0 {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        self.allowance.store(left.saturating_sub(buffer.filled().len() - before), Relaxed);
        Poll::Ready(Ok(()))
    }
}
