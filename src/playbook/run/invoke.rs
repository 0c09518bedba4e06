//! Templates a task's parameters, and calls its module on the right host as the right user.

use std::sync::Arc;
use std::time::Duration;

use super::context::TaskContext;
use super::hosts::Host;
use super::job::{failure, seconds, status, unchanged};
use super::looping::Item;
use super::turn::TaskRun;
use crate::error::{Error, Result};
use crate::inventory::{Value, Vars};
use crate::playbook::connection::{TaskConnection, TaskError};
use crate::playbook::event::{Status, TaskResult};
use crate::playbook::model::{Action, Keyword};
use crate::playbook::modules::{self, FREE_FORM, Module, ModuleContext, ModuleResult, Parameters};
use crate::playbook::values;
use crate::remote::with_time_limit;
use crate::template::{self, Scope};

/// One call of a module, with nothing left to template.
pub struct Invocation {
    pub host: Host,
    pub module: &'static Module,
    pub parameters: Parameters,
    pub scope: Scope,
    /// The host that it runs on, if that is another.
    pub delegate: Option<Host>,
    pub delegates_facts: bool,
    pub check: bool,
    diff: bool,
    pub job: Option<modules::AsyncOptions>,
    timeout: Option<Duration>,
}

impl TaskRun<'_> {
    /// What the task would run with these variables, its `when` aside. An include runs no module.
    pub(super) fn invocation(&self, host: &Host, scope: &Scope) -> Result<Option<Invocation>> {
        let (batch, runner, task) = (self.batch, self.batch.runner, self.task);
        let module = match &task.action {
            Action::Module(module) => module.clone()?,
            Action::TemplatedModule => {
                runner.loader.module(&runner.loader.templar.string(&task.action_name, scope)?, &task.context)?
            }
            Action::IncludeTasks(_) | Action::IncludeRole(_) => return Ok(None),
        };
        let flag = |setting| batch.keyword(task, setting, scope, values::boolean);
        let whole = |value: &Option<Value>| runner.resolve(value.as_ref(), scope, values::integer);
        let delegate = batch.keyword(task, Keyword::DelegateTo, scope, |name| match template::text(name) {
            name if name.is_empty() => Err(Error::input("`delegate_to` is empty")),
            name => Ok(Host::from(name)),
        })?;
        let detached = whole(&task.poll)? == Some(0);
        let timeout =
            batch.keyword(task, Keyword::Timeout, scope, values::integer)?.unwrap_or(runner.defaults.task_timeout);
        let positive = |count: i64| (count > 0).then(|| seconds(count as f64));
        Ok(Some(Invocation {
            host: host.clone(),
            module,
            parameters: module.bind(self.arguments(module, scope)?)?,
            scope: scope.clone(),
            delegate,
            delegates_facts: flag(Keyword::DelegateFacts)?.unwrap_or(false),
            check: flag(Keyword::CheckMode)?.unwrap_or(runner.request.check),
            diff: flag(Keyword::Diff)?.unwrap_or(runner.request.diff),
            job: whole(&task.async_limit)?.and_then(positive).map(|limit| modules::AsyncOptions { limit, detached }),
            timeout: positive(timeout),
        }))
    }

    fn arguments(&self, module: &Module, scope: &Scope) -> Result<Vars> {
        let templar = &self.batch.runner.loader.templar;
        let mut arguments = self.module_defaults(module, scope)?;
        for spread in &self.task.arguments.spread {
            let given = values::mapping(&templar.value(spread, scope)?);
            arguments
                .extend(given.ok_or_else(|| Error::input(format!("`{spread}` must give a mapping of arguments")))?);
        }
        let named = &self.task.arguments.named;
        if module.name == "assert" {
            // Conditions are evaluated as the operator wrote them, never after a host's text was pasted in.
            let (that, rest): (Vars, Vars) = named.clone().into_iter().partition(|(name, _)| &**name == "that");
            arguments.extend(self.templated(&rest, scope)?.into_iter().chain(that));
            return Ok(arguments);
        }
        arguments.extend(self.templated(named, scope)?);
        // Only now is it known whether the module takes free text, or was handed its arguments as one mapping.
        if let Some(spread) = arguments.get(FREE_FORM).and_then(values::mapping) {
            arguments.shift_remove(FREE_FORM);
            arguments = spread.into_iter().chain(arguments).collect();
        }
        if module.name == "debug" {
            modules::control::settle_debug(named, &mut arguments)?;
        }
        Ok(arguments)
    }

    pub(super) fn templated(&self, named: &Vars, scope: &Scope) -> Result<Vars> {
        let templar = &self.batch.runner.loader.templar;
        let mut templated = Vars::with_capacity(named.len());
        for (name, value) in named {
            let within = |error: Error| if &**name == FREE_FORM { error } else { error.within(name) };
            let value = templar.value(value, scope).map_err(within)?;
            let name = if template::is_template(name) { templar.string(name, scope)?.into() } else { name.clone() };
            templated.extend((!template::is_omit(&value)).then_some((name, value)));
        }
        Ok(templated)
    }

    /// The innermost entry for a module replaces the others whole.
    fn module_defaults(&self, module: &Module, scope: &Scope) -> Result<Vars> {
        let loader = self.batch.runner.loader;
        for layer in self.task.context.module_defaults.iter().rev() {
            let is_this =
                |name: &str| loader.module(name, &self.task.context).is_ok_and(|found| found.name == module.name);
            if let Some((_, defaults)) = layer.iter().rfind(|(name, _)| is_this(name)) {
                let defaults =
                    loader.templar.value(defaults, scope).map_err(|error| error.within("module_defaults"))?;
                return values::mapping(&defaults).ok_or_else(|| Error::input("module_defaults must hold mappings"));
            }
        }
        Ok(Vars::new())
    }

    fn environment(&self, scope: &Scope, is_setup: bool) -> Result<Vec<(String, String)>> {
        let templar = &self.batch.runner.loader.templar;
        let mut environment = Vars::new();
        for layer in &self.task.context.environment {
            let bare = layer.as_str().filter(|text| !template::is_template(text));
            let value = match bare {
                Some(name) => templar.variable(name, scope).map(|value| value.unwrap_or_else(|| layer.clone())),
                // A play's environment may use the facts that this task is about to gather.
                None if is_setup => templar.value_if_defined(layer, scope).map(Option::unwrap_or_default),
                None => templar.value(layer, scope),
            };
            let value = value.map_err(|error| error.within("environment"))?;
            if value.is_true() && !template::is_omit(&value) {
                environment
                    .extend(values::mapping(&value).ok_or_else(|| Error::input("`environment` must be a mapping"))?);
            }
        }
        Ok(environment.iter().map(|(name, value)| (name.to_string(), template::text(value))).collect())
    }

    /// Gives the result and the facts. An error is a fault in the task itself, which no retry would mend.
    pub(super) async fn invoke(&self, invocation: &Invocation, item: Option<&Item>) -> Result<(TaskResult, Vars)> {
        let runner = self.batch.runner;
        let Invocation { module, scope, .. } = invocation;
        let reaches_host = module.needs_host() || matches!(module.name, "reboot" | "wait_for_connection");
        let link = reaches_host.then(|| self.link(invocation, item)).transpose()?;
        let call = ModuleContext {
            parameters: invocation.parameters.clone(),
            host: invocation.host.clone(),
            shell: None,
            connection: None,
            check: invocation.check,
            diff: invocation.diff,
            environment: if reaches_host { self.environment(scope, module.name == "setup")? } else { Vec::new() },
            directory: Some(self.batch.play.folder.clone()),
            vault: runner.fleet.project().vault.clone(),
            templar: runner.loader.templar.clone(),
            scope: scope.clone(),
            job: invocation.job,
        };
        let running = async {
            let running = self.call(module, call, link.as_ref());
            match invocation.timeout {
                None => running.await,
                Some(limit) => with_time_limit(limit, running).await.unwrap_or_else(|| Ok(timed_out(limit))),
            }
        };
        let outcome = self.etcd.around(&TaskContext { turn: self, invocation, link: link.as_ref() }, running).await;
        let (mut result, facts) = match outcome {
            Ok(outcome) => {
                // Those of a `no_log` task may quote its parameters.
                if !self.is_hidden(scope) {
                    outcome.warnings.iter().for_each(|warning| runner.warn(warning));
                }
                let values = outcome.registered();
                (TaskResult { diffs: outcome.diffs, ..TaskResult::new(status(&values), values) }, outcome.facts)
            }
            Err(TaskError::Failed(error)) => (failure(&error), Vars::new()),
            Err(TaskError::Unreachable(error)) => (unreachable(&error), Vars::new()),
        };
        let speaks = module.name == "debug" || (module.name == "assert" && !invocation.parameters.flag("quiet"));
        result.shown = speaks && result.status != Status::Skipped;
        result.delegate = invocation.delegate.as_deref().filter(|name| **name != *invocation.host).map(str::to_owned);
        Ok((result, facts))
    }

    async fn call(
        &self,
        module: &'static Module,
        mut call: ModuleContext,
        link: Option<&TaskConnection<'_>>,
    ) -> Result<ModuleResult, TaskError> {
        if module.is_action_plugin() {
            return self.directive(module, call, link).await;
        }
        let background = &self.batch.runner.background;
        if let Some(outcome) = background.status(module, &call) {
            return Ok(outcome);
        }
        if let Some(link) = link {
            link.attach(&mut call).await?;
        }
        let shell = call.shell.clone();
        background.run(module, call).await.map_err(|error| match shell {
            Some(shell) if shell.is_lost() => TaskError::Unreachable(error),
            _ => TaskError::Failed(error),
        })
    }

    fn link(&self, invocation: &Invocation, item: Option<&Item>) -> Result<TaskConnection<'_>> {
        let target = invocation.delegate.as_ref().unwrap_or(&invocation.host);
        let variables = self.batch.connection_scope(&self.variables, target)?;
        let variables = variables.with_values(item.map_or_else(Arc::default, |item| item.variables.clone()));
        self.batch.link(self.task, target, &variables, &invocation.scope)
    }
}

fn timed_out(limit: Duration) -> ModuleResult {
    let period = Value::from_pairs([("period", limit.as_secs())]);
    ModuleResult::failure(format!("Task failed: Timed out after {} second(s).", limit.as_secs()))
        .with("timedout", period)
}

fn unreachable(error: &Error) -> TaskResult {
    let mut result = TaskResult::new(Status::Unreachable, unchanged());
    result.values.extend(failure(error).values.into_iter().filter(|(name, _)| &**name != "failed"));
    result.set("unreachable", true);
    result
}
