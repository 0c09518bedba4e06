//! What is at stake when something other than quorate starts or restarts etcd on a host.

use quorate_base::error::{Error, Result};

use super::addressing::is_loopback;
use super::{Hint, Holds, Picture};
use crate::member::ClusterId;
use crate::observation::Observation;

/// The order in which members are best restarted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    /// It costs nothing, and may give the cluster a voter to spare.
    Down,
    Follower,
    Leader,
}

/// `None` unless the host is a voter of a cluster that has quorum. An error says why that cannot be told.
pub fn rank(observation: &Observation, host: &str) -> Result<Option<Rank>> {
    let picture = Picture::new(observation, &Hint { from: Some(host.to_owned()), newcomers: Vec::new() });
    let Some(place) = picture.place(host) else { return Ok(None) };
    if let Some(error) = place.host.obstacle().or_else(|| place.host.node()?.denial()) {
        return Err(error.clone());
    }
    let unasked = picture.holders().filter(|(other, _)| !picture.has_quorum() || other.name() == host);
    if let Some(cause) = unasked.map(|(_, node)| node.is_in_quorum()).find_map(|asked| asked.cause().map(str::to_owned))
    {
        return Err(Error::refused(cause).hint("see `quorate doctor`"));
    }
    // A quorum that may rest on members which were not inspected must be minded too. The planner then refuses.
    let votes = !picture.quorum().is_no() && place.holds == Holds::History && !place.is_learner();
    Ok(votes.then(|| match place.serves {
        false => Rank::Down,
        true if place.member() == picture.leader() => Rank::Leader,
        true => Rank::Follower,
    }))
}

/// A host that only a join can make a member of the cluster beside it.
pub struct Outsider {
    pub cluster: ClusterId,
    pub members: Vec<String>,
    pub kind: Outside,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outside {
    Unlisted,
    /// It is listed, but has lost the data that it had as that member.
    Emptied,
    /// It has founded another cluster already.
    Stray,
}

pub fn outsider(observation: &Observation, host: &str) -> Option<Outsider> {
    let picture = Picture::new(observation, &Hint::default());
    let (real, place) = (picture.real.as_ref()?, picture.place(host)?);
    let service = &place.host.node()?.service;
    // Packages start such a cluster as they are installed, and no other host can join it.
    let is_private = picture.members.iter().flat_map(|member| &member.peer_urls).all(is_loopback);
    let needs_no_data = service.is_gateway() || service.get("proxy").is_some_and(|mode| mode != "off");
    let kind = match (place.holds, &place.entry) {
        _ if is_private || needs_no_data => return None,
        (Holds::OtherCluster, _) if picture.rivals.is_empty() => Outside::Stray,
        (Holds::Nothing, _) if service.state.is_up() => return None,
        (Holds::Nothing, None) => Outside::Unlisted,
        (Holds::Nothing, Some(entry)) if entry.has_taken_part() => Outside::Emptied,
        _ => return None,
    };
    Some(Outsider { cluster: real.cluster, members: real.names(), kind })
}
