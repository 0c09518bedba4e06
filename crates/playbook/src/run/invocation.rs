//! Templates a task's parameters and keywords for one call of its module.

use std::sync::Arc;
use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_modules::{AsyncOptions, FREE_FORM, Module, ModuleContext, Parameters};
use quorate_template::{self as template, Scope};

use super::reach;
use super::result::Item;
use super::store::Host;
use super::task::TaskRun;
use crate::connection::TaskConnection;
use crate::model::{Action, Keyword};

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
    pub diff: bool,
    pub job: Option<AsyncOptions>,
    pub timeout: Option<Duration>,
}

impl Invocation {
    /// What the task would run with these variables, whatever its `when` says. `None` for an include.
    pub fn new(task_run: &TaskRun, host: &Host, scope: &Scope) -> Result<Option<Self>> {
        Self::build(task_run, host, scope, false)
    }

    /// As [`Self::new`], but without the content of a file, which may depend on tasks that have yet to run.
    pub fn predicted(task_run: &TaskRun, host: &Host, scope: &Scope) -> Result<Option<Self>> {
        Self::build(task_run, host, scope, true)
    }

    fn build(task_run: &TaskRun, host: &Host, scope: &Scope, omits_content: bool) -> Result<Option<Self>> {
        let TaskRun { run, task, variables, .. } = task_run;
        let module = match &task.action {
            Action::Module(module) => module.clone()?,
            Action::TemplatedModule => {
                run.loader.module(&run.loader.templar.string(&task.action_name, scope)?, &task.context)?
            }
            Action::IncludeTasks(_) | Action::IncludeRole(_) => return Ok(None),
        };
        let flag = |keyword| task_run.flag(keyword, scope);
        let whole = |value: &Option<Value>| run.resolve(value.as_ref(), scope, values::integer);
        let delegate = variables.keyword(Keyword::DelegateTo, scope, |name| match template::text(name) {
            name if name.is_empty() => Err(Error::input("`delegate_to` is empty")),
            name => Ok(Host::from(name)),
        })?;
        let delegated = match &delegate {
            Some(delegate) if !task_run.templar().is_legacy() => &variables.with_delegate(scope, host, delegate)?,
            _ => scope,
        };
        let detached = whole(&task.poll)? == Some(0);
        let timeout = variables.keyword(Keyword::Timeout, scope, values::integer)?.unwrap_or(run.defaults.task_timeout);
        let positive = |count: i64| (count > 0).then(|| seconds(count as f64));
        Ok(Some(Self {
            host: host.clone(),
            module,
            parameters: module.bind(arguments(task_run, module, delegated, omits_content)?)?,
            scope: delegated.clone(),
            delegate,
            delegates_facts: flag(Keyword::DelegateFacts)?.unwrap_or(false),
            check: flag(Keyword::CheckMode)?.unwrap_or(run.request.check),
            diff: flag(Keyword::Diff)?.unwrap_or(run.request.diff),
            job: whole(&task.async_limit)?.and_then(positive).map(|limit| AsyncOptions { limit, detached }),
            timeout: positive(timeout),
        }))
    }

    /// What the module is given, still without a shell, and the way to its host if it needs one.
    pub fn prepare<'a>(
        &self,
        task: &'a TaskRun,
        item: Option<&Item>,
    ) -> Result<(ModuleContext, Option<TaskConnection<'a>>)> {
        let behaviour = self.module.behaviour();
        let reaches_host = self.module.needs_host() || behaviour.reconnects;
        let connection = reaches_host.then(|| self.connection(task, item)).transpose()?;
        let call = ModuleContext {
            parameters: self.parameters.clone(),
            host: self.host.clone(),
            shell: None,
            connection: None,
            check: self.check,
            diff: self.diff,
            environment: if reaches_host {
                environment(task, &self.scope, behaviour.gathers_facts)?
            } else {
                Vec::new()
            },
            directory: Some(task.variables.play.play.folder.clone()),
            vault: task.run.fleet.project().vault.clone(),
            templar: task.templar().clone(),
            scope: self.scope.clone(),
            job: self.job,
            prober: None,
        };
        Ok((call, connection))
    }

    fn connection<'a>(&self, task: &'a TaskRun, item: Option<&Item>) -> Result<TaskConnection<'a>> {
        let target = self.delegate.as_ref().unwrap_or(&self.host);
        let variables = task.variables.connection_scope(target)?;
        let variables = variables.with_values(item.map_or_else(Arc::default, |item| item.variables.clone()));
        reach::connection(&task.variables, target, &variables, &self.scope)
    }
}

