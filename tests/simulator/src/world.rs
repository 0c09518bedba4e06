//! Models the hosts, and how raft and etcd's membership rules act on them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use quorate_planner::disk::Identity;
use quorate_planner::member::{ClusterId, Member, MemberId, Url};
use quorate_planner::note::Note;
use quorate_planner::plan::{cluster_id, founder_id};
use quorate_planner::version::Version;

use super::Tls;
use super::store::{Entry, Operation, Store};

/// The one setting that `config set` is tried with.
pub const SETTING: (&str, &str) = ("max-wals", "4242");

/// One simulated host.
#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    /// The last byte of its address, now and when it was provisioned.
    pub address: u8,
    pub provisioned_at: u8,
    pub is_dead: bool,
    pub is_running: bool,
    pub is_enabled: bool,
    pub silence: Option<Silence>,
    pub store: Option<Store>,
    pub staged: Option<Store>,
    pub notes: Vec<Note>,
    pub initial_cluster: String,
    /// Whether its settings have [`SETTING`].
    pub has_setting: bool,
    pub tls: Option<Tls>,
    /// What a rollback would put back.
    pub tls_when_stopped: Option<Tls>,
}

/// Which of quorate's questions get no answer. The member itself is not affected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    ClientPort,
    Ssh,
}

/// Hosts that follow one leader, with the member list that they have committed.
#[derive(Clone, Debug)]
pub struct Quorum {
    pub leader: usize,
    pub hosts: Vec<usize>,
    pub members: Vec<Member>,
}

/// All simulated hosts, their quorums, and the writes that were acknowledged to clients.
#[derive(Clone, Debug)]
pub struct World {
    pub version: Version,
    /// Whether etcd runs as static pods that lack the guard, and not under systemd.
    pub has_static_pods: bool,
    pub machines: Vec<Machine>,
    pub quorums: Vec<Quorum>,
    pub acknowledged: BTreeSet<u32>,
    serial: u32,
}

pub fn peer_url(address: u8) -> Url {
    Url { scheme: "http".to_owned(), host: format!("10.0.0.{address}"), port: 2380 }
}

impl Machine {
    pub fn url(&self) -> Url {
        peer_url(self.address)
    }

    pub fn takes_logins(&self) -> bool {
        !self.is_dead && self.silence != Some(Silence::Ssh)
    }

    pub fn can_be_asked(&self) -> bool {
        !self.is_dead && self.silence.is_none()
    }

    pub fn sound_store(&self) -> Option<&Store> {
        self.store.as_ref().filter(|store| !store.is_damaged && !self.is_dead)
    }

    fn live_store(&self) -> Option<&Store> {
        self.sound_store().filter(|_| self.is_running)
    }
}

impl World {
    pub fn new(version: Version, hosts: u8) -> Self {
        let machine = |address| Machine {
            name: format!("node{address}"),
            address,
            provisioned_at: address,
            is_dead: false,
            is_enabled: true,
            silence: None,
            is_running: false,
            store: None,
            staged: None,
            notes: Vec::new(),
            initial_cluster: String::new(),
            has_setting: false,
            tls: None,
            tls_when_stopped: None,
        };
        Self {
            version,
            has_static_pods: false,
            machines: (1..=hosts).map(machine).collect(),
            quorums: Vec::new(),
            acknowledged: BTreeSet::new(),
            serial: 1000,
        }
    }

    /// `hosts` is a bit mask.
    pub fn silence(&mut self, hosts: u8, silence: Option<Silence>) {
        let chosen = self.machines.iter_mut().enumerate().filter(|(host, _)| hosts >> host & 1 == 1);
        chosen.for_each(|(_, machine)| machine.silence = silence);
    }

    pub fn bring_back_the_dead(&mut self) {
        for machine in self.machines.iter_mut().filter(|machine| machine.is_dead) {
            (machine.is_dead, machine.is_running) =
                (false, machine.store.as_ref().is_some_and(|store| !store.is_damaged));
        }
        self.settle();
    }

