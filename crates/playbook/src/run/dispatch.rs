//! Starts a task on a set of hosts, and applies their results.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use quorate_base::error::Result;
use quorate_modules::values;
use quorate_template::Scope;

use super::batch::Batch;
use super::custom_stats;
use super::handlers::Notifications;
use super::look_ahead::LookAhead;
use super::play::{HostSets, Position};
use super::result::HostResult;
use super::run_task::run_task;
use super::start::StartPoint;
use super::store::Host;
use super::task::TaskRun;
use super::variables::TaskVariables;
use crate::event::{Event, Status, TaskInfo};
use crate::forks::Forks;
use crate::model::{Action, Keyword, Step, Task};

/// A task that has been announced, with the hosts that are to run it.
pub struct Dispatch {
    pub task: Arc<TaskRun>,
    pub hosts: Vec<Host>,
    keywords: SharedKeywords,
    /// How many of the hosts run it. That is only the first under `run_once`.
    runners: usize,
}

/// The keywords that hold for all the hosts, as the first host's variables have them.
struct SharedKeywords {
    run_once: bool,
    any_errors_fatal: bool,
    throttle: i64,
}

impl Dispatch {
    /// `None` if the operator declines the task under `--step`.
    pub fn begin(
        batch: &Batch,
        start: &StartPoint,
        task: &Arc<Task>,
        following: &[Step],
        hosts: &[Host],
        at: Position,
    ) -> Result<Option<Self>> {
        let (run, variables) = (&batch.play.run, batch.variables(task));
        let first = variables.scope(hosts.first()).unwrap_or_default();
        let info = info(&variables, &first, at);
        if !start.operator_agrees(&info.title, &*run.notifier.callback)? {
            return Ok(None);
        }
        let keywords = SharedKeywords::read(&variables, &first).map_err(|error| task.place.locate(error))?;
        let runners = if keywords.run_once || task.behaviour().runs_once { 1 } else { hosts.len() };
        run.notifier.notify(Event::TaskStarted(&info));
        let forks = Forks { run: run.forks.clone(), throttle: batch.throttle(task, keywords.throttle) };
        let hook = run.hook.task_started(runners).into();
        let look_ahead = LookAhead::new(batch, task, following);
        let task =
            Arc::new(TaskRun { run: run.clone(), task: task.clone(), variables, info, at, forks, hook, look_ahead });
        Ok(Some(Self { task, hosts: hosts.to_vec(), keywords, runners }))
    }

    /// No result is applied before every host has finished, so all of them see the same `hostvars`.
    pub async fn run(&self, batch: &Batch, notifications: &Notifications) -> Result<(Vec<HostResult>, HostSets)> {
        let (task, scope) = (&self.task, |host| self.task.variables.scope(Some(host)));
        let each = self.hosts.iter().take(self.runners).map(|host| self.in_fork(host, scope(host)));
        // These are polled on this thread, since a lookup or a prompt may block, and must not stall SSH's threads.
        let results = join_all(each).await;

        let mut sets = HostSets::default();
        for done in &results {
            let receivers = if self.keywords.run_once { &self.hosts } else { std::slice::from_ref(&done.host) };
            task.run.hosts.record_result(&task.task, done, receivers, task.at.is_rescuable);
            if task.task.behaviour().sets_stats && !done.result.no_log {
                custom_stats::record(&mut task.run.custom_stats.lock(), done);
            }
            match (done.result.status, done.result.ignored) {
                (Status::Failed, false) => sets.failed.push(done.host.clone()),
                (Status::Unreachable, false) => {}
                _ => sets.alive.push(done.host.clone()),
            }
            if done.result.status == Status::Changed {
                notifications
                    .notify(batch, &done.host, &done.notifications)
                    .map_err(|error| task.task.place.locate(error))?;
            }
        }
        task.run.save_facts();
        let some_failed = sets.alive.len() < results.len();
        sets.alive.extend(self.hosts.iter().skip(results.len()).cloned());
        if some_failed {
            batch.refresh_host_lists();
            batch.spread_failure(&mut sets, self.keywords.any_errors_fatal || self.keywords.run_once, task.at);
        }
        Ok((results, sets))
    }

    async fn in_fork(&self, host: &Host, vars: Result<Scope>) -> HostResult {
        self.task.forks.take().await;
        let done = match vars {
            Ok(vars) => run_task(self.task.clone(), host.clone(), vars).await,
            Err(error) => self.task.fail(host, &Scope::default(), &error),
        };
        self.task.forks.give_back();
        self.task.hook.host_finished();
        done
    }
}

impl SharedKeywords {
    fn read(variables: &TaskVariables, scope: &Scope) -> Result<Self> {
        let (play, flag) = (&variables.play, |keyword| variables.keyword(keyword, scope, values::boolean));
        let shared = Self {
            run_once: flag(Keyword::RunOnce)?.unwrap_or(false),
            any_errors_fatal: flag(Keyword::AnyErrorsFatal)?.unwrap_or(play.run.defaults.any_errors_fatal),
            throttle: variables.keyword(Keyword::Throttle, scope, values::integer)?.unwrap_or(0),
        };
        let needs_linear = shared.run_once || shared.any_errors_fatal || play.options.max_fail_percentage.is_some();
        if needs_linear && !play.is_linear() {
            play.run.notifier.warn("run_once, any_errors_fatal and max_fail_percentage need the linear strategy");
        }
        Ok(shared)
    }
}

fn info(TaskVariables { play, task, .. }: &TaskVariables, scope: &Scope, at: Position) -> TaskInfo {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let templar = &play.run.loader.templar;
    let name = task.name.as_ref().map(|name| templar.string(name, scope).unwrap_or_else(|_| name.clone()));
    let title = match (&task.action, &name, task.arguments.named.get("name")) {
        (Action::IncludeRole(_), None, Some(role)) => {
            format!("{} : {}", task.action_name, templar.value(role, scope).unwrap_or_else(|_| role.clone()))
        }
        (Action::IncludeRole(_), Some(name), _) => name.clone(),
        _ => task.title(name.as_deref()),
    };
    TaskInfo {
        serial_number: STARTED.fetch_add(1, Ordering::Relaxed),
        title,
        action: match &task.action {
            Action::Module(Ok(module)) if task.action_name != "gather_facts" => module.name.to_owned(),
            _ => task.action_name.clone(),
        },
        place: task.place.clone(),
        is_handler: at.in_handler,
        in_lockstep: play.is_linear(),
    }
}
