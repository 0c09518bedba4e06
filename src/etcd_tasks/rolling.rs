//! Takes members out of service in turn, and waits for each one that comes back to be healthy.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_etcd::change::{ChangeResult, Request, WAIT_LIMIT, run_change};
use quorate_etcd::execute::ExternalStep;
use quorate_etcd::hosts::ClusterHosts;
use quorate_fleet::Keywords;
use quorate_modules::ModuleResult;
use quorate_planner::diagnose::restart_safety::RestartOrder;
use quorate_planner::plan::{Intent, PlanOptions, Refusal, TaskChange, TaskKind};
use quorate_planner::service::RunState;
use quorate_playbook::TaskError;
use quorate_playbook::event::Event;
use quorate_playbook::hook::ModuleFuture;
use tokio::sync::MutexGuard;

use super::absences::{Absence, MemberKey};
use super::call::EtcdServiceCall;
use super::probe::{HostProbe, REBOOT_LIMIT, Shutdown};
use super::state::Changes;
use super::survey::{Survey, hosts_of_unit};
use super::variables::ROLLS;

/// How long a host has to show that it is going down, once a command that may have told it to has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// What happened while the task ran under the lock.
struct Ran {
    outcome: Result<ModuleResult, TaskError>,
    /// etcd's process just before.
    process: Option<RunState>,
    shutdown: Option<Shutdown>,
}

