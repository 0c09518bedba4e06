//! What hosts, disks and etcd said at one moment. Plain data: diagnosis and planning need nothing else.

mod asked;
mod certificates;
pub mod divergence;
mod options;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use asked::Asked;
pub use certificates::{CertificateFile, Purpose, TlsFacts};
pub use options::{GatherOptions, Install, NewMembers};
pub use upkeep::{
    CaFile, CertificateInUse, ClockOffset, Leftover, LeftoverKind, Metrics, RejectedSetting, Schedule, Signer,
    StoredFile, UpkeepFacts,
};

use crate::disk;
use quorate_base::error::Error;

use crate::api::{Alarm, KvHash, Listing, Status};
use crate::disk::{Api, Disk, Key, Keys, Log};
use crate::endpoints::Endpoints;
use crate::member::{ClusterId, Member, Url};
use crate::note::{Departure, Note};
use crate::service::Service;

/// Everything that was read from the cluster's hosts at one moment.
#[derive(Clone, Debug)]
pub struct Observation {
    pub hosts: Vec<Host>,
    pub taken: Timestamp,
    pub discovery: Option<Discovery>,
    /// For members that could not be asked on their own host: whether each is in a quorum, as it told another host.
    pub asked_remotely: BTreeMap<disk::Identity, bool>,
}

/// One host of the inventory, with what could be read from it.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub role: Option<Role>,
    pub member_name: Option<String>,
    /// Where its peers should find it.
    pub address: Option<String>,
    /// Whether `etcd_address` gave that.
    pub address_is_forced: bool,
    pub ssh_address: Option<String>,
    pub in_dns: InDns,
    pub reachability: Reachability,
}

/// What a host does in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Holds the data and votes
    Voter,
    /// Forwards its local client port to the voters
    Gateway,
}

/// What the other hosts' resolvers say about one host.
#[derive(Clone, Debug, Default)]
pub struct InDns {
    /// The addresses that its inventory names resolve to. They are looked up only if the host cannot report its own.
    pub addresses: Vec<IpAddr>,
    /// Names in peer URLs that resolve to none of its addresses.
    pub other_hosts_names: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub enum Reachability {
    Unreachable(Error),
    /// It answered, but refused the login or gave output that could not be parsed.
    Unreadable(Error),
    NoEtcd,
    Seen(Box<HostFacts>),
}

/// What was read from a host that has etcd.
#[derive(Clone, Debug)]
pub struct HostFacts {
    pub service: Service,
    pub endpoints: Endpoints,
    pub system: SystemFacts,
    pub disk: Disk,
    /// The member list that its running etcd holds.
    pub member_list: Option<MemberList>,
    pub answer: Option<EndpointStatus>,
    /// Why there is no answer from an etcd that runs.
    pub no_answer: Option<NoAnswer>,
    /// Read when the hosts' raft logs disagree, or when a command wants the keys and there is no quorum.
    pub keys: Option<Arc<Keys>>,
    /// Read instead of `keys` when the hosts agree, for a command that could drop v2 keys.
    pub only_v2_keys: Option<Arc<Keys>>,
    pub certificates: Vec<CertificateFile>,
    pub network: Network,
    pub upkeep: UpkeepFacts,
}

/// Why a running etcd gave no status.
#[derive(Clone, Debug)]
pub enum NoAnswer {
    /// Other evidence shows that it takes no part in a quorum.
    NotServing,
    /// It refused our certificate or user, which says nothing about its health.
    Denied(Error),
    /// The question did not reach it, or may not have. Holds the reason.
    Unknown(String),
}

/// A host's addresses, disk space and notes, and the state of its data directory.
#[derive(Clone, Debug, Default)]
pub struct SystemFacts {
    /// Whether etcd's configuration file was written after the running process had started.
    pub has_newer_config_file: bool,
    pub hostname: String,
    pub addresses: Vec<IpAddr>,
    pub default_address: Option<IpAddr>,
    /// The same for all members on one machine, until it reboots.
    pub boot_id: String,
    /// Changes with every reboot and every change to the data directory. It is the seed of a new cluster token.
    pub nonce: String,
    pub state_path: String,
    pub hosts_path: String,
    /// `None` if it is not UTF-8, and so cannot be edited safely.
    pub hosts_file: Option<String>,
    pub notes: Vec<Note>,
    /// Whether anything lies in the data directory that a new member must not inherit.
    pub has_leftovers: bool,
    /// A staged copy is complete and the old data has been moved aside, but the copy has not been moved in.
    pub swap_pending: bool,
    /// A path in the data directory that the service's user does not own.
    pub misowned: Option<String>,
    pub data_bytes: u64,
    pub free_for_data: u64,
    /// The free bytes in the state directory, which holds the notes too.
    pub free_for_backups: u64,
    /// The free bytes in `/etc`.
    pub free_for_settings: u64,
    pub backups: Vec<StoredFile>,
    /// The timer for snapshots, and when it was installed.
    pub schedule: Option<(Schedule, Timestamp)>,
    pub clock_offset: Option<ClockOffset>,
    pub set_aside: Vec<String>,
    /// Every `snap/db` in the data directory, in use or set aside.
    pub databases: Vec<String>,
    /// Why the volume of a pod that serves was not read. All the other facts here are then unknown.
    pub unread: Option<String>,
}

/// Less than this is no room for even a few small files.
const SMALL_FILES: u64 = 64 << 10;

impl SystemFacts {
    pub fn has_room_for_notes(&self) -> bool {
        self.free_for_backups >= SMALL_FILES && self.unread.is_none()
    }

