//! `doctor`: each finding with its evidence and its fix.

use console::style;
use indexmap::IndexMap;
use itertools::Itertools;
use quorate_base::words::{count, list};
use quorate_planner::diagnose::{Code, Finding, Severity, is_healthy};
use serde_json::{Value, json};

use crate::report;

pub fn doctor(findings: &[Finding], as_json: bool) {
    if as_json { report::json(&json(findings)) } else { report::result(text(findings)) }
}

pub fn json(findings: &[Finding]) -> Value {
    json!({ "healthy": is_healthy(findings), "findings": findings })
}

pub fn text(findings: &[Finding]) -> String {
    let mut entries = Vec::new();
    // A fleet shares most of its faults, so hosts with the same one share an entry.
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for finding in findings {
        alike.entry((finding.severity, finding.code, &finding.evidence, &finding.fix)).or_default().push(finding);
    }
    for group in alike.into_values().sorted_by_key(|group| (group[0].severity, group[0].code, &group[0].host)) {
        let Finding { evidence, fix, .. } = group[0];
        let hosts = list(group.iter().filter_map(|finding| finding.host.as_ref()));
        entries.push(format!(
            "{}{}{hosts}\n  {evidence}\n  fix: {fix}\n",
            heading(group[0]),
            if hosts.is_empty() { "" } else { " on " }
        ));
    }
    entries.push(summary(findings));
    entries.join("\n")
}

fn heading(finding: &Finding) -> String {
    let label = match finding.severity {
        Severity::Error => style("error:").red(),
        Severity::Warning => style("warning:").yellow(),
    };
    format!("{} {}", label.bold(), style(code(finding)).bold())
}

pub fn code(finding: &Finding) -> String {
    json!(finding.code).as_str().unwrap_or_default().to_owned()
}

pub fn summary(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let with = |code| findings.iter().filter(|finding| finding.code == code).count();
    let unchecked = findings.iter().filter(|finding| finding.code.is_unchecked()).count();
    let summary = match (errors, findings.len() - errors) {
        (1.., _) if errors == unchecked => format!("Health unknown: {} could not run.", count(unchecked, "check")),
        (0, warnings) if with(Code::NotInspected) + with(Code::HostUnseen) > 0 => {
            format!("No errors in what was inspected, and {}.", count(warnings, "warning"))
        }
        (0, 0) => "Healthy.".to_owned(),
        (0, warnings) => format!("Healthy, with {}.", count(warnings, "warning")),
        (errors, warnings) => format!("Not healthy: {} and {}.", count(errors, "error"), count(warnings, "warning")),
    };
    if errors == 0 { style(summary).green() } else { style(summary).red() }.to_string()
}
