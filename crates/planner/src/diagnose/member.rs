//! Findings about one host's membership: whether it is a member, has its data, and serves.

use itertools::Itertools;
use quorate_base::words::{count, sample};

use super::foreign::foreign_keys;
use super::{ClusterStatus, Code, DataDirState, Finding, HostStatus, RECOVER, UNANSWERED_FIX};
use crate::disk::Disk;
use crate::note::Note;
use crate::observation::{Asked, HostFacts, Reachability, Role};

pub fn finding(status: &ClusterStatus, host_status: &HostStatus) -> Option<Finding> {
    let host = host_status.name();
    let cause = match &host_status.host.reachability {
        Reachability::Seen(facts) => return on_inspected_host(status, host_status, facts),
        Reachability::NoEtcd => "etcd is not installed",
        Reachability::Unreachable(error) | Reachability::Unreadable(error) => &error.message,
    };
    let advice = host_status.host.access_error().and_then(|error| error.hint.clone());
    Some(match &host_status.entry {
        Some(entry) if !status.is_up(entry).is_no() => {
            let state = if status.is_up(entry).is_yes() { "serves" } else { "may be up" };
            let evidence = format!("member {} {state}, but its host could not be inspected: {cause}", entry.id);
            Code::NotChecked.on(host, evidence, advice.unwrap_or_else(|| "make the host reachable over SSH".to_owned()))
        }
        Some(entry) => {
            let code = if entry.has_started() { Code::MemberDown } else { Code::UnstartedMember };
            let back = advice
                .filter(|_| matches!(host_status.host.reachability, Reachability::Unreadable(_)))
                .unwrap_or_else(|| "bring the host back".to_owned());
            let fix =
                format!("{back}; or, if it is gone for good, quorate replace {host} NEW or {RECOVER} --lost {host}");
            code.on(host, format!("member {} is unreachable or unreadable: {cause}", entry.id), fix)
        }
        None if matches!(host_status.host.reachability, Reachability::NoEtcd) => {
            Code::NotAMember.on(host, cause, format!("install etcd, then quorate add {host}"))
        }
        None => Code::HostUnseen.on(
            host,
            cause,
            advice.unwrap_or_else(|| "bring the host back, or take it out of the inventory".to_owned()),
        ),
    })
}

fn on_inspected_host(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    let host = host_status.name();
    if let Some(denial) = facts.denial() {
        return Some(Code::AccessDenied.on(host, &denial.message, denial.hint.clone().unwrap_or_default()));
    }
    // A claim that a scale-down kept is no fault.
    if facts.service.pod().is_some_and(|pod| !pod.exists) && status.is_retired(host_status) {
        return None;
    }
    let identity = facts.identity();
    let member = identity.map(|identity| identity.member.to_string()).unwrap_or_default();
    let add = format!("quorate add {host}");
    let rejoin = |fix: &str| match foreign_keys(status, host_status).as_slice() {
        // The authoritative cluster is not settled, and this host may be in the one to keep.
        _ if !status.rivals.is_empty() => {
            (String::new(), "first choose the cluster to keep; see rival-clusters".to_owned())
        }
        [] => (String::new(), fix.to_owned()),
        keys => (
            format!(", and holds {} that the cluster lacks ({})", count(keys.len(), "client key"), sample(keys, 3)),
            format!("copy what you need of them, then {fix} --discard-foreign-data"),
        ),
    };
    Some(match (host_status.data_dir, &host_status.entry) {
        (DataDirState::Unknown, _) => return None,
        (DataDirState::Current, _) => return replica(status, host_status, facts),
        (DataDirState::OtherCluster, _) => {
            let (keys, fix) = rejoin(&add);
            let (own, authoritative) = (identity?.cluster, status.cluster()?);
            Code::ClusterIdMismatch.on(host, format!("it is in cluster {own}, not {authoritative}{keys}"), fix)
        }
        (DataDirState::Diverged, _) => {
            let (keys, fix) = rejoin(RECOVER);
            Code::DataDivergence.on(
                host,
                format!("it has the cluster's ID but a different raft log or different keys{keys}"),
                fix,
            )
        }
        (DataDirState::Removed, _) if status.is_retired(host_status) => {
            let evidence = format!("it was removed, but still holds the data of member {member}");
            Code::RemovedMember.on(host, evidence, format!("quorate remove {host} to set that aside, or {add}"))
        }
        (DataDirState::Removed, _) => {
            let (keys, fix) = rejoin(RECOVER);
            Code::RemovedMember.on(host, format!("its member, {member}, was removed from the cluster{keys}"), fix)
        }
        (DataDirState::Duplicate, _) => {
            let evidence = format!("it holds a second copy of member {member}");
            Code::DuplicateMember.on(host, evidence, format!("quorate remove {host} to set that aside, or {add}"))
        }
        (DataDirState::Damaged, _) => match &facts.disk {
            Disk::Damaged { problem, .. } => Code::CorruptDataDir.on(host, problem, rejoin(RECOVER).1),
            Disk::Empty => {
                Code::EmptyDataDir.on(host, format!("member {member} runs, but its files are gone"), RECOVER)
            }
            Disk::Data(_) if host_status.has_started_empty() => Code::EmptyDataDir.on(
                host,
                format!("member {member} lost its data, and was started with an empty log"),
                RECOVER,
            ),
            Disk::Data(_) => Code::DataDivergence.on(host, "etcd found its keys to be corrupt", rejoin(RECOVER).1),
        },
        (DataDirState::Nothing, Some(entry)) if entry.has_started() => Code::EmptyDataDir.on(
            host,
            format!("member {} has lost its data: {} has no log", entry.id, facts.service.data_dir()),
            RECOVER,
        ),
        (DataDirState::Nothing, Some(entry)) => {
            Code::UnstartedMember.on(host, format!("{} was added for it, and never started", entry.id), add)
        }
        (DataDirState::Nothing, None) if facts.service.is_gateway() => return gateway(status, host_status, facts),
        (DataDirState::Nothing, None) if status.authoritative.is_none() => return None,
        (DataDirState::Nothing, None) => {
            let evidence = if facts.has_note(&Note::Joining) {
                "its join was cut short"
            } else if !facts.service.is_installed() {
                "it has a kubelet, and no manifest for etcd"
            } else {
                "it has etcd, but is not a member"
            };
            Code::NotAMember.on(
                host,
                evidence,
                if host_status.host.role == Some(Role::Gateway) { "quorate apply".to_owned() } else { add },
            )
        }
    })
}

