//! Runs one task on one host: each item of its loop in turn, with the conditions and retries around it.

use std::sync::Arc;

use futures::future::BoxFuture;
use quorate_base::effects::Effect;
use quorate_base::error::{Error, Result};
use quorate_inventory::value::is_mapping;
use quorate_inventory::{Value, Vars};
use quorate_modules::VarLayer;
use quorate_modules::values;
use quorate_template::{self as template, History, Scope};

use super::invocation::{Invocation, seconds};
use super::invoke::invoke;
use super::look_ahead::{Progress, Remaining};
use super::looping;
use super::result::{HostResult, Include, Item, VarUpdate, failure, skipped, status, sum, unchanged};
use super::store::{self, Host};
use super::task::TaskRun;
use crate::event::{Event, Status, TaskResult};
use crate::model::{Keyword, Loop, Task};

const USUAL_RETRIES: i64 = 3;
const USUAL_DELAY_SECONDS: f64 = 5.0;
const DEEPEST_INCLUDE: usize = 100;

/// Runs the task and reports its result, which the caller must then apply. The future owns its inputs and is `Send`.
pub fn run_task(task: Arc<TaskRun>, host: Host, vars: Scope) -> BoxFuture<'static, HostResult> {
    Box::pin(async move {
        // Any other task may write, or wait for something to change.
        let _effect = task.look_ahead.is_none().then(Effect::begin);
        let on_host = OnHost { task: &task, host: &host, vars: &vars };
        let done = match looping::items(&task, &vars) {
            Err(error) => return task.fail(&host, &vars, &task.task.place.locate(error)),
            Ok(None) => on_host.item(&vars, None, Remaining::default()).await,
            Ok(Some(items)) => on_host.each_item(&vars, items.into()).await,
        };
        task.report(&done);
        done
    })
}

struct OnHost<'a> {
    task: &'a Arc<TaskRun>,
    host: &'a Host,
    vars: &'a Scope,
}

