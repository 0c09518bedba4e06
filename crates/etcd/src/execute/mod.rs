//! Performs one step at a time on real hosts. The pipeline decides the order of steps, and what follows a failure.

mod backup;
mod certificates;
mod compare;
mod context;
mod data;
mod discovery;
mod external_step;
mod lock;
mod maintenance;
mod membership;
mod one_off;
mod programs;
mod reboot;
mod rebuild;
mod restore;
mod save;
mod service;
mod statefulset;
mod timer;
mod upload;
mod verify;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::sync::Mutex;

pub use external_step::ExternalStep;
pub use lock::Lock;

use quorate_base::error::{Error, Result};
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::Observation;
use quorate_planner::pipeline::{Reporter, Steps};
use quorate_planner::plan::{Action, Plan, Step};
use quorate_planner::service::FileEdit;

use crate::api::Client;
use crate::history::Author;
use crate::hosts::ClusterHosts;
use crate::tls::ca_folder;
use context::StepContext;

/// The shell functions `stage` and `commit`, for the scripts that write files.
const STAGING: &str = include_str!("staging.sh");

/// A step counts as stuck if it neither ends nor transfers data for this long plus five times the start time-out.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// What is needed to perform a plan's steps: the connections, the observation and the lock.
pub struct Executor<'a> {
    pub remotes: &'a ClusterHosts,
    pub observation: &'a Observation,
    /// `None` for a plan that changes no host.
    pub lock: Option<&'a Lock>,
    pub author: &'a Author,
    pub reporter: &'a dyn Reporter,
    pub external_step: Option<&'a ExternalStep>,
    /// How long a member that was started may take to answer.
    pub start_timeout: Duration,
}

/// One execution of one plan.
pub struct Run<'a> {
    executor: Executor<'a>,
    plan: &'a Plan,
    clients: Mutex<BTreeMap<String, (Endpoints, Client)>>,
    /// By host, the certificates and CA files that a rollback would put back.
    replaced_files: Mutex<BTreeMap<String, Vec<FileEdit>>>,
    lost_lock: AtomicBool,
    /// When this run last began to start a member.
    last_start: Mutex<Option<Instant>>,
    /// Counts the pieces of data moved, which show that a long step is not stuck.
    transfers: AtomicU64,
}

impl<'a> Run<'a> {
    pub fn new(executor: Executor<'a>, plan: &'a Plan) -> Self {
        Self {
            executor,
            plan,
            clients: Mutex::default(),
            replaced_files: Mutex::default(),
            lost_lock: AtomicBool::new(false),
            last_start: Mutex::default(),
            transfers: AtomicU64::new(0),
        }
    }
}

impl Steps for Run<'_> {
    fn check<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { check(&StepContext { run: self, step, number }).await })
    }

    fn perform<'a>(&'a self, step: &'a Step, number: usize) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let context = StepContext { run: self, step, number };
            context
                .logged(async {
                    tokio::select! { ended = perform(&context) => ended, error = watch_for_stuck_step(&context) => Err(error) }
                })
                .await
        })
    }

    fn has_lost_lock(&self) -> bool {
        self.lost_lock.load(Ordering::Relaxed) || self.executor.lock.is_some_and(Lock::has_lost_lease)
    }
}

async fn check(context: &StepContext<'_>) -> Result<()> {
    if context.step.needs_precondition {
        membership::check_precondition(context).await?;
    }
    match &context.step.action {
        Action::MoveDataAside(expected) => data::check_unchanged(context, expected).await,
        Action::Swap => data::check_stopped(context, &context.step.host).await,
        Action::Start { with_ticket, .. } => service::check_data(context, *with_ticket).await,
        Action::Resume { .. } => service::check_data(context, false).await,
        Action::Reboot { .. } => reboot::check_is_remote(context),
        _ => Ok(()),
    }
}

/// Returns when the step seems stuck, as on a disk that hangs.
async fn watch_for_stuck_step(context: &StepContext<'_>) -> Error {
    if matches!(
        context.step.action,
        Action::RestartByTask(..)
            | Action::Compact { .. }
            | Action::Defragment { .. }
            | Action::Reboot { .. }
            | Action::Run(_)
    ) {
        // These have time-outs of their own, or take as long as the operator's command does.
        return std::future::pending().await;
    }
    let limit = STUCK_AFTER + 5 * verify::start_timeout(context);
    loop {
        let transfers = context.run.transfers.load(Ordering::Relaxed);
        tokio::time::sleep(limit).await;
        if transfers == context.run.transfers.load(Ordering::Relaxed) {
            return Error::failed(format!("the step made no progress for {} s", limit.as_secs()))
                .hint("check the host for a disk that hangs");
        }
    }
}

