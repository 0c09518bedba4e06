//! A host that has been logged in to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use quorate_base::effects::Effect;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::account::local_user;
use super::launch::Launcher;
use super::local::Local;
use super::login_timeout::LoginTimeout;
use super::session::hand_over;
use super::stream::{Pipes, Reader, Writer};
use super::trace::ScriptTrace;
use super::tunnel;
use super::{Become, LoginError, Shell, Transport, Tunnel};

/// A script with a channel of its own. Its stderr is discarded.
pub struct Process {
    /// The script sees the end of its input when this is dropped, or the connection ends.
    pub stdin: Writer,
    pub stdout: Reader,
}

/// Stays open while it, or anything that came from it, is alive.
#[derive(Clone)]
pub struct Connection {
    inner: Arc<Inner>,
    host: Arc<str>,
}

struct Inner {
    launcher: Arc<Launcher>,
    address: String,
    user: String,
    shells: Mutex<HashMap<Become, Shell>>,
    /// Whether a task has changed something since the `become` shells were known to be up to date.
    has_changed: AtomicBool,
    /// What `login_settings.sh` printed then.
    login_settings: Mutex<Option<Vec<u8>>>,
}

impl Connection {
    /// The machine that quorate runs on.
    pub fn local(timeout: Duration) -> Self {
        let user = local_user().to_owned();
        let launcher = Launcher::new(Local, timeout, Duration::ZERO, LoginTimeout::default());
        Self::new(launcher, "127.0.0.1".to_owned(), user)
    }

    /// A host that is reached in another way, and has no login.
    pub fn over(transport: impl Transport + 'static, name: &str, timeout: Duration) -> Self {
        let launcher = Launcher::new(transport, timeout, Duration::ZERO, LoginTimeout::default());
        Self::new(launcher, name.to_owned(), String::new())
    }

    pub(super) fn new(launcher: Launcher, address: String, user: String) -> Self {
        let host = address.as_str().into();
        let (shells, has_changed, login_settings) = Default::default();
        let inner = Inner { launcher: Arc::new(launcher), address, user, shells, has_changed, login_settings };
        Self { inner: Arc::new(inner), host }
    }

    /// The same connection under an inventory name. Several hosts may share one login.
    pub fn named(self, host: Arc<str>) -> Self {
        Self { host, ..self }
    }

    /// The host's name in the inventory, or else its address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host name or address that SSH connected to.
    pub fn address(&self) -> &str {
        &self.inner.address
    }

    pub fn is_local(&self) -> bool {
        self.inner.launcher.transport().is_local()
    }

    pub fn is_lost(&self) -> bool {
        self.inner.launcher.transport().is_lost()
    }

    /// Opens a shell the first time that an identity is asked for.
    pub async fn shell(&self, identity: &Become) -> Result<Shell> {
        Ok(self.try_shell(identity).await?)
    }

    /// A shell of the login that starts only when it is given a script.
    pub fn lazy_shell(&self) -> Shell {
        Shell::lazy(self.inner.launcher.clone(), Become::Login, self.host.clone())
    }

    /// As [`Self::shell`], but tells a host that hangs from one that refuses.
    pub async fn try_shell(&self, identity: &Become) -> Result<Shell, LoginError> {
        let identity = self.simplify(identity);
        let mut shells = self.inner.shells.lock().await;
        if let Some(shell) = shells.get(identity) {
            return Ok(shell.named(self.host.clone()));
        }
        let began = Instant::now();
        let opened = Shell::open(self.inner.launcher.clone(), identity.clone(), self.host.clone()).await;
        let (user, method) = match identity {
            Become::Login => (&self.inner.user, None),
            Become::User(escalation) => (&escalation.user, Some(escalation.method.name())),
        };
        let (outcome, elapsed_ms) = (LoginError::outcome(&opened), began.elapsed().as_millis());
        tracing::info!(host = self.host(), user, method, outcome, elapsed_ms, "shell");
        let shell = opened?;
        shells.insert(identity.clone(), shell.clone());
        Ok(shell)
    }

