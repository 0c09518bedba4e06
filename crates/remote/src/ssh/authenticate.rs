//! Proves who the operator is: key files, the agent, certificates, a password.

use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::Error;
use russh::client::{AuthResult, Handle, Handler, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use russh::{MethodKind, MethodSet, Signer};
use tokio::net::UnixStream;

use super::keys::{KeyFile, KeyFiles, read_certificate};
use super::settings::Settings;
use crate::Secret;

/// A server may want several methods in a row, in an order of its own.
const MOST_ROUNDS: usize = 3;

/// Why authentication has ended on this connection.
pub enum Stop {
    Authenticated,
    /// The server would take this key, which needs its passphrase.
    Locked(Arc<KeyFile>),
    Denied(Error),
    Disconnected,
}

type Step = Result<(), Stop>;

pub struct Authentication<'a, H: Handler> {
    handle: &'a mut Handle<H>,
    banner: &'a str,
    settings: &'a Settings,
    files: Vec<Arc<KeyFile>>,
    certificates: Vec<Certificate>,
    methods: MethodSet,
    rsa_hash: Option<Option<HashAlg>>,
    made_progress: bool,
    tried: Vec<String>,
    problems: Vec<Error>,
}

impl<'a, H: Handler> Authentication<'a, H> {
    pub fn new(handle: &'a mut Handle<H>, banner: &'a str, settings: &'a Settings, key_files: &KeyFiles) -> Self {
        let paths = settings.key_files.iter().filter(|path| settings.has_chosen_key_files || path.exists());
        let (files, mut problems): (Vec<_>, Vec<_>) = paths.unique().map(|path| key_files.get(path)).partition_result();
        let (certificates, unreadable): (Vec<_>, Vec<_>) =
            settings.certificate_files.iter().map(|path| read_certificate(path)).partition_result();
        problems.extend(unreadable);
        let methods = MethodSet::client_supported();
        Self {
            handle,
            banner,
            settings,
            files,
            certificates,
            methods,
            rsa_hash: None,
            made_progress: false,
            tried: Vec::new(),
            problems,
        }
    }

    pub async fn run(mut self, password: Option<&Secret>) -> Stop {
        for _ in 0..MOST_ROUNDS {
            match self.round(password).await {
                Ok(()) if std::mem::take(&mut self.made_progress) => {}
                Ok(()) => break,
                // sshd hangs up on a client that has used up its tries.
                Err(Stop::Disconnected) if self.tried.len() > 1 => break,
                Err(stop) => return stop,
            }
        }
        Stop::Denied(self.denial(password))
    }

    /// Named keys go before the agent's, which may be more than the server lets anyone try. What needs the operator
    /// goes last.
    async fn round(&mut self, password: Option<&Secret>) -> Step {
        if self.settings.has_chosen_key_files {
            self.try_files().await?;
        }
        let in_agent = self.try_agent().await?;
        if !self.settings.has_chosen_key_files {
            self.try_files().await?;
        }
        if let Some(password) = password {
            self.try_password(password).await?;
        }
        for file in self.files.clone() {
            if file.is_locked() && !file.public.as_ref().is_some_and(|key| in_agent.iter().any(|it| same(it, key))) {
                self.try_locked(file).await?;
            }
        }
        Ok(())
    }

    async fn try_files(&mut self) -> Step {
        for file in self.files.clone() {
            match file.private() {
                Some(Ok(key)) => self.try_key(&file, key).await?,
                Some(Err(error)) => self.problems.push(error.clone().within(file.path.display())),
                None => {}
            }
        }
        Ok(())
    }

