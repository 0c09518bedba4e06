//! `history`: who changed what, and when.

use console::style;
use itertools::Itertools;
use quorate_etcd::history::{History, Record};
use serde_json::json;

use super::table;
use crate::report;

pub fn history(history: &History, as_json: bool) {
    history.gaps.iter().for_each(report::warning);
    if as_json {
        return report::json(
            &json!({ "records": history.records, "gaps": history.gaps.iter().map(|gap| &gap.message).collect_vec() }),
        );
    }
    if history.records.is_empty() {
        return report::result("No host remembers a change.");
    }
    let runs = history.records.chunk_by(|one, other| (one.run, &one.plan) == (other.run, &other.plan)).map(|records| {
        let Record { run, operator, plan, .. } = &records[0];
        format!(
            "{} {operator}: {}\n{}",
            format_args!("{run:.0}"),
            style(plan).bold(),
            table(&records.iter().map(cells).collect_vec())
        )
    });
    report::result(runs.format("\n\n"));
}

fn cells(record: &Record) -> Vec<String> {
    let end =
        record.outcome.as_ref().map(|outcome| format!(" => {}{outcome}", if record.failed { "failed: " } else { "" }));
    vec![
        format!("  {}", record.time.strftime("%H:%M:%S")),
        record.host.clone(),
        record.step.clone(),
        record.detail.clone() + &end.unwrap_or_default(),
    ]
}
