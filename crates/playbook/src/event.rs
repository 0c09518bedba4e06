//! What the runner tells whoever is watching. The runner itself never prints.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_base::effects;
use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_modules::Diff;
use serde::Serialize;

use super::model::SourceLocation;

/// Shows a run to the operator, as a callback plugin does in Ansible.
pub trait Callback: Send + Sync {
    fn notify(&self, event: Event<'_>);

    /// Reads a line from the operator. Gives `None` when there is no terminal to ask on.
    fn prompt(&self, _question: &str, _echo: bool) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Sends a run's events to its callback.
pub struct Notifier {
    pub callback: Arc<dyn Callback>,
    warned: Mutex<HashSet<String>>,
}

impl Notifier {
    pub fn new(callback: Arc<dyn Callback>) -> Self {
        Self { callback, warned: Mutex::default() }
    }

    pub fn notify(&self, event: Event<'_>) {
        self.callback.notify(event);
    }

    /// Gives each warning once, however many hosts cause it.
    pub fn warn(&self, message: &str) {
        if effects::permit().is_ok() && self.warned.lock().insert(message.to_owned()) {
            self.notify(Event::Warning(message));
        }
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Warning(&'a str),
    /// Something that the runner is doing and the operator should know of, such as a pause.
    Note(&'a str),
    /// Sent for each batch of a play with `serial`.
    PlayStarted {
        name: &'a str,
        place: &'a SourceLocation,
    },
    NoHostsMatched,
    NoHostsLeft,
    TaskStarted(&'a TaskInfo),
    Retrying {
        task: &'a TaskInfo,
        host: &'a str,
        retries_left: i64,
    },
    ItemFinished {
        task: &'a TaskInfo,
        host: &'a str,
        label: &'a Value,
        result: &'a TaskResult,
    },
    TaskFinished {
        task: &'a TaskInfo,
        host: &'a str,
        result: &'a TaskResult,
    },
    Included {
        task: &'a TaskInfo,
        what: &'a str,
        hosts: &'a [&'a str],
        label: Option<&'a Value>,
    },
    /// Sent after each playbook, with hosts sorted by name.
    Recap {
        playbook: &'a Path,
        hosts: &'a [(String, HostStats)],
        custom: &'a CustomStats,
    },
}

/// What `set_stats` has been given so far.
#[derive(Clone, Default)]
pub struct CustomStats {
    pub of_run: Vars,
    pub by_host: BTreeMap<String, Vars>,
}

/// One run of a task on a set of hosts.
#[derive(Clone, Debug)]
pub struct TaskInfo {
    /// Tells apart tasks whose results arrive mixed, as under the free strategy.
    pub serial_number: usize,
    pub title: String,
    pub action: String,
    pub place: SourceLocation,
    pub is_handler: bool,
    /// No other task is running.
    pub in_lockstep: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone)]
pub struct TaskResult {
    pub status: Status,
    /// What `register` stores. In an event, a `no_log` task's values are already gone.
    pub values: Vars,
    pub diffs: Vec<Diff>,
    pub delegate: Option<String>,
    /// The play goes on in spite of this failure.
    pub ignored: bool,
    /// The values are the point of the task, as with `debug`.
    pub shown: bool,
    pub no_log: bool,
    /// This sums up items that were each reported.
    pub sums_items: bool,
}

impl TaskResult {
    pub fn new(status: Status, values: Vars) -> Self {
        Self {
            status,
            values,
            diffs: Vec::new(),
            delegate: None,
            ignored: false,
            shown: false,
            no_log: false,
            sums_items: false,
        }
    }

    pub fn flag(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(Value::is_true)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }
}

/// A host's line in the recap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HostStats {
    pub ok: usize,
    pub changed: usize,
    pub unreachable: usize,
    pub failures: usize,
    pub skipped: usize,
    pub rescued: usize,
    pub ignored: usize,
}
