//! Findings about the cluster as a whole.

use itertools::Itertools;

use super::{Code, Finding, MOST_VOTERS, Picture, RECOVER};
use crate::etcd::api::AlarmKind;
use crate::etcd::member::Member;
use crate::etcd::note::Note;
use crate::etcd::words::{count, list};

pub fn findings(picture: &Picture) -> Vec<Finding> {
    let mut found = Vec::new();
    if picture.observation.notes().any(|note| matches!(note, Note::Restoring { .. })) {
        found.push(Code::UnfinishedRestore.found("a snapshot restore was cut short", "quorate snapshot restore FILE"));
    }
    if picture.real.is_none() {
        found.push(no_cluster(picture));
        return found;
    }
    if !picture.rivals.is_empty() {
        let sides = picture.rivals.iter().map(|side| format!("{} on {}", side.cluster, list(side.names()))).join("; ");
        let evidence = format!("nothing shows which of these histories is the real one: {sides}");
        found
            .push(Code::RivalClusters.found(evidence, format!("{RECOVER} --from HOST, naming a host of the real one")));
    }
    found.extend(quorum(picture));
    found.extend(picture.disagreement().map(|lists| Code::MemberListsDisagree.found(lists, RECOVER)));
    found.extend(picture.members.iter().filter(|member| picture.place_of(member.id).is_none()).map(hostless));
    found.extend(alarms(picture));
    found.extend(shape(picture));
    found
}

fn no_cluster(picture: &Picture) -> Finding {
    let hosts = &picture.observation.hosts;
    let (evidence, cure) = if hosts.iter().any(|host| host.obstacle().is_some()) {
        ("no host that could be seen holds etcd data", "mend the way to the other hosts")
    } else if picture.seen().next().is_none() {
        ("no host in the inventory has etcd installed", "check -i and --group, or install etcd")
    } else {
        (
            "no host holds usable etcd data",
            "quorate snapshot restore FILE, or quorate bootstrap for a new, empty cluster",
        )
    };
    Code::NoCluster.found(evidence, cure)
}

fn quorum(picture: &Picture) -> Option<Finding> {
    if picture.has_quorum() || picture.holders().any(|(_, node)| node.denial.is_some()) {
        return None;
    }
    let tally = picture.tally();
    let running = picture.holders().filter(|(place, node)| !place.is_learner() && node.service.state.is_up()).count();
    let evidence = format!(
        "no read succeeds: {running} of {} run with their data, and {} must agree",
        count(tally.voters, "voter"),
        tally.quorum()
    );
    let is_unseen = |member: &&Member| picture.place_of(member.id).is_none_or(|place| place.host.obstacle().is_some());
    let unseen: Vec<_> = picture.members.iter().filter(is_unseen).map(|member| picture.label(member)).collect();
    let cure = match tally.voters.saturating_sub(unseen.len()) < tally.quorum() {
        true => format!("bring back {}; or, if gone for good, {RECOVER} --lost {}", list(&unseen), unseen.join(",")),
        false => RECOVER.to_owned(),
    };
    Some(Code::NoQuorum.found(evidence, cure))
}

fn hostless(member: &Member) -> Finding {
    let urls = member.peer_urls.iter().join(",");
    if !member.has_started() {
        return Code::UnstartedMember.found(
            format!("{} was added at {urls}, which is no host in the inventory, and never started", member.id),
            RECOVER,
        );
    }
    let evidence =
        format!("{} ({}) at {urls} is no host in the inventory, so it cannot be seen", member.name, member.id);
    let cure = format!("put its host in the inventory; or, if gone for good, quorate remove {}", member.id);
    if member.is_learner { Code::StuckLearner } else { Code::MemberDown }.found(evidence, cure)
}

fn alarms(picture: &Picture) -> impl Iterator<Item = Finding> {
    picture.alarms().iter().map(|alarm| {
        let raiser = picture.place_of(alarm.member).map_or(alarm.member.to_string(), |place| place.name().to_owned());
        match alarm.kind {
            AlarmKind::NoSpace => Code::Alarm.found(
                format!("NOSPACE on {raiser}: the store is full, and takes no writes"),
                "quorate defrag --compact",
            ),
            _ => Code::Alarm.found(format!("CORRUPT on {raiser}: its keys differ from the leader's"), RECOVER),
        }
    })
}

fn shape(picture: &Picture) -> Vec<Finding> {
    let mut found = Vec::new();
    let voters = picture.tally().voters;
    if voters > MOST_VOTERS {
        let evidence = format!("{voters} voters slow every write; etcd advises {MOST_VOTERS} at most");
        found.push(
            Code::TooManyVoters.found(evidence, "set `etcd_role: gateway` on all but five hosts, then quorate apply"),
        );
    } else if voters > 0 && voters.is_multiple_of(2) {
        let evidence = format!("{voters} voters survive no more failures than {}", voters - 1);
        found.push(Code::EvenSize.found(evidence, "quorate add HOST, or quorate remove HOST"));
    }
    let versions: Vec<_> = picture.versions().sorted().dedup().collect();
    if versions.iter().map(|version| version.series()).dedup().count() > 1 {
        found.push(Code::MixedVersions.found(format!("the members run {}", list(&versions)), "quorate upgrade FILE"));
    }
    found
}
