//! Calls a module on the right host as the right user, through the run's hook.

use std::time::Duration;

use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_modules::{ActionPlugin, Module, ModuleContext, ModuleResult, control};
use quorate_remote::{Connection, with_time_limit};

use super::invocation::Invocation;
use super::look_ahead::Progress;
use super::reach;
use super::result::{Item, failure, status, unreachable};
use super::task::TaskRun;
use crate::actions;
use crate::connection::{TaskConnection, TaskError};
use crate::event::{Status, TaskResult};
use crate::hook::TaskContext;
use crate::model::Keyword;

/// Gives the result and the facts. An error is a fault in the task itself, which no retry would fix.
pub async fn invoke(
    task: &TaskRun,
    invocation: &Invocation,
    item: Option<&Item>,
    progress: Progress,
) -> Result<(TaskResult, Vars)> {
    let (Invocation { module, scope, parameters, .. }, run) = (invocation, &task.run);
    let (behaviour, folder) = (module.behaviour(), &task.variables.play.play.folder);
    let (mut call, connection) = invocation.prepare(task, item)?;
    call.prober = connection.as_ref().and_then(|connection| progress.prober(connection));
    let context = TaskContext {
        host: &invocation.host,
        target: invocation.delegate.as_ref().unwrap_or(&invocation.host),
        connection: connection.as_ref(),
        module,
        parameters,
        is_check: invocation.check,
        is_detached: invocation.job.is_some_and(|job| job.detached),
        playbook_folder: folder,
        fleet: &run.fleet,
        root_login: &|host| reach::root_login(&task.variables, &host.into()),
        notifier: &run.notifier,
        forks: &task.forks,
        templar: task.templar(),
        scope,
    };
    let running = async {
        let running = run_module(task, module, call, connection.as_ref());
        match invocation.timeout {
            None => running.await,
            Some(limit) => with_time_limit(limit, running).await.unwrap_or_else(|| Ok(timed_out(limit))),
        }
    };
    let (mut result, facts) = match task.hook.around(&context, Box::pin(running)).await {
        Ok(done) => {
            // The warnings of a `no_log` task may quote its parameters.
            if !task.is_hidden(scope) {
                done.warnings.iter().for_each(|warning| run.notifier.warn(warning));
            }
            let values = done.registered();
            (TaskResult { diffs: done.diffs, ..TaskResult::new(status(&values), values) }, done.facts)
        }
        Err(TaskError::Failed(error)) => (failure(&error), Vars::new()),
        Err(TaskError::Unreachable(error)) => (unreachable(&error), Vars::new()),
    };
    result.shown = (behaviour.shows_result)(parameters) && result.status != Status::Skipped;
    result.delegate = invocation.delegate.as_deref().filter(|name| **name != *invocation.host).map(str::to_owned);
    Ok((result, facts))
}

async fn run_module(
    task: &TaskRun,
    module: &'static Module,
    mut call: ModuleContext,
    connection: Option<&TaskConnection<'_>>,
) -> Result<ModuleResult, TaskError> {
    let run = &task.run;
    match (module.as_action_plugin(), connection) {
        (Some(ActionPlugin::AddHost), _) => {
            let parameters = call.parameters;
            Ok(run.hosts.amend(move |inventory| control::add_host(&parameters, inventory))?)
        }
        (Some(ActionPlugin::GroupBy), _) => {
            let ModuleContext { parameters, host, .. } = call;
            Ok(run.hosts.amend(move |inventory| control::group_by(&parameters, &host, inventory))?)
        }
        (Some(ActionPlugin::Pause), _) => Ok(actions::pause(&call, &task.info.title, &*run.notifier.callback).await?),
        (Some(ActionPlugin::Reboot), Some(connection)) => actions::reboot(call, connection).await,
        (Some(ActionPlugin::WaitForConnection), Some(connection)) => {
            Ok(actions::wait_for_connection(call, connection).await)
        }
        (Some(ActionPlugin::Synchronize), _) => synchronize(task, call, connection).await,
        // The strategy and the hook carry these out. One that gets here all the same fails with its own message.
        (Some(ActionPlugin::Meta | ActionPlugin::Hook | ActionPlugin::Reboot | ActionPlugin::WaitForConnection), _) => {
            Ok(module.run(call).await?)
        }
        (None, _) => {
            if let Some(status) = run.background.status(module, &call) {
                return Ok(status);
            }
            if let Some(connection) = connection {
                connection.attach(&mut call).await?;
            }
            let (shell, used) = (call.shell.clone(), call.connection.clone());
            let outcome = run.background.run(module, call).await;
            if !task.task.is_never_changed() && outcome.as_ref().map_or(true, |result| result.changed || result.failed)
            {
                used.inspect(Connection::note_change);
            }
            outcome.map_err(|error| match shell {
                Some(shell) if shell.is_lost() => TaskError::Unreachable(error),
                _ => TaskError::Failed(error),
            })
        }
    }
}

/// rsync runs where the task is delegated to, or else on this machine, and its other end is the task's own host.
async fn synchronize(
    task: &TaskRun,
    call: ModuleContext,
    delegate: Option<&TaskConnection<'_>>,
) -> Result<ModuleResult, TaskError> {
    let (variables, host) = (&task.variables, &call.host.clone());
    let own = reach::connection(variables, host, &variables.connection_scope(host)?, &call.scope)?;
    let is_delegated = variables.keyword(Keyword::DelegateTo, &call.scope, |_| Ok(()))?.is_some();
    actions::synchronize(call, &own, delegate.filter(|_| is_delegated)).await
}

fn timed_out(limit: Duration) -> ModuleResult {
    let period = Value::from_pairs([("period", limit.as_secs())]);
    ModuleResult::failure(format!("Task failed: Timed out after {} second(s).", limit.as_secs()))
        .with("timedout", period)
}