    pub fn fresh_number(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.machines.iter().position(|machine| machine.name == name)
    }

    pub fn quorum_of(&self, host: usize) -> Option<&Quorum> {
        self.quorums.iter().find(|quorum| quorum.hosts.contains(&host))
    }

    /// Starts `hosts` with state `new`. The same list gives the same IDs and the same first entries.
    pub fn found(&mut self, hosts: &[usize], listed: &[usize]) {
        let urls = listed.iter().map(|&host| vec![peer_url(self.machines[host].provisioned_at)]).collect_vec();
        let ids = urls.iter().map(|urls| founder_id(urls, "token")).collect_vec();
        let cluster: ClusterId = cluster_id(ids.iter().copied());
        let entry = |((&id, peer_urls), mark)| {
            let member = Member { id, name: String::new(), peer_urls, client_urls: Vec::new(), is_learner: false };
            Entry { term: 1, mark, operation: Operation::Add(member) }
        };
        let entries = ids.iter().zip(urls).zip(1..).map(entry).collect_vec();
        for (&host, &member) in listed.iter().zip(&ids).filter(|(host, _)| hosts.contains(host)) {
            let store = Store {
                identity: Identity { member, cluster },
                entries: entries.clone(),
                commit: entries.len(),
                is_damaged: false,
            };
            (self.machines[host].store, self.machines[host].is_running) = (Some(store), true);
        }
        self.settle();
    }

    /// Lets the running hosts elect, replicate and announce themselves until nothing more changes.
    pub fn settle(&mut self) {
        let leaders = self.quorums.iter().map(|quorum| quorum.leader).collect_vec();
        loop {
            self.quorums.clear();
            let live =
                (0..self.machines.len()).filter_map(|host| Some((host, self.machines[host].live_store()?.last())));
            let mut is_settled = true;
            for (host, _) in live.sorted_by_key(|&(host, last)| Reverse((last, leaders.contains(&host)))).collect_vec()
            {
                if let Some(quorum) = self.quorum_of(host).is_none().then(|| self.elect(host)).flatten() {
                    is_settled &= self.replicate(&quorum, !leaders.contains(&host));
                    self.quorums.push(quorum);
                }
            }
            if is_settled {
                return;
            }
        }
    }

    fn elect(&self, leader: usize) -> Option<Quorum> {
        let store = self.machines[leader].live_store()?;
        let members = store.members();
        let own = members.iter().find(|member| member.id == store.identity.member && !member.is_learner)?;
        // A member on a new address can still dial a leader that is where the list says.
        let can_be_dialled = own.peer_urls.contains(&self.machines[leader].url());
        let follows = |member: &Member, host: usize| {
            let fits = |theirs: &Store| {
                theirs.identity.member == member.id && theirs.last() <= store.last() && theirs.can_follow(store)
            };
            (host == leader || can_be_dialled)
                && self.quorum_of(host).is_none()
                && self.machines[host].live_store().is_some_and(fits)
        };
        let present = members.iter().filter_map(|member| {
            Some((member, [leader].into_iter().chain(0..self.machines.len()).find(|&host| follows(member, host))?))
        });
        let present = present.collect_vec();
        let votes = present.iter().filter(|(member, _)| !member.is_learner).count();
        let hosts = present.into_iter().map(|(_, host)| host).collect();
        (votes * 2 > members.iter().filter(|member| !member.is_learner).count()).then_some(Quorum {
            leader,
            hosts,
            members,
        })
    }

