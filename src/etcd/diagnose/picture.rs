//! The real cluster's member list, and where each host stands to it.

use std::cmp::Reverse;

use serde::Serialize;

use super::addressing;
use super::real::{self, Hint};
use crate::etcd::api::{Alarm, AlarmKind};
use crate::etcd::disk::Disk;
use crate::etcd::member::{ClusterId, Member, MemberId, Url};
use crate::etcd::note::Note;
use crate::etcd::observe::history::{Holder, Side, sides};
use crate::etcd::observe::{Host, Node, Observation};
use crate::etcd::version::Version;

pub struct Picture<'a> {
    pub observation: &'a Observation,
    pub real: Option<Side<'a>>,
    /// The sides between which only the operator can choose, if there are several. `real` is then a guess.
    pub rivals: Vec<Side<'a>>,
    pub members: Vec<Member>,
    pub places: Vec<Place<'a>>,
}

pub struct Place<'a> {
    pub host: &'a Host,
    pub holds: Holds,
    /// Its entry in the member list.
    pub entry: Option<Member>,
    /// The peer URLs that it should have as a member.
    pub urls: Vec<Url>,
    /// Whether it takes part in the real cluster's quorum right now, under that entry.
    pub serves: bool,
}

/// What a host's data directory holds, compared with the real cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holds {
    Unknown,
    Nothing,
    /// The real history, as a listed member.
    History,
    Damaged,
    /// The data of a member that is no longer listed.
    Removed,
    /// A second copy of another host's member.
    Duplicate,
    /// Another history under the same cluster ID.
    Fork,
    OtherCluster,
}

/// How many voters there are, and how many of them work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub voters: usize,
    pub up: usize,
}

impl Tally {
    pub fn quorum(self) -> usize {
        self.voters / 2 + 1
    }

    /// How many more voters may fail, or `None` without quorum.
    pub fn survives(self) -> Option<usize> {
        self.up.checked_sub(self.quorum())
    }

    pub fn has_quorum(self) -> bool {
        self.survives().is_some()
    }
}

impl<'a> Picture<'a> {
    pub fn new(observation: &'a Observation, hint: &Hint) -> Self {
        let sides = sides(&observation.hosts);
        let candidates = real::candidates(&sides, observation, hint);
        let real = candidates.first().copied().cloned();
        let rivals = if candidates.len() > 1 { candidates.into_iter().cloned().collect() } else { Vec::new() };
        let members = real.as_ref().map(member_list).unwrap_or_default();
        let mut picture = Self { observation, real, rivals, members, places: Vec::new() };
        picture.places = observation.hosts.iter().map(|host| picture.place_by_disk(host)).collect();
        picture.demote_duplicates(hint);
        picture.seat_the_rest();
        picture
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.real.as_ref().map(|side| side.cluster)
    }

    pub fn has_quorum(&self) -> bool {
        self.real.as_ref().is_some_and(Side::has_quorum)
    }

