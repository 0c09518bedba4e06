//! One task's turn on a set of hosts: their jobs are made, dispatched, and their results entered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::etcd::EtcdTaskState;
use super::hosts::{Host, HostState, VarLayer};
use super::job::{HostResult, Job};
use super::play::{Batch, Strategy};
use super::steps::{HostSets, Position};
use super::variables::TaskVariables;
use crate::error::Result;
use crate::inventory::Value;
use crate::playbook::event::{Event, Status, TaskInfo};
use crate::playbook::model::{Action, Keyword, Task};
use crate::playbook::{lock, values};
use crate::template::Scope;

pub struct TaskRun<'a> {
    pub batch: &'a Batch<'a>,
    pub task: &'a Task,
    pub info: TaskInfo,
    pub variables: TaskVariables<'a>,
    pub at: Position,
    pub etcd: EtcdTaskState<'a>,
    throttle: Option<Arc<Semaphore>>,
}

/// The keywords that hold for a whole turn, as the first host's variables have them.
#[derive(Default)]
struct Shared {
    run_once: bool,
    any_errors_fatal: bool,
    throttle: i64,
}

impl Batch<'_> {
    pub(super) async fn turn(&self, task: &Task, hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let variables = self.task_variables(task);
        let first = self.scope(&variables, hosts.first()).unwrap_or_default();
        let info = self.info(task, &first, at);
        if !self.operator_agrees(&info)? {
            return Ok(HostSets::alive(hosts));
        }
        let shared = self.shared(task, &first).map_err(|error| task.place.locate(error))?;
        drop(first);
        let throttle = self.throttle(task, shared.throttle);
        let turn =
            TaskRun { batch: self, task, info, variables, at, etcd: EtcdTaskState::new(&self.runner.etcd), throttle };
        self.runner.callback.notify(Event::TaskStarted(&turn.info));
        if task.is("meta") {
            return turn.meta(hosts).await;
        }

        let acts_once = shared.run_once || task.is("pause") || task.is("add_host");
        let jobs = hosts.iter().take(if acts_once { 1 } else { hosts.len() }).map(|host| turn.job(host)).collect();
        let finished = turn.dispatch(jobs).await;

        let mut sets = HostSets::default();
        for job in &finished {
            turn.record_result(job, if shared.run_once { &hosts } else { std::slice::from_ref(&job.host) })?;
            match (job.result.status, job.result.ignored) {
                (Status::Failed, false) => sets.failed.push(job.host.clone()),
                (Status::Unreachable, false) => {}
                _ => sets.alive.push(job.host.clone()),
            }
        }
        let some_fell = sets.alive.len() < finished.len();
        sets.alive.extend(hosts.iter().skip(finished.len()).cloned());
        if some_fell && (shared.any_errors_fatal || shared.run_once) {
            self.fail_the_rest(&mut sets, at);
        }
        if some_fell && self.too_many_failed() {
            self.abort(&mut sets);
        }
        match task.action {
            Action::IncludeTasks(_) | Action::IncludeRole(_) => turn.run_included(finished, sets).await,
            _ => Ok(sets),
        }
    }

    fn info(&self, task: &Task, scope: &Scope, at: Position) -> TaskInfo {
        let templar = &self.runner.loader.templar;
        let name = task.name.as_ref().map(|name| templar.string(name, scope).unwrap_or_else(|_| name.clone()));
        let title = match (&task.action, &name, task.arguments.named.get("name")) {
            (Action::IncludeRole(_), None, Some(role)) => {
                format!("{} : {}", task.action_name, templar.value(role, scope).unwrap_or_else(|_| role.clone()))
            }
            (Action::IncludeRole(_), Some(name), _) => name.clone(),
            _ => task.title(name.as_deref()),
        };
        TaskInfo {
            serial_number: self.runner.turns.fetch_add(1, Relaxed),
            title,
            action: match &task.action {
                Action::Module(Ok(module)) if task.action_name != "gather_facts" => module.name.to_owned(),
                _ => task.action_name.clone(),
            },
            place: task.place.clone(),
            is_handler: at.in_handler,
            in_lockstep: self.options.strategy == Strategy::Linear,
        }
    }

    /// `--step`.
    fn operator_agrees(&self, info: &TaskInfo) -> Result<bool> {
        if !self.runner.is_stepping.load(Relaxed) {
            return Ok(true);
        }
        let question = format!("Perform task: {} (N)o/(y)es/(c)ontinue: ", info.title);
        let answer = self.runner.callback.prompt(&question, true)?.unwrap_or_default().to_lowercase();
        let continues = matches!(answer.trim(), "c" | "continue");
        self.runner.is_stepping.store(!continues, Relaxed);
        Ok(continues || matches!(answer.trim(), "y" | "yes"))
    }

    fn shared(&self, task: &Task, scope: &Scope) -> Result<Shared> {
        let flag = |setting| self.keyword(task, setting, scope, values::boolean);
        let shared = Shared {
            run_once: flag(Keyword::RunOnce)?.unwrap_or(false),
            any_errors_fatal: flag(Keyword::AnyErrorsFatal)?.unwrap_or(self.runner.defaults.any_errors_fatal),
            throttle: self.keyword(task, Keyword::Throttle, scope, values::integer)?.unwrap_or(0),
        };
        let needs_lockstep = shared.run_once || shared.any_errors_fatal || self.options.max_fail_percentage.is_some();
        if needs_lockstep && self.options.strategy != Strategy::Linear {
            self.runner.warn("run_once, any_errors_fatal and max_fail_percentage need the linear strategy");
        }
        Ok(shared)
    }

    /// The innermost value of a keyword that does not come to `omit`.
    pub(super) fn keyword<T>(
        &self,
        task: &Task,
        wanted: Keyword,
        scope: &Scope,
        read: impl Fn(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let given = task.context.keywords.iter().rev().filter(|(setting, _)| *setting == wanted);
        given.map(|(_, value)| self.runner.resolve(Some(value), scope, &read)).find_map(Result::transpose).transpose()
    }

    /// Shared between turns, since under the free strategy each host has its own.
    fn throttle(&self, task: &Task, limit: i64) -> Option<Arc<Semaphore>> {
        let limit = usize::try_from(limit).ok().filter(|limit| (1..self.hosts.len()).contains(limit))?;
        let mut state = lock(&self.state);
        let entry = state.throttles.entry(format!("{} {limit}", task.place));
        Some(entry.or_insert_with(|| Arc::new(Semaphore::new(limit))).clone())
    }

    pub(super) fn set_state(&self, host: &Host, state: HostState) {
        self.runner.hosts.record(host, |record| record.state = state);
        lock(&self.state).magic = None;
    }

    /// `any_errors_fatal`: one host's failure is every host's.
    fn fail_the_rest(&self, sets: &mut HostSets, at: Position) {
        if self.options.strategy != Strategy::Linear {
            return;
        }
        let rest = std::mem::take(&mut sets.alive);
        sets.failed = self.in_order(rest, std::mem::take(&mut sets.failed));
        if !at.is_rescuable {
            self.abort(sets);
        }
    }

    fn too_many_failed(&self) -> bool {
        let failed = self.hosts.iter().filter(|host| self.runner.hosts.state(host) == HostState::Failed).count();
        let percentage = 100.0 * failed.saturating_sub(self.failed_before) as f64 / self.hosts.len() as f64;
        self.options.strategy == Strategy::Linear
            && self.options.max_fail_percentage.is_some_and(|most| percentage > most)
    }

    /// Fails the whole batch. The hosts of this turn still run their `always` sections; the others run nothing more.
    fn abort(&self, sets: &mut HostSets) {
        sets.failed = self.in_order(std::mem::take(&mut sets.alive), std::mem::take(&mut sets.failed));
        for host in self.hosts.iter().filter(|host| self.runner.hosts.state(host) == HostState::Ok) {
            self.set_state(host, HostState::Failed);
            if !sets.failed.contains(host) {
                lock(&self.state).ended.insert(host.clone());
            }
        }
        if !std::mem::replace(&mut lock(&self.state).is_aborted, true) {
            self.runner.callback.notify(Event::NoHostsLeft);
        }
    }
}

