//! The one loop that every change goes through: observe, plan, ask, observe again, execute, and roll back.
//!
//! It does no I/O of its own. Real hosts and the simulator each implement [`Cluster`], so the simulator tests the code
//! that runs in production.

mod consent;
mod execution;
mod reporter;
mod rollback;

use std::collections::BTreeSet;

use futures::future::{BoxFuture, join};

pub use consent::Consent;
pub use reporter::{Event, Reporter};

use quorate_base::error::{Error, Kind, Result};
use quorate_base::words::list;

use crate::observation::{GatherOptions, Observation};
use crate::plan::{Action, Intent, Plan, PlanOptions, Refusal, Step, plan};
use consent::Approved;
use execution::Execution;

/// Enough for each recovery level, and a last round that finds nothing to do.
const MOST_ROUNDS: usize = 6;

/// The hosts that a change is made on.
pub trait Cluster: Sync {
    fn observe<'a>(&'a self, gather: &'a GatherOptions) -> BoxFuture<'a, Observation>;

    /// Hosts that could not be reached as the run began, and now answer. They are neither observed nor locked.
    fn hosts_that_came_back(&self) -> BoxFuture<'_, Vec<String>>;

    fn begin<'a>(&'a self, plan: &'a Plan, observation: &'a Observation) -> Box<dyn Steps + 'a>;
}

/// Carries out the steps of one plan. `number` is the step's position in the plan, for progress reports.
pub trait Steps: Send + Sync {
    /// Checks that the step's preconditions still hold. It changes nothing, so a failure here needs no rollback.
    fn check<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<()>>;

    /// Returns any result that the plan could not state, such as where the data was moved. A step that fails may have
    /// had an effect.
    fn perform<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<Option<String>>>;

    /// Once the lock is lost another operator may be at work, so not even a rollback is allowed.
    fn has_lost_lock(&self) -> bool;
}

/// The outcome of a command that changes the cluster.
#[derive(Default)]
pub struct ChangeResult {
    /// The plan that was shown, then any that a recovery went on to.
    pub plans: Vec<Plan>,
    /// Whether any step was begun.
    pub changed: bool,
    /// The hosts on which this run stopped etcd, and did not start it again.
    pub left_stopped: BTreeSet<String>,
    pub refusal: Option<Refusal>,
    pub error: Option<Error>,
}

pub async fn run(
    cluster: &dyn Cluster,
    intent: &Intent,
    plan_options: &PlanOptions,
    consent: Consent<'_>,
    reporter: &dyn Reporter,
) -> ChangeResult {
    let gather = intent.gather_options(plan_options);
    let mut change = Change {
        cluster,
        intent,
        plan_options: plan_options.clone(),
        gather,
        consent,
        reporter,
        result: ChangeResult::default(),
    };
    let ended = change.rounds().await;
    let mut result = change.result;
    result.error = ended.err().map(|mut error| {
        if result.changed {
            error.kind = Kind::Failed;
        }
        if !result.left_stopped.is_empty() {
            error.message.push_str(&format!("\netcd was left stopped on {}", list(&result.left_stopped)));
        }
        error
    });
    result
}

struct Change<'a> {
    cluster: &'a dyn Cluster,
    intent: &'a Intent,
    plan_options: PlanOptions,
    gather: GatherOptions,
    consent: Consent<'a>,
    reporter: &'a dyn Reporter,
    result: ChangeResult,
}

