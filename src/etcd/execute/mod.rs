//! A plan in, changed hosts out. Makes no choices: it checks each step's premise, and stops if that is gone.

mod backup;
mod certificates;
mod cue;
mod data;
mod discovery;
mod lock;
mod membership;
mod programs;
mod rebuild;
mod restore;
mod service;
mod task;
mod upkeep;
mod verify;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use itertools::Itertools;
use tokio::sync::Mutex;

pub use cue::Cue;
pub use lock::Lock;

use super::api::Client;
use super::journal::Author;
use super::observe::Observation;
use super::plan::{Action, Plan, Stage, Step};
use super::site::{Contact, Sites};
use crate::error::{Error, Kind, Result};
use task::Task;

pub enum Event<'a> {
    Began {
        number: usize,
        total: usize,
        step: &'a Step,
    },
    /// What a step that takes a while is waiting for.
    Waiting {
        number: usize,
        what: &'a str,
    },
    Transferred {
        number: usize,
        done: u64,
        total: u64,
    },
    /// `outcome` is what only doing it could tell, such as where the data went.
    Ended {
        number: usize,
        step: &'a Step,
        outcome: Option<&'a str>,
    },
    RollingBack {
        cause: &'a Error,
    },
}

pub trait Watcher: Send + Sync {
    fn event(&self, event: Event);
}

pub struct Executor<'a> {
    pub sites: &'a Sites,
    pub observation: &'a Observation,
    /// `None` for a plan that changes no host.
    pub lock: Option<&'a Lock>,
    pub author: &'a Author,
    pub watcher: &'a dyn Watcher,
    pub cue: Option<&'a Cue>,
    /// How long a member that was started may take to answer.
    pub patience: Duration,
}

pub struct Failure {
    pub error: Error,
    /// If another plan might do better: the hosts on which this one failed.
    pub fallback: Option<Vec<String>>,
}

/// One execution of one plan.
struct Run<'a> {
    executor: &'a Executor<'a>,
    title: &'a str,
    clients: Mutex<BTreeMap<String, (Contact, Client)>>,
    lost_lock: AtomicBool,
    /// When this run last began to start a member.
    last_start: Mutex<Option<Instant>>,
}

impl Executor<'_> {
    pub async fn execute(&self, plan: &Plan) -> Result<(), Failure> {
        let run = Run {
            executor: self,
            title: &plan.title,
            clients: Mutex::default(),
            lost_lock: AtomicBool::new(false),
            last_start: Mutex::default(),
        };
        let (total, mut done) = (plan.steps().count(), 0);
        for stage in &plan.stages {
            let numbered = stage.steps.iter().zip(done + 1..).collect_vec();
            let lanes = match stage.at_once {
                true => numbered
                    .into_iter()
                    .into_group_map_by(|(step, _)| &step.host)
                    .into_values()
                    .sorted_by_key(|lane| lane[0].1)
                    .collect(),
                false => vec![numbered],
            };
            let ends = join_all(lanes.into_iter().map(|lane| run.in_order(lane, total))).await;
            let (hosts, errors): (Vec<_>, Vec<_>) = ends.into_iter().filter_map(Result::err).unzip();
            if let Some(error) = errors.into_iter().next() {
                return Err(run.fail(stage, error, hosts).await);
            }
            done += stage.steps.len();
        }
        Ok(())
    }
}