    pub fn has_room_for_settings(&self) -> bool {
        self.free_for_settings >= SMALL_FILES
    }
}

/// The member list as one running member reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberList {
    pub cluster: ClusterId,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct EndpointStatus {
    pub status: Status,
    /// Whether a linearizable read succeeded through it.
    pub quorum: bool,
    pub alarms: Asked<Vec<Alarm>>,
    pub auth_enabled: Asked<bool>,
    /// The hash of its keys at a revision that its peers hashed too. `None` if no comparison was called for.
    pub hash: Option<Asked<(i64, KvHash)>>,
}

/// Which peers a host can resolve and reach, and the tools and client settings on it that a change depends on.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// Peer names that were looked up here. An empty list means that the name does not resolve.
    pub names: BTreeMap<String, Vec<IpAddr>>,
    pub ports: BTreeMap<(String, u16), Port>,
    /// The etcd that answered here had exited by the end of the port tests, as one in a crash loop may.
    pub has_exited: bool,
    pub client_lists: Vec<ClientList>,
    pub restore_tool: Option<RestoreTool>,
    pub ca_key: Option<String>,
    pub tls: TlsFacts,
}

/// The result of connecting to a peer port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Open,
    /// The host answered, and nothing listens.
    Closed,
    /// No answer or no route: a dead host or a firewall.
    Blocked,
}

/// A client's own list of members, such as `--etcd-servers`.
#[derive(Clone, Debug)]
pub struct ClientList {
    pub path: String,
    pub urls: Vec<Url>,
}

/// The program on a host that restores snapshots.
#[derive(Clone, Debug, PartialEq)]
pub struct RestoreTool {
    pub path: String,
    pub bumps_revision: bool,
}

/// The cluster's entry at a discovery service.
#[derive(Clone, Debug)]
pub struct Discovery {
    pub url: String,
    /// The host that it was read through.
    pub via: String,
    pub listing: Result<Listing, Error>,
}

impl Observation {
    pub fn inspected(&self) -> impl Iterator<Item = (&Host, &HostFacts)> {
        self.hosts.iter().filter_map(|host| Some((host, host.facts()?)))
    }

    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        self.inspected().flat_map(|(_, facts)| &facts.system.notes)
    }

    pub fn departures(&self) -> impl Iterator<Item = &Departure> {
        self.notes().filter_map(|note| match note {
            Note::Left(departure) => Some(departure),
            _ => None,
        })
    }

    /// The result for each host that tried to connect to `url`.
    pub fn dials(&self, url: &Url) -> impl Iterator<Item = (&Host, Port)> {
        let port = (url.host.clone(), url.port);
        self.inspected().filter_map(move |(host, facts)| Some((host, *facts.network.ports.get(&port)?)))
    }

    /// A host that found something listening at `url`.
    pub fn who_hears(&self, url: &Url) -> Option<&Host> {
        self.dials(url).find(|(_, port)| *port == Port::Open).map(|(host, _)| host)
    }
}

