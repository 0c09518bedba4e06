//! Runs a plan's stages. After a failure it undoes what ran, and starts what it stopped.

use std::collections::BTreeSet;

use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Kind};

use super::rollback::{self, Undo};
use super::{Cluster, Event, Reporter, Steps};
use crate::observation::{GatherOptions, Observation};
use crate::plan::{Action, Plan, Stage, Step};

/// Why a plan failed, and whether another plan may be tried.
pub struct Failure {
    pub error: Error,
    /// The hosts on which the plan failed, if another plan might do better.
    pub fallback: Vec<String>,
}

/// One plan being carried out, with a record of what a rollback would have to undo.
pub struct Execution<'a> {
    cluster: &'a dyn Cluster,
    steps: Box<dyn Steps + 'a>,
    plan: &'a Plan,
    reporter: &'a dyn Reporter,
    /// The steps that passed their check, in order. One that then failed may still have had an effect.
    ran: Mutex<Vec<Step>>,
    stopped: Mutex<BTreeSet<String>>,
}

/// A step, and why it failed.
type Failed<'s> = (&'s Step, Error);

impl<'a> Execution<'a> {
    /// `stopped` has the hosts that the run's earlier plans left stopped.
    pub fn new(
        cluster: &'a dyn Cluster,
        plan: &'a Plan,
        observation: &'a Observation,
        reporter: &'a dyn Reporter,
        stopped: &BTreeSet<String>,
    ) -> Self {
        let steps = cluster.begin(plan, observation);
        Self { cluster, steps, plan, reporter, ran: Mutex::default(), stopped: Mutex::new(stopped.clone()) }
    }

    pub fn stopped(&self) -> BTreeSet<String> {
        self.stopped.lock().clone()
    }

    pub async fn run(&self) -> Result<(), Failure> {
        self.reporter.event(Event::Steps(&self.plan.steps().collect_vec()));
        let mut done = 0;
        for stage in &self.plan.stages {
            let numbered = stage.steps.iter().zip(done + 1..).collect_vec();
            let lanes = match stage.at_once {
                true => {
                    let by_host = numbered.into_iter().into_group_map_by(|(step, _)| &step.host);
                    by_host.into_values().sorted_by_key(|lane| lane[0].1).collect()
                }
                false => vec![numbered],
            };
            let ends = join_all(lanes.into_iter().map(|lane| self.in_order(lane))).await;
            let (steps, errors): (Vec<_>, Vec<_>) = ends.into_iter().filter_map(Result::err).unzip();
            if let Some(error) = errors.into_iter().next() {
                return Err(self.fail(stage, done, Error { kind: Kind::Failed, ..error }, &steps).await);
            }
            done += stage.steps.len();
        }
        Ok(())
    }

    async fn in_order<'s>(&self, steps: Vec<(&'s Step, usize)>) -> Result<(), Failed<'s>> {
        for (step, number) in steps {
            self.reporter.event(Event::Began { number, step });
            let ended = self.take(step, number).await;
            let outcome = ended.as_ref().ok().and_then(Option::as_deref);
            self.reporter.event(Event::Ended { number, step, outcome });
            ended.map_err(|error| (step, error.within(step.action.name()).within(&step.host)))?;
        }
        Ok(())
    }

    async fn take(&self, step: &Step, number: usize) -> Result<Option<String>, Error> {
        self.steps.check(step, number).await?;
        self.ran.lock().push(step.clone());
        if let Action::Stop { .. } = step.action {
            self.note_stopped(|hosts| hosts.insert(step.host.clone()));
        }
        let outcome = self.steps.perform(step, number).await?;
        if let Action::Start { .. } | Action::Resume { .. } = step.action {
            self.note_stopped(|hosts| hosts.remove(&step.host));
        }
        Ok(outcome)
    }

    fn note_stopped(&self, change: impl FnOnce(&mut BTreeSet<String>) -> bool) {
        let mut hosts = self.stopped.lock();
        if change(&mut hosts) {
            self.reporter.event(Event::Stopped(&hosts));
        }
    }

    /// `earlier` counts the steps of the stages before this one.
    async fn fail(&self, stage: &Stage, earlier: usize, mut error: Error, failed: &[&Step]) -> Failure {
        if self.steps.has_lost_lock() {
            return Failure { error, fallback: Vec::new() };
        }
        let rolled_back = self.roll_back(stage, earlier, &error, failed).await;
        self.start_again(&mut error).await;
        match rolled_back {
            Ok(state) => {
                let fix = error.hint.take().unwrap_or_else(|| "fix the cause".to_owned());
                // The loss of the lock may have shown only just now.
                let may_go_on = stage.has_fallback && !self.steps.has_lost_lock();
                let hosts = failed.iter().filter(|_| may_go_on).map(|step| step.host.clone());
                Failure {
                    error: error.hint(format!("{state}; {fix}, then run the same command again")),
                    fallback: hosts.collect(),
                }
            }
            Err(trouble) => {
                error.message.push_str(&format!("\n{trouble}"));
                let hint = "see `quorate doctor`; running the same command again goes on from here";
                Failure { error: error.hint(hint), fallback: Vec::new() }
            }
        }
    }

    /// Rolls the stage back, and returns a phrase for the error that says what state that left.
    async fn roll_back(
        &self,
        stage: &Stage,
        earlier: usize,
        cause: &Error,
        failed: &[&Step],
    ) -> Result<&'static str, String> {
        let ran = self.ran.lock().split_at(earlier).1.to_vec();
        let now = match rollback::needs_observation(stage, &ran, failed) {
            true => Some(self.cluster.observe(&GatherOptions::default()).await),
            false => None,
        };
        let steps = match rollback::choose(stage, &ran, &self.stopped(), now.as_ref()) {
            Undo::Steps(steps) if steps.is_empty() => return Ok("the steps before it are done"),
            Undo::Steps(steps) => steps,
            Undo::Unsafe(reason) => return Err(format!("that was not rolled back, because {reason}")),
        };
        self.reporter.event(Event::RollingBack { cause });
        self.reporter.event(Event::Steps(&steps));
        match self.in_order(steps.into_iter().zip(1..).collect()).await {
            Ok(()) => Ok("that was rolled back"),
            Err((_, second)) => Err(format!("the rollback then stopped at {second}")),
        }
    }

    /// Restarts the members that this run stopped. They start in parallel, since none is ready until a quorum runs.
    async fn start_again(&self, error: &mut Error) {
        let starts = rollback::restarts(&self.ran.lock(), &self.stopped());
        if self.steps.has_lost_lock() {
            return;
        }
        self.reporter.event(Event::Steps(&starts.iter().collect_vec()));
        let ends = starts.iter().zip(1..).map(|numbered| self.in_order(vec![numbered]));
        for (_, second) in join_all(ends).await.into_iter().filter_map(Result::err) {
            error.message.push_str(&format!("\nstarting etcd again failed at {second}"));
        }
    }
}
