//! Runs scripts on a host as one identity.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use quorate_base::effects::Effect;
use quorate_base::error::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::launch::Launcher;
use super::output_cap::MOST_OUTPUT_BYTES;
use super::pool::Pool;
use super::session::{Input, Request};
use super::time_limit::Deadline;
use super::trace::ScriptTrace;
use super::{Become, LoginError, Output};

/// Input up to this size is sent inside the request. It fits in any pipe, so a script need not read it.
const INLINE_INPUT_BYTES: usize = 16 * 1024;

/// How long the host gets to kill a script that ran out of time. It may well be hung.
const KILL_TIME: Duration = Duration::from_secs(2);

/// The same under [`crate::with_time_limit`], whose caller counts on the kill more than on a prompt answer.
const TASK_KILL_TIME: Duration = Duration::from_secs(15);

/// The outputs of probes that were sent behind a script, in their order.
pub(super) type LaterOutputs = Vec<oneshot::Receiver<Output>>;

/// Each script runs in a subshell of a shell that stays open, with stdin from `/dev/null` unless input is given.
///
/// Scripts that overlap get a shell each. If a future is dropped, its script is left to end by itself on the host,
/// and the next one gets a new shell.
#[derive(Clone)]
pub struct Shell {
    pool: Arc<Pool>,
    host: Arc<str>,
}

impl Shell {
    pub(super) async fn open(launcher: Arc<Launcher>, identity: Become, host: Arc<str>) -> Result<Self, LoginError> {
        let shell = Self::lazy(launcher, identity, host);
        shell.pool.add_shell().await?;
        Ok(shell)
    }

    pub(super) fn lazy(launcher: Arc<Launcher>, identity: Become, host: Arc<str>) -> Self {
        Self { pool: Arc::new(Pool::new(launcher, identity)), host }
    }

    pub(super) fn named(&self, host: Arc<str>) -> Self {
        Self { pool: self.pool.clone(), host }
    }

    /// Ends the processes that are waiting for a script. A later script starts a new one.
    pub(super) async fn close_idle(&self) {
        self.pool.close_idle(KILL_TIME).await;
    }

    /// A script that fails gives `Ok`, with its status. `Err` means that the host or the shell was lost.
    pub async fn run(&self, script: &str) -> Result<Output> {
        self.run_with(script, &[], None).await
    }

    /// A script that passes its time limit is killed, with its children, and gives `Err`.
    pub async fn run_with(&self, script: &str, input: &[u8], limit: Option<Duration>) -> Result<Output> {
        let _effect = Effect::begin();
        Ok(self.capture(script, input, &[], limit).await?.0)
    }

    /// As [`Self::run`], for a script that only reads.
    pub async fn probe(&self, script: &str) -> Result<Output> {
        Ok(self.capture(script, &[], &[], None).await?.0)
    }

    /// Runs a script, and sends probes in the same request, to run after it. The caller must hold an [`Effect`] if the
    /// script may write.
    pub(super) async fn run_before(&self, script: &str, probes: &[String]) -> Result<(Output, LaterOutputs)> {
        self.capture(script, &[], probes, None).await
    }

    /// Whether both run their scripts on one connection as one identity.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pool, &other.pool)
    }

    async fn capture(
        &self,
        script: &str,
        mut input: &[u8],
        probes: &[String],
        limit: Option<Duration>,
    ) -> Result<(Output, LaterOutputs)> {
        let input_bytes = input.len();
        let input = if input_bytes <= INLINE_INPUT_BYTES { Input::Inline(input) } else { Input::Stream(&mut input) };
        let mut stdout = Vec::new();
        let (output, later) =
            self.exchange(Request { input, probes, ..Request::of(script) }, &mut stdout, limit).await?;
        tracing::trace!(host = &*self.host, input_bytes, stdout_bytes = stdout.len(), "script data");
        Ok((Output { stdout, ..output }, later))
    }

    /// Streams the script's stdout to `sink`, and flushes it. A status other than 0 is an error.
    pub async fn download(&self, script: &str, sink: impl AsyncWrite + Send) -> Result<Output> {
        let _effect = Effect::begin();
        let request = Request { most_stdout: usize::MAX, ..Request::of(script) };
        self.exchange(request, &mut std::pin::pin!(sink), None).await?.0.checked()
    }

    /// Streams `source` to the script's stdin. A status other than 0 is an error. If the transfer breaks off, the
    /// script is killed before it sees the end of its input.
    pub async fn upload(&self, script: &str, source: impl AsyncRead + Send) -> Result<Output> {
        let (_effect, mut stdout) = (Effect::begin(), Vec::new());
        let mut source = std::pin::pin!(source);
        let request = Request { input: Input::Stream(&mut source), ..Request::of(script) };
        let (output, _) = self.exchange(request, &mut stdout, None).await?;
        Output { stdout, ..output }.checked()
    }

    /// Whether the connection has ended, which tells an unreachable host from a script that timed out.
    pub fn is_lost(&self) -> bool {
        self.pool.launcher.transport().is_lost()
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        sink: &mut (impl AsyncWrite + Unpin),
        limit: Option<Duration>,
    ) -> Result<(Output, LaterOutputs)> {
        let deadline = Deadline::current();
        let _running = OptionFuture::from(deadline.as_ref().map(|deadline| deadline.scripts.read())).await;
        let left = deadline.as_ref().map(|deadline| deadline.at.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(Error::failed("the time limit has passed"));
        }
        let (limit, kill_time) = (limit.into_iter().chain(left).min(), left.map_or(KILL_TIME, |_| TASK_KILL_TIME));
        let Request { script, probes, .. } = request;
        let mut trace = ScriptTrace::start(&self.host, script, probes.len());
        let mut lease = None;
        let work = async { lease.insert(self.pool.lease().await?).session.run(request, sink).await };
        let Ok(outcome) = timeout(limit.unwrap_or(Duration::MAX), work).await else {
            trace.outcome = "timed-out";
            self.pool.kill(lease, kill_time).await;
            return Err(Error::failed(format!("timed out after {} s", limit.unwrap_or_default().as_secs_f32())));
        };
        if lease.as_ref().is_some_and(|lease| lease.session.has_overflowed()) {
            trace.outcome = "lost";
            self.pool.kill(lease, kill_time).await;
            let limit = MOST_OUTPUT_BYTES >> 20;
            return Err(Error::failed(format!(
                "the command wrote more than the limit of {limit} MiB, and was stopped"
            ))
            .hint("redirect its output to a file"));
        }
        let mut later = Vec::new();
        match lease {
            Some(lease) if outcome.is_ok() && !probes.is_empty() => later = self.pool.collect_probes(lease).await,
            Some(lease) => self.pool.release(lease),
            None => {}
        }
        trace.outcome = "lost";
        // A failed write says only that the pipe broke, so the connection's own reason is preferred.
        let (status, stderr) = outcome.map_err(|error| self.pool.launcher.transport().loss().unwrap_or(error))?;
        trace.exited(status, script.len(), stderr.len());
        Ok((Output { status, stdout: Vec::new(), stderr }, later))
    }
}
