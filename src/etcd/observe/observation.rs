//! What hosts, disks and etcd said at one moment. Plain data: diagnosis and planning need nothing else.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;

use super::CertificateFile;
use crate::error::Error;
use crate::etcd::api::discovery::Listing;
use crate::etcd::api::{Alarm, KvHash, Status};
use crate::etcd::disk::{self, Api, Disk, Key, Keys, Log};
use crate::etcd::member::{ClusterId, Member, Url};
use crate::etcd::note::{Departure, Note};
use crate::etcd::service::Service;
use crate::etcd::site::{Contact, Role};

#[derive(Clone, Debug)]
pub struct Observation {
    pub hosts: Vec<Host>,
    pub taken: Timestamp,
    pub discovery: Option<Discovery>,
}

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
    pub sight: Sight,
}

#[derive(Clone, Debug)]
pub enum Sight {
    Unreachable(Error),
    /// It answered, but would not let us in or could not be understood.
    Unreadable(Error),
    NoEtcd,
    Seen(Box<Node>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub service: Service,
    pub contact: Contact,
    pub machine: Machine,
    pub disk: Disk,
    /// The member list that its running etcd holds.
    pub view: Option<View>,
    pub answer: Option<Answer>,
    /// Why its etcd turned us away. That says nothing about its health.
    pub denial: Option<Error>,
    /// Read when hosts disagree about history, or when a command wants them and there is no quorum.
    pub keys: Option<Arc<Keys>>,
    /// Read in their place when the hosts agree, for a command that could drop v2 keys.
    pub only_v2_keys: Option<Arc<Keys>>,
    pub certificates: Vec<CertificateFile>,
    pub network: Network,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub hostname: String,
    pub addresses: Vec<IpAddr>,
    pub default_address: Option<IpAddr>,
    /// Differs after every reboot and every change to the data directory: the seed of a fresh token.
    pub nonce: String,
    pub state_path: String,
    pub hosts_path: String,
    /// `None` if it is not UTF-8, and so cannot be edited safely.
    pub hosts_file: Option<String>,
    pub notes: Vec<Note>,
    /// Whether anything lies in the data directory that a new member must not inherit.
    pub has_leftovers: bool,
    /// A staged copy is complete and the old data is aside, but the two have not changed places.
    pub swap_pending: bool,
    /// A path in the data directory that the service's user does not own.
    pub misowned: Option<String>,
    pub data_bytes: u64,
    pub free_for_data: u64,
    pub free_for_backups: u64,
    pub backups: Vec<String>,
    pub set_aside: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub cluster: ClusterId,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: Status,
    /// A linearizable read went through it.
    pub quorum: bool,
    pub alarms: Vec<Alarm>,
    pub auth_enabled: bool,
    /// The hash of its keys at a revision that its fellows hashed too.
    pub hash: Option<(i64, KvHash)>,
}

/// What a host sees of the others, and what else on it concerns a change.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// Peer names that were looked up here. An empty list means that the name does not resolve.
    pub names: BTreeMap<String, Vec<IpAddr>>,
    pub ports: BTreeMap<(String, u16), Port>,
    pub client_lists: Vec<ClientList>,
    pub restore_tool: Option<RestoreTool>,
    pub ca_key: Option<String>,
}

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

#[derive(Clone, Debug, PartialEq)]
pub struct RestoreTool {
    pub path: String,
    pub bumps_revision: bool,
}

#[derive(Clone, Debug)]
pub struct Discovery {
    pub url: String,
    /// The host that it was read through.
    pub via: String,
    pub listing: Result<Listing, Error>,
}

impl Observation {
    pub fn nodes(&self) -> impl Iterator<Item = (&Host, &Node)> {
        self.hosts.iter().filter_map(|host| Some((host, host.node()?)))
    }

    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        self.nodes().flat_map(|(_, node)| &node.machine.notes)
    }

    pub fn departures(&self) -> impl Iterator<Item = &Departure> {
        self.notes().filter_map(|note| match note {
            Note::Left(departure) => Some(departure),
            _ => None,
        })
    }

    /// A host that found something listening at `url`.
    pub fn who_hears(&self, url: &Url) -> Option<&Host> {
        let port = (url.host.clone(), url.port);
        self.nodes().find(|(_, node)| node.network.ports.get(&port) == Some(&Port::Open)).map(|(host, _)| host)
    }
}

impl Host {
    pub fn node(&self) -> Option<&Node> {
        match &self.sight {
            Sight::Seen(node) => Some(node),
            _ => None,
        }
    }

    pub fn node_mut(&mut self) -> Option<&mut Node> {
        match &mut self.sight {
            Sight::Seen(node) => Some(node),
            _ => None,
        }
    }

    /// Why it could not be looked at.
    pub fn obstacle(&self) -> Option<&Error> {
        match &self.sight {
            Sight::Unreachable(error) | Sight::Unreadable(error) => Some(error),
            Sight::NoEtcd | Sight::Seen(_) => None,
        }
    }

    /// Whether peers that dial `address` arrive here.
    pub fn has_address(&self, address: IpAddr) -> bool {
        let given = |text: &Option<String>| text.as_deref().and_then(|text| text.parse().ok()) == Some(address);
        let owned = self.node().is_some_and(|node| node.machine.addresses.contains(&address));
        // Every host owns the loopback addresses, so only the inventory can say whose one is.
        (owned && !address.is_loopback()) || given(&self.address) || given(&self.ssh_address)
    }

    /// Whether a URL with this host part means this host.
    pub fn is_called(&self, name: &str) -> bool {
        if let Ok(address) = name.parse() {
            return self.has_address(address);
        }
        let hostname = self.node().map(|node| &node.machine.hostname);
        let label = name.split('.').next().unwrap_or(name);
        let mut known =
            [Some(&self.name), self.address.as_ref(), self.ssh_address.as_ref(), hostname].into_iter().flatten();
        let resolved = self.node().and_then(|node| node.network.names.get(name));
        known.any(|known| known.eq_ignore_ascii_case(name) || known.eq_ignore_ascii_case(label))
            || resolved.is_some_and(|addresses| addresses.iter().any(|&address| self.has_address(address)))
    }
}

impl Node {
    /// Those that were read.
    pub fn v2_keys(&self) -> impl Iterator<Item = &Key> {
        let read = self.keys.as_deref().or(self.only_v2_keys.as_deref());
        read.into_iter().flat_map(|keys| keys.entries.keys()).filter(|key| key.api == Api::V2)
    }

    /// Who it is by its disk, or else by its process, whose files may be gone.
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

    pub fn has_quorum(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.quorum)
    }

    /// Whether it follows a leader. A learner cannot prove that with a read.
    pub fn is_serving(&self) -> bool {
        let follows = |answer: &Answer| answer.quorum || (answer.status.is_learner && answer.status.leader.is_some());
        self.answer.as_ref().is_some_and(follows)
    }

    pub fn has_note(&self, note: &Note) -> bool {
        self.machine.notes.contains(note)
    }

    /// The units that went down when quorate stopped etcd here, if it did and has not finished.
    pub fn paused(&self) -> Option<&[String]> {
        self.machine.notes.iter().find_map(|note| match note {
            Note::Paused { units } => Some(units.as_slice()),
            _ => None,
        })
    }
}

pub fn paths(service: &Service) -> disk::Paths {
    disk::Paths { data_dir: service.data_dir(), wal_dir: service.wal_dir() }
}
