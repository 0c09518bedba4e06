//! The real cluster's member list, and where each host stands to it.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::addressing;
use super::real::{self, Hint};
use crate::api::{Alarm, AlarmKind};
use crate::disk::{Disk, Identity};
use crate::member::{ClusterId, Member, MemberId, Url};
use crate::note::Note;
use crate::observation::history::{Holder, Side, sides};
use crate::observation::{Asked, Host, Node, Observation, Port};
use crate::version::Version;

/// The authoritative cluster, its members, and how each host relates to it. Findings and plans both start from this.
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

    /// Whether a read went through a member on a host that was inspected. Only such a quorum can be worked with.
    pub fn has_quorum(&self) -> bool {
        self.real.as_ref().is_some_and(Side::has_quorum)
    }

    /// Whether the cluster has a quorum at all.
    pub fn quorum(&self) -> Asked<bool> {
        let states: Vec<_> =
            self.members.iter().filter(|member| !member.is_learner).map(|voter| self.is_up(voter)).collect();
        let causes: Vec<_> = states.iter().filter_map(Asked::cause).collect();
        match causes.first() {
            _ if self.has_quorum() || states.iter().any(Asked::is_yes) => Asked::Answered(true),
            Some(cause) if Tally { voters: states.len(), up: causes.len() }.has_quorum() => {
                Asked::Unanswered((*cause).to_owned())
            }
            _ => Asked::Answered(false),
        }
    }

    /// Whether the member takes part in a quorum: by its own word, else by what its peers see of it.
    pub fn is_up(&self, member: &Member) -> Asked<bool> {
        let place = self.place_of(member.id);
        if let Some(is_up) = self.remote_answer(member) {
            return Asked::Answered(is_up);
        }
        if let Some((place, node)) = place.and_then(|place| Some((place, place.host.node()?))) {
            return match node.is_in_quorum() {
                unanswered @ Asked::Unanswered(_) if place.holds == Holds::History => unanswered,
                _ => Asked::Answered(place.serves),
            };
        }
        let dials: Vec<_> = member.peer_urls.iter().flat_map(|url| self.observation.dials(url)).collect();
        let label = self.label(member);
        match dials.iter().any(|(_, port)| *port == Port::Open) {
            true => Asked::Unanswered(format!("the peer port of {label} is open, but its client port gives no answer")),
            false if dials.is_empty() && member.has_started() => {
                Asked::Unanswered(format!("no host could try the peer port of {label}"))
            }
            false => Asked::Answered(false),
        }
    }

    fn remote_answer(&self, member: &Member) -> Option<bool> {
        self.observation.asked_remotely.get(&Identity { member: member.id, cluster: self.cluster()? }).copied()
    }

    /// The members that no host in the inventory was matched to.
    pub fn hostless(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| self.place_of(member.id).is_none())
    }

    /// The host with most to tell about the real history.
    pub fn witness(&self) -> Option<&Holder<'a>> {
        self.real.as_ref()?.holders.first()
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.witness()?.node.answer.as_ref().filter(|answer| answer.quorum)?.status.leader
    }

    pub fn alarms(&self) -> &'a [Alarm] {
        let nodes = self.real.iter().flat_map(|side| &side.holders).map(|holder| holder.node);
        nodes.map(Node::alarms).find(|alarms| !alarms.is_empty()).unwrap_or_default()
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
        Tally { voters: voters().count(), up: voters().filter(|voter| self.is_up(voter).is_yes()).count() }
    }

    /// How many voters are known to be neither up nor down.
    pub fn unknown_voters(&self) -> usize {
        self.members.iter().filter(|member| !member.is_learner && self.is_up(member).cause().is_some()).count()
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
        let unclaimed: Vec<Member> = self.hostless().cloned().collect();
        for member in &unclaimed {
            if let Some(index) = self.host_by_url_or_name(member, &unclaimed) {
                self.places[index].entry = Some(member.clone());
            }
        }
        for place in &mut self.places {
            let own = place.entry.as_ref().filter(|_| place.holds == Holds::History);
            place.urls = addressing::peer_urls(place.host, own, &self.members, self.observation);
        }
    }

    /// `None` unless exactly one host fits.
    fn host_by_url_or_name(&self, member: &Member, unclaimed: &[Member]) -> Option<usize> {
        let leads = |member: &Member, place: &Place| {
            member.peer_urls.iter().any(|url| addressing::leads_to(url, place.host, self.observation))
        };
        let only = |fits: &dyn Fn(&Place) -> bool| {
            self.places.iter().positions(|place| place.entry.is_none() && fits(place)).exactly_one().ok()
        };
        let is_named = |place: &Place| place.host.member_name.as_ref().unwrap_or(&place.host.name) == &member.name;
        // A member that answers has its data, so a host that was read and lacks that data is not its host.
        let is_seen_at_url =
            |place: &Place| place.host.node().is_some() && self.remote_answer(member).is_none() && leads(member, place);
        // The port of a host that was not read is unknown, so its address must lead to this member alone.
        let is_unseen_at_url = |place: &Place| {
            place.host.node().is_none()
                && leads(member, place)
                && (is_named(place) || unclaimed.iter().filter(|other| leads(other, place)).count() == 1)
        };
        only(&is_seen_at_url)
            .or_else(|| only(&is_unseen_at_url))
            .or_else(|| only(&|place| place.host.obstacle().is_some() && is_named(place)))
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

    /// Its URL in the member list, if its settings now have peers use another scheme.
    pub fn url_with_old_scheme(&self) -> Option<&Url> {
        let listeners = self.host.node().filter(|_| self.holds == Holds::History)?.configured_urls("listen-peer-urls");
        let is_served =
            |url: &Url| listeners.is_empty() || listeners.iter().any(|listener| listener.scheme == url.scheme);
        let listed = &self.entry.as_ref()?.peer_urls;
        listed.first().filter(|_| !listed.iter().any(is_served))
    }

    /// Whether it holds a member that runs, and could not be asked there.
    pub fn is_unasked(&self) -> bool {
        self.holds == Holds::History && self.host.node().is_some_and(Node::is_unasked)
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
