//! From a task's keywords and a host's variables to the way to that host.

use std::sync::atomic::Ordering::Relaxed;

use super::hosts::{Host, HostState};
use super::play::Batch;
use super::variables::TaskVariables;
use crate::error::{Error, Result};
use crate::fleet::{Keywords, WayToRoot};
use crate::inventory::Value;
use crate::playbook::connection::TaskConnection;
use crate::playbook::model::{Action, Keyword, Task, tasks_of};
use crate::playbook::values;
use crate::template::{self, Scope};

impl Batch<'_> {
    /// Under `delegate_to`, `variables` are the delegate's, while keywords are still templated in the task's own `scope`.
    pub(super) fn link(
        &self,
        task: &Task,
        host: &Host,
        variables: &Scope,
        scope: &Scope,
    ) -> Result<TaskConnection<'_>> {
        let text = |setting| self.keyword(task, setting, scope, |value| Ok(template::text(value)));
        let port = |value: &Value| {
            u16::try_from(values::integer(value)?).map_err(|_| Error::input(format!("`{value}` is not a port")))
        };
        let keywords = Keywords {
            connection: text(Keyword::Connection)?,
            remote_user: text(Keyword::RemoteUser)?,
            port: self.keyword(task, Keyword::Port, scope, port)?,
            escalate: self.keyword(task, Keyword::Become, scope, values::boolean)?,
            become_user: text(Keyword::BecomeUser)?,
            become_method: text(Keyword::BecomeMethod)?,
            become_flags: text(Keyword::BecomeFlags)?,
            become_exe: text(Keyword::BecomeExe)?,
        };
        let password = self.keyword(task, Keyword::BecomePassword, scope, |value| Ok(value.clone()))?;
        let lookup = |name: &str| {
            let found = self.runner.loader.templar.variable(name, variables)?;
            Ok(found.or_else(|| password.clone().filter(|_| name == "ansible_become_password")))
        };
        let fleet = self.runner.fleet;
        Ok(TaskConnection {
            fleet,
            route: fleet.route(host, &keywords, &lookup)?,
            identity: fleet.identity(&keywords, &lookup)?,
        })
    }

    /// For a host that the task need not run on. `connection` is left out, since `local` would lead to the wrong machine.
    pub(super) fn way_to_root(&self, task: &Task, variables: &TaskVariables<'_>, host: &Host) -> Result<WayToRoot> {
        let scope = self.connection_scope(variables, host)?;
        let remote_user = self.keyword(task, Keyword::RemoteUser, &scope, |value| Ok(template::text(value)))?;
        let lookup = |name: &str| self.runner.loader.templar.variable(name, &scope);
        self.runner.fleet.way_to_root(host, &Keywords { remote_user, ..Keywords::default() }, &lookup)
    }

    /// The way to a host for a task that is not delegated.
    pub(super) fn plain_link(
        &self,
        task: &Task,
        variables: &TaskVariables<'_>,
        host: &Host,
    ) -> Result<TaskConnection<'_>> {
        self.link(task, host, &self.connection_scope(variables, host)?, &self.scope(variables, Some(host))?)
    }

    /// Logs in to all these hosts at once, whatever `forks` and `serial` say, if the play is sure to begin by needing
    /// them. Otherwise an earlier task may yet change how they are reached, or they may never be needed.
    pub(super) fn connect_early(&self, first_batch: usize) {
        let runner = self.runner;
        let is_selected = |task: &&Task| runner.request.tags.selects(&task.context.tags);
        let tasks = self.play.sections.iter().flat_map(|steps| tasks_of(steps)).map(|task| &**task);
        let first = tasks.into_iter().find(is_selected);
        let setup = Some(&*self.play.setup).filter(is_selected);
        let [setup, first] = [setup, first].map(|task| task.map(|task| (task, self.task_variables(task))));
        if !runner.has_started.load(Relaxed) || runner.request.step {
            return;
        }
        for (index, host) in self.hosts.iter().enumerate().filter(|(_, host)| runner.hosts.state(host) == HostState::Ok)
        {
            let opening = setup.as_ref().filter(|_| self.gathers_from(host)).or(first.as_ref());
            let Some((task, variables)) = opening.filter(|(task, _)| needs_every_host(task)) else { continue };
            let Ok(TaskConnection { fleet, route, .. }) = self.plain_link(task, variables, host) else { continue };
            let fleet = fleet.clone();
            tokio::spawn(async move {
                // One that is down may be up by the time that its batch comes.
                if fleet.connect(&route).await.is_err() && index >= first_batch {
                    fleet.disconnect(&route);
                }
            });
        }
    }
}

fn needs_every_host(task: &Task) -> bool {
    let context = &task.context;
    matches!(task.action, Action::Module(Ok(module)) if module.needs_host())
        && context.when.is_empty()
        && task.looping.is_none()
        && context.keyword(Keyword::DelegateTo).is_none()
        && context.keyword(Keyword::RunOnce).is_none_or(|once| values::boolean(once) == Ok(false))
}
