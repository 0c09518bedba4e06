//! Builds the authoritative cluster's member list, and matches each host to it.

use std::cmp::Reverse;

use itertools::Itertools;

use super::addressing;
use super::choose_cluster::{self, SourceChoice};
use crate::api::{Alarm, AlarmKind};
use crate::disk::{Disk, Identity};
use crate::member::{ClusterId, Member, MemberId, Url};
use crate::note::Note;
use crate::observation::divergence::{CandidateCluster, Replica, candidate_clusters};
use crate::observation::{Asked, Host, HostFacts, Observation, Port};
use crate::statefulset::StatefulSet;
use crate::version::Version;

/// The authoritative cluster, its members, and how each host relates to it. Findings and plans both start from this.
pub struct ClusterStatus<'a> {
    pub observation: &'a Observation,
    pub authoritative: Option<CandidateCluster<'a>>,
    /// If the operator must choose between several clusters, all of them. `authoritative` is then only the likeliest.
    pub rivals: Vec<CandidateCluster<'a>>,
    pub members: Vec<Member>,
    pub hosts: Vec<HostStatus<'a>>,
}

/// How one host of the inventory relates to the authoritative cluster.
pub struct HostStatus<'a> {
    pub host: &'a Host,
    pub data_dir: DataDirState,
    /// Its entry in the member list.
    pub entry: Option<Member>,
    /// The peer URLs that it should have as a member.
    pub urls: Vec<Url>,
    /// Whether it takes part in the authoritative cluster's quorum right now, under that entry.
    pub serves: bool,
}

/// What a host's data directory holds, compared with the authoritative cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataDirState {
    /// The host was not inspected, or has no etcd.
    Unknown,
    Nothing,
    /// The authoritative raft log, as a listed member.
    Current,
    /// Data that is unreadable, has a CORRUPT alarm, or was deleted under a running member.
    Damaged,
    /// The data of a member that is no longer listed.
    Removed,
    /// A second copy of another host's member.
    Duplicate,
    /// The same cluster ID, but a different raft log or different keys.
    Diverged,
    OtherCluster,
}

/// How many voters there are, and how many of them work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuorumStatus {
    pub voters: usize,
    pub up: usize,
}

impl QuorumStatus {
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

impl<'a> ClusterStatus<'a> {
    pub fn new(observation: &'a Observation, choice: &SourceChoice) -> Self {
        let clusters = candidate_clusters(&observation.hosts);
        let candidates = choose_cluster::candidates(&clusters, observation, choice);
        let authoritative = candidates.first().copied().cloned();
        let rivals = if candidates.len() > 1 { candidates.into_iter().cloned().collect() } else { Vec::new() };
        let members = authoritative.as_ref().map(member_list).unwrap_or_default();
        let mut status = Self { observation, authoritative, rivals, members, hosts: Vec::new() };
        status.hosts = observation.hosts.iter().map(|host| status.host_by_disk(host)).collect();
        status.demote_duplicates(choice);
        status.match_remaining_members();
        status
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.authoritative.as_ref().map(|candidate| candidate.cluster)
    }

    /// Whether a quorum read succeeded on a host that was inspected. A plan can rely only on such a quorum.
    pub fn has_quorum(&self) -> bool {
        self.authoritative.as_ref().is_some_and(CandidateCluster::has_quorum)
    }

    /// Whether the cluster has a quorum, counting members whose hosts were not inspected.
    pub fn quorum(&self) -> Asked<bool> {
        let states: Vec<_> =
            self.members.iter().filter(|member| !member.is_learner).map(|voter| self.is_up(voter)).collect();
        let causes: Vec<_> = states.iter().filter_map(Asked::cause).collect();
        match causes.first() {
            _ if self.has_quorum() || states.iter().any(Asked::is_yes) => Asked::Answered(true),
            Some(cause) if QuorumStatus { voters: states.len(), up: causes.len() }.has_quorum() => {
                Asked::Unanswered((*cause).to_owned())
            }
            _ => Asked::Answered(false),
        }
    }