fn replica(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    let (host, entry) = (host_status.name(), host_status.entry.as_ref()?);
    let id = entry.id;
    Some(if let Some(cause) = facts.is_in_quorum().cause() {
        let remotely = match status.is_up(entry) {
            Asked::Answered(true) => ". Asked from another host, it is in a quorum",
            Asked::Answered(false) => ". Asked from another host, it has no quorum",
            Asked::Unanswered(_) => "",
        };
        Code::NotChecked.on(host, format!("{cause}{remotely}"), UNANSWERED_FIX)
    } else if host_status.has_moved() {
        let (old, new) = (entry.peer_urls.iter().join(","), host_status.urls.iter().join(","));
        let fix = format!("{RECOVER}; or, if the listed address still leads to this host, set etcd_address to it");
        Code::AddressChanged.on(host, format!("member {id} is listed at {old}, but its data is now at {new}"), fix)
    } else if entry.is_learner {
        Code::StuckLearner.on(
            host,
            format!("{id} is a learner: it has no vote, and blocks other joins"),
            format!("quorate add {host}"),
        )
    } else if !facts.service.state.is_up() {
        Code::MemberDown.on(host, format!("member {id} has its data, but etcd is not running"), RECOVER)
    } else if !host_status.serves && status.has_quorum() {
        Code::MemberDown.on(host, format!("member {id} runs, but is cut off from the quorum"), RECOVER)
    } else if host_status.serves && (facts.has_note(&Note::Joining) || facts.paused().is_some()) {
        Code::Unfinished.on(host, "a run was cut short before its last step here", RECOVER)
    } else {
        return None;
    })
}

fn gateway(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    if !facts.service.state.is_up() {
        return Some(Code::GatewayDown.on(host_status.name(), "the gateway is not running", "quorate apply"));
    }
    let voters = status.members.iter().filter(|member| !member.is_learner);
    let wanted = voters.filter_map(|member| super::endpoint(&member.client_urls));
    let is_stale = status.has_quorum() && !super::forwards_to(&facts.service, wanted);
    let evidence =
        || format!("the gateway forwards to {}, which are not the voters", facts.service.gateway_endpoints().join(","));
    is_stale.then(|| Code::StaleGateway.on(host_status.name(), evidence(), "quorate apply"))
}