impl EtcdServiceCall<'_> {
    /// Runs the module when it is this member's turn, if the cluster can then spare the member.
    pub async fn roll(
        &self,
        survey: &Survey,
        rank: RestartOrder,
        mut module: ModuleFuture<'_>,
    ) -> Result<ModuleResult, TaskError> {
        if self.kind == TaskKind::Restart && self.task.is_detached {
            return Err(self.not_done(Error::input("a task with `poll: 0` cannot be waited for")).into());
        }
        self.announce();
        let _slot = self.task.release_fork_while(self.shared.queue.wait_as(rank)).await;
        loop {
            let mut changes = self.wait_for_turn(rank).await;
            let remotes = hosts_of_unit(self.task, &self.member.unit).await?;
            let work = self.run_and_follow(survey, &remotes, &mut module);
            let (result, ran) = self.change(&remotes, self.kind, !changes.has_backup, work).await;
            if let Some(ran) = ran {
                changes.has_backup = true;
                return self.conclude(result, ran).await;
            }
            if !self.may_be_spared_later(&result) || rank == RestartOrder::Down {
                return Err(self.refusal(result).into());
            }
        }
    }

    /// The start itself is not under the lock, since it may not end until another member has started too.
    pub async fn start_and_await(&self, module: ModuleFuture<'_>) -> Result<ModuleResult, TaskError> {
        self.record(Absence::Starting);
        let outcome = module.await;
        let _one_at_a_time = self.shared.run.changes.lock().await;
        self.settle(outcome, self.await_health().await)
    }

    fn announce(&self) {
        if self.shared.has_announced.swap(true, Ordering::Relaxed) {
            return;
        }
        let (effect, rule) = match self.kind {
            TaskKind::Start | TaskKind::Restart => ("restarts etcd", "each healthy before the next"),
            TaskKind::Reboot => ("reboots etcd's hosts", "each healthy before the next"),
            TaskKind::Stop | TaskKind::PowerOff => ("stops etcd", "for as long as the rest have a quorum"),
        };
        self.task.notifier.notify(Event::Note(&format!(
            "This {effect}, so members take turns, {rule}. `{ROLLS}: false` turns that off."
        )));
    }

    /// Returns when no other member is about to come back. A member that is down costs nothing, and need not wait.
    async fn wait_for_turn(&self, rank: RestartOrder) -> MutexGuard<'_, Changes> {
        let (run, host) = (&self.shared.run, self.task.host);
        loop {
            let changes = run.changes.lock().await;
            if rank == RestartOrder::Down || !run.absences.must_wait(host, &self.member) {
                return changes;
            }
            drop(changes);
            self.task.release_fork_while(run.absences.wait(host, &self.member)).await;
        }
    }

    /// Locks the hosts, observes them, and runs `work` at the task's step if the plan is not refused.
    async fn change<T>(
        &self,
        remotes: &ClusterHosts,
        kind: TaskKind,
        backs_up: bool,
        work: impl Future<Output = T>,
    ) -> (ChangeResult, Option<T>) {
        let (MemberKey { unit, host }, run) = (&self.member, &self.shared.run);
        let change = TaskChange { host: host.clone(), kind, backs_up, stopped: run.absences.stopped(unit) };
        let plan_options =
            PlanOptions { from: Some(host.clone()), tried: run.absences.not_back(unit), ..PlanOptions::default() };
        let external_step = Arc::new(ExternalStep::default());
        let request = Request {
            external_step: Some(external_step.clone()),
            ..Request::unattended(Intent::ByTask(change), plan_options)
        };
        external_step.run_with_task(run_change(remotes, &request, &*run.reporter), work).await
    }

    /// Follows a host that is going down while the lock is held, so that nobody counts on it meanwhile.
    async fn run_and_follow(&self, survey: &Survey, remotes: &ClusterHosts, module: &mut ModuleFuture<'_>) -> Ran {
        let (unit, process) = (&self.member.unit, self.process(survey, remotes).await);
        if !matches!(self.kind, TaskKind::Reboot | TaskKind::PowerOff) {
            return Ran { outcome: module.await, process, shutdown: None };
        }
        let before = match HostProbe::take(self.connection, unit).await {
            Ok(before) => before,
            Err(error) => return Ran { outcome: Err(error), process, shutdown: Some(Shutdown::NotBegun) },
        };
        let outcome = module.await;
        let grace = match &outcome {
            Ok(outcome) if !outcome.changed => Duration::ZERO,
            _ if self.is_deferred => REBOOT_LIMIT,
            _ => SHUTDOWN_GRACE,
        };
        self.task.notifier.notify(Event::Note(&format!("Waiting for {} to {}", self.member.host, self.kind.name())));
        let shutdown = before.follow_shutdown(self.connection, unit, self.kind == TaskKind::Reboot, grace).await;
        if matches!(shutdown, Shutdown::Down | Shutdown::Rebooted) {
            self.drop_inventory_login();
        }
        Ran { outcome, process, shutdown: Some(shutdown) }
    }

    async fn process(&self, survey: &Survey, remotes: &ClusterHosts) -> Option<RunState> {
        let (_, facts) = survey.inspected().find(|(seen, _)| seen.name == self.member.host)?;
        let asked = remotes.get(&self.member.host)?.run(&facts.service.state_script()).await;
        Some(asked.map_or(facts.service.state, |printed| RunState::parse(&printed)))
    }

    /// The cluster is reached as the inventory says, which may be by another login than the task's.
    fn drop_inventory_login(&self) {
        let (fleet, host) = (self.task.fleet, &self.member.host);
        if let Ok(route) = fleet.route(host, &Keywords::default(), &|name| fleet.variable(host, name)) {
            fleet.disconnect(&route);
        }
    }

    /// Records what the task did to the member, and waits for one that is coming back.
    async fn conclude(
        &self,
        result: ChangeResult,
        Ran { outcome, process, shutdown }: Ran,
    ) -> Result<ModuleResult, TaskError> {
        let may_come = self.is_deferred && outcome.as_ref().is_ok_and(|outcome| outcome.changed);
        let had_quorum = result.plans.first().is_some_and(|plan| plan.before.has_quorum());
        let (host, unit) = (&self.member.host, &self.member.unit);
        let absence = match (self.kind, shutdown) {
            (TaskKind::Start | TaskKind::Restart, _) => return self.settle(outcome, result.error.map_or(Ok(()), Err)),
            // No member is healthy without a quorum, and this run is not what took it away.
            _ if !had_quorum => return outcome,
            (_, None) => Absence::Stopped(process.filter(|_| may_come || result.error.is_some())),
            (_, Some(Shutdown::NotBegun)) if !may_come => return outcome,
            (_, Some(Shutdown::NotBegun | Shutdown::Pending)) => {
                self.task.notifier.warn(&format!("{host} has not gone down yet, so its etcd member counts as stopped"));
                Absence::Stopped(process)
            }
            (TaskKind::Reboot, Some(Shutdown::Down)) => {
                let silence = Error::failed(format!("{host} did not answer within {} s", REBOOT_LIMIT.as_secs()));
                return self.settle(outcome, Err(silence));
            }
            (_, Some(Shutdown::Down)) => Absence::Stopped(process),
            (_, Some(Shutdown::Rebooted)) if HostProbe::stays_stopped(self.connection, unit, WAIT_LIMIT).await => {
                self.task
                    .notifier
                    .warn(&format!("{host} does not start etcd at boot; no other member goes until it is started"));
                Absence::NotEnabled
            }
            (_, Some(Shutdown::Rebooted)) => return self.settle(outcome, self.await_health().await),
        };
        self.record(absence);
        outcome
    }

    async fn await_health(&self) -> Result<()> {
        let remotes = hosts_of_unit(self.task, &self.member.unit).await?;
        self.change(&remotes, TaskKind::Start, false, async {}).await.0.error.map_or(Ok(()), Err)
    }

    /// Records whether the member is back, and fails the task if it is not.
    fn settle(&self, outcome: Result<ModuleResult, TaskError>, health: Result<()>) -> Result<ModuleResult, TaskError> {
        let Err(error) = health else {
            self.shared.run.absences.forget(&self.member);
            return outcome;
        };
        self.record(Absence::Failed);
        let message = format!("etcd did not come back, so no other member is taken down: {error}");
        match outcome {
            Err(TaskError::Failed(own)) => Ok(ModuleResult::failure(format!("{own}\n{message}"))),
            Err(TaskError::Unreachable(own)) => Err(TaskError::Unreachable(Error::failed(format!("{own}\n{message}")))),
            Ok(outcome) => Ok(outcome.fail(message)),
        }
    }

    fn record(&self, absence: Absence) {
        self.shared.run.absences.record(&self.member, absence, self.task.host);
    }

    /// Whether the refusal was for members that are down, and a host of this run may yet start one of them.
    fn may_be_spared_later(&self, result: &ChangeResult) -> bool {
        let Some(Refusal::WouldLoseQuorum { down, .. }) = &result.refusal else { return false };
        let absences = &self.shared.run.absences;
        for host in down {
            absences.record_found_down(MemberKey { unit: self.member.unit.clone(), host: host.clone() });
        }
        absences.must_wait(self.task.host, &self.member)
    }

    fn refusal(&self, result: ChangeResult) -> Error {
        let error = result.error.unwrap_or_else(|| Error::failed("no step was planned"));
        let stopped = self.shared.run.absences.stopped(&self.member.unit);
        self.not_done(match &result.refusal {
            Some(Refusal::WouldLoseQuorum { down, .. }) if down.iter().any(|host| stopped.contains_key(host)) => {
                error.hint("start each member again before the next is stopped, as a play with `serial: 1` does")
            }
            _ => error,
        })
    }
}
