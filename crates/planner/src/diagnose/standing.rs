//! Findings about where one host stands to the cluster.

use itertools::Itertools;
use quorate_base::words::{count, sample};

use super::foreign::foreign_keys;
use super::{Code, Finding, Holds, Picture, Place, RECOVER, UNANSWERED_FIX};
use crate::disk::Disk;
use crate::note::Note;
use crate::observation::{Asked, Node, Role, Sight};

pub fn finding(picture: &Picture, place: &Place) -> Option<Finding> {
    let host = place.name();
    let obstacle = match &place.host.sight {
        Sight::Seen(node) => return seen(picture, place, node),
        Sight::NoEtcd => "etcd is not installed",
        Sight::Unreachable(error) | Sight::Unreadable(error) => &error.message,
    };
    let way_in = place.host.obstacle().and_then(|error| error.hint.clone());
    Some(match &place.entry {
        Some(entry) if !picture.is_up(entry).is_no() => {
            let state = if picture.is_up(entry).is_yes() { "serves" } else { "may be up" };
            let evidence = format!("member {} {state}, but its host could not be inspected: {obstacle}", entry.id);
            Code::NotChecked.on(host, evidence, way_in.unwrap_or_else(|| "make the host reachable over SSH".to_owned()))
        }
        Some(entry) => {
            let code = if entry.has_started() { Code::MemberDown } else { Code::UnstartedMember };
            let back = way_in
                .filter(|_| matches!(place.host.sight, Sight::Unreadable(_)))
                .unwrap_or_else(|| "bring the host back".to_owned());
            let cure =
                format!("{back}; or, if it is gone for good, quorate replace {host} NEW or {RECOVER} --lost {host}");
            code.on(host, format!("member {} cannot be seen: {obstacle}", entry.id), cure)
        }
        None if matches!(place.host.sight, Sight::NoEtcd) => {
            Code::NotAMember.on(host, obstacle, format!("install etcd, then quorate add {host}"))
        }
        None => Code::HostUnseen.on(
            host,
            obstacle,
            way_in.unwrap_or_else(|| "bring the host back, or take it out of the inventory".to_owned()),
        ),
    })
}

fn seen(picture: &Picture, place: &Place, node: &Node) -> Option<Finding> {
    let host = place.name();
    if let Some(denial) = node.denial() {
        return Some(Code::AccessDenied.on(host, &denial.message, denial.hint.clone().unwrap_or_default()));
    }
    let identity = node.identity();
    let member = identity.map(|identity| identity.member.to_string()).unwrap_or_default();
    let add = format!("quorate add {host}");
    let rejoin = |cure: &str| match foreign_keys(picture, place).as_slice() {
        // Which side to keep is still a guess, and it may be this one.
        _ if !picture.rivals.is_empty() => {
            (String::new(), "first choose the cluster to keep; see rival-clusters".to_owned())
        }
        [] => (String::new(), cure.to_owned()),
        keys => (
            format!(", and holds {} that the cluster lacks ({})", count(keys.len(), "client key"), sample(keys, 3)),
            format!("copy what you need of them, then {cure} --discard-foreign-data"),
        ),
    };
    Some(match (place.holds, &place.entry) {
        (Holds::Unknown, _) => return None,
        (Holds::History, _) => return holder(picture, place, node),
        (Holds::OtherCluster, _) => {
            let (keys, cure) = rejoin(&add);
            let (own, real) = (identity?.cluster, picture.cluster()?);
            Code::ClusterIdMismatch.on(host, format!("it is in cluster {own}, not {real}{keys}"), cure)
        }
        (Holds::Fork, _) => {
            let (keys, cure) = rejoin(RECOVER);
            Code::DataDivergence.on(host, format!("it has the cluster's ID but another history{keys}"), cure)
        }
        (Holds::Removed, _) if picture.is_retired(place) => {
            let evidence = format!("it was taken out, but still holds the data of member {member}");
            Code::RemovedMember.on(host, evidence, format!("quorate remove {host} to set that aside, or {add}"))
        }
        (Holds::Removed, _) => {
            let (keys, cure) = rejoin(RECOVER);
            Code::RemovedMember.on(host, format!("its member, {member}, was removed from the cluster{keys}"), cure)
        }
        (Holds::Duplicate, _) => {
            let evidence = format!("it holds a second copy of member {member}");
            Code::DuplicateMember.on(host, evidence, format!("quorate remove {host} to set that aside, or {add}"))
        }
        (Holds::Damaged, _) => match &node.disk {
            Disk::Damaged { problem, .. } => Code::CorruptDataDir.on(host, problem, rejoin(RECOVER).1),
            Disk::Empty => {
                Code::EmptyDataDir.on(host, format!("member {member} runs, but its files are gone"), RECOVER)
            }
            Disk::Data(_) => Code::DataDivergence.on(host, "etcd found its keys to be corrupt", rejoin(RECOVER).1),
        },
        (Holds::Nothing, Some(entry)) if entry.has_started() => Code::EmptyDataDir.on(
            host,
            format!("member {} has lost its data: {} has no log", entry.id, node.service.data_dir()),
            RECOVER,
        ),
        (Holds::Nothing, Some(entry)) => {
            Code::UnstartedMember.on(host, format!("{} was added for it, and never started", entry.id), add)
        }
        (Holds::Nothing, None) if node.service.is_gateway() => return gateway(picture, place, node),
        (Holds::Nothing, None) if picture.real.is_none() => return None,
        (Holds::Nothing, None) => {
            let evidence =
                if node.has_note(&Note::Joining) { "its join was cut short" } else { "it has etcd, but is no member" };
            Code::NotAMember.on(
                host,
                evidence,
                if place.host.role == Some(Role::Gateway) { "quorate apply".to_owned() } else { add },
            )
        }
    })
}

