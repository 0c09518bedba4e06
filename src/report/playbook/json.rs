//! A run as one JSON document, in the shape of Ansible's `json` callback.

use std::collections::HashMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars, Vault};
use quorate_modules::values;
use quorate_playbook::event::{Callback, Event, HostStats, Status, TaskInfo, TaskResult};
use serde::{Serialize, Serializer};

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
    custom_stats: IndexMap<String, Value>,
    global_custom_stats: Vars,
    /// Why the run stopped, if no host is to blame.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// From a task's serial number to its position in the latest play.
    #[serde(skip)]
    positions: HashMap<usize, usize>,
    /// When each task began, by its serial number.
    #[serde(skip)]
    starts: HashMap<usize, Timestamp>,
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
    duration: Span,
}

#[derive(Serialize)]
struct Span {
    #[serde(serialize_with = "with_microseconds")]
    start: Timestamp,
    #[serde(serialize_with = "with_microseconds")]
    end: Timestamp,
}

/// Programs that read Ansible's document expect exactly six digits.
fn with_microseconds<S: Serializer>(time: &Timestamp, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.6}"))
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
        let Document { plays, positions, starts, .. } = &mut *self.document.lock();
        let Some(Play { play, tasks }) = plays.last_mut() else { return };
        let end = Timestamp::now();
        let position = *positions.entry(task.serial_number).or_insert_with(|| {
            let duration = Span { start: starts.remove(&task.serial_number).unwrap_or(end), end };
            let origin = Origin { name: self.vault.mask(&task.title).into(), path: task.place.to_string(), duration };
            tasks.push(Task { task: origin, hosts: IndexMap::new() });
            tasks.len() - 1
        });
        tasks[position].hosts.insert(host.to_owned(), value);
        (play.duration.end, tasks[position].task.duration.end) = (end, end);
    }
}

impl Callback for Json {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(message) => report::warning(self.vault.mask(message)),
            Event::Note(message) => report::note(self.vault.mask(message)),
            Event::PlayStarted { name, place } => {
                let duration = Span { start: Timestamp::now(), end: Timestamp::now() };
                let play = Origin { name: self.vault.mask(name).into(), path: place.to_string(), duration };
                let mut document = self.document.lock();
                document.plays.push(Play { play, tasks: Vec::new() });
                document.positions.clear();
            }
            Event::TaskStarted(task) => drop(self.document.lock().starts.insert(task.serial_number, Timestamp::now())),
            Event::TaskFinished { task, host, result } => self.enter(task, host, result),
            Event::Included { task, what, hosts, .. } => {
                let result =
                    TaskResult::new(Status::Ok, values::vars([("changed", false.into()), ("include", what.into())]));
                hosts.iter().for_each(|host| self.enter(task, host, &result));
            }
            Event::Recap { hosts, custom, .. } => {
                let (mut document, shown) =
                    (self.document.lock(), |vars| masked(&values::from_vars(vars), &self.vault));
                document.stats = hosts.iter().cloned().collect();
                document.custom_stats = custom.by_host.iter().map(|(host, vars)| (host.clone(), shown(vars))).collect();
                document.global_custom_stats = values::mapping(&shown(&custom.of_run)).unwrap_or_default();
            }
            _ => {}
        }
    }

    fn prompt(&self, question: &str, echo: bool) -> Result<Option<String>> {
        super::prompt(&self.vault.mask(question), echo)
    }
}