    /// Says that a task has changed the host, perhaps its groups, limits or sudo rules.
    pub fn note_change(&self) {
        self.inner.has_changed.store(true, Ordering::Relaxed);
    }

    /// As [`Self::try_shell`], but with the effect of a new `sudo` for each task, which is what playbooks expect. The
    /// shell has its user's present groups and limits, and no process of ours keeps `userdel` from removing another user.
    pub async fn task_shell(&self, identity: &Become) -> Result<Shell, LoginError> {
        let identity = self.simplify(identity);
        let is_outdated = *identity != Become::Login
            && self.inner.has_changed.swap(false, Ordering::Relaxed)
            && self.may_have_new_login_settings(identity).await;
        let must_end = |other: &Become, _: &mut Shell| match other {
            Become::Login => false,
            Become::User(escalation) => is_outdated || (other != identity && escalation.user != "root"),
        };
        let ended: Vec<_> = self.inner.shells.lock().await.extract_if(must_end).collect();
        for (_, shell) in ended {
            shell.close_idle().await;
        }
        self.try_shell(identity).await
    }

    /// Asking costs far less than sudo does, but only root can see all the files.
    async fn may_have_new_login_settings(&self, identity: &Become) -> bool {
        let is_root = matches!(identity, Become::User(escalation) if escalation.user == "root");
        let shell = self.inner.shells.lock().await.get(identity).filter(|_| is_root).cloned();
        let now = match shell {
            Some(shell) => shell.run(include_str!("login_settings.sh")).await.ok().map(|output| output.stdout),
            None => None,
        };
        let now = now.filter(|printed| !printed.is_empty());
        let before = std::mem::replace(&mut *self.inner.login_settings.lock().await, now.clone());
        now.is_none() || now != before
    }

    pub async fn spawn(&self, identity: &Become, script: &str) -> Result<Process> {
        let _effect = Effect::begin();
        let mut trace = ScriptTrace::start(&self.host, script, 0);
        let shell = self.inner.launcher.shell(self.simplify(identity)).await?;
        let Pipes { stdin, stdout, stderr } = hand_over(shell, script).await?;
        stderr.drain();
        trace.outcome = "running";
        Ok(Process { stdin, stdout: stdout.into_reader() })
    }

    /// Connects from the host to a TCP port. The host resolves the name.
    pub async fn dial(&self, host: &str, port: u16) -> Result<Tunnel> {
        let launcher = &self.inner.launcher;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let dial = async {
            match launcher.transport().forward(host, port).await? {
                Some(tunnel) => Ok(tunnel),
                None => relay(launcher, host, port).await,
            }
        };
        let timed_out = |_| Err(Error::failed(format!("timed out after {} s", launcher.timeout().as_secs_f32())));
        let began = Instant::now();
        let outcome = timeout(launcher.timeout(), dial).await.unwrap_or_else(timed_out);
        let elapsed_ms = began.elapsed().as_millis();
        tracing::trace!(host = self.host(), to = host, port, open = outcome.is_ok(), elapsed_ms, "tunnel");
        outcome.map_err(|error| error.within(format_args!("cannot connect to {host} port {port}")))
    }

    /// Skips sudo when the login is already the wanted user. Hosts that allow root logins often have no sudo.
    fn simplify<'a>(&self, identity: &'a Become) -> &'a Become {
        match identity {
            Become::User(escalation) if escalation.user == self.inner.user => &Become::Login,
            _ => identity,
        }
    }
}

/// Reaches a port through a program on the host, where sshd forbids TCP forwarding.
async fn relay(launcher: &Launcher, host: &str, port: u16) -> Result<Tunnel> {
    let script = Script::new().arguments(&[host, &port.to_string()]).code(include_str!("relay.sh")).finish();
    let Pipes { stdin, mut stdout, mut stderr } = hand_over(launcher.shell(&Become::Login).await?, &script).await?;
    if stdout.line().await.is_err() {
        let words = stderr.last_lines().await;
        return Err(Error::failed(words.rsplit(": ").next().unwrap_or_default()));
    }
    stderr.drain();
    Ok(tunnel::join(stdout.into_reader(), stdin))
}
