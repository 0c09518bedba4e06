//! A host that has been logged in to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::account::local_user;
use super::launch::Launcher;
use super::patience::Patience;
use super::session::hand_over;
use super::stream::{Pipes, Reader, Writer};
use super::transport::Transport;
use super::{Become, Shell, Tunnel};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum LoginError {
    /// Refused, timed out, no route or no such name: the host may well be down.
    Unreachable(Error),
    /// The host answered (host key, authentication, sudo), or its settings are bad.
    Rejected(Error),
}

impl From<LoginError> for Error {
    fn from(error: LoginError) -> Self {
        let (LoginError::Unreachable(error) | LoginError::Rejected(error)) = error;
        error
    }
}

/// A script with a channel of its own. Its stderr is discarded.
pub struct Process {
    /// The script sees the end of its input when this is dropped, or the connection ends.
    pub stdin: Writer,
    pub stdout: Reader,
}

/// Stays open while it, or anything that came from it, is alive.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    launcher: Arc<Launcher>,
    address: String,
    user: String,
    shells: Mutex<HashMap<Become, Shell>>,
}

impl Connection {
    /// The machine that quorate runs on.
    pub fn local(timeout: Duration) -> Self {
        let user = local_user().to_owned();
        let launcher = Launcher::new(Transport::Local, timeout, Duration::ZERO, Patience::default());
        Self::new(launcher, "127.0.0.1".to_owned(), user)
    }

    pub(super) fn new(launcher: Launcher, address: String, user: String) -> Self {
        Self(Arc::new(Inner { launcher: Arc::new(launcher), address, user, shells: Mutex::default() }))
    }

    /// The host name or address that SSH connected to.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    pub fn is_local(&self) -> bool {
        self.0.launcher.transport().is_local()
    }

    pub fn is_lost(&self) -> bool {
        self.0.launcher.transport().is_lost()
    }

    /// Opens a shell the first time that an identity is asked for.
    pub async fn shell(&self, identity: &Become) -> Result<Shell> {
        Ok(self.try_shell(identity).await?)
    }

    /// As [`Self::shell`], but tells a host that hangs from one that refuses.
    pub async fn try_shell(&self, identity: &Become) -> Result<Shell, LoginError> {
        let identity = self.simplify(identity);
        let mut shells = self.0.shells.lock().await;
        if let Some(shell) = shells.get(identity) {
            return Ok(shell.clone());
        }
        let shell = Shell::open(self.0.launcher.clone(), identity.clone()).await?;
        shells.insert(identity.clone(), shell.clone());
        Ok(shell)
    }

    pub async fn spawn(&self, identity: &Become, script: &str) -> Result<Process> {
        let shell = self.0.launcher.shell(self.simplify(identity)).await?;
        let Pipes { stdin, stdout, stderr } = hand_over(shell, script).await?;
        stderr.drain();
        Ok(Process { stdin, stdout: stdout.into_reader() })
    }

    /// Connects from the host to a TCP port. The host resolves the name.
    pub async fn dial(&self, host: &str, port: u16) -> Result<Tunnel> {
        let launcher = &self.0.launcher;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let dial = async {
            match launcher.transport().forward(host, port).await? {
                Some(tunnel) => Ok(tunnel),
                None => Tunnel::through_command(launcher, host, port).await,
            }
        };
        let timed_out = |_| Err(Error::failed(format!("timed out after {} s", launcher.timeout().as_secs_f32())));
        let outcome = timeout(launcher.timeout(), dial).await.unwrap_or_else(timed_out);
        outcome.map_err(|error| error.within(format_args!("cannot connect to {host} port {port}")))
    }

    /// Becoming oneself needs no sudo, which a host that is logged in to as root often lacks.
    fn simplify<'a>(&self, identity: &'a Become) -> &'a Become {
        match identity {
            Become::User(escalation) if escalation.user == self.0.user => &Become::Login,
            _ => identity,
        }
    }
}
