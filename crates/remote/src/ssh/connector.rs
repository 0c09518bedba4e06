//! Logs in to hosts, sharing between them what can be shared: config, keys, known hosts and bastions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use tokio::time::{Instant, sleep, timeout};

use super::arguments::Arguments;
use super::client::{Client, Reconnect};
use super::config::Configs;
use super::host_key_checker::HostKeyChecker;
use super::jump::ProxyChain;
use super::keys::KeyFiles;
use super::session::{LoginFailure, SshSession, place};
use super::settings::Settings;
use super::socket::{allow_many_sockets, connect_directly, start_proxy};
use super::target::Target;
use crate::launch::Launcher;
use crate::login_timeout::LoginTimeout;
use crate::stream::Scanner;
use crate::{Connection, LoginError, Secret};

const MOST_JUMPS: usize = 8;
const MOST_RETRIES: u32 = 5;

/// A target with its ssh config applied.
#[derive(Clone)]
struct ResolvedTarget {
    settings: Arc<Settings>,
    proxy_chain: ProxyChain,
    password: Option<Secret>,
}

type Attempt = Shared<BoxFuture<'static, Result<Connection, ConnectError>>>;

/// A [`LoginError`] that tells a denial apart, since `ssh` may get past one at a bastion.
#[derive(Clone)]
enum ConnectError {
    Denied(Error),
    Other(LoginError),
}

impl From<LoginError> for ConnectError {
    fn from(error: LoginError) -> Self {
        Self::Other(error)
    }
}

impl From<ConnectError> for LoginError {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Denied(error) => Self::Rejected(error),
            ConnectError::Other(error) => error,
        }
    }
}

#[derive(Clone)]
pub struct Connector(Arc<Inner>);

struct Inner {
    ask: Arc<dyn Ask>,
    configs: Configs,
    host_keys: Arc<HostKeyChecker>,
    key_files: KeyFiles,
    login_timeout: LoginTimeout,
    bastions: Mutex<HashMap<Target, Attempt>>,
}

