//! Findings about the cluster as a whole.

use itertools::Itertools;
use quorate_base::words::{count, list, sample};

use super::{ClusterStatus, Code, Finding, HostStatus, MOST_VOTERS, RECOVER};
use crate::api::AlarmKind;
use crate::member::Member;
use crate::observation::{Asked, HostFacts};

pub fn findings(status: &ClusterStatus) -> Vec<Finding> {
    let mut found = Vec::new();
    if super::restore::unfinished(status.observation).is_some() {
        found.push(Code::UnfinishedRestore.found("a snapshot restore was cut short", "quorate snapshot restore FILE"));
    }
    if status.authoritative.is_none() {
        found.push(no_cluster(status));
        return found;
    }
    if !status.rivals.is_empty() {
        let clusters = status
            .rivals
            .iter()
            .map(|candidate| format!("{} on {}", candidate.cluster, list(candidate.names())))
            .join("; ");
        let evidence = format!("nothing shows which of these clusters is the authoritative one: {clusters}");
        found.push(
            Code::RivalClusters.found(evidence, format!("{RECOVER} --from HOST, naming a host of the cluster to keep")),
        );
    }
    found.extend(quorum(status));
    found.extend(status.disagreement().map(|lists| Code::MemberListsDisagree.found(lists, RECOVER)));
    found.extend(status.hostless().map(|member| hostless(status, member)));
    found.extend(status.replicas().flat_map(|(host_status, facts)| unanswered(host_status, facts)));
    found.extend(alarms(status));
    found.extend(size_and_versions(status));
    found
}

fn no_cluster(status: &ClusterStatus) -> Finding {
    let hosts = &status.observation.hosts;
    let copies = status.copies();
    let (evidence, fix) = if hosts.iter().any(|host| host.access_error().is_some()) {
        ("no host that could be read holds usable etcd data", "make the other hosts reachable")
    } else if status.inspected().next().is_none() {
        ("no host in the inventory has etcd installed", "check -i and --group, or install etcd")
    } else if status.is_blank() {
        ("no host holds any etcd data", "quorate snapshot restore FILE, or quorate bootstrap for a new, empty cluster")
    } else {
        ("no host holds data that etcd can start on", "quorate snapshot restore FILE, or HOST:PATH of a copy on a host")
    };
    match copies.as_slice() {
        [] => Code::NoCluster.found(evidence, fix),
        _ => Code::NoCluster.found(format!("{evidence}; there are copies in {}", sample(&copies, 10)), fix),
    }
}

fn quorum(status: &ClusterStatus) -> Option<Finding> {
    match status.quorum() {
        Asked::Answered(true) => return None,
        Asked::Answered(false) => {}
        Asked::Unanswered(_) => {
            let evidence = "too few members could be asked to tell whether the cluster has a quorum";
            return Some(
                Code::NotChecked.found(evidence, "change nothing until they can be; the other findings say why"),
            );
        }
    }
    if status.replicas().next().is_none() {
        return Some(no_cluster(status));
    }
    let quorum_status = status.quorum_status();
    let running = status
        .replicas()
        .filter(|(host_status, facts)| !host_status.is_learner() && facts.service.state.is_up())
        .count();
    let evidence = format!(
        "no read succeeds: {running} of {} run with their data, and {} must agree",
        count(quorum_status.voters, "voter"),
        quorum_status.quorum()
    );
    let is_unseen = |member: &&Member| {
        status.host_of(member.id).is_none_or(|host_status| host_status.host.access_error().is_some())
    };
    let unseen: Vec<_> = status.members.iter().filter(is_unseen).map(|member| status.label(member)).collect();
    let fix = match quorum_status.voters.saturating_sub(unseen.len()) < quorum_status.quorum() {
        true => format!("bring back {}; or, if gone for good, {RECOVER} --lost {}", list(&unseen), unseen.join(",")),
        false => RECOVER.to_owned(),
    };
    Some(match super::certificates::quorum_cause(status) {
        Some(cause) => Code::NoQuorum
            .found(format!("{evidence}; {cause}"), format!("quorate certs renew; if that is not enough, {fix}")),
        None => Code::NoQuorum.found(evidence, fix),
    })
}

