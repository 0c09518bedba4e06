//! Starts `/bin/sh` on a host as some identity, skipping login banners and answering sudo's prompt.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_base::error::Error;
use quorate_base::quote::quote;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use zeroize::Zeroizing;

use super::login_timeout::LoginTimeout;
use super::session::{hand_over, lost};
use super::stream::{Pipes, marker};
use super::transport::Transport;
use super::{Become, BecomeOptions, LoginError};

/// A login that prints more than this is not going to give us a shell.
const MOST_GREETING_BYTES: usize = 1024 * 1024;

/// The pipes belong to the login user, so after `become` a write to `/dev/stderr` would be denied. Opening them up is
/// safe, because no other user has a path to them.
const SHARE_STREAMS: &str = "chmod -f go+w /proc/self/fd/1 /proc/self/fd/2; ";

/// What `sudo -n` says when it needs a password: the original sudo, and sudo-rs.
const PASSWORD_REQUIRED: [&str; 2] = ["password is required", "interactive authentication is required"];

pub struct Launcher {
    transport: Box<dyn Transport>,
    timeout: Duration,
    /// How long the SSH login took. The first shell gets only what is left of the time-out.
    time_spent: Mutex<Duration>,
    login_timeout: LoginTimeout,
    sudo_needs_terminal: AtomicBool,
}

enum Failure {
    Login(LoginError),
    /// The command ended before it gave a shell. This is the end of its stderr.
    Ended(String),
    PasswordMissing,
    PasswordWrong,
}

impl Launcher {
    pub fn new(
        transport: impl Transport + 'static,
        timeout: Duration,
        time_spent: Duration,
        login_timeout: LoginTimeout,
    ) -> Self {
        Self {
            transport: Box::new(transport),
            timeout,
            time_spent: Mutex::new(time_spent),
            login_timeout,
            sudo_needs_terminal: AtomicBool::new(false),
        }
    }

