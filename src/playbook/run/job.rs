//! One host's share of a task: each item of its loop in turn, with the conditions and retries around it.

use std::sync::Arc;
use std::time::Duration;

use super::hosts::{self, Host, VarLayer};
use super::invoke::Invocation;
use super::looping::Item;
use super::turn::TaskRun;
use crate::error::{Error, Result};
use crate::inventory::{Value, Vars};
use crate::playbook::event::{Event, Status, TaskResult};
use crate::playbook::model::{Keyword, Task};
use crate::playbook::values;
use crate::template::{self, Scope};

const CENSORED: &str = "the output has been hidden due to the fact that 'no_log: true' was specified for this result";
const USUAL_RETRIES: i64 = 3;
const USUAL_DELAY_SECONDS: f64 = 5.0;

pub struct Job {
    pub host: Host,
    pub scope: Scope,
    pub work: Work,
}

pub enum Work {
    Once,
    Loop(Vec<Item>),
    /// Its variables or its loop could not be worked out.
    Impossible(Error),
}

pub struct HostResult {
    pub host: Host,
    pub result: TaskResult,
    pub updates: Vec<VarUpdate>,
    pub notifications: Vec<String>,
    pub includes: Vec<Include>,
}

/// Variables that a task sets.
pub struct VarUpdate {
    /// Under `delegate_facts`, the delegate.
    pub host: Option<Host>,
    pub layer: VarLayer,
    pub vars: Vars,
}

/// An include's templated arguments, for one item.
#[derive(PartialEq)]
pub struct Include {
    pub named: Vars,
    pub item: Option<Item>,
}

impl HostResult {
    pub fn new(host: Host, result: TaskResult) -> Self {
        Self { host, result, updates: Vec::new(), notifications: Vec::new(), includes: Vec::new() }
    }
}

