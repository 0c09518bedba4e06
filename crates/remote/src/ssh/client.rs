//! Opens channels to a host that has been logged in to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use quorate_base::error::{Error, Result};
use russh::client::Msg;
use russh::{Channel, ChannelOpenFailure};
use tokio::sync::Mutex;

use super::channel::into_pipes;
use super::session::SshSession;
use crate::stream::Pipes;
use crate::transport::Transport;
use crate::tunnel::{self, Tunnel};

/// Logs in to the same host once more.
pub type Reconnect = Box<dyn Fn() -> BoxFuture<'static, Result<SshSession>> + Send + Sync>;

pub struct Client {
    session: Arc<SshSession>,
    /// Further logins to the host, made only when the earlier ones have reached sshd's MaxSessions.
    extra_sessions: Mutex<Vec<Arc<SshSession>>>,
    reconnect: Reconnect,
    forwards_agent: bool,
    environment: Vec<(String, String)>,
    forwarding_forbidden: AtomicBool,
}

impl Client {
    pub(super) fn new(
        session: SshSession,
        reconnect: Reconnect,
        forwards_agent: bool,
        environment: Vec<(String, String)>,
    ) -> Self {
        Self {
            session: Arc::new(session),
            extra_sessions: Mutex::default(),
            reconnect,
            forwards_agent,
            environment,
            forwarding_forbidden: AtomicBool::new(false),
        }
    }

    async fn start(&self, command: &str, on_terminal: bool) -> Result<Pipes> {
        let (channel, session) = self.open_channel().await?;
        let requests = async {
            if on_terminal {
                channel.request_pty(false, "dumb", 80, 24, 0, 0, &[]).await?;
            }
            if self.forwards_agent {
                channel.agent_forward(false).await?;
            }
            for (name, value) in &self.environment {
                channel.set_env(false, name, value).await?;
            }
            channel.exec(true, command).await
        };
        requests.await.map_err(|_| session.loss())?;
        Ok(into_pipes(channel, session))
    }

    async fn open_channel(&self) -> Result<(Channel<Msg>, Arc<SshSession>)> {
        if let Some(opened) = try_channel(&self.session).await? {
            return Ok(opened);
        }
        let mut extra_sessions = self.extra_sessions.lock().await;
        extra_sessions.retain(|session| !session.is_lost());
        for session in extra_sessions.iter().rev() {
            if let Some(opened) = try_channel(session).await? {
                return Ok(opened);
            }
        }
        let session = Arc::new((self.reconnect)().await?);
        if session.is_distrusted() && !self.is_distrusted() {
            return Err(Error::failed("the host key changed during this run"));
        }
        let opened = try_channel(&session).await?.ok_or_else(|| Error::failed("sshd allows no sessions"))?;
        extra_sessions.push(session);
        Ok(opened)
    }

    /// Gives `None` if sshd forbids it.
    async fn open_tunnel(&self, host: &str, port: u16) -> Result<Option<Tunnel>> {
        if self.forwarding_forbidden.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let (session, host) = (self.session.clone(), host.to_owned());
        // In a task, so that a channel which opens after the caller has given up is closed again.
        let opened = tokio::spawn(async move {
            let channel = session.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await?;
            Ok(into_pipes(channel, session))
        });
        match opened.await.map_err(Error::failed)? {
            Ok(Pipes { stdin, stdout, .. }) => Ok(Some(tunnel::join(stdout.into_reader(), stdin))),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
                self.forwarding_forbidden.store(true, Ordering::Relaxed);
                Ok(None)
            }
            Err(russh::Error::ChannelOpenFailure(_)) => {
                Err(Error::failed("connection refused, or no route or such name"))
            }
            Err(_) => Err(self.session.loss()),
        }
    }
}

impl Transport for Client {
    fn execute<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<Pipes>> {
        self.start(command, false).boxed()
    }

    fn execute_on_terminal<'a>(&'a self, command: &'a str) -> BoxFuture<'a, Result<()>> {
        async { self.start(command, true).await.map(|pipes| pipes.stdout.drain()) }.boxed()
    }

    fn forward<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, Result<Option<Tunnel>>> {
        self.open_tunnel(host, port).boxed()
    }

    fn is_local(&self) -> bool {
        false
    }

    fn loss(&self) -> Option<Error> {
        self.session.is_lost().then(|| self.session.loss())
    }

    fn is_distrusted(&self) -> bool {
        self.session.is_distrusted()
    }
}

/// Gives `None` if sshd allows no more channels on this session.
async fn try_channel(session: &Arc<SshSession>) -> Result<Option<(Channel<Msg>, Arc<SshSession>)>> {
    match session.handle.channel_open_session().await {
        Ok(channel) => Ok(Some((channel, session.clone()))),
        Err(russh::Error::ChannelOpenFailure(_)) => Ok(None),
        Err(_) => Err(session.loss()),
    }
}
