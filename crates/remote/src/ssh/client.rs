//! Opens channels to a host that has been logged in to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use quorate_base::error::{Error, Result};
use russh::client::Msg;
use russh::{Channel, ChannelOpenFailure};
use tokio::sync::Mutex;

use super::channel::into_pipes;
use super::connector::{Connector, Plan};
use super::link::Link;
use crate::Tunnel;
use crate::stream::Pipes;

pub struct Client {
    link: Arc<Link>,
    /// More logins, made only when sshd's MaxSessions leaves no room on those before.
    extra_links: Mutex<Vec<Arc<Link>>>,
    connector: Connector,
    plan: Plan,
    forwarding_forbidden: AtomicBool,
}

impl Client {
    pub(super) fn new(link: Link, connector: Connector, plan: Plan) -> Self {
        Self {
            link: Arc::new(link),
            extra_links: Mutex::default(),
            connector,
            plan,
            forwarding_forbidden: AtomicBool::new(false),
        }
    }

    pub fn loss(&self) -> Option<Error> {
        self.link.is_lost().then(|| self.link.loss())
    }

    pub fn is_distrusted(&self) -> bool {
        self.link.is_distrusted()
    }

    pub async fn execute(&self, command: &str, on_terminal: bool) -> Result<Pipes> {
        let (channel, link) = self.open_session().await?;
        let requests = async {
            if on_terminal {
                channel.request_pty(false, "dumb", 80, 24, 0, 0, &[]).await?;
            }
            if self.plan.settings.forwarded_agent.is_some() {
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
        let link = Arc::new(self.connector.link(&self.plan).await?.0);
        if link.is_distrusted() && !self.is_distrusted() {
            return Err(Error::failed("the host key changed during this run"));
        }
        let session = try_session(&link).await?.ok_or_else(|| Error::failed("sshd allows no sessions"))?;
        extra_links.push(link);
        Ok(session)
    }

    /// Gives `None` if sshd forbids it.
    pub async fn forward(&self, host: &str, port: u16) -> Result<Option<Tunnel>> {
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
            Ok(Pipes { stdin, stdout, .. }) => Ok(Some(Tunnel::new(stdout.into_reader(), stdin))),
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

/// Gives `None` if the link has no room for another.
async fn try_session(link: &Arc<Link>) -> Result<Option<(Channel<Msg>, Arc<Link>)>> {
    match link.handle.channel_open_session().await {
        Ok(channel) => Ok(Some((channel, link.clone()))),
        Err(russh::Error::ChannelOpenFailure(_)) => Ok(None),
        Err(_) => Err(link.loss()),
    }
}