impl TaskRun<'_> {
    pub(super) fn job(&self, host: &Host) -> Job {
        let (scope, work) = match self.batch.scope(&self.variables, Some(host)) {
            Ok(scope) => {
                let work = self.work(&scope).unwrap_or_else(Work::Impossible);
                (scope, work)
            }
            Err(error) => (Scope::default(), Work::Impossible(error)),
        };
        Job { host: host.clone(), scope, work }
    }

    /// Runs a job and reports its result.
    pub(super) async fn perform(&self, job: Job) -> HostResult {
        let finished = match &job.work {
            Work::Impossible(error) => return self.fail(&job, error.clone()),
            Work::Once => self.item(&job.host, &job.scope, None).await,
            Work::Loop(items) => self.each_item(&job, items).await,
        };
        self.report(&finished);
        finished
    }

    /// Fails a job without running it, and reports that.
    pub(super) fn fail(&self, job: &Job, error: Error) -> HostResult {
        let mut finished = HostResult::new(job.host.clone(), self.own_failure(error));
        self.judge(&mut finished.result, &job.scope);
        self.report(&finished);
        finished
    }

    /// A failure that lies in the task as written, and so names its place.
    pub(super) fn own_failure(&self, error: Error) -> TaskResult {
        failure(&self.task.place.locate(error))
    }

    fn report(&self, finished: &HostResult) {
        if !finished.includes.is_empty() && finished.result.status == Status::Ok {
            return;
        }
        let censored = censor(&finished.result);
        let result = censored.as_ref().unwrap_or(&finished.result);
        self.batch.runner.callback.notify(Event::TaskFinished { task: &self.info, host: &finished.host, result });
    }

    pub(super) fn report_item(&self, host: &str, label: &Value, result: &TaskResult) {
        let censored = censor(result);
        let hidden = Value::from("(censored due to no_log)");
        let (label, result) = censored.as_ref().map_or((label, result), |censored| (&hidden, censored));
        self.batch.runner.callback.notify(Event::ItemFinished { task: &self.info, host, label, result });
    }

    /// Runs the task once. `scope` already holds the item's variables.
    pub(super) async fn item(&self, host: &Host, scope: &Scope, item: Option<&Item>) -> HostResult {
        let mut finished = match self.unmet_condition(scope) {
            Ok(Some(condition)) => HostResult::new(host.clone(), skipped(condition)),
            Ok(None) => match self.attempts(host, scope, item).await {
                Ok(finished) => finished,
                Err(error) => HostResult::new(host.clone(), self.own_failure(error)),
            },
            Err(error) => HostResult::new(host.clone(), self.own_failure(error)),
        };
        self.judge(&mut finished.result, scope);
        finished
    }

    pub(super) fn unmet_condition(&self, scope: &Scope) -> Result<Option<&Value>> {
        for condition in &self.task.context.when {
            if !self.batch.runner.loader.templar.condition(condition, scope).map_err(|error| error.within("when"))? {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    /// A `no_log` that cannot be read hides the result.
    pub(super) fn is_hidden(&self, scope: &Scope) -> bool {
        let set = self.batch.keyword(self.task, Keyword::NoLog, scope, values::boolean);
        set.map_or(true, |set| set.unwrap_or(self.batch.runner.defaults.no_log))
    }

    /// Applies `no_log` and the `ignore_*` keywords, of which one that cannot be read forgives nothing.
    fn judge(&self, result: &mut TaskResult, scope: &Scope) {
        let flag = |setting| self.batch.keyword(self.task, setting, scope, values::boolean);
        result.no_log = self.is_hidden(scope);
        result.ignored = match result.status {
            Status::Failed => flag(Keyword::IgnoreErrors) == Ok(Some(true)),
            Status::Unreachable => flag(Keyword::IgnoreUnreachable) == Ok(Some(true)),
            _ => false,
        };
    }

    async fn attempts(&self, host: &Host, scope: &Scope, item: Option<&Item>) -> Result<HostResult> {
        let (runner, retry) = (self.batch.runner, &self.task.retry);
        let Some(invocation) = self.invocation(host, scope)? else {
            let mut finished = HostResult::new(host.clone(), TaskResult::new(Status::Ok, unchanged()));
            finished.includes.push(Include { named: self.include_arguments(scope)?, item: item.cloned() });
            return Ok(finished);
        };
        let usual = if retry.until.is_empty() { 0 } else { USUAL_RETRIES };
        let retries = runner.resolve(retry.retries.as_ref(), scope, values::integer)?.unwrap_or(usual).max(0);
        let delay = runner.resolve(retry.delay.as_ref(), scope, values::number)?.unwrap_or(USUAL_DELAY_SECONDS);
        let mut attempt = 1;
        loop {
            let (mut result, facts) = self.invoke(&invocation, item).await?;
            let updates = self.updates(&invocation, facts);
            if retries > 0 && result.status != Status::Unreachable {
                result.set("attempts", attempt.min(retries));
            }
            let is_done = self.evaluate(&mut result, scope, &updates, retries > 0);
            if !is_done && attempt <= retries {
                let retries_left = retries - attempt + 1;
                runner.callback.notify(Event::Retrying { task: &self.info, host, retries_left });
                tokio::time::sleep(seconds(delay)).await;
                attempt += 1;
                continue;
            } else if !is_done {
                result.set("failed", true);
            }
            result.status = status(&result.values);
            let mut finished = HostResult { updates, ..HostResult::new(host.clone(), result) };
            if finished.result.flag("changed") {
                let names = |value: &Value| Ok(values::list(value).iter().map(template::text).collect());
                finished.notifications =
                    self.batch.keyword(self.task, Keyword::Notify, scope, names)?.unwrap_or_default();
            }
            return Ok(finished);
        }
    }

    /// Applies `changed_when` and `failed_when`, and says whether the attempts are over.
    fn evaluate(&self, result: &mut TaskResult, scope: &Scope, updates: &[VarUpdate], is_retried: bool) -> bool {
        let Task { changed_when, failed_when, retry, .. } = self.task;
        let holds = |name: &str, conditions: &[Value], result: &TaskResult| {
            let scope = self.after(scope, result, updates);
            let all = self.batch.runner.loader.templar.condition(&conditions.iter().collect(), &scope);
            all.map_err(|error| self.task.place.locate(error.within(name)))
        };
        let mut apply = || -> Result<bool> {
            if result.status == Status::Unreachable {
                return Ok(true);
            }
            if !changed_when.is_empty() && result.status != Status::Skipped {
                result.set("changed", holds("changed_when", changed_when, result)?);
            }
            if !failed_when.is_empty() && result.status != Status::Skipped {
                let failed = holds("failed_when", failed_when, result)?;
                result.set("failed", failed);
                result.set("failed_when_result", failed);
            }
            match retry.until.as_slice() {
                _ if !is_retried => Ok(true),
                [] => Ok(!result.flag("failed")),
                until => holds("until", until, result),
            }
        };
        apply().unwrap_or_else(|error| {
            result.values.extend(failure(&error).values.into_iter().filter(|(name, _)| &**name != "changed"));
            true
        })
    }

    /// The variables as the task's own conditions and its later items see them.
    pub(super) fn after(&self, scope: &Scope, result: &TaskResult, updates: &[VarUpdate]) -> Scope {
        let mut scope = scope.clone();
        for update in updates.iter().filter(|update| update.host.is_none()) {
            let mut vars = update.vars.clone();
            vars.retain(|name, _| !self.batch.runner.hosts.extra_vars.contains_key(name));
            scope = match update.layer {
                VarLayer::Included => scope.with_templates(Arc::new(vars)),
                VarLayer::Assigned => scope.with_values(Arc::new(vars)),
                VarLayer::Facts => {
                    let known = self.batch.runner.loader.templar.variable("ansible_facts", &scope).ok().flatten();
                    let mut facts = known.as_ref().and_then(values::mapping).unwrap_or_default();
                    facts.extend(vars.iter().map(|(name, value)| (hosts::short_name(name).into(), value.clone())));
                    vars.retain(|name, _| !hosts::is_reserved(name));
                    scope.with_values(Arc::new(vars)).with_value("ansible_facts", values::from_vars(&facts))
                }
            };
        }
        match &self.task.register {
            Some(name) => scope.with_value(name.clone(), values::from_vars(&result.values)),
            None => scope,
        }
    }

    fn updates(&self, invocation: &Invocation, vars: Vars) -> Vec<VarUpdate> {
        let layers: &[VarLayer] = match invocation.module.name {
            _ if vars.is_empty() => &[],
            "include_vars" => &[VarLayer::Included],
            "set_fact" if invocation.parameters.flag("cacheable") => &[VarLayer::Facts, VarLayer::Assigned],
            "set_fact" => &[VarLayer::Assigned],
            _ => &[VarLayer::Facts],
        };
        let host = invocation.delegate.clone().filter(|_| invocation.delegates_facts);
        layers.iter().map(|&layer| VarUpdate { host: host.clone(), layer, vars: vars.clone() }).collect()
    }
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or_default()
}

pub fn status(values: &Vars) -> Status {
    let flags = [
        ("unreachable", Status::Unreachable),
        ("failed", Status::Failed),
        ("skipped", Status::Skipped),
        ("changed", Status::Changed),
    ];
    flags.into_iter().find(|(name, _)| values.get(*name).is_some_and(Value::is_true)).map_or(Status::Ok, |(_, it)| it)
}

pub fn unchanged() -> Vars {
    values::vars([("changed", false.into())])
}

pub fn failure(error: &Error) -> TaskResult {
    let mut result = TaskResult::new(Status::Failed, unchanged());
    result.set("failed", true);
    result.set("msg", &error.message);
    result.values.extend(error.hint.as_ref().map(|hint| ("hint".into(), Value::from(hint))));
    result
}

pub fn skipped(condition: &Value) -> TaskResult {
    let mut result = TaskResult::new(Status::Skipped, unchanged());
    result.set("skipped", true);
    result.set("skip_reason", "Conditional result was False");
    result.set("false_condition", condition);
    result
}

fn censor(result: &TaskResult) -> Option<TaskResult> {
    if !result.no_log {
        return None;
    }
    let mut values = values::vars([("censored", Value::from(CENSORED))]);
    values.extend(
        ["attempts", "changed"].iter().filter_map(|&name| Some((name.into(), result.values.get(name)?.clone()))),
    );
    Some(TaskResult { values, diffs: Vec::new(), shown: false, delegate: result.delegate.clone(), ..*result })
}
