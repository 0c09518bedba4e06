//! Works out how to reach a host from a task's keywords and the host's variables.

use quorate_base::error::{Error, Result};
use quorate_fleet::{Keywords, RootLogin};
use quorate_inventory::Value;
use quorate_modules::values;
use quorate_template::{self as template, Scope};

use super::store::Host;
use super::variables::TaskVariables;
use crate::connection::TaskConnection;
use crate::model::{Keyword, Task};

/// Under `delegate_to`, `variables` are the delegate's, while keywords are still templated in the task's own `scope`.
pub fn connection<'a>(
    task: &'a TaskVariables,
    host: &Host,
    variables: &Scope,
    scope: &Scope,
) -> Result<TaskConnection<'a>> {
    let text = |keyword| task.keyword(keyword, scope, |value| Ok(template::text(value)));
    let port = |value: &Value| {
        u16::try_from(values::integer(value)?).map_err(|_| Error::input(format!("`{value}` is not a port")))
    };
    let keywords = Keywords {
        connection: text(Keyword::Connection)?,
        remote_user: text(Keyword::RemoteUser)?,
        port: task.keyword(Keyword::Port, scope, port)?,
        escalate: task.keyword(Keyword::Become, scope, values::boolean)?,
        become_user: text(Keyword::BecomeUser)?,
        become_method: text(Keyword::BecomeMethod)?,
        become_flags: text(Keyword::BecomeFlags)?,
        become_exe: text(Keyword::BecomeExe)?,
    };
    let password = task.keyword(Keyword::BecomePassword, scope, |value| Ok(value.clone()))?;
    let lookup = |name: &str| {
        let found = task.play.run.loader.templar.variable(name, variables)?;
        Ok(found.or_else(|| password.clone().filter(|_| name == "ansible_become_password")))
    };
    let fleet = &task.play.run.fleet;
    Ok(TaskConnection {
        fleet,
        route: fleet.route(host, &keywords, &lookup)?,
        identity: fleet.identity(&keywords, &lookup)?,
    })
}

/// For a host that the task need not run on. `connection` is left out, since `local` would lead to the wrong machine.
pub fn root_login(task: &TaskVariables, host: &Host) -> Result<RootLogin> {
    let scope = task.connection_scope(host)?;
    let remote_user = task.keyword(Keyword::RemoteUser, &scope, |value| Ok(template::text(value)))?;
    let lookup = |name: &str| task.play.run.loader.templar.variable(name, &scope);
    task.play.run.fleet.way_to_root(host, &Keywords { remote_user, ..Keywords::default() }, &lookup)
}

/// The connection of a task that is not delegated.
pub fn own_connection<'a>(task: &'a TaskVariables, host: &Host) -> Result<TaskConnection<'a>> {
    connection(task, host, &task.connection_scope(host)?, &task.scope(Some(host))?)
}

/// Whether the task is sure to log in to each of its hosts.
pub fn needs_every_host(task: &Task) -> bool {
    let context = &task.context;
    task.module().is_some_and(|module| module.needs_host())
        && context.when.is_empty()
        && task.looping.is_none()
        && context.keyword(Keyword::DelegateTo).is_none()
        && !task.may_run_once()
}