impl Host {
    pub fn facts(&self) -> Option<&HostFacts> {
        match &self.reachability {
            Reachability::Seen(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn facts_mut(&mut self) -> Option<&mut HostFacts> {
        match &mut self.reachability {
            Reachability::Seen(facts) => Some(facts),
            _ => None,
        }
    }

    /// Why the host is unreachable or unreadable.
    pub fn access_error(&self) -> Option<&Error> {
        match &self.reachability {
            Reachability::Unreachable(error) | Reachability::Unreadable(error) => Some(error),
            Reachability::NoEtcd | Reachability::Seen(_) => None,
        }
    }

    /// Why its files were not read.
    pub fn gap(&self) -> Option<Error> {
        self.access_error().cloned().or_else(|| self.facts()?.system.unread.as_ref().map(Error::failed))
    }

    /// The names and addresses that the inventory gives it.
    pub fn inventory_names(&self) -> impl Iterator<Item = &String> {
        [Some(&self.name), self.address.as_ref(), self.ssh_address.as_ref()].into_iter().flatten()
    }

    /// Whether peers that dial `address` arrive here.
    pub fn has_address(&self, address: IpAddr) -> bool {
        let owned = self.facts().map_or(&self.in_dns.addresses, |facts| &facts.system.addresses).contains(&address);
        // Every host owns the loopback addresses, so only the inventory can say whose one is.
        (owned && !address.is_loopback()) || self.inventory_names().any(|name| name.parse() == Ok(address))
    }

    /// Whether `name`, as the host part of a URL, means this host.
    pub fn is_called(&self, name: &str) -> bool {
        if let Ok(address) = name.parse() {
            return self.has_address(address);
        }
        let known = || self.inventory_names().chain(self.facts().map(|facts| &facts.system.hostname));
        let resolved = self.facts().and_then(|facts| facts.network.names.get(name));
        if known().any(|known| known.eq_ignore_ascii_case(name))
            || resolved.is_some_and(|addresses| addresses.iter().any(|&address| self.has_address(address)))
        {
            return true;
        }
        // `node3` may be short for `node3.example.com`, unless that name is known to be another host's.
        let has_label = |known: &str| first_label(known).eq_ignore_ascii_case(first_label(name));
        let has_another_domain = known().any(|known| has_label(known) && known.contains('.') && name.contains('.'));
        known().any(|known| has_label(known)) && !has_another_domain && !self.in_dns.other_hosts_names.contains(name)
    }
}

fn first_label(name: &str) -> &str {
    name.split_once('.').map_or(name, |(label, _)| label)
}

impl HostFacts {
    /// The v2 keys that were read.
    pub fn v2_keys(&self) -> impl Iterator<Item = &Key> {
        let read = self.keys.as_deref().or(self.only_v2_keys.as_deref());
        read.into_iter().flat_map(|keys| keys.entries.keys()).filter(|key| key.api == Api::V2)
    }

    /// Its member and cluster IDs, from its disk or else from its process, whose files may be gone.
    pub fn identity(&self) -> Option<disk::Identity> {
        let on_disk = match &self.disk {
            Disk::Data(data) => Some(data.identity),
            Disk::Damaged { identity, .. } => *identity,
            Disk::Empty => None,
        };
        let status = self.answer.as_ref().map(|answer| &answer.status);
        on_disk.or(status.map(|status| disk::Identity { member: status.member, cluster: status.cluster }))
    }

    pub fn log(&self) -> Option<&Log> {
        match &self.disk {
            Disk::Data(data) => data.log.as_ref(),
            _ => None,
        }
    }

    /// Whether a linearizable read succeeded through it. False does not prove that it has no quorum: see
    /// [`Self::is_in_quorum`].
    pub fn has_quorum(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.quorum)
    }

    /// Whether it follows a leader. A learner cannot prove that with a read.
    pub fn is_serving(&self) -> bool {
        let follows =
            |answer: &EndpointStatus| answer.quorum || (answer.status.is_learner && answer.status.leader.is_some());
        self.answer.as_ref().is_some_and(follows)
    }

    /// As [`Self::is_serving`], but tells a member that is down from one that could not be asked.
    pub fn is_in_quorum(&self) -> Asked<bool> {
        match &self.no_answer {
            Some(NoAnswer::Denied(error)) => Asked::Unanswered(error.message.clone()),
            Some(NoAnswer::Unknown(cause)) => Asked::Unanswered(cause.clone()),
            Some(NoAnswer::NotServing) | None => Asked::Answered(self.is_serving()),
        }
    }

    /// Whether it runs, and could not be asked.
    pub fn is_unasked(&self) -> bool {
        matches!(self.no_answer, Some(NoAnswer::Denied(_) | NoAnswer::Unknown(_)))
    }

    pub fn denial(&self) -> Option<&Error> {
        match &self.no_answer {
            Some(NoAnswer::Denied(error)) => Some(error),
            _ => None,
        }
    }

    /// The alarms that it reported.
    pub fn alarms(&self) -> &[Alarm] {
        self.answer.as_ref().and_then(|answer| answer.alarms.answer()).map_or(&[], Vec::as_slice)
    }

    /// Every member that its etcd or its log lists.
    pub fn listed_members(&self) -> impl Iterator<Item = &Member> {
        let viewed = self.member_list.iter().flat_map(|member_list| &member_list.members);
        viewed.chain(self.log().into_iter().flat_map(|log| log.members.iter().chain(&log.members_at_end)))
    }

    /// A list of URLs in its settings. A malformed one counts as empty.
    pub fn configured_urls(&self, key: &str) -> Vec<Url> {
        Url::list(self.service.get(key).unwrap_or_default()).unwrap_or_default()
    }

    pub fn has_note(&self, note: &Note) -> bool {
        self.system.notes.contains(note)
    }

    /// The units that went down when quorate stopped etcd here, if it did and has not finished.
    pub fn paused(&self) -> Option<&[String]> {
        self.system.notes.iter().find_map(|note| match note {
            Note::Paused { units } => Some(units.as_slice()),
            _ => None,
        })
    }
}

pub fn paths(service: &Service) -> disk::Paths {
    disk::Paths { data_dir: service.data_dir(), wal_dir: service.wal_dir() }
}