    pub fn transport(&self) -> &dyn Transport {
        &*self.transport
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A shell that waits for commands on its stdin, with nothing left to read on its other streams.
    pub async fn shell(&self, identity: &Become) -> Result<Pipes, LoginError> {
        let spent = std::mem::take(&mut *self.time_spent.lock());
        let escalation = match identity {
            Become::Login => None,
            Become::User(escalation) => Some(escalation),
        };
        let start = async {
            match escalation {
                None => self.login_shell().await,
                Some(escalation) => self.escalated_shell(escalation).await,
            }
        };
        match self.login_timeout.wait(Instant::now() - spent, self.timeout, start).await {
            Some(started) => {
                // Only a connection's first shell is part of a login.
                if !spent.is_zero() {
                    self.login_timeout.note_progress();
                }
                started.map_err(|failure| explain(failure, escalation))
            }
            None => {
                let through = escalation.map(|it| format!(" through {}", it.method.name())).unwrap_or_default();
                let seconds = self.timeout.as_secs_f32();
                let error = Error::failed(format!("timed out after {seconds} s waiting for a shell{through}"));
                Err(LoginError::Unreachable(error))
            }
        }
    }

    async fn login_shell(&self) -> Result<Pipes, Failure> {
        let marker = marker();
        let pipes = self.transport.execute(&in_sh(&announce(&marker))).await?;
        await_shell(pipes, &marker, None).await
    }

    async fn escalated_shell(&self, escalation: &BecomeOptions) -> Result<Pipes, Failure> {
        if escalation.password.is_some() && self.transport.is_distrusted() {
            return Err(Failure::Ended("no password is sent to a host whose key has changed".to_owned()));
        }
        let marker = marker();
        let preparation = if escalation.user == "root" { "" } else { SHARE_STREAMS };
        let command = format!("{preparation}exec {}", escalation.command(&announce(&marker)));
        if !self.sudo_needs_terminal.load(Ordering::Relaxed) {
            match await_shell(self.transport.execute(&command).await?, &marker, Some(escalation)).await {
                Err(Failure::Ended(words)) if asks_for_terminal(&words) && !self.transport.is_local() => {}
                outcome => return outcome,
            }
            self.sudo_needs_terminal.store(true, Ordering::Relaxed);
        }
        await_shell(self.execute_with_terminal(&command).await?, &marker, Some(escalation)).await
    }

    /// `requiretty` asks only for a controlling terminal. Data sent through one would lose its end of file and the
    /// difference between stdout and stderr, so the command's streams go through a second channel.
    async fn execute_with_terminal(&self, command: &str) -> Result<Pipes, Failure> {
        let mut relay = hand_over(self.login_shell().await?, include_str!("terminal.sh")).await?;
        let Ok(directory) = relay.stdout.line().await else {
            return Err(Failure::Ended(relay.stderr.last_lines().await));
        };
        let directory = quote(&directory);
        let script = format!("(rm -r {directory}; {command}) <{directory}/0 >{directory}/1 2>{directory}/2; exit");
        self.transport.execute_on_terminal(&in_sh(&script)).await?;
        Ok(relay)
    }
}

/// The login shell may be csh or fish, so it gets nothing but a simple command.
fn in_sh(script: &str) -> String {
    format!("exec /bin/sh -c {}", quote(script))
}

fn announce(marker: &str) -> String {
    format!("echo {marker} >&2; echo {marker}; exec /bin/sh")
}

/// Translations of sudo's message keep one of these words.
fn asks_for_terminal(words: &str) -> bool {
    let words = words.to_lowercase();
    words.contains("tty") || words.contains("terminal")
}

async fn await_shell(mut pipes: Pipes, marker: &str, escalation: Option<&BecomeOptions>) -> Result<Pipes, Failure> {
    let marker = format!("{marker}\n");
    let (mut stdout_ready, mut stderr_ready, mut password_sent) = (false, false, false);
    while !(stdout_ready && stderr_ready) {
        let filled = tokio::select! {
            filled = pipes.stdout.fill(), if !stdout_ready => filled,
            filled = pipes.stderr.fill(), if !stderr_ready => filled,
        };
        match filled {
            Err(end) if end.kind() == std::io::ErrorKind::UnexpectedEof => {
                let words = pipes.stderr.last_lines().await;
                return Err(Failure::Ended(if words.is_empty() { pipes.stdout.last_lines().await } else { words }));
            }
            filled => filled.map_err(lost)?,
        }
        stdout_ready = stdout_ready || pipes.stdout.skip_through(&marker);
        stderr_ready = stderr_ready || pipes.stderr.skip_through(&marker);
        if pipes.stdout.unread().len() + pipes.stderr.unread().len() > MOST_GREETING_BYTES {
            return Err(Failure::Ended("the login prints text without end".to_owned()));
        }
        if let Some(escalation) = escalation
            && escalation.is_prompting(&String::from_utf8_lossy(pipes.stderr.unread()))
        {
            let password = escalation.password.as_ref().ok_or(Failure::PasswordMissing)?;
            if std::mem::replace(&mut password_sent, true) {
                return Err(Failure::PasswordWrong);
            }
            pipes.stderr.discard_unread();
            let line = Zeroizing::new(format!("{}\n", password.reveal()));
            pipes.stdin.write_all(line.as_bytes()).await.map_err(lost)?;
        }
    }
    Ok(pipes)
}

fn explain(failure: Failure, escalation: Option<&BecomeOptions>) -> LoginError {
    let attempt = match escalation {
        Some(escalation) => format!("cannot become {} with {}", escalation.user, escalation.method.name()),
        None => "the login gave no shell".to_owned(),
    };
    let needs_password = || {
        Error::input("a password is required")
            .hint("give it with -K, --become-password-file or the variable ansible_become_password")
    };
    let error = match failure {
        Failure::Login(error) => return error,
        Failure::PasswordMissing => needs_password(),
        Failure::Ended(words) if PASSWORD_REQUIRED.iter().any(|phrase| words.contains(phrase)) => needs_password(),
        Failure::PasswordWrong => Error::input("the password is wrong"),
        Failure::Ended(words) if words.is_empty() => Error::input("it ended without a message"),
        Failure::Ended(words) => Error::input(words),
    };
    LoginError::Rejected(error.within(attempt))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Login(LoginError::Unreachable(error))
    }
}
