//! Takes a change through the pipeline on real hosts, under the lock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use quorate_planner::observation::{Focus, Observation};
use quorate_planner::pipeline::{self, Cluster, Consent, Event, Steps};

use crate::execute::{Cue, Executor, Lock, Run};
use crate::journal::Author;
use crate::observe::observe;
pub use quorate_planner::pipeline::{Account, Audience};
use quorate_planner::plan::{Intent, Plan, Terms};

use crate::site::Sites;

/// The usual time that a started member is given to answer.
pub const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Debug)]
pub struct Request {
    pub intent: Intent,
    pub terms: Terms,
    pub dry_run: bool,
    pub yes: bool,
    pub expected_digest: Option<String>,
    /// How long a member that was started may take to answer.
    pub patience: Duration,
    /// For a change that is built around a playbook's task.
    pub cue: Option<Arc<Cue>>,
}

impl Request {
    /// For a change that needs no more consent.
    pub fn unattended(intent: Intent, terms: Terms) -> Self {
        Self { intent, terms, dry_run: false, yes: true, expected_digest: None, patience: PATIENCE, cue: None }
    }
}

pub async fn conduct(sites: &Sites, request: &Request, audience: &dyn Audience) -> Account {
    let author = Author::here();
    let holder = format!("{} (process {}, since {:.0})", author.operator, std::process::id(), author.began);
    audience.event(Event::Busy(Some("taking the lock on every host")));
    let lock = match request.dry_run || !request.intent.changes_hosts() {
        true => None,
        false => Some(Lock::take(sites, &holder).await),
    };
    audience.event(Event::Busy(None));
    let lock = match lock.transpose() {
        Ok(lock) => lock,
        Err(error) => return Account { error: Some(error), ..Account::default() },
    };
    let consent = Consent { dry_run: request.dry_run, yes: request.yes, digest: request.expected_digest.as_deref() };
    let cluster = RealCluster { sites, request, audience, author, lock };
    pipeline::run(&cluster, &request.intent, &request.terms, consent, audience).await
}

struct RealCluster<'a> {
    sites: &'a Sites,
    request: &'a Request,
    audience: &'a dyn Audience,
    author: Author,
    lock: Option<Lock>,
}

impl Cluster for RealCluster<'_> {
    fn observe<'a>(&'a self, focus: &'a Focus) -> BoxFuture<'a, Observation> {
        Box::pin(observe(self.sites, focus))
    }

    fn hosts_that_came_back(&self) -> BoxFuture<'_, Vec<String>> {
        Box::pin(self.sites.came_back())
    }

    fn begin<'a>(&'a self, plan: &'a Plan, observation: &'a Observation) -> Box<dyn Steps + 'a> {
        let executor = Executor {
            sites: self.sites,
            observation,
            lock: self.lock.as_ref(),
            author: &self.author,
            watcher: self.audience,
            cue: self.request.cue.as_deref(),
            patience: self.request.patience,
        };
        Box::new(Run::new(executor, &plan.title))
    }
}