async fn perform(context: &StepContext<'_>) -> Result<Option<String>> {
    let silent = |()| None;
    match &context.step.action {
        Action::Backup(occasion) => backup::on_host(context, *occasion).await.map(Some),
        Action::WriteNotes(notes) => service::write_notes(context, notes).await.map(silent),
        Action::DropNotes(notes) => service::drop_notes(context, notes).await.map(silent),
        Action::Edit { edits, .. } => service::edit(context, edits).await.map(silent),
        Action::IssueCertificate(issue) => certificates::issue(context, issue).await.map(silent),
        Action::MoveLeader { transferees } => membership::move_leader(context, transferees).await,
        Action::Stop { dependents, leaves_note, .. } => {
            service::stop(context, dependents, *leaves_note).await.map(silent)
        }
        Action::Resume { dependents } => service::resume(context, dependents).await.map(silent),
        Action::Remove { id } => membership::remove(context, |member| member.id == *id).await.map(|_| None),
        Action::MemberRemoveByUrl { urls } => membership::remove(context, |member| member.peer_urls == *urls).await,
        Action::MoveDataAside(_) => data::set_aside(context).await,
        Action::Chown { .. } => data::chown(context).await.map(silent),
        Action::Add { urls, as_learner } => membership::add(context, urls, *as_learner).await.map(Some),
        Action::Update { id, urls } => membership::update(context, *id, urls).await.map(silent),
        Action::Render { edits, .. } => service::render(context, edits).await.map(silent),
        Action::Start { with_ticket, endpoints } => service::start(context, *with_ticket, endpoints).await.map(silent),
        Action::RestartByTask(step) => external_step::by_task(context, step).await.map(silent),
        Action::Verify { cluster, promote } => verify::member(context, *cluster, *promote).await,
        Action::CatchUp => verify::has_the_log(context).await.map(silent),
        Action::VerifyGateway => verify::gateway(context).await.map(silent),
        Action::Finish { dependents } => service::finish(context, dependents).await.map(silent),
        Action::Disable => context.change(&context.service()?.disable_script()).await.map(|_| None),
        Action::CreateClaims(_) => statefulset::create_claims(context).await.map(silent),
        Action::Scale { replicas } => statefulset::scale(context, *replicas).await.map(silent),
        Action::Rebuild(rebuild) => rebuild::stage(context, rebuild).await.map(silent),
        Action::Swap => data::swap(context).await,
        Action::SyncDiscovery { url } => discovery::sync(context, url).await.map(Some),
        Action::Disarm(alarm) => maintenance::disarm(context, alarm).await.map(silent),
        Action::Compact { revision } => maintenance::compact(context, *revision).await.map(silent),
        Action::Defragment { quota } => maintenance::defragment(context, *quota).await.map(Some),
        Action::Save(destination) => save::save(context, destination).await.map(Some),
        Action::Restore(restore) => restore::restore(context, restore).await.map(silent),
        Action::ReplayV2(saved) => backup::replay_v2(context, &saved.export).await.map(silent),
        Action::Upload { programs, version } => programs::upload(context, programs, *version).await.map(silent),
        Action::Switch { programs, version, from } => {
            programs::switch(context, programs, *version, &from.to_string()).await.map(silent)
        }
        Action::Pull { image, version } => programs::pull(context, image, *version).await.map(silent),
        Action::AwaitVersion(version) => verify::cluster_version(context, *version).await.map(silent),
        Action::EnableDowngrade(version) => maintenance::enable_downgrade(context, *version).await.map(silent),
        Action::Install { source, version, user } => {
            programs::install(context, source, *version, user).await.map(silent)
        }
        Action::PrepareCa { folder, old_cas, .. } => ca_folder::prepare(folder, old_cas).map(silent),
        Action::Renew(renewal) => certificates::renew(context, renewal).await.map(silent),
        Action::TrustCa { path, folder } => certificates::trust(context, path, folder).await.map(silent),
        Action::DropOldCa { path, key, folder } => {
            certificates::drop_old_ca(context, path, key.as_ref(), folder).await.map(silent)
        }
        Action::RestoreFiles => certificates::restore_files(context).await.map(silent),
        Action::Run(command) => reboot::run(context, command).await.map(silent),
        Action::Reboot { timeout } => reboot::reboot(context, *timeout).await.map(silent),
        Action::TakeLeadership => membership::take_leadership(context).await.map(silent),
        Action::InstallTimer(timer) => timer::install(context, timer).await,
        Action::RemoveTimer => timer::remove(context).await.map(silent),
        Action::Delete { file, .. } => maintenance::delete(context, &file.path).await.map(silent),
    }
}
