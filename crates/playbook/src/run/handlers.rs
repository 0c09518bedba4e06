//! Notifications, and the handlers that answer them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_modules::values;
use quorate_template as template;

use super::batch::Batch;
use super::store::Host;
use crate::model::{Handlers, Task};

/// A handler, with the names that call it.
pub struct Handler {
    pub task: Arc<Task>,
    /// Which list it came from. Of two with one name, the later list's wins, and within a list the first.
    list: usize,
    title: Option<String>,
    names: Vec<String>,
    topics: Vec<String>,
}

/// The handlers that a batch's hosts have notified and not yet run.
#[derive(Default)]
pub struct Notifications(Mutex<State>);

#[derive(Default)]
struct State {
    /// Names are matched late, since a role that is included later may bring the handler.
    names: HashMap<Host, IndexSet<String>>,
    /// By position among the handlers.
    due: HashSet<(Host, usize)>,
    /// The handlers, and how many lists they were drawn from.
    handlers: Option<(usize, Arc<[Handler]>)>,
}

impl Notifications {
    pub fn notify(&self, batch: &Batch, host: &Host, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let handlers = self.handlers(batch);
        for name in names {
            if answering(&handlers, name).is_empty() {
                let message = format!("no handler is named `{name}` or listens to it");
                if batch.play.run.defaults.missing_handler_is_fatal {
                    return Err(Error::failed(message));
                }
                batch.play.run.notifier.warn(&message);
            }
            self.0.lock().names.entry(host.clone()).or_default().insert(name.clone());
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        let state = self.0.lock();
        state.names.is_empty() && state.due.is_empty()
    }

    /// Divides the hosts into those that must now run the handler at `index`, and the others.
    pub fn take_due(&self, handlers: &[Handler], index: usize, hosts: Vec<Host>) -> (Vec<Host>, Vec<Host>) {
        let mut state = self.0.lock();
        for (host, names) in std::mem::take(&mut state.names) {
            let called = names.iter().flat_map(|name| answering(handlers, name));
            state.due.extend(called.map(|index| (host.clone(), index)));
        }
        hosts.into_iter().partition(|host| state.due.remove(&(host.clone(), index)))
    }

    /// The list only grows at its end, so a position in it names one handler for the whole batch.
    pub fn handlers(&self, batch: &Batch) -> Arc<[Handler]> {
        let lists = batch.handler_lists();
        if let Some((_, handlers)) = self.0.lock().handlers.as_ref().filter(|(count, _)| *count == lists.len()) {
            return handlers.clone();
        }
        // A role that several others depend on gives its handlers once, ahead of all of theirs.
        let identity = |list: &&Handlers| list.role.as_ref().map(|role| role.identity.clone());
        let latest = |first: &Handlers| lists.iter().rfind(|list| identity(list) == identity(&first));
        let distinct = lists.iter().unique_by(identity).filter_map(latest);
        let each =
            distinct.enumerate().flat_map(|(list, handlers)| handlers.tasks.iter().map(move |task| (list, task)));
        let handlers: Arc<[Handler]> = each.map(|(list, task)| Handler::new(batch, list, task)).collect();
        self.0.lock().handlers = Some((lists.len(), handlers.clone()));
        handlers
    }
}

impl Handler {
    /// A name that needs a host's variables cannot be notified, as in Ansible.
    fn new(batch: &Batch, list: usize, task: &Arc<Task>) -> Self {
        let templar = &batch.play.run.loader.templar;
        let scope = batch.variables(task).scope(None).unwrap_or_default();
        let name = task.name.as_ref().and_then(|name| templar.string(name, &scope).ok());
        let title = name.as_deref().map(|name| task.title(Some(name)));
        let topics = task.listen.iter().filter_map(|topic| templar.value(topic, &scope).ok());
        let topics = topics.flat_map(|topics| values::list(&topics)).map(|topic| template::text(&topic)).collect();
        Self { task: task.clone(), list, names: name.into_iter().chain(title.clone()).collect(), title, topics }
    }
}

fn answering(handlers: &[Handler], name: &str) -> Vec<usize> {
    let by_rank = || handlers.iter().enumerate().sorted_by_key(|(_, handler)| std::cmp::Reverse(handler.list));
    let named = by_rank().find(|(_, handler)| handler.names.iter().any(|own| own == name));
    let listening = by_rank().filter(|(_, handler)| handler.topics.iter().any(|topic| topic == name));
    let listening = listening.unique_by(|(index, handler)| handler.title.clone().ok_or(*index));
    named.into_iter().chain(listening).map(|(index, _)| index).collect()
}
