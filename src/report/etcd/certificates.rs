//! `certs list`: each certificate's use, names, issuer and end.

use console::style;
use itertools::Itertools;
use jiff::Timestamp;
use quorate_planner::certificate::Certificate;
use quorate_planner::diagnose::certificates::CERTIFICATE_NOTICE;
use quorate_planner::observation::Observation;
use serde::Serialize;
use serde_json::json;

use super::from_now;
use crate::report;

#[derive(Default, Serialize)]
struct Row<'a> {
    host: &'a str,
    path: &'a str,
    uses: &'a [&'static str],
    subject: Option<String>,
    names: Vec<String>,
    issuer: Option<String>,
    not_after: Option<Timestamp>,
    /// Why the file could not be read.
    error: Option<String>,
}

pub fn certificates(observation: &Observation, as_json: bool) {
    let rows = rows(observation);
    match rows.as_slice() {
        _ if as_json => report::json(&json!({ "certificates": rows })),
        [] => report::result("No host's settings name a certificate. `quorate certs enable` turns TLS on."),
        _ => report::result(rows.iter().map(|row| text(row, observation.taken)).format("\n\n")),
    }
}

fn rows(observation: &Observation) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for (host, facts) in observation.inspected() {
        let own = facts
            .upkeep
            .certificates
            .iter()
            .map(|file| (&file.path, &file.uses, file.parsed.clone().map(|one| vec![one])));
        let cas =
            facts.upkeep.ca_files.iter().map(|file| (&file.path, &file.uses, Certificate::parse_bundle(&file.pem)));
        for (path, uses, parsed) in own.chain(cas) {
            let place = || Row { host: &host.name, path, uses, ..Row::default() };
            let row = |Certificate { subject, names, issuer, not_after, .. }| Row {
                subject: Some(subject),
                names,
                issuer: Some(issuer),
                not_after: Some(not_after),
                ..place()
            };
            match parsed {
                Ok(certificates) => rows.extend(certificates.into_iter().map(row)),
                Err(error) => rows.push(Row { error: Some(error.message), ..place() }),
            }
        }
    }
    rows
}

fn text(row: &Row, now: Timestamp) -> String {
    let end = row.not_after.map(|end| {
        let text = style(format!("{end:.0}, {}", from_now(end, now)));
        if end.duration_since(now) < CERTIFICATE_NOTICE { text.red().bold() } else { text }.to_string()
    });
    let fields = [
        ("use", Some(row.uses.join(", "))),
        ("subject", row.subject.clone()),
        ("names", Some(row.names.join(", ")).filter(|names| !names.is_empty())),
        ("issuer", row.issuer.clone()),
        ("ends", end),
        ("error", row.error.clone()),
    ];
    let lines = fields.into_iter().filter_map(|(label, value)| Some(format!("\n  {label:8}{}", value?)));
    format!("{}{}", style(format!("{}:{}", row.host, row.path)).bold(), lines.format(""))
}
