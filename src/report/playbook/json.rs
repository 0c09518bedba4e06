//! A run as one JSON document, in the shape of Ansible's `json` callback.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vault};
use quorate_modules::values;
use quorate_playbook::event::{Callback, Event, HostStats, Status, TaskInfo, TaskResult};
use serde::Serialize;

use super::{diff, masked};
use crate::report;

pub struct Json {
    vault: Vault,
    document: Mutex<Document>,
}

#[derive(Default, Serialize)]
struct Document {
    plays: Vec<Play>,
    stats: IndexMap<String, HostStats>,
    /// Why the run stopped, if no host is to blame.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// From a task's serial number to its position in the latest play.
    #[serde(skip)]
    positions: HashMap<usize, usize>,
}

#[derive(Serialize)]
struct Play {
    play: Origin,
    tasks: Vec<Task>,
}

#[derive(Serialize)]
struct Task {
    task: Origin,
    hosts: IndexMap<String, Value>,
}

#[derive(Serialize)]
struct Origin {
    name: String,
    path: String,
}

impl Json {
    pub fn new(vault: &Vault) -> Self {
        Self { vault: vault.clone(), document: Mutex::default() }
    }

    pub fn print(&self, error: Option<&Error>) {
        let mut document = self.document.lock();
        document.error = error.map(|error| self.vault.mask(&error.message).into());
        report::json(&*document);
    }

    fn enter(&self, task: &TaskInfo, host: &str, result: &TaskResult) {
        let mut shown = result.clone();
        shown.set("action", &task.action);
        for (name, status) in
            [("failed", Status::Failed), ("skipped", Status::Skipped), ("unreachable", Status::Unreachable)]
        {
            shown.set(name, result.status == status);
        }
        if result.ignored {
            shown.set("ignored", true);
        }
        if !result.diffs.is_empty() {
            shown.set("diff", result.diffs.iter().map(diff::unified).collect::<String>());
        }
        let value = masked(&values::from_vars(&shown.values), &self.vault);
        let Document { plays, positions, .. } = &mut *self.document.lock();
        let Some(Play { tasks, .. }) = plays.last_mut() else { return };
        let position = *positions.entry(task.serial_number).or_insert_with(|| {
            let origin = Origin { name: self.vault.mask(&task.title).into(), path: task.place.to_string() };
            tasks.push(Task { task: origin, hosts: IndexMap::new() });
            tasks.len() - 1
        });
        tasks[position].hosts.insert(host.to_owned(), value);
    }
}

impl Callback for Json {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(message) => report::warning(self.vault.mask(message)),
            Event::Note(message) => report::note(self.vault.mask(message)),
            Event::PlayStarted { name, place } => {
                let play = Origin { name: self.vault.mask(name).into(), path: place.to_string() };
                let mut document = self.document.lock();
                document.plays.push(Play { play, tasks: Vec::new() });
                document.positions.clear();
            }
            Event::TaskFinished { task, host, result } => self.enter(task, host, result),
            Event::Included { task, what, hosts, .. } => {
                let result =
                    TaskResult::new(Status::Ok, values::vars([("changed", false.into()), ("include", what.into())]));
                hosts.iter().for_each(|host| self.enter(task, host, &result));
            }
            Event::Recap(tallies) => self.document.lock().stats = tallies.iter().cloned().collect(),
            _ => {}
        }
    }

    fn prompt(&self, question: &str, echo: bool) -> Result<Option<String>> {
        super::prompt(&self.vault.mask(question), echo)
    }
}