impl OnHost<'_> {
    fn result(&self, result: TaskResult) -> HostResult {
        HostResult::new(self.host.clone(), result)
    }

    async fn each_item(&self, vars: &Scope, items: Arc<[Item]>) -> HostResult {
        let task = self.task;
        let mut whole = self.result(TaskResult::new(Status::Ok, unchanged()));
        let Some(looping) = &task.task.looping else { return whole };
        let mut results = Vec::with_capacity(items.len());
        let (mut current, mut history) = (vars.clone(), History::default());
        for (index, item) in items.iter().enumerate() {
            let scope = current.with_values(item.variables.clone());
            let pause = looping.pause.as_ref().filter(|_| !results.is_empty());
            let mut one = match task.run.resolve(pause, &scope, values::number) {
                Ok(pause) => {
                    if let Some(pause) = pause {
                        tokio::time::sleep(seconds(pause)).await;
                    }
                    self.item(&scope, Some(item), Remaining { items: items.clone(), next: index + 1 }).await
                }
                Err(error) => self.result(task.own_failure(error.within("pause"))),
            };
            one.result.values.extend(Vars::clone(&item.variables));
            one.updates.drain(..).for_each(|update| add_update(&mut whole.updates, update));
            current = self.scope_after(vars, &one.result, &whole.updates);
            let breaks = self.breaks(looping, &mut one.result, &current.with_values(item.variables.clone()));
            if one.includes.is_empty() {
                task.report_item(self.host, &looping::label(task, item, &scope), &one.result);
            }
            whole.notifications.append(&mut one.notifications);
            whole.includes.append(&mut one.includes);
            let is_lost = one.result.status == Status::Unreachable && !one.result.ignored;
            if let Some(facts) = one.result.values.get_mut("ansible_facts").filter(|facts| is_mapping(facts)) {
                *facts = history.keep(facts.clone());
            }
            results.push(one.result);
            if breaks || is_lost {
                break;
            }
        }
        whole.result = sum(results);
        whole
    }

    /// Applies `break_when`.
    fn breaks(&self, looping: &Loop, result: &mut TaskResult, scope: &Scope) -> bool {
        if looping.break_when.is_empty() {
            return false;
        }
        self.task.templar().condition(&looping.break_when.iter().collect(), scope).unwrap_or_else(|error| {
            result.status = Status::Failed;
            result.values.extend(self.task.own_failure(error.within("break_when")).values);
            true
        })
    }

    /// Runs the task once. `scope` already holds the item's variables.
    async fn item(&self, scope: &Scope, item: Option<&Item>, remaining: Remaining) -> HostResult {
        let done = match self.task.unmet_condition(scope) {
            Ok(Some(condition)) => Ok(self.result(skipped(condition))),
            Ok(None) => self.attempts(scope, item, remaining).await,
            Err(error) => Err(error),
        };
        let mut done = done.unwrap_or_else(|error| self.result(self.task.own_failure(error)));
        self.task.apply_keywords(&mut done.result, scope);
        done
    }

    /// An include only says what it includes. The strategy loads that once every host has said so.
    fn include(&self, scope: &Scope, item: Option<&Item>) -> Result<HostResult> {
        if self.task.at.include_depth == DEEPEST_INCLUDE {
            return Err(Error::input(format!("includes nest deeper than the limit of {DEEPEST_INCLUDE} levels")));
        }
        let include =
            Include { named: self.task.templated(&self.task.task.arguments.named, scope)?, item: item.cloned() };
        Ok(HostResult { includes: vec![include], ..self.result(TaskResult::new(Status::Ok, unchanged())) })
    }

    async fn attempts(&self, scope: &Scope, item: Option<&Item>, remaining: Remaining) -> Result<HostResult> {
        let (task, host) = (self.task, self.host);
        let (run, retry) = (&task.run, &task.task.retry);
        let Some(invocation) = Invocation::new(task, host, scope)? else { return self.include(scope, item) };
        let usual = if retry.until.is_empty() { 0 } else { USUAL_RETRIES };
        let retries = run.resolve(retry.retries.as_ref(), scope, values::integer)?.unwrap_or(usual).max(0);
        let delay = run.resolve(retry.delay.as_ref(), scope, values::number)?.unwrap_or(USUAL_DELAY_SECONDS);
        let mut attempt = 1;
        loop {
            let progress = Progress { task: task.clone(), vars: self.vars.clone(), remaining: remaining.clone() };
            let (mut result, facts) = invoke(task, &invocation, item, progress).await?;
            let updates = var_updates(&invocation, facts);
            if retries > 0 && result.status != Status::Unreachable {
                result.set("attempts", attempt.min(retries));
            }
            let is_done = self.evaluate(&mut result, scope, &updates, retries > 0);
            if !is_done && attempt <= retries {
                let retries_left = retries - attempt + 1;
                run.notifier.notify(Event::Retrying { task: &task.info, host, retries_left });
                tokio::time::sleep(seconds(delay)).await;
                attempt += 1;
                continue;
            } else if !is_done {
                result.set("failed", true);
            }
            result.status = status(&result.values);
            let mut done = HostResult { updates, ..self.result(result) };
            if done.result.flag("changed") {
                let names = |value: &Value| Ok(values::list(value).iter().map(template::text).collect());
                done.notifications = task.variables.keyword(Keyword::Notify, scope, names)?.unwrap_or_default();
            }
            return Ok(done);
        }
    }

    /// Applies `changed_when` and `failed_when`, and says whether the attempts are over.
    fn evaluate(&self, result: &mut TaskResult, scope: &Scope, updates: &[VarUpdate], is_retried: bool) -> bool {
        let Task { changed_when, failed_when, retry, place, .. } = &*self.task.task;
        let holds = |name: &str, conditions: &[Value], result: &mut TaskResult| {
            let scope = self.scope_after(scope, result, updates);
            let all = self.task.templar().condition(&conditions.iter().collect(), &scope);
            if let Some(error) = all.as_ref().err().filter(|_| name != "until") {
                result.set(&format!("{name}_result"), &error.message);
            }
            all.map_err(|error| place.locate(error.within(name)))
        };
        let mut apply = || -> Result<bool> {
            if result.status == Status::Unreachable {
                return Ok(true);
            }
            if !changed_when.is_empty() && result.status != Status::Skipped {
                let changed = holds("changed_when", changed_when, result)?;
                result.set("changed", changed);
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
    fn scope_after(&self, scope: &Scope, result: &TaskResult, updates: &[VarUpdate]) -> Scope {
        let mut scope = scope.clone();
        for update in updates.iter().filter(|update| update.host.is_none()) {
            let mut vars = update.vars.clone();
            vars.retain(|name, _| !self.task.run.hosts.extra_vars.contains_key(name));
            scope = match update.layer {
                VarLayer::Included => scope.with_templates(Arc::new(vars)),
                VarLayer::Assigned => scope.with_values(Arc::new(vars)),
                VarLayer::Facts => {
                    let known = self.task.templar().variable("ansible_facts", &scope).ok().flatten();
                    let mut facts = known.as_ref().and_then(values::mapping).unwrap_or_default();
                    facts.extend(vars.iter().map(|(name, value)| (store::short_name(name).into(), value.clone())));
                    vars.retain(|name, _| !store::is_reserved(name));
                    scope.with_values(Arc::new(vars)).with_value("ansible_facts", values::from_vars(&facts))
                }
            };
        }
        match &self.task.task.register {
            Some(name) => scope.with_value(name.clone(), values::from_vars(&result.values)),
            None => scope,
        }
    }
}

fn var_updates(invocation: &Invocation, vars: Vars) -> Vec<VarUpdate> {
    let layers = if vars.is_empty() { &[] } else { (invocation.module.behaviour().sets)(&invocation.parameters) };
    let host = invocation.delegate.clone().filter(|_| invocation.delegates_facts);
    layers.iter().map(|&layer| VarUpdate { host: host.clone(), layer, vars: vars.clone() }).collect()
}

/// Keeps one update for each layer, so that a long loop does not stack a layer of variables for every item.
fn add_update(updates: &mut Vec<VarUpdate>, update: VarUpdate) {
    match updates.iter_mut().find(|earlier| earlier.layer == update.layer && earlier.host == update.host) {
        Some(earlier) => earlier.vars.extend(update.vars),
        None => updates.push(update),
    }
}
