//! `status`: a row for each host, and how many more failures the cluster survives.

use console::style;
use itertools::Itertools;
use quorate_base::words::{bytes, count, list};
use quorate_planner::diagnose::{ClusterStatus, DataDirState, Finding, HostStatus, QuorumStatus, is_healthy};
use quorate_planner::member::{ClusterId, Member, MemberId, Url};
use quorate_planner::observation::Reachability;
use quorate_planner::version::Version;
use serde::Serialize;
use serde_json::{Value, json};

use super::findings::{code, summary};
use super::{WIDTH, quorum_json, quorum_text, table, wrap};
use crate::report;

#[derive(Default, Serialize)]
struct Row {
    host: Option<String>,
    member: Option<MemberId>,
    name: Option<String>,
    role: Option<&'static str>,
    state: &'static str,
    cluster: Option<ClusterId>,
    version: Option<Version>,
    /// Log entries behind the member that is furthest on.
    lag: Option<u64>,
    size: Option<u64>,
    peer_urls: Vec<Url>,
}

pub fn status(status: &ClusterStatus, findings: &[Finding], as_json: bool) {
    if as_json { report::json(&json(status, findings)) } else { report::result(text(status, findings)) }
}

/// Begins a round of `status --watch`, on a clear screen if there is one.
pub fn next_screen(time: jiff::Timestamp) {
    let terminal = console::Term::stdout();
    if terminal.is_term() {
        report::check_written("stdout", terminal.clear_screen());
    }
    report::result(format_args!("{time:.0}"));
}

pub fn json(status: &ClusterStatus, findings: &[Finding]) -> Value {
    json!({
        "healthy": is_healthy(findings), "cluster": status.cluster(), "leader": status.leader(),
        "has_quorum": status.quorum().answer(), "tally": quorum_json(status.quorum_status()),
        "unknown_voters": status.unknown_voters(), "hosts": rows(status), "findings": findings,
    })
}

pub fn text(status: &ClusterStatus, findings: &[Finding]) -> String {
    let rows = rows(status);
    let mut lines = vec![fitted_table(&rows), String::new()];
    if let Some(cluster) = status.cluster() {
        let QuorumStatus { voters, up } = status.quorum_status();
        let state = match status.unknown_voters() {
            0 => quorum_text(status.quorum_status()),
            unknown => format!("{}, {up} up, {unknown} could not be asked", count(voters, "voter")),
        };
        lines.push(format!("Cluster {cluster}: {state}"));
    }
    let elsewhere = rows.iter().filter_map(|row| Some((row.cluster?, row.host.as_ref()?)));
    let elsewhere = elsewhere.filter(|(cluster, _)| Some(*cluster) != status.cluster()).into_group_map();
    for (cluster, hosts) in elsewhere.into_iter().sorted() {
        lines.push(format!("Another cluster, {cluster}, is on {}", list(hosts)));
    }
    lines.push(summary(findings));
    if !findings.is_empty() {
        lines.push(format!("`quorate doctor` explains: {}", findings.iter().map(code).unique().join(", ")));
    }
    lines[2..].iter_mut().for_each(|line| *line = wrap("", line));
    lines.join("\n")
}

fn rows(status: &ClusterStatus) -> Vec<Row> {
    let hostless = status.hostless().map(|member| Row { state: "unseen", ..listed(status, member) });
    let front = status.replicas().filter_map(|(_, facts)| Some(facts.answer.as_ref()?.status.index)).max();
    status.hosts.iter().map(|host_status| row(status, host_status, front)).chain(hostless).collect()
}

/// Where the names are too long to fit, each gets a line of its own.
fn fitted_table(rows: &[Row]) -> String {
    let heading =
        ["HOST", "MEMBER", "ROLE", "STATE", "VERSION", "LAG", "SIZE"].map(|title| style(title).bold().to_string());
    let mut cells = [heading.to_vec()].into_iter().chain(rows.iter().map(cells)).collect_vec();
    let whole = table(&cells);
    if whole.lines().all(|line| console::measure_text_width(line) <= WIDTH) {
        return whole;
    }
    let names = cells.iter_mut().map(|row| std::mem::take(&mut row[0])).collect_vec();
    names.iter().zip(table(&cells).lines()).map(|(name, rest)| format!("{name}\n{rest}")).join("\n")
}

fn listed(status: &ClusterStatus, member: &Member) -> Row {
    let role = match (member.is_learner, status.leader() == Some(member.id)) {
        (true, _) => "learner",
        (_, true) => "leader",
        _ => "voter",
    };
    let name = member.has_started().then(|| member.name.clone());
    Row { member: Some(member.id), name, role: Some(role), peer_urls: member.peer_urls.clone(), ..Row::default() }
}

/// `front` is the highest index that any member reports.
fn row(status: &ClusterStatus, host_status: &HostStatus, front: Option<u64>) -> Row {
    let mut row = host_status.entry.as_ref().map(|entry| listed(status, entry)).unwrap_or_default();
    row.host = Some(host_status.name().to_owned());
    row.state = state(host_status);
    let Some(facts) = host_status.host.facts() else { return row };
    let reported = facts.answer.as_ref().map(|answer| &answer.status);
    Row {
        member: row.member.or(facts.identity().map(|identity| identity.member)),
        role: row.role.or(facts.service.is_gateway().then_some("gateway")),
        cluster: facts.identity().map(|identity| identity.cluster),
        version: reported
            .map(|status| status.version)
            .or(Some(facts.service.version)
                .filter(|_| facts.service.is_installed() && !facts.service.is_version_assumed)),
        lag: reported
            .zip(front)
            .filter(|_| host_status.data_dir == DataDirState::Current)
            .map(|(status, front)| front.saturating_sub(status.applied.unwrap_or(status.index))),
        size: reported.map(|status| status.size),
        ..row
    }
}

fn state(host_status: &HostStatus) -> &'static str {
    let facts = match &host_status.host.reachability {
        Reachability::Unreachable(_) => return "unreachable",
        Reachability::Unreadable(_) => return "unreadable",
        Reachability::NoEtcd => return "no-etcd",
        Reachability::Seen(facts) => facts,
    };
    match host_status.data_dir {
        DataDirState::OtherCluster => "stray",
        DataDirState::Diverged => "diverged",
        DataDirState::Removed => "removed",
        DataDirState::Duplicate => "duplicate",
        DataDirState::Damaged => "damaged",
        _ if host_status.serves || (facts.service.is_gateway() && facts.service.state.is_up()) => "up",
        DataDirState::Nothing if !facts.service.is_gateway() => "empty",
        _ if facts.is_unasked() => "unreadable",
        _ if facts.service.state.is_up() => "no-quorum",
        _ => "stopped",
    }
}

fn cells(row: &Row) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".to_owned(), |value| value.to_string())
    }
    let host = row.host.clone().or(row.name.as_ref().map(|name| format!("({name})")));
    // JSON keeps the released values.
    let state = match row.state {
        "up" => style("up").green(),
        "unseen" => style("not inspected").yellow(),
        "stray" => style("other cluster").red(),
        "empty" | "no-etcd" if row.role.is_none() => style(row.state).dim(),
        "unreachable" | "unreadable" => style(row.state).yellow(),
        other => style(other).red(),
    };
    vec![
        cell(host),
        cell(row.member),
        cell(row.role),
        state.to_string(),
        cell(row.version),
        cell(row.lag),
        cell(row.size.map(bytes)),
    ]
}