fn holder(picture: &Picture, place: &Place, node: &Node) -> Option<Finding> {
    let (host, entry) = (place.name(), place.entry.as_ref()?);
    let id = entry.id;
    Some(if let Some(cause) = node.is_in_quorum().cause() {
        let remotely = match picture.is_up(entry) {
            Asked::Answered(true) => ". Asked from another host, it is in a quorum",
            Asked::Answered(false) => ". Asked from another host, it has no quorum",
            Asked::Unanswered(_) => "",
        };
        Code::NotChecked.on(host, format!("{cause}{remotely}"), UNANSWERED_FIX)
    } else if place.has_moved() {
        let (old, new) = (entry.peer_urls.iter().join(","), place.urls.iter().join(","));
        let fix = format!("{RECOVER}; or, if the listed address still leads to this host, set etcd_address to it");
        Code::AddressChanged.on(host, format!("member {id} is listed at {old}, but its data is now at {new}"), fix)
    } else if entry.is_learner {
        Code::StuckLearner.on(
            host,
            format!("{id} is a learner: it has no vote, and blocks other joins"),
            format!("quorate add {host}"),
        )
    } else if !node.service.state.is_up() {
        Code::MemberDown.on(host, format!("member {id} has its data, but etcd is not running"), RECOVER)
    } else if !place.serves && picture.has_quorum() {
        Code::MemberDown.on(host, format!("member {id} runs, but is cut off from the quorum"), RECOVER)
    } else if place.serves && (node.has_note(&Note::Joining) || node.paused().is_some()) {
        Code::Unfinished.on(host, "a run was cut short before its last step here", RECOVER)
    } else {
        return None;
    })
}

fn gateway(picture: &Picture, place: &Place, node: &Node) -> Option<Finding> {
    if !node.service.state.is_up() {
        return Some(Code::GatewayDown.on(place.name(), "the gateway is not running", "quorate apply"));
    }
    let voters = picture.members.iter().filter(|member| !member.is_learner);
    let wanted = voters.filter_map(|member| super::endpoint(&member.client_urls));
    let is_stale = picture.has_quorum() && !super::forwards_to(&node.service, wanted);
    let evidence =
        || format!("the gateway forwards to {}, which are not the voters", node.service.gateway_endpoints().join(","));
    is_stale.then(|| Code::StaleGateway.on(place.name(), evidence(), "quorate apply"))
}