fn arguments(task: &TaskRun, module: &Module, scope: &Scope, omits_content: bool) -> Result<Vars> {
    let (behaviour, written) = (module.behaviour(), &task.task.arguments);
    let mut arguments = module_defaults(task, module, scope)?;
    for spread in &written.spread {
        let given = task.templar().value(spread, scope)?;
        let given = if template::is_omit(&given) { Some(Vars::new()) } else { values::mapping(&given) };
        arguments.extend(given.ok_or_else(|| Error::input(format!("`{spread}` must give a mapping of arguments")))?);
    }
    let (conditions, mut rest): (Vars, Vars) =
        written.named.clone().into_iter().partition(|(name, _)| behaviour.conditions.contains(&&**name));
    if let Some(content) = behaviour.content_parameter.filter(|_| omits_content).and_then(|name| rest.get_mut(name)) {
        *content = Value::from("");
    }
    arguments.extend(task.templated(&rest, scope)?.into_iter().chain(conditions));
    // Only now is it known whether the module was given free text, or its arguments as one mapping.
    // A mapping that a template made must not supply conditions, which would then be evaluated.
    if let Some(spread) = arguments.get(FREE_FORM).and_then(values::mapping).filter(|_| behaviour.conditions.is_empty())
    {
        arguments.shift_remove(FREE_FORM);
        arguments = spread.into_iter().chain(arguments).collect();
    }
    (behaviour.adjust_arguments)(&written.named, &mut arguments)?;
    Ok(arguments)
}

/// The innermost entry for a module or a group replaces the others whole. The module's own wins over its groups'.
fn module_defaults(task: &TaskRun, module: &Module, scope: &Scope) -> Result<Vars> {
    let (loader, context) = (&task.run.loader, &task.task.context);
    let (mut groups, mut own) = (Vars::new(), None);
    for (name, defaults) in context.module_defaults.iter().flatten() {
        match name.strip_prefix("group/") {
            Some(group) if loader.is_in_action_group(module, group)? => {
                drop(groups.insert(name.clone(), defaults.clone()))
            }
            None if loader.module(name, context).is_ok_and(|found| found.name == module.name) => own = Some(defaults),
            _ => {}
        }
    }
    let mut all = Vars::new();
    for defaults in groups.values().chain(own) {
        let defaults = loader.templar.value(defaults, scope).map_err(|error| error.within("module_defaults"))?;
        all.extend(values::mapping(&defaults).ok_or_else(|| Error::input("module_defaults must hold mappings"))?);
    }
    Ok(all)
}

/// The `environment` of the play, its blocks and the task, in which the innermost wins.
fn environment(task: &TaskRun, scope: &Scope, gathers_facts: bool) -> Result<Vec<(String, String)>> {
    let templar = task.templar();
    let mut environment = Vars::new();
    for layer in &task.task.context.environment {
        let bare = layer.as_str().filter(|text| !template::is_template(text));
        let value = match bare {
            Some(name) => templar.variable(name, scope).map(|value| value.unwrap_or_else(|| layer.clone())),
            // A play's environment may use the facts that this task is about to gather.
            None if gathers_facts => templar.value_if_defined(layer, scope).map(Option::unwrap_or_default),
            None => templar.value(layer, scope),
        };
        let value = value.map_err(|error| error.within("environment"))?;
        if value.is_true() && !template::is_omit(&value) {
            environment.extend(values::mapping(&value).ok_or_else(|| Error::input("`environment` must be a mapping"))?);
        }
    }
    Ok(environment.iter().map(|(name, value)| (name.to_string(), template::text(value))).collect())
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or_default()
}