    async fn try_key(&mut self, file: &KeyFile, key: &Arc<PrivateKey>) -> Step {
        for form in self.forms(key.public_key()) {
            if !self.may_use_keys() {
                break;
            }
            let key = PrivateKeyWithHashAlg::new(key.clone(), self.hash_for(&form).await);
            let user = &self.settings.destination.user;
            let result = match form {
                AgentIdentity::PublicKey { .. } => self.handle.authenticate_publickey_direct(user, key).await,
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle.authenticate_openssh_cert(user, key, certificate).await
                }
            };
            self.note(file.path.display().to_string(), result)?;
        }
        Ok(())
    }

    /// Gives the keys that the agent holds.
    async fn try_agent(&mut self) -> Result<Vec<PublicKey>, Stop> {
        let Some(socket) = self.settings.agent.as_ref().filter(|_| self.may_use_keys()) else { return Ok(Vec::new()) };
        let Ok(mut agent) = AgentClient::<UnixStream>::connect_uds(socket).await else {
            self.problems.push(Error::input(format!("no agent answers at {}", socket.display())));
            return Ok(Vec::new());
        };
        let held = agent.request_identities().await.unwrap_or_default();
        let (named, others): (Vec<_>, Vec<_>) =
            held.iter().partition(|held| self.file_of(&held.public_key()).is_some());
        for identity in named.into_iter().chain(others.into_iter().filter(|_| !self.settings.identities_only)) {
            let forms = match identity {
                AgentIdentity::PublicKey { key, .. } => self.forms(key),
                AgentIdentity::Certificate { .. } => vec![identity.clone()],
            };
            for form in forms {
                match self.offer(form, &mut AgentSigner(&mut agent, identity)).await {
                    Some(Ok(result)) => self.note("the agent's keys".to_owned(), Ok(result))?,
                    Some(Err(cause)) => self.problems.push(Error::input(format!("the agent did not sign: {cause}"))),
                    None => {}
                }
            }
        }
        Ok(held.iter().map(|identity| identity.public_key().into_owned()).collect())
    }

    /// Finds out whether a key is any use before the operator is asked for its passphrase.
    async fn try_locked(&mut self, file: Arc<KeyFile>) -> Step {
        let Some(key) = &file.public else {
            return if self.may_use_keys() { Err(Stop::Locked(file)) } else { Ok(()) };
        };
        for form in self.forms(key) {
            match self.offer(form, &mut Probe).await {
                Some(Ok(result)) => self.note(file.path.display().to_string(), Ok(result))?,
                Some(Err(ProbeEnd::SignatureWanted)) => return Err(Stop::Locked(file)),
                Some(Err(ProbeEnd::Disconnected)) => return Err(Stop::Disconnected),
                None => {}
            }
        }
        Ok(())
    }

    /// Gives `None` if keys are not being taken.
    async fn offer<S: Signer>(&mut self, form: AgentIdentity, signer: &mut S) -> Option<Result<AuthResult, S::Error>> {
        if !self.may_use_keys() {
            return None;
        }
        let hash = self.hash_for(&form).await;
        let user = &self.settings.destination.user;
        Some(match form {
            AgentIdentity::PublicKey { key, .. } => {
                self.handle.authenticate_publickey_with(user, key, hash, signer).await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                self.handle.authenticate_certificate_with(user, certificate, hash, signer).await
            }
        })
    }

    /// Sends the password by one method only, so that a wrong one counts once towards a lock-out.
    async fn try_password(&mut self, password: &Secret) -> Step {
        let user = &self.settings.destination.user;
        if self.methods.contains(&MethodKind::None) {
            let result = self.handle.authenticate_none(user).await;
            self.learn(result)?;
        }
        if self.tried.iter().any(|tried| tried == "the password") {
            return Ok(());
        }
        let result = if self.methods.contains(&MethodKind::Password) {
            self.handle.authenticate_password(user, password.reveal()).await
        } else if self.methods.contains(&MethodKind::KeyboardInteractive) {
            self.answer_challenges(password).await
        } else {
            return Ok(());
        };
        self.note("the password".to_owned(), result)
    }

    async fn answer_challenges(&mut self, password: &Secret) -> Result<AuthResult, russh::Error> {
        let mut password = Some(password.reveal());
        let mut challenge =
            self.handle.authenticate_keyboard_interactive_start(&self.settings.destination.user, None).await?;
        loop {
            let prompts = match challenge {
                Challenge::Success => return Ok(AuthResult::Success),
                Challenge::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Challenge::InfoRequest { prompts, .. } => prompts,
            };
            let answer = |echo: bool| password.take_if(|_| !echo).unwrap_or_default().to_owned();
            let answers = prompts.iter().map(|prompt| prompt.echo).map(answer).collect();
            challenge = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
    }

    fn note(&mut self, what: String, result: Result<AuthResult, russh::Error>) -> Step {
        self.tried.push(what);
        self.learn(result)
    }

    fn learn(&mut self, result: Result<AuthResult, russh::Error>) -> Step {
        match result {
            Ok(AuthResult::Success) => Err(Stop::Authenticated),
            Ok(AuthResult::Failure { remaining_methods, .. })
                if remaining_methods.is_empty() && self.handle.is_closed() =>
            {
                Err(Stop::Disconnected)
            }
            Ok(AuthResult::Failure { remaining_methods, partial_success }) => {
                self.methods = remaining_methods;
                self.made_progress |= partial_success;
                Ok(())
            }
            Err(_) => Err(Stop::Disconnected),
        }
    }

    fn may_use_keys(&self) -> bool {
        self.settings.uses_keys && self.methods.contains(&MethodKind::PublicKey)
    }

    fn file_of(&self, key: &PublicKey) -> Option<&Arc<KeyFile>> {
        self.files.iter().find(|file| file.public.as_ref().is_some_and(|public| same(public, key)))
    }

    /// The key's certificates, then the key itself.
    fn forms(&self, key: &PublicKey) -> Vec<AgentIdentity> {
        let certificates =
            self.certificates.iter().chain(self.files.iter().filter_map(|file| file.certificate.as_ref()));
        let certificates = certificates.filter(|certificate| certificate.public_key() == key.key_data());
        certificates.cloned().map(AgentIdentity::from).chain([key.clone().into()]).collect()
    }

    async fn hash_for(&mut self, form: &AgentIdentity) -> Option<HashAlg> {
        let is_certificate = matches!(form, AgentIdentity::Certificate { .. });
        if !form.public_key().algorithm().is_rsa() || (is_certificate && lacks_sha2_certificates(self.banner)) {
            return None;
        }
        if self.rsa_hash.is_none() {
            // A server that does not say is older than SHA-2 signatures.
            self.rsa_hash = Some(self.handle.best_supported_rsa_hash().await.ok().flatten().flatten());
        }
        self.rsa_hash.flatten()
    }

    fn denial(&self, password: Option<&Secret>) -> Error {
        let destination = &self.settings.destination;
        let tried = match self.tried.iter().unique().join(", ") {
            tried if tried.is_empty() => "there was no key or password to try".to_owned(),
            tried => format!("tried {tried}"),
        };
        let details = [tried].into_iter().chain(self.problems.iter().map(Error::to_string)).unique().join("; ");
        let error = Error::input(format!("permission denied for {}@{}: {details}", destination.user, destination.host));
        let takes_password =
            [MethodKind::Password, MethodKind::KeyboardInteractive].iter().any(|it| self.methods.contains(it));
        error.hint(match password {
            None if takes_password => {
                "name the user with -u and the key with --private-key, or give a password with -k"
            }
            _ => {
                "name the user with -u or ansible_user, and the key with --private-key or ansible_ssh_private_key_file"
            }
        })
    }
}

