//! `clean --list`: what quorate has left on the hosts.

use itertools::Itertools;
use quorate_base::words::bytes;
use quorate_planner::observation::{Leftover, Observation};
use quorate_planner::plan::Cleaning;
use serde_json::json;

use super::{from_now, table};
use crate::report;

pub fn leftovers(observation: &Observation, cleaning: &Cleaning, as_json: bool) {
    let now = observation.taken;
    let all =
        observation.inspected().flat_map(|(host, facts)| facts.upkeep.leftovers.iter().map(|it| (&host.name, it)));
    let found = all.filter(|(host, leftover)| cleaning.selects(host, leftover, now)).collect_vec();
    if as_json {
        let entry = |(host, Leftover { kind, file }): &(&String, &Leftover)| json!({ "host": host, "kind": kind, "path": file.path, "size": file.size, "time": file.time });
        return report::json(&json!({ "leftovers": found.iter().map(entry).collect_vec() }));
    }
    if found.is_empty() {
        return report::result("Nothing was found.");
    }
    let row = |(host, Leftover { kind, file }): &(&String, &Leftover)| {
        let kind = json!(kind).as_str().unwrap_or_default().to_owned();
        vec![kind, bytes(file.size), from_now(file.time, now), format!("{host}:{}", file.path)]
    };
    let total = bytes(found.iter().map(|(_, leftover)| leftover.file.size).sum());
    report::result(format_args!("{}\n{total} in all.", table(&found.iter().map(row).collect_vec())));
}
