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
use super::link::Link;
use crate::stream::Pipes;
use crate::transport::Transport;
use crate::tunnel::{self, Tunnel};

/// Logs in to the same host once more.
pub type Reconnect = Box<dyn Fn() -> BoxFuture<'static, Result<Link>> + Send + Sync>;

pub struct Client {
    link: Arc<Link>,
    /// More logins, made only when sshd's MaxSessions leaves no room on those before.
    extra_links: Mutex<Vec<Arc<Link>>>,
    reconnect: Reconnect,
    forwards_agent: bool,
    forwarding_forbidden: AtomicBool,
}

impl Client {
    pub(super) fn new(link: Link, reconnect: Reconnect, forwards_agent: bool) -> Self {
        Self {
            link: Arc::new(link),
            extra_links: Mutex::default(),
            reconnect,
            forwards_agent,
            forwarding_forbidden: AtomicBool::new(false),
        }
    }

    async fn start(&self, command: &str, on_terminal: bool) -> Result<Pipes> {
        let (channel, link) = self.open_session().await?;
        let requests = async {
            if on_terminal {
                channel.request_pty(false, "dumb", 80, 24, 0, 0, &[]).await?;
            }
            if self.forwards_agent {
                channel.agent_forward(false).await?;
            }
            channel.exec(true, command).await
        };
        requests.await.map_err(|_| link.loss())?;
        Ok(into_pipes(channel, link))
    }

    async fn open_session(&self) -> Result<(Channel<Msg>, Arc<Link>)> {
        if let Some(session) = try_session(&self.link).await? {
            return Ok(session);
        }
        let mut extra_links = self.extra_links.lock().await;
        extra_links.retain(|link| !link.is_lost());
        for link in extra_links.iter().rev() {
            if let Some(session) = try_session(link).await? {
                return Ok(session);
            }
        }
        let link = Arc::new((self.reconnect)().await?);
        if link.is_distrusted() && !self.is_distrusted() {
            return Err(Error::failed("the host key changed during this run"));
        }
        let session = try_session(&link).await?.ok_or_else(|| Error::failed("sshd allows no sessions"))?;
        extra_links.push(link);
        Ok(session)
    }

    /// Gives `None` if sshd forbids it.
    async fn open_tunnel(&self, host: &str, port: u16) -> Result<Option<Tunnel>> {
        if self.forwarding_forbidden.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let (link, host) = (self.link.clone(), host.to_owned());
        // In a task, so that a channel which opens after the caller has given up is closed again.
        let opened = tokio::spawn(async move {
            let channel = link.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await?;
            Ok(into_pipes(channel, link))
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
            Err(_) => Err(self.link.loss()),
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
        self.link.is_lost().then(|| self.link.loss())
    }

    fn is_distrusted(&self) -> bool {
        self.link.is_distrusted()
    }
}

/// Gives `None` if the link has no room for another.
async fn try_session(link: &Arc<Link>) -> Result<Option<(Channel<Msg>, Arc<Link>)>> {
    match link.handle.channel_open_session().await {
        Ok(channel) => Ok(Some((channel, link.clone()))),
        Err(russh::Error::ChannelOpenFailure(_)) => Ok(None),
        Err(_) => Err(link.loss()),
    }
}
