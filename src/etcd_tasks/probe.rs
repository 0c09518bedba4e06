//! Cheap questions to a task's own host, which spare most tasks a look at the whole cluster.

use std::time::{Duration, Instant};

use quorate_base::error::Error;
use quorate_playbook::{TaskConnection, TaskError};
use quorate_remote::quote;
use tokio::time::{sleep, timeout};

/// The default `reboot_timeout` of Ansible's `reboot`.
pub const REBOOT_LIMIT: Duration = Duration::from_secs(600);
/// A connection to a host that has gone down hangs rather than ends.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_secs(1);

pub struct HostProbe {
    boot: String,
    /// The unit is active.
    pub is_active: bool,
    /// The unit is active or about to be, or some etcd runs.
    pub runs_etcd: bool,
    /// The unit is down, and does not start at boot.
    pub is_disabled: bool,
    is_going_down: bool,
}

/// What became of a host that a task may have told to go down.
pub enum Shutdown {
    /// It is still up, and shows no sign of going down.
    NotBegun,
    /// It is still up, and is due to go down.
    Pending,
    Down,
    Rebooted,
}

impl HostProbe {
    pub async fn take(connection: &TaskConnection<'_>, unit: &str) -> Result<Self, TaskError> {
        Self::ask(connection, unit, "").await
    }

    async fn ask(connection: &TaskConnection<'_>, unit: &str, settings: &str) -> Result<Self, TaskError> {
        let (_, shell) = connection.open().await?;
        let script = format!("unit={}\n{settings}\n{}", quote(unit), include_str!("probe.sh"));
        let printed = shell.run(&script).await.map_err(TaskError::Unreachable)?.text()?;
        let says = |word| printed.lines().any(|line| line == word);
        let boot = printed.lines().find_map(|line| line.strip_prefix("boot="));
        Ok(Self {
            boot: boot.ok_or_else(|| Error::failed("cannot tell whether the host runs etcd"))?.to_owned(),
            is_active: says("active"),
            runs_etcd: says("runs"),
            is_disabled: says("disabled"),
            is_going_down: says("going"),
        })
    }

    /// Asks until the answer `is_final` or `limit` has passed, and gives the last one. `None` stands for no answer.
    async fn watch(
        connection: &TaskConnection<'_>,
        unit: &str,
        limit: Duration,
        is_final: impl Fn(Option<&Self>) -> bool,
    ) -> Option<Self> {
        let began = Instant::now();
        loop {
            let asked = timeout(ANSWER_LIMIT, Self::ask(connection, unit, "watches_shutdown=1")).await;
            let answer = asked.ok().and_then(Result::ok);
            if answer.is_none() {
                connection.close();
            }
            if is_final(answer.as_ref()) || began.elapsed() >= limit {
                return answer;
            }
            sleep(PAUSE).await;
        }
    }

    /// Follows the host from this boot until it is down or, if it `returns`, up again. It has `grace` to begin.
    pub async fn follow_shutdown(
        &self,
        connection: &TaskConnection<'_>,
        unit: &str,
        returns: bool,
        grace: Duration,
    ) -> Shutdown {
        let began = Instant::now();
        let is_final = |answer: Option<&Self>| match answer {
            Some(now) => now.boot != self.boot || (!now.is_going_down && began.elapsed() >= grace),
            None => !returns,
        };
        match Self::watch(connection, unit, REBOOT_LIMIT, is_final).await {
            Some(now) if now.boot != self.boot => Shutdown::Rebooted,
            Some(now) if now.is_going_down => Shutdown::Pending,
            Some(_) => Shutdown::NotBegun,
            None => Shutdown::Down,
        }
    }

    /// Gives a host that has just booted time to start etcd. True if it is set not to.
    pub async fn stays_stopped(connection: &TaskConnection<'_>, unit: &str, limit: Duration) -> bool {
        let is_final = |answer: Option<&Self>| answer.is_some_and(|now| now.runs_etcd || now.is_disabled);
        Self::watch(connection, unit, limit, is_final).await.is_some_and(|now| now.is_disabled)
    }
}
