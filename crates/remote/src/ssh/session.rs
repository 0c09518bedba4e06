//! One encrypted, authenticated connection.

use std::sync::{Arc, OnceLock};

use quorate_base::error::Error;
use russh::Channel;
use russh::client::{self, ChannelOpenHandle, DisconnectReason, Handle, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use tokio::net::UnixStream;
use tokio::process::Child;

use super::authenticate::{Authentication, Stop};
use super::host_key_checker::{Decision, HostKeyChecker};
use super::keys::{KeyFile, KeyFiles};
use super::known_hosts::Known;
use super::settings::Settings;
use crate::{LoginError, Secret, Tunnel};

pub struct SshSession {
    pub handle: Handle<Events>,
    state: Arc<State>,
    /// A ProxyCommand, killed when this is dropped.
    pub proxy: Option<Child>,
}

#[derive(Default)]
struct State {
    decision: OnceLock<Decision>,
    /// The server's identification line, such as `SSH-2.0-OpenSSH_7.4`.
    banner: OnceLock<String>,
    end: OnceLock<String>,
}

/// Why an attempt to log in gave no session.
pub enum LoginFailure {
    Final(LoginError),
    /// No key or password was taken.
    Denied(Error),
    /// The other end hung up, as sshd does at random when too many are logging in.
    Dropped(Error),
    UnknownKey(Box<russh::keys::PublicKey>),
    LockedKey(Arc<KeyFile>),
}

impl From<LoginError> for LoginFailure {
    fn from(error: LoginError) -> Self {
        Self::Final(error)
    }
}

impl SshSession {
    pub async fn establish(
        stream: Tunnel,
        settings: &Arc<Settings>,
        password: Option<&Secret>,
        host_keys: &Arc<HostKeyChecker>,
        key_files: &KeyFiles,
    ) -> Result<Self, LoginFailure> {
        let known = host_keys.known(settings).map_err(LoginError::Rejected)?;
        let config = Arc::new(config(settings, &known));
        let state = Arc::new(State::default());
        let events = Events { settings: settings.clone(), known, host_keys: host_keys.clone(), state: state.clone() };
        let handle = client::connect_stream(config, stream, events).await;
        let handle = handle.map_err(|cause| handshake_failure(&cause, state.decision.get(), settings))?;
        let mut session = Self { handle, state, proxy: None };
        let password = password.filter(|_| !session.is_distrusted());
        let banner = session.state.banner.get().map_or("", String::as_str);
        match Authentication::new(&mut session.handle, banner, settings, key_files).run(password).await {
            Stop::Authenticated => Ok(session),
            Stop::Locked(file) => Err(LoginFailure::LockedKey(file)),
            Stop::Denied(error) => Err(LoginFailure::Denied(error)),
            Stop::Disconnected => Err(LoginError::Unreachable(session.loss().within(place(settings))).into()),
        }
    }

    /// Whether the host key has changed and was let through.
    pub fn is_distrusted(&self) -> bool {
        matches!(self.state.decision.get(), Some(Decision::Distrust))
    }

    pub fn is_lost(&self) -> bool {
        self.handle.is_closed()
    }

    pub fn loss(&self) -> Error {
        let reason = self.state.end.get().map(|reason| format!(": {reason}")).unwrap_or_default();
        Error::failed(format!("the connection was lost{reason}"))
    }
}

pub fn place(settings: &Settings) -> String {
    format!("cannot connect to {} port {}", settings.destination.host, settings.destination.port)
}

fn config(settings: &Settings, known: &Known) -> client::Config {
    let keepalive = settings.keepalive;
    let silence = keepalive.interval.saturating_mul(keepalive.count.min(1000) + 2);
    client::Config {
        preferred: settings.algorithms.preferred(|algorithm| known.has_key_for(algorithm), known.has_authority()),
        keepalive_interval: Some(keepalive.interval),
        keepalive_max: keepalive.count as usize,
        // No keepalive is sent while a write is blocked, as it is when a cut comes during an upload.
        inactivity_timeout: Some(silence.max(settings.timeout)),
        channel_buffer_size: 16,
        // The default of 2 MiB would hold a download to 40 MB/s where a round trip takes 50 ms.
        window_size: 16 << 20,
        maximum_packet_size: u16::MAX.into(),
        ..client::Config::default()
    }
}

fn handshake_failure(cause: &russh::Error, decision: Option<&Decision>, settings: &Settings) -> LoginFailure {
    let failure = |reason: &str| Error::failed(reason).within(place(settings));
    match (decision, cause) {
        (Some(Decision::Ask(key)), _) => LoginFailure::UnknownKey(Box::new(key.clone())),
        (Some(Decision::Refuse(error)), _) => LoginError::Rejected(error.clone()).into(),
        (_, russh::Error::NoCommonAlgo { theirs, .. }) => {
            let error =
                failure(&format!("no algorithm in common; the host offers {}", theirs.join(", ").escape_debug()));
            LoginError::Rejected(
                error.hint("allow an old one as for ssh, for instance with -o HostKeyAlgorithms=+ssh-rsa"),
            )
            .into()
        }
        (_, russh::Error::Version) => {
            LoginError::Unreachable(failure("what answers there is not an SSH server")).into()
        }
        (_, russh::Error::Disconnect | russh::Error::IO(_) | russh::Error::HUP) => {
            LoginFailure::Dropped(failure("the connection was closed before the login"))
        }
        _ => LoginError::Rejected(failure(&cause.to_string())).into(),
    }
}

/// What russh calls as things happen on the connection.
pub struct Events {
    settings: Arc<Settings>,
    known: Known,
    host_keys: Arc<HostKeyChecker>,
    state: Arc<State>,
}

impl client::Handler for Events {
    type Error = russh::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let decision = self.host_keys.decide(&self.settings, &self.known, offered);
        let goes_on = matches!(decision, Decision::Accept | Decision::Distrust);
        Ok(self.state.decision.set(decision).is_ok() && goes_on)
    }

    async fn kex_done(&mut self, _: Option<&[u8]>, _: &russh::Names, session: &mut Session) -> Result<(), Self::Error> {
        self.state.banner.get_or_init(|| String::from_utf8_lossy(session.remote_sshid()).into_owned());
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        let is_trusted = matches!(self.state.decision.get(), Some(Decision::Accept));
        if let Some(socket) = self.settings.forwarded_agent.as_ref().filter(|_| is_trusted)
            && let Ok(mut agent) = UnixStream::connect(socket).await
        {
            reply.accept().await;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent).await });
        }
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Self::Error>) -> Result<(), Self::Error> {
        let _ = self.state.end.set(match reason {
            DisconnectReason::ReceivedDisconnect(notice) => notice.message.escape_debug().to_string(),
            DisconnectReason::Error(russh::Error::KeepaliveTimeout | russh::Error::InactivityTimeout) => {
                "the host stopped answering".to_owned()
            }
            DisconnectReason::Error(russh::Error::IO(cause)) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
                "the host closed it".to_owned()
            }
            DisconnectReason::Error(cause) => cause.to_string(),
        });
        Ok(())
    }
}
