//! `doctor` for Prometheus and for Nagios.

use std::process::ExitCode;

use itertools::Itertools;
use quorate_base::error::Error;
use quorate_planner::diagnose::configuration::quota_of;
use quorate_planner::diagnose::{ClusterStatus, Finding, HostStatus, Severity, is_healthy};
use quorate_planner::observation::HostFacts;

use super::findings::code;
use super::quorum_text;
use crate::report;

/// The labels of one value, and the value.
type Sample = (Vec<(&'static str, String)>, i64);

/// A value that could not be found out is left out, and never reported as 0.
pub fn prometheus(status: &ClusterStatus, findings: &[Finding]) -> String {
    let number = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
    let one = |value: Option<i64>| Vec::from_iter(value.map(|value| (Vec::new(), value)));
    let each = |value: &dyn Fn(&HostFacts) -> Option<i64>| -> Vec<Sample> {
        let sample = |(host, facts): (&_, _)| Some((vec![("host", HostStatus::name(host).to_owned())], value(facts)?));
        status.replicas().filter_map(sample).collect()
    };
    let (quorum, severity) =
        (status.quorum_status(), |finding: &Finding| format!("{:?}", finding.severity).to_lowercase());
    let labels = |it: &Finding| {
        vec![("code", code(it)), ("severity", severity(it)), ("host", it.host.clone().unwrap_or_default())]
    };
    let members = status.members.iter().filter_map(|member| {
        Some((vec![("member", status.label(member))], i64::from(*status.is_up(member).answer()?)))
    });
    let first_end =
        |facts: &HostFacts| facts.certificates.iter().filter_map(|file| Some(file.certificate()?.not_after)).min();
    let newest_backup = |facts: &HostFacts| facts.system.backups.iter().map(|file| file.time).max();
    let free = |facts: &HostFacts| Some(facts.system.free_for_data).filter(|&free| free != u64::MAX);
    let gauges: [(&str, &str, Vec<Sample>); 14] = [
        ("healthy", "Whether no error was found.", one(Some(is_healthy(findings).into()))),
        ("has_quorum", "Whether the cluster has a quorum.", one(status.quorum().answer().map(|&has| has.into()))),
        ("voters", "The voting members.", one(Some(number(quorum.voters as u64)))),
        ("voters_up", "The voters that are known to serve.", one(Some(number(quorum.up as u64)))),
        ("voters_unknown", "The voters that could not be asked.", one(Some(number(status.unknown_voters() as u64)))),
        (
            "finding",
            "A finding of quorate doctor.",
            findings.iter().map(labels).unique().map(|labels| (labels, 1)).collect(),
        ),
        ("member_up", "Whether the member serves.", members.collect()),
        ("db_size_bytes", "The size of the store.", each(&|facts| Some(number(facts.answer.as_ref()?.status.size)))),
        (
            "db_in_use_bytes",
            "The part of it in use.",
            each(&|facts| facts.answer.as_ref()?.status.size_in_use.map(number)),
        ),
        ("db_quota_bytes", "The size at which writes stop.", each(&|facts| Some(number(quota_of(&facts.service))))),
        ("disk_free_bytes", "The free space under the data.", each(&|facts| free(facts).map(number))),
        (
            "certificate_end_timestamp_seconds",
            "When its first certificate ends.",
            each(&|facts| Some(first_end(facts)?.as_second())),
        ),
        (
            "backup_timestamp_seconds",
            "When its newest snapshot was saved.",
            each(&|facts| Some(newest_backup(facts)?.as_second())),
        ),
        ("check_timestamp_seconds", "When this was observed.", one(Some(status.observation.taken.as_second()))),
    ];
    gauges
        .iter()
        .filter(|(.., samples)| !samples.is_empty())
        .map(|(name, help, samples)| gauge(name, help, samples))
        .join("\n")
}

fn gauge(name: &str, help: &str, samples: &[Sample]) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let line = |(labels, value): &Sample| match labels
        .iter()
        .map(|(label, text)| format!("{label}=\"{}\"", escaped(text)))
        .join(",")
    {
        labels if labels.is_empty() => format!("quorate_{name} {value}"),
        labels => format!("quorate_{name}{{{labels}}} {value}"),
    };
    format!("# HELP quorate_{name} {help}\n# TYPE quorate_{name} gauge\n{}", samples.iter().map(line).format("\n"))
}

/// The states of a Nagios plugin, as its exit codes.
#[derive(Clone, Copy, Debug)]
pub enum State {
    Ok,
    Warning,
    Critical,
    Unknown,
}

pub fn nagios(status: &ClusterStatus, findings: &[Finding], fail_on: Severity) -> ExitCode {
    let (state, text) = nagios_text(status, findings, fail_on);
    conclude(state, &text)
}

pub fn nagios_unknown(error: &Error) -> ExitCode {
    conclude(State::Unknown, &error.message.replace('|', "/"))
}

fn conclude(state: State, text: &str) -> ExitCode {
    report::result(format_args!("ETCD {} - {text}", format!("{state:?}").to_uppercase()));
    ExitCode::from(state as u8)
}

pub fn nagios_text(status: &ClusterStatus, findings: &[Finding], fail_on: Severity) -> (State, String) {
    let (unchecked, found): (Vec<&Finding>, Vec<_>) =
        findings.iter().filter(|it| it.severity <= fail_on).partition(|it| it.code.is_unchecked());
    let state = match () {
        () if !found.is_empty() => State::Critical,
        () if !unchecked.is_empty() => State::Unknown,
        () if !findings.is_empty() => State::Warning,
        () => State::Ok,
    };
    let quorum = status.quorum_status();
    let summary = [quorum_text(quorum)].into_iter().chain(findings.iter().map(code).unique()).join("; ");
    // A bar would begin the performance data.
    let detail = |finding: &Finding| {
        let host = finding.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        format!("\n{}{host}: {}", code(finding), finding.evidence).replace('|', "/")
    };
    (state, format!("{summary} | voters={} up={}{}", quorum.voters, quorum.up, findings.iter().map(detail).format("")))
}