impl Run<'_> {
    async fn in_order(&self, steps: Vec<(&Step, usize)>, total: usize) -> Result<(), (String, Error)> {
        for (step, number) in steps {
            let task = Task { run: self, step, number };
            self.executor.watcher.event(Event::Began { number, total, step });
            let ended = task.logged(perform(&task)).await;
            let outcome = ended.as_ref().ok().and_then(Option::as_deref);
            self.executor.watcher.event(Event::Ended { number, step, outcome });
            ended.map_err(|error| (step.host.clone(), error.within(step.action.name()).within(&step.host)))?;
        }
        Ok(())
    }

    async fn fail(&self, stage: &Stage, mut error: Error, hosts: Vec<String>) -> Failure {
        error.kind = Kind::Failed;
        if self.lost_lock.load(Ordering::Relaxed) {
            return Failure { error, fallback: None };
        }
        let mut state = "the steps before it are done";
        if !stage.rollback.is_empty() {
            self.executor.watcher.event(Event::RollingBack { cause: &error });
            if let Err((_, second)) =
                self.in_order(stage.rollback.iter().zip(1..).collect(), stage.rollback.len()).await
            {
                error.message.push_str(&format!("\nthe rollback then stopped at {second}"));
                return Failure {
                    error: error.hint("see `quorate doctor`; running the same command again goes on from here"),
                    fallback: None,
                };
            }
            state = "that was rolled back";
        }
        let cure = error.hint.take().unwrap_or_else(|| "mend the cause".to_owned());
        let error = error.hint(format!("{state}; {cure}, then run the same command again"));
        Failure { error, fallback: stage.has_fallback.then_some(hosts) }
    }
}

async fn perform(task: &Task<'_>) -> Result<Option<String>> {
    if task.step.needs_premise {
        membership::check_premise(task).await?;
    }
    let silent = |()| None;
    match &task.step.action {
        Action::Backup => backup::on_host(task).await.map(Some),
        Action::Remember(notes) => service::remember(task, notes).await.map(silent),
        Action::Forget(notes) => service::forget(task, notes).await.map(silent),
        Action::Edit { edits, .. } => service::edit(task, edits).await.map(silent),
        Action::Issue(issue) => certificates::issue(task, issue).await.map(silent),
        Action::HandOver { heirs } => membership::hand_over(task, heirs).await,
        Action::Stop { dependents } => service::stop(task, dependents).await.map(silent),
        Action::Remove { id } => membership::remove(task, |member| member.id == *id).await.map(|_| None),
        Action::Withdraw { urls } => membership::remove(task, |member| member.peer_urls == *urls).await,
        Action::SetAside(expected) => data::set_aside(task, expected).await,
        Action::Chown { .. } => data::chown(task).await.map(silent),
        Action::Add { urls, as_learner } => membership::add(task, urls, *as_learner).await.map(Some),
        Action::Update { id, urls } => membership::update(task, *id, urls).await.map(silent),
        Action::Render { edits, .. } => service::render(task, edits).await.map(silent),
        Action::Start { with_ticket, contact } => service::start(task, *with_ticket, contact).await.map(silent),
        Action::Task(step) => cue::by_task(task, step).await.map(silent),
        Action::Verify { cluster, promote } => verify::member(task, *cluster, *promote).await.map(silent),
        Action::VerifyGateway => verify::gateway(task).await.map(silent),
        Action::Finish { dependents } => service::finish(task, dependents).await.map(silent),
        Action::Disable => task.change(&task.service()?.disable_script()).await.map(|_| None),
        Action::Rebuild(rebuild) => rebuild::stage(task, rebuild).await.map(silent),
        Action::Swap => data::swap(task).await,
        Action::SyncDiscovery { url } => discovery::sync(task, url).await.map(Some),
        Action::Disarm(alarm) => upkeep::disarm(task, alarm).await.map(silent),
        Action::Compact { revision } => upkeep::compact(task, *revision).await.map(silent),
        Action::Defragment { quota } => upkeep::defragment(task, *quota).await.map(Some),
        Action::Save { file } => backup::to_file(task, file).await.map(Some),
        Action::Restore(restore) => restore::restore(task, restore).await.map(silent),
        Action::ReplayV2 { file } => backup::replay_v2(task, file).await.map(silent),
        Action::Upload { programs, version } => programs::upload(task, programs, *version).await.map(silent),
        Action::Switch { programs, version, from } => {
            programs::switch(task, programs, *version, *from).await.map(silent)
        }
        Action::AwaitVersion(version) => verify::cluster_version(task, *version).await.map(silent),
    }
}
