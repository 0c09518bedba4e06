//! Carries out one step at a time on real hosts. The order of steps, and what follows a failure, are the pipeline's.

mod backup;
mod certificates;
mod compare;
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
mod upload;
mod verify;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::sync::Mutex;

pub use cue::Cue;
pub use lock::Lock;

use quorate_base::error::{Error, Result};
use quorate_planner::endpoints::Contact;
use quorate_planner::observation::Observation;
use quorate_planner::pipeline::{Steps, Watcher};
use quorate_planner::plan::{Action, Step};

use crate::api::Client;
use crate::journal::Author;
use crate::site::Sites;
use task::Task;

/// With five times the start time-out, the longest that a step may go without ending or moving data.
const STALL: Duration = Duration::from_secs(300);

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

/// One execution of one plan.
pub struct Run<'a> {
    executor: Executor<'a>,
    title: &'a str,
    clients: Mutex<BTreeMap<String, (Contact, Client)>>,
    lost_lock: AtomicBool,
    /// When this run last began to start a member.
    last_start: Mutex<Option<Instant>>,
    /// Counts the pieces of data moved, which show that a long step is not stuck.
    transfers: AtomicU64,
}

impl<'a> Run<'a> {
    pub fn new(executor: Executor<'a>, title: &'a str) -> Self {
        Self {
            executor,
            title,
            clients: Mutex::default(),
            lost_lock: AtomicBool::new(false),
            last_start: Mutex::default(),
            transfers: AtomicU64::new(0),
        }
    }
}

impl Steps for Run<'_> {
    fn check<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { check(&Task { run: self, step, number }).await })
    }

    fn perform<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let task = Task { run: self, step, number };
            task.logged(async {
                tokio::select! { ended = perform(&task) => ended, error = stall(&task) => Err(error) }
            })
            .await
        })
    }

    fn has_lost_lock(&self) -> bool {
        self.lost_lock.load(Ordering::Relaxed)
    }
}

async fn check(task: &Task<'_>) -> Result<()> {
    if task.step.needs_premise {
        membership::check_premise(task).await?;
    }
    match &task.step.action {
        Action::SetAside(expected) => data::check_unchanged(task, expected).await,
        Action::Swap => data::check_stopped(task, &task.step.host).await,
        Action::Start { with_ticket, .. } => service::check_data(task, *with_ticket).await,
        Action::Resume { .. } => service::check_data(task, false).await,
        _ => Ok(()),
    }
}

/// Returns when the step seems stuck, as on a disk that hangs.
async fn stall(task: &Task<'_>) -> Error {
    if matches!(task.step.action, Action::Task(..) | Action::Compact { .. } | Action::Defragment { .. }) {
        // These have time-outs of their own.
        return std::future::pending().await;
    }
    let limit = STALL + 5 * verify::patience(task);
    loop {
        let transfers = task.run.transfers.load(Ordering::Relaxed);
        tokio::time::sleep(limit).await;
        if transfers == task.run.transfers.load(Ordering::Relaxed) {
            return Error::failed(format!("the step made no progress for {} s", limit.as_secs()))
                .hint("look there for a disk that hangs");
        }
    }
}

async fn perform(task: &Task<'_>) -> Result<Option<String>> {
    let silent = |()| None;
    match &task.step.action {
        Action::Backup => backup::on_host(task).await.map(Some),
        Action::Remember(notes) => service::remember(task, notes).await.map(silent),
        Action::Forget(notes) => service::forget(task, notes).await.map(silent),
        Action::Edit { edits, .. } => service::edit(task, edits).await.map(silent),
        Action::Issue(issue) => certificates::issue(task, issue).await.map(silent),
        Action::HandOver { heirs } => membership::hand_over(task, heirs).await,
        Action::Stop { dependents, leaves_note, .. } => service::stop(task, dependents, *leaves_note).await.map(silent),
        Action::Resume { dependents } => service::resume(task, dependents).await.map(silent),
        Action::Remove { id } => membership::remove(task, |member| member.id == *id).await.map(|_| None),
        Action::Withdraw { urls } => membership::remove(task, |member| member.peer_urls == *urls).await,
        Action::SetAside(_) => data::set_aside(task).await,
        Action::Chown { .. } => data::chown(task).await.map(silent),
        Action::Add { urls, as_learner } => membership::add(task, urls, *as_learner).await.map(Some),
        Action::Update { id, urls } => membership::update(task, *id, urls).await.map(silent),
        Action::Render { edits, .. } => service::render(task, edits).await.map(silent),
        Action::Start { with_ticket, contact } => service::start(task, *with_ticket, contact).await.map(silent),
        Action::Task(step) => cue::by_task(task, step).await.map(silent),
        Action::Verify { cluster, promote } => verify::member(task, *cluster, *promote).await,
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
        Action::ReplayV2(saved) => backup::replay_v2(task, &saved.export).await.map(silent),
        Action::Upload { programs, version } => programs::upload(task, programs, *version).await.map(silent),
        Action::Switch { programs, version, from } => {
            programs::switch(task, programs, *version, *from).await.map(silent)
        }
        Action::AwaitVersion(version) => verify::cluster_version(task, *version).await.map(silent),
    }
}
