//! The variables with which a play steers what is done around etcd.

use quorate_base::error::Result;
use quorate_modules::values;
use quorate_playbook::hook::TaskContext;

/// Set to false, these turn the two protections off.
pub const ROLLS: &str = "etcd_rolling_restart";
pub const GUARDS: &str = "etcd_guard_start";

pub fn text_variable(task: &TaskContext, name: &str) -> Result<Option<String>> {
    Ok(task.variable(name)?.filter(|value| value.is_true()).map(|value| quorate_template::text(&value)))
}

pub fn is_on(task: &TaskContext, name: &str) -> Result<bool> {
    task.variable(name)?.map_or(Ok(true), |value| values::boolean(&value).map_err(|error| error.within(name)))
}