impl TaskRun<'_> {
    async fn dispatch(&self, jobs: Vec<Job>) -> Vec<HostResult> {
        self.etcd.queue.expect(jobs.len());
        join_all(jobs.into_iter().map(|job| self.perform_in_fork(job))).await
    }

    async fn perform_in_fork(&self, job: Job) -> HostResult {
        self.take_fork().await;
        let finished = self.perform(job).await;
        self.give_fork_back();
        self.etcd.queue.job_ended();
        finished
    }

    /// Lets other jobs have this one's fork while it waits for them.
    pub(super) async fn release_fork_while<T>(&self, waiting: impl Future<Output = T>) -> T {
        self.give_fork_back();
        let awaited = waiting.await;
        self.take_fork().await;
        awaited
    }

    fn limits(&self) -> impl Iterator<Item = &Semaphore> {
        self.throttle.as_deref().into_iter().chain([&self.batch.runner.forks])
    }

    async fn take_fork(&self) {
        for limit in self.limits() {
            limit.acquire().await.into_iter().for_each(SemaphorePermit::forget);
        }
    }

    fn give_fork_back(&self) {
        self.limits().for_each(|limit| limit.add_permits(1));
    }

    /// Enters a job's result in the run's books. What a `run_once` task learns goes to all the hosts it stood for.
    pub(super) fn record_result(&self, job: &HostResult, learners: &[Host]) -> Result<()> {
        let (batch, hosts, result) = (self.batch, &self.batch.runner.hosts, &job.result);
        let succeeded = matches!(result.status, Status::Ok | Status::Changed);
        for update in job.updates.iter().filter(|_| succeeded) {
            let learners = update.host.as_ref().map_or(learners, std::slice::from_ref);
            learners.iter().for_each(|host| hosts.store(host, update.layer, &update.vars));
        }
        if let Some(name) = &self.task.register {
            let registered = values::vars([(name, values::from_vars(&result.values))]);
            learners.iter().for_each(|host| hosts.store(host, VarLayer::Assigned, &registered));
        }
        let is_include = !job.includes.is_empty();
        hosts.record(&job.host, |record| {
            let stats = &mut record.stats;
            match result.status {
                Status::Skipped => stats.skipped += 1,
                Status::Failed if !result.ignored && self.at.is_rescuable => stats.rescued += 1,
                Status::Failed if !result.ignored => stats.failures += 1,
                Status::Unreachable if !result.ignored => stats.unreachable += 1,
                _ if is_include && succeeded => {}
                _ => {
                    stats.ok += 1;
                    stats.changed += usize::from(result.flag("changed"));
                    stats.ignored += usize::from(result.ignored);
                }
            }
            record.has_gathered |= succeeded && self.task.is("setup");
        });
        match (result.status, result.ignored) {
            (Status::Unreachable, false) => batch.set_state(&job.host, HostState::Unreachable),
            (Status::Failed, false) if self.at.is_rescuable => {
                hosts.store(&job.host, VarLayer::Assigned, &self.failure(job))
            }
            (Status::Failed, false) => batch.set_state(&job.host, HostState::Failed),
            (Status::Changed, _) => {
                batch.notify(&job.host, &job.notifications).map_err(|e| self.task.place.locate(e))?
            }
            _ => {}
        }
        Ok(())
    }

    /// What a `rescue` section is told.
    fn failure(&self, job: &HostResult) -> crate::inventory::Vars {
        let task = values::vars([
            ("name", Value::from(self.task.name.as_deref().unwrap_or_default())),
            ("action", Value::from(&self.task.action_name)),
            ("args", values::from_vars(&self.task.arguments.named)),
            ("tags", self.task.context.tags.iter().collect()),
        ]);
        values::vars([
            ("ansible_failed_task", values::from_vars(&task)),
            ("ansible_failed_result", values::from_vars(&job.result.values)),
        ])
    }
}
