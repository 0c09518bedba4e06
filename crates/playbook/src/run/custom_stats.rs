//! Adds up what `set_stats` reports.

use quorate_inventory::value::{HashBehaviour, is_mapping};
use quorate_inventory::{Value, Vars};
use quorate_modules::values;

use super::result::HostResult;
use crate::event::CustomStats;

/// Takes the stats from a task's result, or from each item of its loop.
pub fn record(stats: &mut CustomStats, done: &HostResult) {
    let whole = values::from_vars(&done.result.values);
    let items = whole.get_attr("results").ok().filter(|_| done.result.sums_items).map(|items| values::list(&items));
    for result in items.unwrap_or_else(|| vec![whole]) {
        let Some(given) = result.get_attr("ansible_stats").ok().as_ref().and_then(values::mapping) else { continue };
        let flag = |name: &str| given.get(name).is_some_and(Value::is_true);
        let known = match flag("per_host") {
            true => stats.by_host.entry(done.host.to_string()).or_default(),
            false => &mut stats.of_run,
        };
        for (name, value) in given.get("data").and_then(values::mapping).unwrap_or_default() {
            let old = known.get(&name).filter(|_| flag("aggregate"));
            let sum = old.map_or_else(|| value.clone(), |old| sum(old, &value));
            known.insert(name, sum);
        }
    }
}

/// As in Ansible, a value of another kind than the first is dropped.
fn sum(old: &Value, new: &Value) -> Value {
    if is_mapping(old) && is_mapping(new) {
        let mut merged: Vars = values::mapping(old).unwrap_or_default();
        HashBehaviour::Merge.extend(&mut merged, &values::mapping(new).unwrap_or_default());
        return values::from_vars(&merged);
    } else if values::is_list(old) && values::is_list(new) {
        return values::list(old).into_iter().chain(values::list(new)).collect();
    }
    let whole = || Some(Value::from(old.as_i64()?.checked_add(new.as_i64()?)?)).filter(|_| old.is_integer());
    let fractional = || Some(Value::from(values::number(old).ok()? + values::number(new).ok()?));
    match (old.as_str(), new.as_str()) {
        (Some(old), Some(new)) => [old, new].concat().into(),
        _ if old.is_number() && new.is_number() => whole().or_else(fractional).unwrap_or_else(|| old.clone()),
        _ => old.clone(),
    }
}
