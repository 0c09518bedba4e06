//! What a plan step needs: its host, clients for the other voters, retries, and a way to run scripts under the lock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use quorate_base::error::{Error, Result};
use quorate_kube::Pod;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::HostFacts;
use quorate_planner::pipeline::{Event, Steps};
use quorate_planner::plan::{Action, PlannedMember, Step};
use quorate_planner::service::Service;
use quorate_remote::Output;
use tokio::io::AsyncRead;

use super::{Run, lock};
use crate::api::Client;
use crate::history::Record;
use crate::hosts::HostConnection;

const RETRY: Duration = Duration::from_millis(25);
/// A wait is shown to the operator once it has lasted this long.
const NOTICEABLE: Duration = Duration::from_millis(300);

/// One step of a running plan, with access to its hosts and their etcd.
pub struct StepContext<'a> {
    pub run: &'a Run<'a>,
    pub step: &'a Step,
    pub number: usize,
}

/// Why an attempt did not succeed.
pub enum RetryError {
    NotYet(String),
    Fatal(Error),
}

impl<E: Into<Error>> From<E> for RetryError {
    fn from(cause: E) -> Self {
        Self::NotYet(cause.into().message)
    }
}

impl<'a> StepContext<'a> {
    pub fn remote_of(&self, host: &str) -> Result<&'a HostConnection> {
        self.run.executor.remotes.get(host).ok_or_else(|| Error::failed(format!("{host} is not in the inventory")))
    }

    pub fn facts_of(&self, host: &str) -> Result<&'a HostFacts> {
        let found = self.run.executor.observation.inspected().find(|(seen, _)| seen.name == host);
        found.map(|(_, facts)| facts).ok_or_else(|| Error::failed(format!("{host} was unreachable or unreadable")))
    }

    pub fn remote(&self) -> Result<&'a HostConnection> {
        self.remote_of(&self.step.host)
    }

    pub fn service(&self) -> Result<&'a Service> {
        Ok(&self.facts_of(&self.step.host)?.service)
    }

    pub fn own_member(&self) -> Option<&'a PlannedMember> {
        self.step.planned_members.iter().find(|planned| planned.label() == self.step.host)
    }

    /// The hosts of the other voters that should be up.
    pub fn peers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (own, planned_members) = (&self.step.host, self.step.planned_members.iter());
        planned_members
            .filter(|planned| planned.is_up && !planned.is_learner)
            .filter_map(|planned| planned.host.as_deref())
            .filter(move |host| host != own)
    }

    /// The host to send a membership request to. It is never the member that is being changed, if there is another.
    pub fn via(&self) -> &'a str {
        self.peers().next().unwrap_or(&self.step.host)
    }

    pub async fn endpoints(&self, host: &str) -> Result<(Endpoints, Client)> {
        if let Some(known) = self.run.clients.lock().await.get(host) {
            return Ok(known.clone());
        }
        self.connect(host, &self.facts_of(host)?.endpoints).await
    }

    pub async fn connect(&self, host: &str, endpoints: &Endpoints) -> Result<(Endpoints, Client)> {
        let made = (endpoints.clone(), self.remote_of(host)?.client(endpoints).await?);
        self.run.clients.lock().await.insert(host.to_owned(), made.clone());
        Ok(made)
    }

    pub async fn client_of(&self, host: &str) -> Result<Client> {
        Ok(self.endpoints(host).await?.1)
    }

    pub async fn client(&self) -> Result<Client> {
        self.client_of(&self.step.host).await
    }

    /// Wraps `script` so that it runs only while this run holds the lock.
    pub fn fenced(&self, remote: &HostConnection, script: &str) -> Result<String> {
        let lock = self.run.executor.lock.filter(|_| !self.run.lost_lock.load(Ordering::Relaxed));
        lock.map(|lock| lock.fence(remote, script)).ok_or_else(lost)
    }

    /// Runs a script that changes the step's host.
    pub async fn change(&self, script: &str) -> Result<String> {
        self.change_on(self.remote()?, script, &[]).await
    }

    pub async fn change_on(&self, remote: &HostConnection, script: &str, input: &[u8]) -> Result<String> {
        self.check_lease().await?;
        let script = if input.is_empty() { script.to_owned() } else { lock::reading_input(remote, script) };
        let output: Output = remote.login()?.shell.run_with(&self.fenced(remote, &script)?, input, None).await?;
        if output.status == lock::LOST {
            self.run.lost_lock.store(true, Ordering::Relaxed);
            return Err(lost());
        }
        output.text()
    }

    /// Fails unless the lock on `host` is still ours. Comes before each change that is made through etcd.
    pub async fn check_lock(&self, host: &str) -> Result<()> {
        match self.remote_of(host)? {
            remote if remote.pod.is_some() => self.check_lease().await,
            remote => self.change_on(remote, ":", &[]).await.map(drop),
        }
    }

    async fn check_lease(&self) -> Result<()> {
        self.run.executor.lock.ok_or_else(lost)?.check_lease().await
    }

    /// The step's host, if it is a StatefulSet's pod.
    pub fn pod(&self) -> Option<&'a Pod> {
        self.remote().ok()?.pod.as_deref()
    }

    pub async fn upload(&self, script: &str, source: impl AsyncRead + Send) -> Result<()> {
        let remote = self.remote()?;
        self.check_lock(&remote.name).await?;
        let script = self.fenced(remote, &lock::reading_input(remote, script))?;
        remote.login()?.shell.upload(&script, source).await.map(drop)
    }

    pub fn transferred(&self, done: u64, total: u64) {
        self.run.transfers.fetch_add(1, Ordering::Relaxed);
        self.run.executor.reporter.event(Event::Transferred { number: self.number, done, total });
    }

    /// Tries until `attempt` succeeds, fails for good, or `limit` has passed.
    pub async fn wait<T, F>(&self, what: &str, limit: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, RetryError>>,
    {
        self.retry(&format!("waiting for {what}"), limit, attempt).await
    }

    /// As [`Self::wait`], with the whole phrase that is shown meanwhile.
    pub async fn retry<T, F>(&self, activity: &str, limit: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, RetryError>>,
    {
        let began = Instant::now();
        let trying = async {
            loop {
                match attempt().await {
                    Ok(value) => return Ok(value),
                    Err(RetryError::Fatal(error)) => return Err(error),
                    Err(RetryError::NotYet(cause)) if began.elapsed() > limit => {
                        return Err(Error::failed(format!(
                            "gave up after {} s of {activity}: {cause}",
                            limit.as_secs()
                        )));
                    }
                    Err(RetryError::NotYet(_)) => tokio::time::sleep(RETRY).await,
                }
            }
        };
        self.telling(activity, trying).await
    }

    /// Shows `activity` if `work` takes a while.
    pub async fn telling<T>(&self, activity: &str, work: impl Future<Output = T>) -> T {
        let telling = async {
            tokio::time::sleep(NOTICEABLE).await;
            self.run.executor.reporter.event(Event::Waiting { number: self.number, activity });
            std::future::pending().await
        };
        tokio::select! { ended = work => ended, never = telling => never }
    }

    /// Records the step in its host's history before it begins, and again when it ends if there is an outcome to add.
    pub async fn logged(&self, work: impl Future<Output = Result<Option<String>>>) -> Result<Option<String>> {
        let mut record = Record::new(self.run.executor.author, &self.run.plan.title, self.step);
        self.log(&record).await;
        let ended = work.await;
        (record.outcome, record.failed) = match &ended {
            Ok(outcome) => (outcome.clone(), false),
            Err(error) => (error.message.lines().next().map(str::to_owned), true),
        };
        if record.outcome.is_some() {
            self.log(&record).await;
        }
        ended
    }

    async fn log(&self, record: &Record) {
        let Some(lock) = self.run.executor.lock.filter(|_| !self.run.has_lost_lock()) else { return };
        let own = self.facts_of(&self.step.host).is_ok().then_some(self.step.host.as_str());
        // A removal is recorded on the other voters too, since the removed host may go away.
        let record_on_peers = own.is_none() || matches!(self.step.action, Action::Remove { .. });
        let hosts = own.into_iter().chain(self.peers().filter(|_| record_on_peers));
        let is_read = |host: &&str| self.facts_of(host).is_ok_and(|facts| facts.system.unread.is_none());
        for remote in hosts.filter(is_read).flat_map(|host| self.remote_of(host)) {
            let script = lock.check_before(remote, &record.script(&remote.variables.state_dir));
            // A full disk or a dead syslog must not hold up a repair.
            let _ = tokio::time::timeout(Duration::from_secs(5), remote.run(&script)).await;
        }
    }
}

fn lost() -> Error {
    Error::failed("the lock was lost, so this run does nothing more")
        .hint("run the same command again to go on from here")
}

/// A timestamp for the names of backups and of data that is moved aside.
pub fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string()
}