    /// Whether the member list stayed as it was.
    fn replicate(&mut self, quorum: &Quorum, is_new_leader: bool) -> bool {
        let mut log = self.machines[quorum.leader].store.clone().unwrap();
        let is_committed = log.commit == log.entries.len();
        let has_been_elected = log.entries.last().is_some_and(|entry| entry.operation == Operation::Elected);
        let mut operations = Vec::from_iter((is_new_leader && !has_been_elected).then_some(Operation::Elected));
        for &host in quorum.hosts.iter().filter(|_| is_committed) {
            let (id, name) = (self.machines[host].store.as_ref().unwrap().identity.member, &self.machines[host].name);
            if quorum.members.iter().any(|member| member.id == id && member.name != *name) {
                operations.insert(0, Operation::Publish(id, name.clone()));
            }
        }
        let term = log.last().term + u64::from(operations.contains(&Operation::Elected));
        for operation in operations {
            log.entries.push(Entry { term, mark: self.fresh_number(), operation });
        }
        for &host in &quorum.hosts {
            let machine = &mut self.machines[host];
            let store = machine.store.as_mut().unwrap();
            (store.entries, store.commit) = (log.entries.clone(), log.entries.len());
            machine.is_running = !store.removed().contains(&store.identity.member);
        }
        log.members_at_end() == quorum.members
    }

    pub fn propose(&mut self, via: usize, operation: Operation) -> Result<(), String> {
        let leader = self.quorum_of(via).ok_or("no quorum")?.leader;
        let mark = self.fresh_number();
        if operation == Operation::Put {
            self.acknowledged.insert(mark);
        }
        let store = self.machines[leader].store.as_mut().unwrap();
        store.entries.push(Entry { term: store.last().term, mark, operation });
        self.settle();
        Ok(())
    }

    pub fn new_member(&mut self, url: Url, is_learner: bool) -> Member {
        let id = MemberId(self.fresh_number().into());
        Member { id, name: String::new(), peer_urls: vec![url], client_urls: Vec::new(), is_learner }
    }

    /// etcd's own checks on `member add`, which 3.0 leaves off.
    pub fn may_add(&self, via: usize, new: &Member) -> Result<(), String> {
        let Quorum { members, hosts, .. } = self.quorum_of(via).ok_or("no quorum")?;
        let voters = members.iter().filter(|member| !member.is_learner).collect_vec();
        let is_up = |id| {
            hosts
                .iter()
                .any(|&host| self.machines[host].store.as_ref().is_some_and(|store| store.identity.member == id))
        };
        let (connected, started) = (
            voters.iter().filter(|member| is_up(member.id)).count(),
            voters.iter().filter(|member| member.has_started()).count(),
        );
        let next_quorum = voters.len().div_ceil(2) + 1;
        let needed = if self.version >= Version::new(3, 5, 30) { next_quorum.min(voters.len()) } else { voters.len() };
        Err(match () {
            () if members.iter().any(|member| member.peer_urls == new.peer_urls) => "Peer URLs already exists",
            () if new.is_learner && voters.len() < members.len() => "too many learner members in cluster",
            () if self.version.series() == (3, 0) => return Ok(()),
            () if !new.is_learner && voters.len() > 1 && started < next_quorum => "not enough started members",
            () if connected < needed => "unhealthy cluster",
            () => return Ok(()),
        }
        .to_owned())
    }

    /// What an empty member does with state `existing`: it takes the entry with its URL from the first peer that answers.
    pub fn enter(&mut self, host: usize) -> Option<Member> {
        let listed = self.machines[host]
            .initial_cluster
            .split(',')
            .filter_map(|entry| entry.split_once('=')?.1.parse().ok())
            .sorted()
            .collect::<Vec<Url>>();
        let peer =
            listed.iter().find_map(|url| self.machines.iter().find(|machine| machine.url() == *url)?.live_store())?;
        let members = peer.members();
        let own = members.iter().find(|member| member.peer_urls.contains(&self.machines[host].url()))?;
        members.iter().flat_map(|member| &member.peer_urls).sorted().eq(&listed).then_some(())?;
        let identity = Identity { member: own.id, cluster: peer.identity.cluster };
        self.machines[host].store = Some(Store { identity, entries: Vec::new(), commit: 0, is_damaged: false });
        Some(own.clone())
    }

    /// The acknowledged writes that some host could still serve.
    pub fn surviving_writes(&self) -> BTreeSet<u32> {
        let held = self.machines.iter().filter_map(Machine::sound_store).flat_map(Store::writes);
        held.filter(|write| self.acknowledged.contains(write)).collect()
    }
}
