//! Tells whether it is safe for something other than quorate, such as a playbook, to start or restart etcd on a host.

use quorate_base::error::{Error, Result};

use super::addressing::is_loopback;
use super::{ClusterStatus, DataDirState, SourceChoice};
use crate::member::ClusterId;
use crate::observation::Observation;

/// The order in which members are best restarted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestartOrder {
    /// A member that is down goes first: restarting it risks nothing, and may bring a voter back.
    Down,
    Follower,
    Leader,
}

/// The host's turn in a rolling restart, or `None` unless it is a voter of a cluster that has quorum. Fails if that
/// cannot be determined.
pub fn restart_order(observation: &Observation, host: &str) -> Result<Option<RestartOrder>> {
    let status =
        ClusterStatus::new(observation, &SourceChoice { from: Some(host.to_owned()), new_members: Vec::new() });
    let Some(host_status) = status.host(host) else { return Ok(None) };
    if let Some(error) = host_status.host.access_error().or_else(|| host_status.host.facts()?.denial()) {
        return Err(error.clone());
    }
    let unasked = status.replicas().filter(|(other, _)| !status.has_quorum() || other.name() == host);
    if let Some(cause) =
        unasked.map(|(_, facts)| facts.is_in_quorum()).find_map(|asked| asked.cause().map(str::to_owned))
    {
        return Err(Error::refused(cause).hint("see `quorate doctor`"));
    }
    // A quorum that may depend on members which were not inspected must be protected too. The planner then refuses.
    let votes = !status.quorum().is_no() && host_status.data_dir == DataDirState::Current && !host_status.is_learner();
    Ok(votes.then(|| match host_status.serves {
        false => RestartOrder::Down,
        true if host_status.member() == status.leader() => RestartOrder::Leader,
        true => RestartOrder::Follower,
    }))
}

/// A host that would not become a member of the existing cluster just by starting etcd. It must be joined.
pub struct NonMember {
    pub cluster: ClusterId,
    pub members: Vec<String>,
    pub kind: NonMemberKind,
}

/// Why a host is not a member of the existing cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NonMemberKind {
    /// It has no data, and is not in the member list.
    Unlisted,
    /// It is in the member list, but has lost that member's data.
    LostData,
    /// It has already bootstrapped another cluster.
    OtherCluster,
}

pub fn non_member(observation: &Observation, host: &str) -> Option<NonMember> {
    let status = ClusterStatus::new(observation, &SourceChoice::default());
    let (authoritative, host_status) = (status.authoritative.as_ref()?, status.host(host)?);
    let service = &host_status.host.facts()?.service;
    // Packages start a cluster on loopback when they are installed, and no other host can join it.
    let is_private = status.members.iter().flat_map(|member| &member.peer_urls).all(is_loopback);
    let needs_no_data = service.is_gateway() || service.get("proxy").is_some_and(|mode| mode != "off");
    let kind = match (host_status.data_dir, &host_status.entry) {
        _ if is_private || needs_no_data => return None,
        (DataDirState::OtherCluster, _) if status.rivals.is_empty() => NonMemberKind::OtherCluster,
        (DataDirState::Nothing, _) if service.state.is_up() => return None,
        (DataDirState::Nothing, None) => NonMemberKind::Unlisted,
        (DataDirState::Nothing, Some(entry)) if entry.has_taken_part() => NonMemberKind::LostData,
        _ => return None,
    };
    Some(NonMember { cluster: authoritative.cluster, members: authoritative.names(), kind })
}