impl Change<'_> {
    async fn rounds(&mut self) -> Result<()> {
        let mut approved = Approved::default();
        let mut last_failure: Option<(Error, Vec<String>)> = None;
        for round in 0..MOST_ROUNDS {
            self.reporter.event(Event::Busy(Some("looking at the hosts")));
            let mut observation = self.cluster.observe(&self.gather).await;
            self.reporter.event(Event::Busy(None));
            let mut plan = self.plan(&observation)?;
            if round > 0 && plan.is_empty() {
                return Ok(());
            }
            if let Some((error, _)) = last_failure.take().filter(|(_, hosts)| only_tries_again(&plan, hosts)) {
                return Err(with_advice(error));
            }
            // A playbook reports its own tasks, so the plan is not shown.
            if !matches!(self.intent, Intent::ByTask(_)) {
                self.reporter.show(&plan)?;
            }
            self.result.plans.push(plan.clone());
            self.consent.check_digest(&plan)?;
            if self.consent.dry_run || plan.is_empty() {
                return Ok(());
            }
            if self.intent.changes_hosts() && !self.consent.yes && (round == 0 || !approved.covers(&plan)) {
                consent::ask(self.intent, &plan, round > 0, self.reporter)?;
                (observation, plan) = self.plan_again(&plan).await?;
            }
            approved.add(&plan);
            self.result.changed = true;
            let execution = Execution::new(self.cluster, &plan, &observation, self.reporter, &self.result.left_stopped);
            let ended = execution.run().await;
            self.result.left_stopped = execution.stopped();
            match ended {
                Ok(()) if self.intent.repeats() => {}
                Ok(()) => return Ok(()),
                Err(failure) => last_failure = Some(self.prepare_fallback(failure)?),
            }
        }
        Err(Error::failed(format!("the cluster is still not healthy after {MOST_ROUNDS} plans"))
            .hint("see `quorate doctor`"))
    }

    fn plan(&mut self, observation: &Observation) -> Result<Plan> {
        plan(observation, self.intent, &self.plan_options)
            .map_err(|refusal| Error::from(&*self.result.refusal.insert(refusal)))
    }

    /// Plans again after the prompt. The operator may have taken minutes to answer, and approved only the plan that was
    /// shown.
    async fn plan_again(&mut self, shown: &Plan) -> Result<(Observation, Plan)> {
        self.reporter.event(Event::Busy(Some("looking at the hosts")));
        let (observation, back) = join(self.cluster.observe(&self.gather), self.cluster.hosts_that_came_back()).await;
        self.reporter.event(Event::Busy(None));
        let plan = self.plan(&observation).map_err(|error| error.within("things changed while the question waited"))?;
        if back.is_empty() && plan.digest() == shown.digest() {
            return Ok((observation, plan));
        }
        Err(Error::from(&*self.result.refusal.insert(Refusal::PlanChanged { hosts_back: back })))
    }

    /// Prepares the next round of a recovery, or gives the error that ends the run.
    fn prepare_fallback(&mut self, failure: execution::Failure) -> Result<(Error, Vec<String>)> {
        let execution::Failure { error, fallback: hosts } = failure;
        if !self.intent.repeats() || hosts.iter().all(|host| self.gather.failed_starts.contains(host)) {
            return Err(error);
        }
        self.reporter.will_retry(&Error { hint: None, ..error.clone() });
        self.gather.failed_starts.extend(hosts.iter().cloned());
        // A failed start does not show that the member's data is bad, so moving it aside is offered only at a prompt.
        if !self.consent.yes {
            self.plan_options.tried.extend(hosts.iter().cloned());
        }
        Ok((error, hosts))
    }
}

/// Whether the plan would only repeat the start that has just failed on each of these hosts.
fn only_tries_again(plan: &Plan, hosts: &[String]) -> bool {
    let has = |host: &String, is_meant: fn(&Action) -> bool| {
        plan.steps().any(|step| step.host == *host && is_meant(&step.action))
    };
    hosts.iter().all(|host| {
        has(host, |action| matches!(action, Action::Start { .. }))
            && !has(host, |action| matches!(action, Action::Add { .. } | Action::Rebuild(_)))
    })
}

fn with_advice(error: Error) -> Error {
    error.hint(
        "nothing shows that its data is at fault, so the data was kept. Fix the cause and run this again; \
         without --yes, you are then offered a repair that moves the data aside",
    )
}
