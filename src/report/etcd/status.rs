//! `status`: a row for each host, and how many more failures the cluster survives.

use console::style;
use itertools::Itertools;
use quorate_base::words::{bytes, count, list};
use quorate_planner::diagnose::{Finding, Holds, Picture, Place, Tally, is_healthy};
use quorate_planner::member::{ClusterId, Member, MemberId, Url};
use quorate_planner::observation::Sight;
use quorate_planner::version::Version;
use serde::Serialize;
use serde_json::{Value, json};

use super::findings::{code, summary};
use super::{WIDTH, table, tally_json, tally_text, wrap};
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

pub fn status(picture: &Picture, findings: &[Finding], as_json: bool) {
    if as_json { report::json(&json(picture, findings)) } else { report::result(text(picture, findings)) }
}

pub fn json(picture: &Picture, findings: &[Finding]) -> Value {
    json!({
        "healthy": is_healthy(findings), "cluster": picture.cluster(), "leader": picture.leader(),
        "has_quorum": picture.quorum().answer(), "tally": tally_json(picture.tally()),
        "unknown_voters": picture.unknown_voters(), "hosts": rows(picture), "findings": findings,
    })
}

pub fn text(picture: &Picture, findings: &[Finding]) -> String {
    let rows = rows(picture);
    let mut lines = vec![fitted_table(&rows), String::new()];
    if let Some(cluster) = picture.cluster() {
        let Tally { voters, up } = picture.tally();
        let state = match picture.unknown_voters() {
            0 => tally_text(picture.tally()),
            unknown => format!("{}, {up} up, {unknown} could not be asked", count(voters, "voter")),
        };
        lines.push(format!("Cluster {cluster}: {state}"));
    }
    let elsewhere = rows.iter().filter_map(|row| Some((row.cluster?, row.host.as_ref()?)));
    let elsewhere = elsewhere.filter(|(cluster, _)| Some(*cluster) != picture.cluster()).into_group_map();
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

fn rows(picture: &Picture) -> Vec<Row> {
    let hostless = picture.hostless().map(|member| Row { state: "unseen", ..listed(picture, member) });
    picture.places.iter().map(|place| row(picture, place)).chain(hostless).collect()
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

fn listed(picture: &Picture, member: &Member) -> Row {
    let role = match (member.is_learner, picture.leader() == Some(member.id)) {
        (true, _) => "learner",
        (_, true) => "leader",
        _ => "voter",
    };
    let name = member.has_started().then(|| member.name.clone());
    Row { member: Some(member.id), name, role: Some(role), peer_urls: member.peer_urls.clone(), ..Row::default() }
}

fn row(picture: &Picture, place: &Place) -> Row {
    let mut row = place.entry.as_ref().map(|entry| listed(picture, entry)).unwrap_or_default();
    row.host = Some(place.name().to_owned());
    row.state = state(place);
    let Some(node) = place.host.node() else { return row };
    let status = node.answer.as_ref().map(|answer| &answer.status);
    let front = picture.holders().filter_map(|(_, node)| Some(node.answer.as_ref()?.status.index)).max();
    Row {
        member: row.member.or(node.identity().map(|identity| identity.member)),
        role: row.role.or(node.service.is_gateway().then_some("gateway")),
        cluster: node.identity().map(|identity| identity.cluster),
        version: Some(status.map_or(node.service.version, |status| status.version)),
        lag: status
            .zip(front)
            .filter(|_| place.holds == Holds::History)
            .map(|(status, front)| front.saturating_sub(status.applied.unwrap_or(status.index))),
        size: status.map(|status| status.size),
        ..row
    }
}

fn state(place: &Place) -> &'static str {
    let node = match &place.host.sight {
        Sight::Unreachable(_) => return "unreachable",
        Sight::Unreadable(_) => return "unreadable",
        Sight::NoEtcd => return "no-etcd",
        Sight::Seen(node) => node,
    };
    match place.holds {
        Holds::OtherCluster => "stray",
        Holds::Fork => "diverged",
        Holds::Removed => "removed",
        Holds::Duplicate => "duplicate",
        Holds::Damaged => "damaged",
        _ if place.serves || (node.service.is_gateway() && node.service.state.is_up()) => "up",
        Holds::Nothing if !node.service.is_gateway() => "empty",
        _ if node.is_unasked() => "unreadable",
        _ if node.service.state.is_up() => "no-quorum",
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
