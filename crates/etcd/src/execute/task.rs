//! What a plan step needs: its host, clients for the other voters, retries, and a way to run scripts under the lock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use quorate_base::error::{Error, Result};
use quorate_planner::endpoints::Contact;
use quorate_planner::observation::Node;
use quorate_planner::pipeline::Event;
use quorate_planner::plan::{Action, Seat, Step};
use quorate_planner::service::Service;
use quorate_remote::Output;
use tokio::io::AsyncRead;

use super::{Run, lock};
use crate::api::Client;
use crate::journal::Record;
use crate::site::Site;

const RETRY: Duration = Duration::from_millis(25);
/// A wait is worth mentioning after this long.
const NOTICEABLE: Duration = Duration::from_millis(300);

pub struct Task<'a> {
    pub run: &'a Run<'a>,
    pub step: &'a Step,
    pub number: usize,
}

/// Why an attempt did not succeed.
pub enum Setback {
    NotYet(String),
    Fatal(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(cause: E) -> Self {
        Self::NotYet(cause.into().message)
    }
}

impl<'a> Task<'a> {
    pub fn site_of(&self, host: &str) -> Result<&'a Site> {
        self.run.executor.sites.get(host).ok_or_else(|| Error::failed(format!("{host} is not in the inventory")))
    }

    pub fn node_of(&self, host: &str) -> Result<&'a Node> {
        let found = self.run.executor.observation.nodes().find(|(seen, _)| seen.name == host);
        found.map(|(_, node)| node).ok_or_else(|| Error::failed(format!("{host} was not seen")))
    }

    pub fn site(&self) -> Result<&'a Site> {
        self.site_of(&self.step.host)
    }

    pub fn service(&self) -> Result<&'a Service> {
        Ok(&self.node_of(&self.step.host)?.service)
    }

    pub fn own_seat(&self) -> Option<&'a Seat> {
        self.step.seats.iter().find(|seat| seat.label() == self.step.host)
    }

    /// The hosts of the other voters that should be up.
    pub fn fellows(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (own, seats) = (&self.step.host, self.step.seats.iter());
        seats
            .filter(|seat| seat.is_up && !seat.is_learner)
            .filter_map(|seat| seat.host.as_deref())
            .filter(move |host| host != own)
    }

    /// The member to send a membership request to: never the one that it concerns, if there is another.
    pub fn via(&self) -> &'a str {
        self.fellows().next().unwrap_or(&self.step.host)
    }

    pub async fn contact(&self, host: &str) -> Result<(Contact, Client)> {
        if let Some(known) = self.run.clients.lock().await.get(host) {
            return Ok(known.clone());
        }
        self.connect(host, &self.node_of(host)?.contact).await
    }

    pub async fn connect(&self, host: &str, contact: &Contact) -> Result<(Contact, Client)> {
        let made = (contact.clone(), self.site_of(host)?.client(contact).await?);
        self.run.clients.lock().await.insert(host.to_owned(), made.clone());
        Ok(made)
    }

    pub async fn client_of(&self, host: &str) -> Result<Client> {
        Ok(self.contact(host).await?.1)
    }

    pub async fn client(&self) -> Result<Client> {
        self.client_of(&self.step.host).await
    }

    /// `script`, made to run only under our lock.
    pub fn fenced(&self, site: &Site, script: &str) -> Result<String> {
        let lock = self.run.executor.lock.filter(|_| !self.run.lost_lock.load(Ordering::Relaxed));
        lock.map(|lock| lock.fence(site, script)).ok_or_else(lost)
    }

    /// Runs a script that changes the step's host.
    pub async fn change(&self, script: &str) -> Result<String> {
        self.change_on(self.site()?, script, &[]).await
    }

    pub async fn change_on(&self, site: &Site, script: &str, input: &[u8]) -> Result<String> {
        let output: Output = site.login()?.shell.run_with(&self.fenced(site, script)?, input, None).await?;
        if output.status == lock::LOST {
            self.run.lost_lock.store(true, Ordering::Relaxed);
            return Err(lost());
        }
        output.text()
    }

    /// Fails unless the lock on `host` is still ours. Comes before each change that is made through etcd.
    pub async fn check_lock(&self, host: &str) -> Result<()> {
        self.change_on(self.site_of(host)?, ":", &[]).await.map(drop)
    }

    pub async fn upload(&self, script: &str, source: impl AsyncRead + Send) -> Result<()> {
        let site = self.site()?;
        self.check_lock(&site.name).await?;
        site.login()?.shell.upload(&self.fenced(site, script)?, source).await.map(drop)
    }

    pub fn transferred(&self, done: u64, total: u64) {
        self.run.transfers.fetch_add(1, Ordering::Relaxed);
        self.run.executor.watcher.event(Event::Transferred { number: self.number, done, total });
    }

    /// Tries until `attempt` succeeds, fails for good, or `limit` has passed.
    pub async fn wait<T, F>(&self, what: &str, limit: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Setback>>,
    {
        self.retry(&format!("waiting for {what}"), limit, attempt).await
    }

    /// As [`Self::wait`], with the whole phrase that is shown meanwhile.
    pub async fn retry<T, F>(&self, activity: &str, limit: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Setback>>,
    {
        let began = Instant::now();
        let trying = async {
            loop {
                match attempt().await {
                    Ok(value) => return Ok(value),
                    Err(Setback::Fatal(error)) => return Err(error),
                    Err(Setback::NotYet(cause)) if began.elapsed() > limit => {
                        return Err(Error::failed(format!(
                            "gave up after {} s of {activity}: {cause}",
                            limit.as_secs()
                        )));
                    }
                    Err(Setback::NotYet(_)) => tokio::time::sleep(RETRY).await,
                }
            }
        };
        let telling = async {
            tokio::time::sleep(NOTICEABLE).await;
            self.run.executor.watcher.event(Event::Waiting { number: self.number, activity });
            std::future::pending().await
        };
        tokio::select! { ended = trying => ended, never = telling => never }
    }

    /// Writes the step to its host's log before it begins, and again if its end has something to add.
    pub async fn logged(&self, work: impl Future<Output = Result<Option<String>>>) -> Result<Option<String>> {
        let mut record = Record::new(self.run.executor.author, self.run.title, self.step);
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
        if self.run.executor.lock.is_none() || self.run.lost_lock.load(Ordering::Relaxed) {
            return;
        }
        let own = self.node_of(&self.step.host).is_ok().then_some(self.step.host.as_str());
        // The record of a removal must outlast the host that left.
        let needs_witnesses = own.is_none() || matches!(self.step.action, Action::Remove { .. });
        for site in
            own.into_iter().chain(self.fellows().filter(|_| needs_witnesses)).flat_map(|host| self.site_of(host))
        {
            // A full disk or a dead syslog must not hold up a repair.
            let _ =
                tokio::time::timeout(Duration::from_secs(5), site.run(&record.script(&site.variables.state_dir))).await;
        }
    }
}

fn lost() -> Error {
    Error::failed("the lock was lost, so this run does nothing more")
        .hint("run the same command again to go on from here")
}

/// For the names of things that are kept.
pub fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string()
}
