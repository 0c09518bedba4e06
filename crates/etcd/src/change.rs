//! Runs the planner's pipeline on real hosts, under the lock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use quorate_planner::observation::{GatherOptions, Observation};
use quorate_planner::pipeline::{self, Cluster, Consent, Event, Steps};

use crate::execute::{Executor, ExternalStep, Lock, Run};
use crate::history::Author;
use crate::observe::observe;
pub use quorate_planner::pipeline::{ChangeResult, Reporter};
use quorate_planner::plan::{Intent, Plan, PlanOptions};

use crate::hosts::ClusterHosts;

/// The default time that a started member is given to answer.
pub const WAIT_LIMIT: Duration = Duration::from_secs(45);

/// A change that the operator asked for, with the options for planning and confirming it.
#[derive(Clone, Debug)]
pub struct Request {
    pub intent: Intent,
    pub plan_options: PlanOptions,
    pub dry_run: bool,
    pub yes: bool,
    pub expected_digest: Option<String>,
    /// How long a member that was started may take to answer.
    pub start_timeout: Duration,
    /// Set when a playbook's task performs one step of the plan.
    pub external_step: Option<Arc<ExternalStep>>,
}

impl Request {
    /// A request that runs without asking for confirmation.
    pub fn unattended(intent: Intent, plan_options: PlanOptions) -> Self {
        Self {
            intent,
            plan_options,
            dry_run: false,
            yes: true,
            expected_digest: None,
            start_timeout: WAIT_LIMIT,
            external_step: None,
        }
    }
}

pub async fn run_change(remotes: &ClusterHosts, request: &Request, reporter: &dyn Reporter) -> ChangeResult {
    let author = Author::here();
    let holder = format!("{} (process {}, since {:.0})", author.operator, std::process::id(), author.began);
    reporter.event(Event::Busy(Some("taking the lock on every host")));
    let lock = match request.dry_run || !request.intent.changes_hosts() {
        true => None,
        false => Some(Lock::take(remotes, &holder, !request.intent.needs_only_etcd()).await),
    };
    reporter.event(Event::Busy(None));
    let lock = match lock.transpose() {
        Ok(lock) => lock,
        Err(error) => return ChangeResult { error: Some(error), ..ChangeResult::default() },
    };
    let consent = Consent { dry_run: request.dry_run, yes: request.yes, digest: request.expected_digest.as_deref() };
    let cluster = RealCluster { remotes, request, reporter, author, lock };
    pipeline::run(&cluster, &request.intent, &request.plan_options, consent, reporter).await
}

struct RealCluster<'a> {
    remotes: &'a ClusterHosts,
    request: &'a Request,
    reporter: &'a dyn Reporter,
    author: Author,
    lock: Option<Lock>,
}

impl Cluster for RealCluster<'_> {
    fn observe<'a>(&'a self, gather: &'a GatherOptions) -> BoxFuture<'a, Observation> {
        Box::pin(observe(self.remotes, gather))
    }

    fn hosts_that_came_back(&self) -> BoxFuture<'_, Vec<String>> {
        Box::pin(self.remotes.came_back())
    }

    fn begin<'a>(&'a self, plan: &'a Plan, observation: &'a Observation) -> Box<dyn Steps + 'a> {
        let executor = Executor {
            remotes: self.remotes,
            observation,
            lock: self.lock.as_ref(),
            author: &self.author,
            reporter: self.reporter,
            external_step: self.request.external_step.as_deref(),
            start_timeout: self.request.start_timeout,
        };
        Box::new(Run::new(executor, plan))
    }
}