    /// Whether the member takes part in a quorum. Its own answer decides, or else the other hosts' probes of its peer
    /// port.
    pub fn is_up(&self, member: &Member) -> Asked<bool> {
        let host_status = self.host_of(member.id);
        if let Some(is_up) = self.remote_answer(member) {
            return Asked::Answered(is_up);
        }
        if let Some((host_status, facts)) =
            host_status.and_then(|host_status| Some((host_status, host_status.host.facts()?)))
        {
            return match facts.is_in_quorum() {
                unanswered @ Asked::Unanswered(_) if host_status.data_dir == DataDirState::Current => unanswered,
                _ => Asked::Answered(host_status.serves),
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
        self.members.iter().filter(|member| self.host_of(member.id).is_none())
    }

    /// The member of the authoritative cluster that is the best source of facts about it.
    pub fn best_replica(&self) -> Option<&Replica<'a>> {
        self.authoritative.as_ref()?.replicas.first()
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.best_replica()?.facts.answer.as_ref().filter(|answer| answer.quorum)?.status.leader
    }

    pub fn alarms(&self) -> &'a [Alarm] {
        let inspected =
            self.authoritative.iter().flat_map(|candidate| &candidate.replicas).map(|replica| replica.facts);
        inspected.map(HostFacts::alarms).find(|alarms| !alarms.is_empty()).unwrap_or_default()
    }

    pub fn host(&self, host: &str) -> Option<&HostStatus<'a>> {
        self.hosts.iter().find(|host_status| host_status.host.name == host)
    }