impl Connector {
    pub fn new(ask: Arc<dyn Ask>) -> Self {
        allow_many_sockets();
        let host_keys = Arc::new(HostKeyChecker::new(ask.clone()));
        Self(Arc::new(Inner {
            ask,
            configs: Configs::new(),
            host_keys,
            key_files: KeyFiles::default(),
            login_timeout: LoginTimeout::default(),
            bastions: Mutex::default(),
        }))
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection, LoginError> {
        Ok(self.try_connect(target).await?)
    }

    async fn try_connect(&self, target: &Target) -> Result<Connection, ConnectError> {
        let resolved = self.resolve(target).await.map_err(LoginError::Rejected)?;
        self.refuse_circle(&resolved).await.map_err(LoginError::Rejected)?;
        let (session, time_spent) = self.open_session(&resolved).await?;
        let settings = resolved.settings.clone();
        let environment = if target.sends_environment { settings.environment.clone() } else { Vec::new() };
        let transport = Client::new(session, self.reconnect(resolved), settings.forwarded_agent.is_some(), environment);
        let launcher = Launcher::new(transport, settings.timeout, time_spent, self.0.login_timeout.clone());
        Ok(Connection::new(launcher, settings.destination.host.clone(), settings.destination.user.clone()))
    }

    fn reconnect(&self, resolved: ResolvedTarget) -> Reconnect {
        let connector = self.clone();
        Box::new(move || {
            let (connector, resolved) = (connector.clone(), resolved.clone());
            async move { Ok(connector.open_session(&resolved).await.map_err(LoginError::from)?.0) }.boxed()
        })
    }

    async fn resolve(&self, target: &Target) -> Result<ResolvedTarget> {
        let arguments = Arguments::parse(&target.arguments)?;
        if let Some(stray) = arguments.operands.first() {
            return Err(Error::input(format!("{stray:?} in the ssh arguments is not an option"))
                .hint("an option's value that has spaces needs quotes: -o ProxyCommand=\"ssh -W %h:%p bastion\""));
        }
        let directives = self.0.configs.directives(&target.host, &arguments).await?;
        let settings = Settings::new(target, &directives)?;
        let proxy_chain = ProxyChain::new(&settings, arguments.config_file.as_deref())?;
        Ok(ResolvedTarget { settings: Arc::new(settings), proxy_chain, password: target.password.clone() })
    }

    /// `ProxyJump` under `Host *` makes the bastion its own jump host, and it would wait for itself.
    async fn refuse_circle(&self, resolved: &ResolvedTarget) -> Result<()> {
        let mut proxy_chain = resolved.proxy_chain.clone();
        for _ in 0..=MOST_JUMPS {
            match &proxy_chain {
                ProxyChain::Jump { bastion, .. } if !self.has_reached(bastion) => {
                    proxy_chain = self.resolve(bastion).await?.proxy_chain
                }
                _ => return Ok(()),
            }
        }
        Err(Error::input(format!("the jump hosts go in a circle, or are more than {MOST_JUMPS}")).hint(
            "give the bastion `ProxyJump none` in the ssh config, above the lines that send other hosts through it",
        ))
    }

    /// Gives the session and how much of the time-out it took. The operator is asked only between attempts, so that
    /// neither our time-out nor the server's runs meanwhile.
    fn open_session<'a>(
        &'a self,
        resolved: &'a ResolvedTarget,
    ) -> BoxFuture<'a, Result<(SshSession, Duration), ConnectError>> {
        let settings = &resolved.settings;
        let attempts = async move {
            let path = self.path(resolved).await?;
            let (mut start, mut retries) = (Instant::now(), 0);
            loop {
                let attempt = self.0.login_timeout.wait(start, settings.timeout, self.attempt(resolved, &path)).await;
                match attempt.ok_or_else(|| timed_out(settings))? {
                    Ok(session) => {
                        self.0.login_timeout.note_progress();
                        return Ok((session, start.elapsed()));
                    }
                    Err(LoginFailure::Final(error)) => return Err(error.into()),
                    Err(LoginFailure::Denied(error)) => return Err(ConnectError::Denied(error)),
                    Err(LoginFailure::Dropped(error)) => {
                        let pause = Duration::from_millis(rand::random_range(25..75) << retries);
                        if retries == MOST_RETRIES || start.elapsed() + pause >= settings.timeout {
                            return Err(LoginError::Unreachable(error).into());
                        }
                        retries += 1;
                        sleep(pause).await;
                        continue;
                    }
                    Err(LoginFailure::UnknownKey(key)) => {
                        self.0.host_keys.confirm(settings, &key).await.map_err(LoginError::Rejected)?
                    }
                    Err(LoginFailure::LockedKey(file)) => {
                        let _keyboard = self.0.host_keys.keyboard.lock().await;
                        let ask = self.0.ask.clone();
                        let unlocked = tokio::task::spawn_blocking(move || file.unlock(ask.as_ref())).await;
                        unlocked.map_err(|cause| LoginError::Rejected(Error::failed(cause)))?;
                    }
                }
                start = Instant::now();
            }
        };
        attempts.boxed()
    }

    async fn path<'a>(&self, resolved: &'a ResolvedTarget) -> Result<Path<'a>, LoginError> {
        let (bastion, command) = match &resolved.proxy_chain {
            ProxyChain::Direct => return Ok(Path::Direct),
            ProxyChain::Command(command) => return Ok(Path::Command(command)),
            ProxyChain::Jump { bastion, command } => (bastion, command),
        };
        let within = |error: Error| error.within(format_args!("jump host {}", bastion.host));
        match (self.bastion(bastion).await, command) {
            (Ok(connection), _) => Ok(Path::Through(connection)),
            // ssh itself may have a way in that we lack, such as Kerberos or a control master.
            (Err(ConnectError::Denied(_)), Some(command)) => Ok(Path::Command(command)),
            (Err(ConnectError::Denied(error) | ConnectError::Other(LoginError::Rejected(error))), _) => Err(LoginError::Rejected(within(error).hint(
                "as with ssh, a jump host takes its user, key and known_hosts from the ssh config, not from the host's variables",
            ))),
            (Err(ConnectError::Other(LoginError::Unreachable(error))), _) => Err(LoginError::Unreachable(within(error))),
        }
    }

    fn has_reached(&self, bastion: &Target) -> bool {
        let bastions = self.0.bastions.lock();
        bastions.get(bastion).and_then(Shared::peek).is_some_and(Result::is_ok)
    }

    /// Hosts behind one bastion share one login to it. A bastion that was unreachable or lost is tried again.
    fn bastion(&self, target: &Target) -> Attempt {
        let is_current = |attempt: &&Attempt| match attempt.peek() {
            Some(Ok(connection)) => !connection.is_lost(),
            Some(Err(error)) => !matches!(error, ConnectError::Other(LoginError::Unreachable(_))),
            None => true,
        };
        let mut bastions = self.0.bastions.lock();
        if let Some(attempt) = bastions.get(target).filter(is_current) {
            return attempt.clone();
        }
        let (connector, owned) = (self.clone(), target.clone());
        let attempt = async move { connector.try_connect(&owned).await }.boxed().shared();
        bastions.insert(target.clone(), attempt.clone());
        attempt
    }

    async fn attempt(&self, resolved: &ResolvedTarget, path: &Path<'_>) -> Result<SshSession, LoginFailure> {
        let settings = &resolved.settings;
        let unreachable = |error: Error| LoginError::Unreachable(error.within(place(settings)));
        let (stream, mut proxy) = match path {
            Path::Direct => (connect_directly(settings).await.map_err(unreachable)?, None),
            Path::Through(bastion) => {
                let tunnel = bastion.dial(&settings.destination.host, settings.destination.port).await;
                let from_bastion = |error: Error| error.within(format_args!("from jump host {}", bastion.address()));
                (tunnel.map_err(from_bastion).map_err(LoginError::Unreachable)?, None)
            }
            Path::Command(command) => {
                start_proxy(command).map(|(stream, child)| (stream, Some(child))).map_err(unreachable)?
            }
        };
        let stderr = proxy.as_mut().and_then(|child| child.stderr.take()).map(Scanner::new);
        match (
            SshSession::establish(stream, settings, resolved.password.as_ref(), &self.0.host_keys, &self.0.key_files)
                .await,
            stderr,
        ) {
            (Ok(mut session), stderr) => {
                stderr.into_iter().for_each(Scanner::drain);
                session.proxy = proxy;
                Ok(session)
            }
            (Err(LoginFailure::Dropped(_)), Some(mut stderr)) => {
                let words = timeout(Duration::from_secs(1), stderr.last_lines()).await.unwrap_or_default();
                let error = Error::failed(format!("the ProxyCommand ended: {words}").trim_end_matches([':', ' ']));
                Err(if words.contains("exchange_identification") {
                    LoginFailure::Dropped(error)
                } else {
                    unreachable(error).into()
                })
            }
            (Err(failure), _) => Err(failure),
        }
    }
}

/// A [`ProxyChain`] whose bastion has been logged in to.
enum Path<'a> {
    Direct,
    Through(Connection),
    Command(&'a str),
}

fn timed_out(settings: &Settings) -> LoginError {
    let error = Error::failed(format!("timed out after {} s", settings.timeout.as_secs_f32()));
    LoginError::Unreachable(error.within(place(settings)))
}
