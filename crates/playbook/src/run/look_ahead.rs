//! Predicts the probes of a host's next items and tasks, so that they share a round trip with the present task.
//!
//! Those tasks still run in their turn, templates and all. [`Probes`] decides whether an early output may be used.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use quorate_base::effects::{self, without_effects};
use quorate_base::error::Result;
use quorate_fleet::ConnectionParams;
use quorate_inventory::Value;
use quorate_modules::{ModuleContext, Prober};
use quorate_remote::{Become, Output, Probes};
use quorate_template::{LazyValue, Scope};

use super::batch::Batch;
use super::context::RunContext;
use super::invocation::Invocation;
use super::looping;
use super::result::Item;
use super::store::Host;
use super::task::TaskRun;
use crate::connection::TaskConnection;
use crate::model::{Keyword, Step, Task};

/// Bounds the tasks and items that one prediction looks at, skipped ones included.
const MOST_EXAMINED: usize = 64;

pub type HostProbes = Mutex<HashMap<Host, Arc<tokio::sync::Mutex<Probes>>>>;

pub struct LookAhead {
    /// The tasks that come next if none fails, as far as they qualify.
    later: Vec<Arc<Task>>,
    probes: Arc<HostProbes>,
}

impl LookAhead {
    pub fn new(batch: &Batch, task: &Task, following: &[Step]) -> Option<Self> {
        can_lead(batch, task).then(|| {
            let mut later = Vec::new();
            collect(&batch.play.run, following, &mut later);
            Self { later, probes: batch.probes.clone() }
        })
    }
}

/// Whether the probes of later tasks may be sent behind the task's first script.
fn can_lead(batch: &Batch, task: &Task) -> bool {
    let behaviour = task.behaviour();
    // The probes would be discarded after a change, or after the same command on another host.
    let is_lone_command = behaviour.runs_one_script && task.is_never_changed() && batch.play.hosts.len() == 1;
    (probes_first(task) || behaviour.gathers_facts || is_lone_command) && is_plain(&batch.play.run, task)
}

fn probes_first(task: &Task) -> bool {
    task.module().is_some_and(|module| module.probes_first())
}

/// Whether the task runs on its own host, and neither waits nor runs against a clock.
fn is_plain(run: &RunContext, task: &Task) -> bool {
    let keywords = [Keyword::DelegateTo, Keyword::Throttle, Keyword::Timeout];
    keywords.into_iter().all(|keyword| task.context.keyword(keyword).is_none())
        && !task.may_run_once()
        && task.looping.as_ref().is_none_or(|looping| looping.pause.is_none() && looping.break_when.is_empty())
        && task.retry.until.is_empty()
        && task.retry.retries.is_none()
        && task.async_limit.is_none()
        && run.defaults.task_timeout <= 0
        && !run.request.step
}

/// Gives `None` once it has met a step that it cannot see past.
fn collect(run: &RunContext, steps: &[Step], tasks: &mut Vec<Arc<Task>>) -> Option<()> {
    steps.iter().try_for_each(|step| match step {
        Step::Task(task) if !run.request.tags.selects(&task.context.tags) => Some(()),
        Step::Task(task) => {
            (tasks.len() < MOST_EXAMINED && probes_first(task) && is_plain(run, task)).then(|| tasks.push(task.clone()))
        }
        Step::Block(block) => collect(run, &block.body, tasks).and_then(|()| collect(run, &block.always, tasks)),
        Step::Role(_, steps) => collect(run, steps, tasks),
    })
}

/// The items of a loop from `next` on.
#[derive(Clone, Default)]
pub struct Remaining {
    pub items: Arc<[Item]>,
    pub next: usize,
}

/// How far a host has got in a task.
pub struct Progress {
    pub task: Arc<TaskRun>,
    pub vars: Scope,
    pub remaining: Remaining,
}

impl Progress {
    pub fn prober(self, TaskConnection { route, identity, .. }: &TaskConnection<'_>) -> Option<Arc<dyn Prober>> {
        self.task.look_ahead.as_ref()?;
        let (route, identity) = (route.clone(), identity.clone());
        Some(Arc::new(Predictor { progress: self, route, identity, has_probed: AtomicBool::new(false) }))
    }
}

