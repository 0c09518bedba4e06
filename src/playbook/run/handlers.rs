//! Notifications, and the handlers that answer them.

use std::sync::Arc;

use itertools::Itertools;

use super::hosts::Host;
use super::play::{Batch, BatchState};
use super::steps::{HostSets, Position};
use crate::error::{Error, Result};
use crate::playbook::model::{Handlers, Task};
use crate::playbook::{lock, values};
use crate::template;

/// A handler, with the names that call it.
pub struct Handler {
    task: Arc<Task>,
    /// Which list it came from. Of two with one name, the later list's wins, and within a list the first.
    list: usize,
    title: Option<String>,
    names: Vec<String>,
    topics: Vec<String>,
}

impl Batch<'_> {
    pub(super) fn notify(&self, host: &Host, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let handlers = self.handlers();
        for name in names {
            if answering(&handlers, name).is_empty() {
                let message = format!("no handler is named `{name}` or listens to it");
                if self.runner.defaults.missing_handler_is_fatal {
                    return Err(Error::failed(message));
                }
                self.runner.warn(&message);
            }
            lock(&self.state).notified.entry(host.clone()).or_default().insert(name.clone());
        }
        Ok(())
    }

    /// Handlers run in the order written. One that notifies a later one sets it off in the same pass.
    pub(super) async fn flush_handlers(&self, hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let mut sets = HostSets::alive(hosts);
        let is_quiet = |state: &BatchState| state.notified.is_empty() && state.due_handlers.is_empty();
        if is_quiet(&lock(&self.state)) {
            return Ok(sets);
        }
        let handlers = self.handlers();
        for (index, handler) in handlers.iter().enumerate() {
            let (due, others): (Vec<_>, _) = {
                let mut state = lock(&self.state);
                for (host, names) in std::mem::take(&mut state.notified) {
                    let called = names.iter().flat_map(|name| answering(&handlers, name));
                    state.due_handlers.extend(called.map(|index| (host.clone(), index)));
                }
                std::mem::take(&mut sets.alive)
                    .into_iter()
                    .partition(|host| state.due_handlers.remove(&(host.clone(), index)))
            };
            sets.alive = others;
            let after = Box::pin(self.task(&handler.task, due, Position { in_handler: true, ..at })).await?;
            self.merge(&mut sets, after);
        }
        Ok(sets)
    }

    /// Only ever grows at its end, so a position in it names a handler for the whole batch.
    fn handlers(&self) -> Arc<[Handler]> {
        let lists = {
            let state = lock(&self.state);
            match &state.handlers {
                Some((count, handlers)) if *count == state.additions.handlers.len() => return handlers.clone(),
                _ => state.additions.handlers.clone(),
            }
        };
        // A role that several others depend on gives its handlers once, ahead of all of theirs.
        let identity = |list: &&Handlers| list.role.as_ref().map(|role| role.identity.clone());
        let latest = |first: &Handlers| lists.iter().rfind(|list| identity(list) == identity(&first));
        let distinct = lists.iter().unique_by(identity).filter_map(latest);
        let each =
            distinct.enumerate().flat_map(|(list, handlers)| handlers.tasks.iter().map(move |task| (list, task)));
        let handlers: Arc<[Handler]> = each.map(|(list, task)| self.handler(list, task)).collect();
        lock(&self.state).handlers = Some((lists.len(), handlers.clone()));
        handlers
    }

    /// A name that needs a host's variables cannot be notified, as in Ansible.
    fn handler(&self, list: usize, task: &Arc<Task>) -> Handler {
        let templar = &self.runner.loader.templar;
        let scope = self.scope(&self.task_variables(task), None).unwrap_or_default();
        let name = task.name.as_ref().and_then(|name| templar.string(name, &scope).ok());
        let title = name.as_deref().map(|name| task.title(Some(name)));
        let topics = task.listen.iter().filter_map(|topic| templar.value(topic, &scope).ok());
        let topics = topics.flat_map(|topics| values::list(&topics)).map(|topic| template::text(&topic)).collect();
        Handler { task: task.clone(), list, names: name.into_iter().chain(title.clone()).collect(), title, topics }
    }
}

fn answering(handlers: &[Handler], name: &str) -> Vec<usize> {
    let by_rank = || handlers.iter().enumerate().sorted_by_key(|(_, handler)| std::cmp::Reverse(handler.list));
    let named = by_rank().find(|(_, handler)| handler.names.iter().any(|own| own == name));
    let listening = by_rank().filter(|(_, handler)| handler.topics.iter().any(|topic| topic == name));
    let listening = listening.unique_by(|(index, handler)| handler.title.clone().ok_or(*index));
    named.into_iter().chain(listening).map(|(index, _)| index).collect()
}
