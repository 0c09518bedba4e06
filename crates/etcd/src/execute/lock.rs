//! Keeps other runs out with a lock on every reachable host. The lock is released when the connection or the heartbeat
//! stops. A StatefulSet is locked as a whole, with a Lease.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_kube::StatefulSet;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;

use crate::hosts::{ClusterHosts, HostConnection};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// Covers both waits in lock.sh, with some time to spare.
const WAIT_LIMIT: Duration = Duration::from_secs(40);
/// What a fenced script exits with if the lock is no longer ours.
pub const LOST: i32 = 97;

/// The lock on all reachable hosts. It is held until it is dropped.
pub struct Lock {
    token: String,
    holder: String,
    heartbeats: Mutex<JoinSet<()>>,
    statefulset: Option<Arc<StatefulSet>>,
}

struct HostLock<'a> {
    host: &'a str,
    input: Box<dyn AsyncWrite + Send + Unpin>,
    output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
}

impl Lock {
    /// Tries all hosts at once, which takes no longer than one. After a conflict it lets go of them, and waits for each
    /// in the order of their names, so that two runs cannot each hold what the other waits for.
    pub async fn take(remotes: &ClusterHosts, holder: &str, may_stop_members: bool) -> Result<Self> {
        let statefulset = remotes.statefulset.clone();
        if let Some(statefulset) = &statefulset {
            statefulset.lock(holder, may_stop_members).await?;
        }
        let hosts = remotes.reachable().filter(|remote| remote.pod.is_none()).sorted_by_key(|remote| &remote.name);
        let hosts = hosts.collect_vec();
        let (token, heartbeats) = match take_all(&hosts, holder, false).await {
            Ok(taken) => taken,
            Err(_) => take_all(&hosts, holder, true).await?,
        };
        Ok(Self { token, holder: holder.to_owned(), heartbeats: Mutex::new(heartbeats), statefulset })
    }

    /// Fails if the lock is a Lease, and no longer ours. A host's lock is checked by [`Self::fence`].
    pub async fn check_lease(&self) -> Result<()> {
        let Some(statefulset) = &self.statefulset else { return Ok(()) };
        statefulset.check_lock().await
    }

    pub fn has_lost_lease(&self) -> bool {
        self.statefulset.as_ref().is_some_and(|statefulset| statefulset.has_lost_lock())
    }

    /// For a host that has rebooted. The other hosts' locks kept other runs out meanwhile.
    pub async fn take_again(&self, remote: &HostConnection) -> Result<()> {
        let mut lock = HostLock::start(remote, &self.token, &self.holder, true).await?;
        lock.lock().await?;
        self.heartbeats.lock().spawn(beat(lock.input, lock.output));
        Ok(())
    }

    /// Wraps `script` so that it runs only while the lock is ours, and so that the next run waits for it to end. The
    /// script itself does not get the descriptor, so no daemon that it starts can inherit it.
    pub fn fence(&self, remote: &HostConnection, script: &str) -> String {
        // The next run ends this one's helper pods before it does anything.
        if remote.pod.is_some() {
            return script.to_owned();
        }
        let fenced = format!(
            r#"command exec 8>>"$quorate_run/step" && flock -s 8 && read -r quorate_holder <"$quorate_run/holder" &&
[ "$quorate_holder" = {token} ] && ! flock -n "$quorate_run/lock" true || exit {LOST}
(
{script}
) 8>&-
exit"#,
            token = self.token
        );
        Script::new().set("quorate_run", &remote.variables.service.run_dir).code(&fenced).finish()
    }

    /// As [`Self::fence`], except that the next run does not wait for `script`, so one that hangs keeps nobody out.
    pub fn check_before(&self, remote: &HostConnection, script: &str) -> String {
        format!("(\n{}\n) || exit\n{script}", self.fence(remote, ":"))
    }
}

/// Marks a script that reads input from this run, so that lock.sh ends it if the run falls silent. The result must be
/// fenced.
pub fn reading_input(remote: &HostConnection, script: &str) -> String {
    match remote.pod {
        Some(_) => script.to_owned(),
        None => format!("(\n{script}\n) 7<\"$quorate_run/step\""),
    }
}

/// Each attempt has a token of its own, so that a lock which is still being let go is not taken for one that is held.
async fn take_all(hosts: &[&HostConnection], holder: &str, waits: bool) -> Result<(String, JoinSet<()>)> {
    let (token, mut heartbeats) = (hex::encode(rand::random::<[u8; 16]>()), JoinSet::new());
    for started in join_all(hosts.iter().map(|remote| HostLock::start(remote, &token, holder, waits))).await {
        let mut lock = started?;
        lock.lock().await.map_err(|error| error.within(lock.host))?;
        heartbeats.spawn(beat(lock.input, lock.output));
    }
    Ok((token, heartbeats))
}

impl<'a> HostLock<'a> {
    async fn start(remote: &'a HostConnection, token: &str, holder: &str, waits: bool) -> Result<Self> {
        let service = &remote.variables.service;
        let unit = service.unit.as_deref().map_or("etcd", |unit| unit.trim_end_matches(".service"));
        let waits = if waits { "yes" } else { "" };
        let values =
            [("run_dir", &*service.run_dir), ("token", token), ("holder", holder), ("service", unit), ("waits", waits)];
        let login = remote.login()?;
        let process = login
            .connection
            .spawn(&login.identity, &Script::new().set_all(&values).code(include_str!("lock.sh")).finish())
            .await;
        let process = process.map_err(|error| error.within(&remote.name))?;
        Ok(Self {
            host: &remote.name,
            input: Box::new(process.stdin),
            output: BufReader::new(Box::new(process.stdout)),
        })
    }

    async fn lock(&mut self) -> Result<()> {
        let mut answer = self.line().await?;
        if answer == "ready" {
            send_line(&mut self.input).await.map_err(Error::failed)?;
            answer = self.line().await?;
        }
        match answer.split_once(' ').unwrap_or((&answer, "")) {
            ("locked", _) => Ok(()),
            ("held", who) => Err(Error::refused(format!("the lock is held by {who}"))
                .hint("wait for that run to end; that releases the lock")),
            ("busy", _) => Err(Error::refused("the lock is held")),
            ("twice", _) => Err(Error::input("this machine is in the inventory under another name too").hint(
                "pick the cluster's hosts with --group; or, if it runs several members, give each name its etcd_unit",
            )),
            ("broken", cause) => Err(Error::refused(format!("cannot take the lock: {cause}"))),
            _ => Err(Error::refused("cannot take the lock")
                .hint("quorate must be able to write to etcd_run_dir, which is /run/quorate by default")),
        }
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        match tokio::time::timeout(WAIT_LIMIT, self.output.read_line(&mut line)).await {
            Ok(Ok(_)) => Ok(line.trim_end().to_owned()),
            Ok(Err(cause)) => Err(Error::refused(format!("cannot take the lock: {cause}"))),
            Err(_) => Err(Error::refused("cannot take the lock: the host stopped answering")),
        }
    }
}

async fn send_line(input: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
    input.write_all(b".\n").await?;
    input.flush().await
}

/// The output is kept so that the channel stays open.
async fn beat(mut input: impl AsyncWrite + Unpin, _output: impl AsyncRead) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        if send_line(&mut input).await.is_err() {
            return;
        }
    }
}