    pub fn host_of(&self, member: MemberId) -> Option<&HostStatus<'a>> {
        self.hosts.iter().find(|host_status| host_status.member() == Some(member))
    }

    /// The hosts that hold the authoritative raft log as listed members.
    pub fn replicas(&self) -> impl Iterator<Item = (&HostStatus<'a>, &'a HostFacts)> {
        self.inspected().filter(|(host_status, _)| host_status.data_dir == DataDirState::Current)
    }

    /// The hosts that were inspected and have etcd.
    pub fn inspected(&self) -> impl Iterator<Item = (&HostStatus<'a>, &'a HostFacts)> {
        self.hosts.iter().filter_map(|host_status| Some((host_status, host_status.host.facts()?)))
    }

    /// The StatefulSet whose pods the hosts are.
    pub fn statefulset(&self) -> Option<&'a StatefulSet> {
        self.inspected().find_map(|(_, facts)| Some(&facts.service.pod()?.set))
    }

    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.replicas()
            .map(|(_, facts)| facts.answer.as_ref().map_or(facts.service.version, |answer| answer.status.version))
    }

    pub fn quorum_status(&self) -> QuorumStatus {
        let voters = || self.members.iter().filter(|member| !member.is_learner);
        QuorumStatus { voters: voters().count(), up: voters().filter(|voter| self.is_up(voter).is_yes()).count() }
    }

    /// The number of voters whose state could not be determined.
    pub fn unknown_voters(&self) -> usize {
        self.members.iter().filter(|member| !member.is_learner && self.is_up(member).cause().is_some()).count()
    }

    /// Whether the operator removed this host on purpose, and has not added it again.
    pub fn is_retired(&self, host_status: &HostStatus) -> bool {
        let Some(facts) =
            host_status.host.facts().filter(|facts| host_status.entry.is_none() && !facts.has_note(&Note::Joining))
        else {
            return false;
        };
        if let Some(pod) = facts.service.pod() {
            // The replicas say which pods are wanted, unless they are 0 only to stop them all.
            return pod.is_scaled_away() && (pod.set.replicas > 0 || self.replicas().next().is_some());
        }
        let departures = || self.observation.departures();
        let on_disk = facts.identity().map(|identity| identity.member);
        match departures().find(|departure| Some(departure.member) == on_disk) {
            Some(departure) => departure.retired,
            None => departures()
                .any(|departure| departure.retired && departure.host.as_ref() == Some(&host_status.host.name)),
        }
    }

    fn host_by_disk(&self, host: &'a Host) -> HostStatus<'a> {
        let mut host_status =
            HostStatus { host, data_dir: DataDirState::Unknown, entry: None, urls: Vec::new(), serves: false };
        let Some(facts) = host.facts() else { return host_status };
        let identity = facts.identity();
        let is_same_cluster = identity.is_some_and(|identity| Some(identity.cluster) == self.cluster());
        let listed = identity.and_then(|identity| self.members.iter().find(|member| member.id == identity.member));
        host_status.entry = listed.filter(|_| is_same_cluster).cloned();
        host_status.serves = host_status.entry.is_some() && self.has_quorum() && facts.is_serving();
        let is_corrupt = |alarm: &Alarm| alarm.kind == AlarmKind::Corrupt && Some(alarm.member) == host_status.member();
        host_status.data_dir = match &facts.disk {
            Disk::Empty if !host_status.serves => DataDirState::Nothing,
            Disk::Empty | Disk::Damaged { .. } => DataDirState::Damaged,
            Disk::Data(_) if !is_same_cluster => DataDirState::OtherCluster,
            Disk::Data(data) if host_status.entry.is_none() => match self.authoritative.as_ref() {
                Some(authoritative)
                    if authoritative.includes(&host.name)
                        || authoritative.removed().contains(&data.identity.member) =>
                {
                    DataDirState::Removed
                }
                _ => DataDirState::Diverged,
            },
            Disk::Data(_) if host_status.has_started_empty() => DataDirState::Damaged,
            Disk::Data(_)
                if !self.authoritative.as_ref().is_some_and(|authoritative| authoritative.includes(&host.name)) =>
            {
                DataDirState::Diverged
            }
            Disk::Data(_) if self.alarms().iter().any(is_corrupt) => DataDirState::Damaged,
            Disk::Data(_) => DataDirState::Current,
        };
        host_status
    }

    /// If a volume was cloned, two disks hold one member ID. The copy that serves, or else the one with the longer log,
    /// is the member.
    fn demote_duplicates(&mut self, choice: &SourceChoice) {
        for member in &self.members {
            let mut copies: Vec<_> =
                self.hosts.iter_mut().filter(|host_status| host_status.member() == Some(member.id)).collect();
            copies.sort_by_key(|host_status| {
                let at_its_url = member.peer_urls.iter().any(|url| host_status.host.is_called(&url.host));
                let last = host_status.host.facts().and_then(HostFacts::log).map(|log| log.last);
                let is_wanted = choice.new_members.contains(&host_status.host.name);
                Reverse((
                    host_status.serves && at_its_url,
                    host_status.serves,
                    host_status.data_dir == DataDirState::Current,
                    last,
                    is_wanted,
                    at_its_url,
                ))
            });
            for copy in copies.into_iter().skip(1) {
                (copy.entry, copy.serves) = (None, false);
                if copy.data_dir == DataDirState::Current {
                    copy.data_dir = DataDirState::Duplicate;
                }
            }
        }
    }

    /// Matches by URL or name the members whose ID is on no host's disk, and works out each host's peer URLs.
    fn match_remaining_members(&mut self) {
        let unclaimed: Vec<Member> = self.hostless().cloned().collect();
        for member in &unclaimed {
            if let Some(index) = self.host_by_url_or_name(member, &unclaimed) {
                self.hosts[index].entry = Some(member.clone());
            }
        }
        for host_status in &mut self.hosts {
            let own = host_status.entry.as_ref().filter(|_| host_status.data_dir == DataDirState::Current);
            host_status.urls = addressing::peer_urls(host_status.host, own, &self.members, self.observation);
        }
    }

    /// `None` unless exactly one host fits.
    fn host_by_url_or_name(&self, member: &Member, unclaimed: &[Member]) -> Option<usize> {
        let leads = |member: &Member, host_status: &HostStatus| {
            member.peer_urls.iter().any(|url| addressing::leads_to(url, host_status.host, self.observation))
        };
        let only = |fits: &dyn Fn(&HostStatus) -> bool| {
            self.hosts
                .iter()
                .positions(|host_status| host_status.entry.is_none() && fits(host_status))
                .exactly_one()
                .ok()
        };
        let is_named = |host_status: &HostStatus| {
            host_status.host.member_name.as_ref().unwrap_or(&host_status.host.name) == &member.name
        };
        // A member that answers has its data, so it cannot be on a host that was inspected and lacks that data.
        let is_inspected_at_url = |host_status: &HostStatus| {
            host_status.host.facts().is_some() && self.remote_answer(member).is_none() && leads(member, host_status)
        };
        // The port of a host that was not inspected is unknown, so it must have the member's name, or be the address of
        // no other unmatched member.
        let is_uninspected_at_url = |host_status: &HostStatus| {
            host_status.host.facts().is_none()
                && leads(member, host_status)
                && (is_named(host_status) || unclaimed.iter().filter(|other| leads(other, host_status)).count() == 1)
        };
        only(&is_inspected_at_url)
            .or_else(|| only(&is_uninspected_at_url))
            .or_else(|| only(&|host_status| host_status.host.access_error().is_some() && is_named(host_status)))
    }
}