/// OpenSSH announces SHA-2 signatures from 7.2, but knows the matching certificate types only from 7.8.
fn lacks_sha2_certificates(banner: &str) -> bool {
    let Some((_, version)) = banner.split_once("-OpenSSH_") else { return false };
    let numbers = version.split(|character: char| !character.is_ascii_digit()).map(str::parse::<u32>);
    matches!(numbers.take(2).collect_tuple(), Some((Ok(major), Ok(minor))) if (major, minor) < (7, 8))
}

fn same(one: &PublicKey, other: &PublicKey) -> bool {
    one.key_data() == other.key_data()
}

/// Signs with the identity that the agent holds, which may be the bare key of a certificate on disk.
struct AgentSigner<'a>(&'a mut AgentClient<UnixStream>, &'a AgentIdentity);

impl Signer for AgentSigner<'_> {
    type Error = russh::AgentAuthError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        self.0.auth_sign(self.1, hash, data).await
    }
}

/// Never signs. Being asked to shows that the server would take the key.
struct Probe;

enum ProbeEnd {
    SignatureWanted,
    Disconnected,
}

impl From<russh::SendError> for ProbeEnd {
    fn from(_: russh::SendError) -> Self {
        Self::Disconnected
    }
}

impl Signer for Probe {
    type Error = ProbeEnd;

    async fn auth_sign(&mut self, _: &AgentIdentity, _: Option<HashAlg>, _: Vec<u8>) -> Result<Vec<u8>, ProbeEnd> {
        Err(ProbeEnd::SignatureWanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openssh_before_7_8_gets_a_sha1_certificate() {
        for old in ["OpenSSH_7.4", "OpenSSH_7.2p2 Ubuntu-4ubuntu2.10", "OpenSSH_7.7", "OpenSSH_6.6.1"] {
            assert!(lacks_sha2_certificates(&format!("SSH-2.0-{old}")), "{old}");
        }
        for other in
            ["OpenSSH_7.8", "OpenSSH_10.0p2 Debian-7", "OpenSSH_for_Windows_8.1", "OpenSSH_", "dropbear_2022.83"]
        {
            assert!(!lacks_sha2_certificates(&format!("SSH-2.0-{other}")), "{other}");
        }
    }
}