    /// The host with most to tell about the real history.
    pub fn witness(&self) -> Option<&Holder<'a>> {
        self.real.as_ref()?.holders.first()
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.witness()?.node.answer.as_ref().filter(|answer| answer.quorum)?.status.leader
    }

    pub fn alarms(&self) -> &'a [Alarm] {
        self.witness().and_then(|witness| witness.node.answer.as_ref()).map_or(&[], |answer| &answer.alarms)
    }

    pub fn place(&self, host: &str) -> Option<&Place<'a>> {
        self.places.iter().find(|place| place.host.name == host)
    }

    pub fn place_of(&self, member: MemberId) -> Option<&Place<'a>> {
        self.places.iter().find(|place| place.member() == Some(member))
    }

    /// The places that hold the real history.
    pub fn holders(&self) -> impl Iterator<Item = (&Place<'a>, &'a Node)> {
        self.seen().filter(|(place, _)| place.holds == Holds::History)
    }

    pub fn seen(&self) -> impl Iterator<Item = (&Place<'a>, &'a Node)> {
        self.places.iter().filter_map(|place| Some((place, place.host.node()?)))
    }

    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.holders()
            .map(|(_, node)| node.answer.as_ref().map_or(node.service.version, |answer| answer.status.version))
    }

    pub fn tally(&self) -> Tally {
        let voters = || self.members.iter().filter(|member| !member.is_learner);
        let up = voters().filter(|member| self.place_of(member.id).is_some_and(|place| place.serves));
        Tally { voters: voters().count(), up: up.count() }
    }

    /// Whether the operator took this host out, and has not asked for it back.
    pub fn is_retired(&self, place: &Place) -> bool {
        let Some(node) = place.host.node().filter(|node| place.entry.is_none() && !node.has_note(&Note::Joining))
        else {
            return false;
        };
        let departures = || self.observation.departures();
        let on_disk = node.identity().map(|identity| identity.member);
        match departures().find(|departure| Some(departure.member) == on_disk) {
            Some(departure) => departure.retired,
            None => {
                departures().any(|departure| departure.retired && departure.host.as_ref() == Some(&place.host.name))
            }
        }
    }

    fn place_by_disk(&self, host: &'a Host) -> Place<'a> {
        let mut place = Place { host, holds: Holds::Unknown, entry: None, urls: Vec::new(), serves: false };
        let Some(node) = host.node() else { return place };
        let identity = node.identity();
        let is_kin = identity.is_some_and(|identity| Some(identity.cluster) == self.cluster());
        let listed = identity.and_then(|identity| self.members.iter().find(|member| member.id == identity.member));
        place.entry = listed.filter(|_| is_kin).cloned();
        place.serves = place.entry.is_some() && self.has_quorum() && node.is_serving();
        let is_corrupt = |alarm: &Alarm| alarm.kind == AlarmKind::Corrupt && Some(alarm.member) == place.member();
        place.holds = match &node.disk {
            Disk::Empty if !place.serves => Holds::Nothing,
            Disk::Empty | Disk::Damaged { .. } => Holds::Damaged,
            Disk::Data(_) if !is_kin => Holds::OtherCluster,
            Disk::Data(data) if place.entry.is_none() => match self.real.as_ref() {
                Some(real) if real.includes(&host.name) || real.removed().contains(&data.identity.member) => {
                    Holds::Removed
                }
                _ => Holds::Fork,
            },
            Disk::Data(_) if !self.real.as_ref().is_some_and(|real| real.includes(&host.name)) => Holds::Fork,
            Disk::Data(_) if self.alarms().iter().any(is_corrupt) => Holds::Damaged,
            Disk::Data(_) => Holds::History,
        };
        place
    }

    /// Where a volume was copied, one ID lies on two disks. The copy that works, or else the longer one, is the member.
    fn demote_duplicates(&mut self, hint: &Hint) {
        for member in &self.members {
            let mut copies: Vec<_> = self.places.iter_mut().filter(|place| place.member() == Some(member.id)).collect();
            copies.sort_by_key(|place| {
                let at_its_url = member.peer_urls.iter().any(|url| place.host.is_called(&url.host));
                let last = place.host.node().and_then(Node::log).map(|log| log.last);
                let is_wanted = hint.newcomers.contains(&place.host.name);
                Reverse((
                    place.serves && at_its_url,
                    place.serves,
                    place.holds == Holds::History,
                    last,
                    is_wanted,
                    at_its_url,
                ))
            });
            for copy in copies.into_iter().skip(1) {
                (copy.entry, copy.serves) = (None, false);
                if copy.holds == Holds::History {
                    copy.holds = Holds::Duplicate;
                }
            }
        }
    }

    /// Matches by URL the entries that no disk claims, and works out each host's URLs.
    fn seat_the_rest(&mut self) {
        for member in &self.members {
            if self.places.iter().any(|place| place.member() == Some(member.id)) {
                continue;
            }
            let mut free: Vec<_> = self.places.iter_mut().filter(|place| place.entry.is_none()).collect();
            let by_url = |place: &&mut Place| {
                member.peer_urls.iter().any(|url| addressing::leads_to(url, place.host, self.observation))
            };
            let by_name = |place: &&mut Place| place.host.obstacle().is_some() && place.host.name == member.name;
            if let Some(index) = free.iter().position(by_url).or_else(|| free.iter().position(by_name)) {
                free[index].entry = Some(member.clone());
            }
        }
        for place in &mut self.places {
            let own = place.entry.as_ref().filter(|_| place.holds == Holds::History);
            place.urls = addressing::peer_urls(place.host, own, &self.members, self.observation);
        }
    }
}

impl Place<'_> {
    pub fn name(&self) -> &str {
        &self.host.name
    }

    pub fn member(&self) -> Option<MemberId> {
        self.entry.as_ref().map(|entry| entry.id)
    }

    /// Whether it holds a member whose listed URLs no longer lead to it.
    pub fn has_moved(&self) -> bool {
        self.holds == Holds::History && self.entry.as_ref().is_some_and(|entry| entry.peer_urls != self.urls)
    }

    pub fn is_learner(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.is_learner)
    }
}

fn member_list(side: &Side) -> Vec<Member> {
    if let Some(view) =
        side.holders.iter().find(|holder| holder.node.has_quorum()).and_then(|holder| holder.node.view.as_ref())
    {
        return view.members.clone();
    }
    // Without quorum the longest log knows best. A change in its tail may or may not count, so both lists do.
    let newest = side.holders.iter().map(|holder| holder.node).max_by_key(|node| node.log().map(|log| log.last));
    let logged = newest.and_then(Node::log).into_iter().flat_map(|log| log.members_at_end.iter().chain(&log.members));
    let viewed = newest.and_then(|node| node.view.as_ref()).into_iter().flat_map(|view| &view.members);
    let removed = side.removed();
    let mut members: Vec<Member> = Vec::new();
    for member in logged.chain(viewed).filter(|member| !removed.contains(&member.id)) {
        match members.iter_mut().find(|known| known.id == member.id) {
            Some(known) if !known.has_started() => known.name.clone_from(&member.name),
            Some(_) => {}
            None => members.push(member.clone()),
        }
    }
    members.sort();
    members
}
