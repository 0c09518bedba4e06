//! What running a task on one host gives.

use std::sync::Arc;

use quorate_base::error::Error;
use quorate_inventory::{Value, Vars};
use quorate_modules::VarLayer;
use quorate_modules::values;

use crate::event::{Status, TaskResult};

const CENSORED: &str = "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

/// A task's result on one host, with its effects on the run. None of those is applied yet.
pub struct HostResult {
    pub host: Arc<str>,
    pub result: TaskResult,
    pub updates: Vec<VarUpdate>,
    /// The handlers to notify.
    pub notifications: Vec<String>,
    pub includes: Vec<Include>,
}

/// Variables that a task sets.
pub struct VarUpdate {
    /// Under `delegate_facts`, the delegate.
    pub host: Option<Arc<str>>,
    pub layer: VarLayer,
    pub vars: Vars,
}

/// An include's templated arguments, for one item.
#[derive(PartialEq)]
pub struct Include {
    pub named: Vars,
    pub item: Option<Item>,
}

impl HostResult {
    pub fn new(host: Arc<str>, result: TaskResult) -> Self {
        Self { host, result, updates: Vec::new(), notifications: Vec::new(), includes: Vec::new() }
    }
}

/// One item of a loop.
#[derive(Clone, PartialEq)]
pub struct Item {
    pub value: Value,
    /// `item`, and whatever else `loop_control` asks for.
    pub variables: Arc<Vars>,
}

pub fn status(values: &Vars) -> Status {
    let flags = [
        ("unreachable", Status::Unreachable),
        ("failed", Status::Failed),
        ("skipped", Status::Skipped),
        ("changed", Status::Changed),
    ];
    flags.into_iter().find(|(name, _)| values.get(*name).is_some_and(Value::is_true)).map_or(Status::Ok, |(_, it)| it)
}

pub fn unchanged() -> Vars {
    values::vars([("changed", false.into())])
}

pub fn failure(error: &Error) -> TaskResult {
    let mut result = TaskResult::new(Status::Failed, unchanged());
    result.set("failed", true);
    result.set("msg", &error.message);
    result.values.extend(error.hint.as_ref().map(|hint| ("hint".into(), Value::from(hint))));
    result
}

pub fn skipped(condition: &Value) -> TaskResult {
    let mut result = TaskResult::new(Status::Skipped, unchanged());
    result.set("skipped", true);
    result.set("skip_reason", "Conditional result was False");
    result.set("false_condition", condition);
    result
}

/// The result as a `no_log` task shows it. `None` for any other task.
pub fn censor(result: &TaskResult) -> Option<TaskResult> {
    if !result.no_log {
        return None;
    }
    let mut values = values::vars([("censored", Value::from(CENSORED))]);
    values.extend(
        ["attempts", "changed"].iter().filter_map(|&name| Some((name.into(), result.values.get(name)?.clone()))),
    );
    Some(TaskResult { values, diffs: Vec::new(), shown: false, delegate: result.delegate.clone(), ..*result })
}

pub fn unreachable(error: &Error) -> TaskResult {
    let mut result = TaskResult::new(Status::Unreachable, unchanged());
    result.values.extend(failure(error).values.into_iter().filter(|(name, _)| &**name != "failed"));
    result.set("unreachable", true);
    result
}

/// The result of a whole loop.
pub fn sum(items: Vec<TaskResult>) -> TaskResult {
    let any = |status| items.iter().any(|item| item.status == status);
    let all_skipped = items.iter().all(|item| item.status == Status::Skipped);
    let mut sum = TaskResult::new(Status::Ok, Vars::new());
    sum.set("results", items.iter().map(|item| values::from_vars(&item.values)).collect::<Value>());
    sum.set("changed", items.iter().any(|item| item.flag("changed")));
    sum.set("skipped", all_skipped);
    match () {
        () if items.is_empty() => sum.set("skipped_reason", "No items in the list"),
        () if all_skipped => sum.set("msg", "All items skipped"),
        () if any(Status::Failed) => sum.set("msg", "One or more items failed"),
        () => sum.set("msg", "All items completed"),
    }
    for (name, status) in [("failed", Status::Failed), ("unreachable", Status::Unreachable)] {
        if any(status) {
            sum.set(name, true);
        }
    }
    sum.status = status(&sum.values);
    let has_failed = matches!(sum.status, Status::Failed | Status::Unreachable);
    sum.ignored = has_failed && items.iter().filter(|item| item.status == sum.status).all(|item| item.ignored);
    sum.no_log = items.iter().any(|item| item.no_log);
    sum.sums_items = true;
    sum
}