/// Serves one call of a module.
struct Predictor {
    progress: Progress,
    route: ConnectionParams,
    identity: Become,
    has_probed: AtomicBool,
}

impl Predictor {
    /// Gives `None` after the module's first script. Its later ones depend on that, so they are never predicted.
    fn probes(&self, call: &ModuleContext) -> Option<Arc<tokio::sync::Mutex<Probes>>> {
        let is_first = !self.has_probed.swap(true, Ordering::Relaxed);
        let look_ahead = self.progress.task.look_ahead.as_ref().filter(|_| is_first)?;
        Some(look_ahead.probes.lock().entry(call.host.clone()).or_default().clone())
    }

    fn predict(&self, call: &ModuleContext, most: usize) -> Vec<String> {
        let mut prediction = Prediction { from: self, call, most, examined: 0, scripts: Vec::new() };
        self.progress.task.look_ahead.as_ref().and_then(|look_ahead| prediction.add_all(&look_ahead.later));
        prediction.scripts
    }
}

impl Prober for Predictor {
    fn probe<'a>(&'a self, call: &'a ModuleContext, script: String) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let Some(probes) = self.probes(call) else { return call.shell()?.probe(&script).await };
            probes.lock().await.probe(call.shell()?, script, |most| self.predict(call, most)).await
        })
    }

    fn run<'a>(&'a self, call: &'a ModuleContext, script: String) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let Some(probes) = self.probes(call) else { return call.shell()?.run(&script).await };
            probes.lock().await.run(call.shell()?, &script, |most| self.predict(call, most)).await
        })
    }
}

/// Each method gives `None` where the prediction must end.
struct Prediction<'a> {
    from: &'a Predictor,
    /// The call that is under way.
    call: &'a ModuleContext,
    most: usize,
    examined: usize,
    scripts: Vec<String>,
}

impl Prediction<'_> {
    fn add_all(&mut self, later: &[Arc<Task>]) -> Option<()> {
        let Progress { task: present, vars, remaining } = &self.from.progress;
        let mut registered = Vec::from_iter(&present.task.register);
        self.add_items(present, &unknown(vars, &registered), &remaining.items[remaining.next..])?;
        for task in later {
            let task_run = TaskRun {
                run: present.run.clone(),
                task: task.clone(),
                variables: present.variables.for_task(task),
                info: present.info.clone(),
                at: present.at,
                forks: present.forks.clone(),
                hook: present.hook.clone(),
                look_ahead: None,
            };
            let scope = unknown(&attempt(|| task_run.variables.scope(Some(&self.call.host)))?, &registered);
            registered.extend(&task.register);
            match attempt(|| looping::items(&task_run, &scope))? {
                Some(items) => self.add_items(&task_run, &unknown(&scope, &registered), &items)?,
                None => self.add(&task_run, &scope, None)?,
            }
        }
        Some(())
    }

    fn add_items(&mut self, task: &TaskRun, scope: &Scope, items: &[Item]) -> Option<()> {
        items.iter().try_for_each(|item| self.add(task, &scope.with_values(item.variables.clone()), Some(item)))
    }

    fn add(&mut self, task: &TaskRun, scope: &Scope, item: Option<&Item>) -> Option<()> {
        self.examined += 1;
        if attempt(|| task.unmet_condition(scope))?.is_none() {
            let invocation = attempt(|| Invocation::predicted(task, &self.call.host, scope))??;
            let (call, connection) = attempt(|| invocation.prepare(task, item))?;
            connection.filter(|next| next.route == self.from.route && next.identity == self.from.identity)?;
            let directory = self.call.directory.clone();
            self.scripts.push(invocation.module.first_probe(ModuleContext { directory, ..call })?);
        }
        (self.scripts.len() < self.most && self.examined < MOST_EXAMINED).then_some(())
    }
}

/// An error is left for the task to report in its turn.
fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    without_effects(work)?.ok()
}

/// Makes reading one of these results, which are yet to be registered, end the prediction.
fn unknown(scope: &Scope, names: &[&Arc<str>]) -> Scope {
    let refuse = || {
        let _ = effects::permit();
        Value::UNDEFINED
    };
    let hide =
        |scope: Scope, name: &&Arc<str>| scope.with_lazy(name.to_string(), Arc::new(LazyValue::new(Box::new(refuse))));
    names.iter().fold(scope.clone(), hide)
}