/// Reports each check that a member with quorum did not answer.
fn unanswered(host_status: &HostStatus, facts: &HostFacts) -> Vec<Finding> {
    let Some(answer) = facts.answer.as_ref().filter(|answer| answer.quorum) else { return Vec::new() };
    let fix = match answer.auth_enabled.is_no() {
        true => "run this again; if it stays so, read etcd's log there",
        false => "set etcd_auth_user and etcd_auth_password to a user with etcd's root role",
    };
    let checks = [
        ("its alarms could not be read", answer.alarms.cause()),
        ("it did not say whether authentication is on", answer.auth_enabled.cause()),
        ("its keys could not be compared with the other members'", answer.hash.as_ref().and_then(Asked::cause)),
    ];
    let failed = checks.into_iter().filter_map(|(check, cause)| Some(format!("{check}: {}", cause?)));
    failed.map(|evidence| Code::NotChecked.on(host_status.name(), evidence, fix)).collect()
}

fn hostless(status: &ClusterStatus, member: &Member) -> Finding {
    let urls = member.peer_urls.iter().join(",");
    if !member.has_started() {
        return Code::UnstartedMember.found(
            format!("{} was added at {urls}, which matches no host in the inventory, and never started", member.id),
            RECOVER,
        );
    }
    let who = format!("{} ({}) at {urls} matches no host in the inventory", member.name, member.id);
    let fix = "put its host in the inventory";
    match status.is_up(member) {
        Asked::Answered(true) if !member.is_learner => {
            Code::NotInspected.found(format!("{who}. It serves, but its disk and settings were not read"), fix)
        }
        Asked::Unanswered(cause) => Code::NotChecked.found(format!("{who}, and {cause}"), fix),
        Asked::Answered(is_up) => {
            let code = if member.is_learner { Code::StuckLearner } else { Code::MemberDown };
            let state = if is_up { "it is still a learner" } else { "it does not serve its peers" };
            code.found(
                format!("{who}, and {state}"),
                format!("{fix}; or, if gone for good, quorate remove {}", member.id),
            )
        }
    }
}

fn alarms(status: &ClusterStatus) -> impl Iterator<Item = Finding> {
    status.alarms().iter().map(|alarm| {
        let raiser =
            status.host_of(alarm.member).map_or(alarm.member.to_string(), |host_status| host_status.name().to_owned());
        match alarm.kind {
            AlarmKind::NoSpace => Code::Alarm.found(
                format!("NOSPACE on {raiser}: the store is full, and takes no writes"),
                "quorate defrag --compact",
            ),
            _ => Code::Alarm.found(format!("CORRUPT on {raiser}: its keys differ from the leader's"), RECOVER),
        }
    })
}

fn size_and_versions(status: &ClusterStatus) -> Vec<Finding> {
    let mut found = Vec::new();
    let voters = status.quorum_status().voters;
    if voters > MOST_VOTERS {
        let evidence = format!("{voters} voters slow every write; etcd advises {MOST_VOTERS} at most");
        found.push(
            Code::TooManyVoters.found(evidence, "set `etcd_role: gateway` on all but five hosts, then quorate apply"),
        );
    } else if voters == 1 {
        found
            .push(Code::SingleVoter.found("there is one voter, so its disk is the only copy", "quorate add HOST HOST"));
    } else if voters > 0 && voters.is_multiple_of(2) {
        let evidence = format!("{voters} voters survive no more failures than {}", voters - 1);
        found.push(Code::EvenSize.found(evidence, "quorate add HOST, or quorate remove HOST"));
    }
    let versions: Vec<_> = status.versions().sorted().dedup().collect();
    if versions.iter().map(|version| version.series()).dedup().count() > 1 {
        found.push(Code::MixedVersions.found(format!("the members run {}", list(&versions)), "quorate upgrade FILE"));
    }
    found
}