impl HostStatus<'_> {
    /// Whether a member that lost its data was started under its old ID, and so has a raft log with nothing in it. It
    /// must not vote, and it crashes once a leader counts on the entries that it had.
    pub fn has_started_empty(&self) -> bool {
        let is_empty = self.host.facts().and_then(HostFacts::log).is_some_and(|log| log.last.index == 0);
        is_empty && !self.serves && self.entry.as_ref().is_some_and(Member::has_started)
    }

    pub fn name(&self) -> &str {
        &self.host.name
    }

    pub fn member(&self) -> Option<MemberId> {
        self.entry.as_ref().map(|entry| entry.id)
    }

    /// Whether it holds a member whose listed URLs no longer lead to it.
    pub fn has_moved(&self) -> bool {
        self.data_dir == DataDirState::Current && self.entry.as_ref().is_some_and(|entry| entry.peer_urls != self.urls)
    }

    /// Its URL in the member list, if its settings no longer listen for peers with that URL's scheme.
    pub fn url_with_old_scheme(&self) -> Option<&Url> {
        let listeners =
            self.host.facts().filter(|_| self.data_dir == DataDirState::Current)?.configured_urls("listen-peer-urls");
        let is_served =
            |url: &Url| listeners.is_empty() || listeners.iter().any(|listener| listener.scheme == url.scheme);
        let listed = &self.entry.as_ref()?.peer_urls;
        listed.first().filter(|_| !listed.iter().any(is_served))
    }

    /// Whether it holds a member that runs, but that could not be queried from the host itself.
    pub fn is_unasked(&self) -> bool {
        self.data_dir == DataDirState::Current && self.host.facts().is_some_and(HostFacts::is_unasked)
    }

    pub fn is_learner(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.is_learner)
    }
}

fn member_list(candidate: &CandidateCluster) -> Vec<Member> {
    if let Some(member_list) = candidate
        .replicas
        .iter()
        .find(|replica| replica.facts.has_quorum())
        .and_then(|replica| replica.facts.member_list.as_ref())
    {
        return member_list.members.clone();
    }
    // Without quorum the longest log is the best source. A membership change at its end may or may not be committed, so
    // the members from before and after that change all count.
    let newest =
        candidate.replicas.iter().map(|replica| replica.facts).max_by_key(|facts| facts.log().map(|log| log.last));
    let logged =
        newest.and_then(HostFacts::log).into_iter().flat_map(|log| log.members_at_end.iter().chain(&log.members));
    let viewed =
        newest.and_then(|facts| facts.member_list.as_ref()).into_iter().flat_map(|member_list| &member_list.members);
    let removed = candidate.removed();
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
