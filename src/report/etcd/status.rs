//! `status`: a row for each host, and how many more failures the cluster survives.

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::findings::{code, summary};
use super::{table, tally_json, tally_text};
use crate::etcd::diagnose::{Finding, Holds, Picture, Place, Tally, is_healthy};
use crate::etcd::member::{ClusterId, Member, MemberId, Url};
use crate::etcd::observe::Sight;
use crate::etcd::version::Version;
use crate::etcd::words::{bytes, count};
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
    let rows = picture
        .places
        .iter()
        .map(|place| row(picture, place))
        .chain(picture.hostless().map(|member| Row { state: "unseen", ..listed(picture, member) }));
    let rows = rows.collect_vec();
    if as_json {
        return report::json(&json!({
            "healthy": is_healthy(findings), "cluster": picture.cluster(), "leader": picture.leader(),
            "tally": tally_json(picture.tally()), "unknown_voters": picture.unknown_voters(), "has_quorum": picture.quorum().answer(), "hosts": rows, "findings": findings,
        }));
    }
    let heading = ["HOST", "MEMBER", "ROLE", "STATE", "CLUSTER", "VERSION", "LAG", "SIZE"].map(str::to_owned).to_vec();
    report::result(format_args!("{}\n", table(&[heading].into_iter().chain(rows.iter().map(cells)).collect_vec())));
    if let Some(cluster) = picture.cluster() {
        let Tally { voters, up } = picture.tally();
        let state = match picture.unknown_voters() {
            0 => tally_text(picture.tally()),
            unknown => format!("{}, {up} up, {unknown} could not be asked", count(voters, "voter")),
        };
        report::result(format_args!("Cluster {cluster}: {state}"));
    }
    let codes = findings.iter().map(code).unique().join(", ");
    report::result(format_args!(
        "{}{}",
        summary(findings),
        if codes.is_empty() { codes } else { format!(" `quorate doctor` explains: {codes}") }
    ));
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
    vec![
        cell(host),
        cell(row.member),
        cell(row.role),
        row.state.to_owned(),
        cell(row.cluster),
        cell(row.version),
        cell(row.lag),
        cell(row.size.map(bytes)),
    ]
}
