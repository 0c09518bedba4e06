//! Builds the observation that real hosts in the simulated state would give.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_base::error::Error;
use quorate_planner::api::Status;
use quorate_planner::disk::{Data, Disk};
use quorate_planner::endpoints::Endpoints;
use quorate_planner::member::Url;
use quorate_planner::observation::{
    Asked, EndpointStatus, Host, HostFacts, InDns, MemberList, Network, NoAnswer, Observation, Port, Reachability,
    SystemFacts, UpkeepFacts,
};
use quorate_planner::service::{RunState, Service};
use quorate_planner::version::Version;

use super::store::Store;
use super::world::{self, World};
use super::{Installation, Tls};

/// The version, whether it is a static pod, the last byte of the address, and whether it has the setting.
type Provisioning = (Version, bool, u8, bool);

thread_local! {
    static SERVICES: RefCell<BTreeMap<Provisioning, (Service, Endpoints)>> = RefCell::default();
}

pub fn observe(world: &World) -> Observation {
    let host = |(index, machine): (usize, &world::Machine)| Host {
        name: machine.name.clone(),
        role: None,
        member_name: None,
        address: Some(machine.url().host),
        address_is_forced: false,
        ssh_address: None,
        in_dns: InDns::default(),
        reachability: if !machine.takes_logins() {
            Reachability::Unreachable(Error::failed("no route to host"))
        } else {
            Reachability::Seen(Box::new(facts(world, index)))
        },
    };
    Observation {
        hosts: world.machines.iter().enumerate().map(host).collect(),
        taken: jiff::Timestamp::UNIX_EPOCH,
        discovery: None,
        asked_remotely: BTreeMap::new(),
    }
}

fn facts(world: &World, host: usize) -> HostFacts {
    let machine = &world.machines[host];
    let (mut service, endpoints) = provisioned(world, machine);
    service.enabled = if world.has_static_pods { machine.is_running } else { machine.is_enabled };
    service.state = if machine.is_running { RunState::Running { pid: 1 } } else { RunState::Stopped };
    let store = machine.store.as_ref();
    HostFacts {
        service,
        endpoints,
        system: SystemFacts {
            addresses: Vec::from_iter(machine.url().address()),
            notes: machine.notes.clone(),
            has_leftovers: store.is_some(),
            free_for_data: u64::MAX,
            free_for_backups: u64::MAX,
            free_for_settings: u64::MAX,
            ..SystemFacts::default()
        },
        disk: match store {
            None => Disk::Empty,
            Some(store) if store.is_damaged => {
                Disk::Damaged { identity: Some(store.identity), problem: "bad checksum".to_owned() }
            }
            Some(store) => Disk::Data(Data { identity: store.identity, log: Some(store.log()) }),
        },
        member_list: store
            .filter(|_| machine.is_running)
            .map(|store| MemberList { cluster: store.identity.cluster, members: store.members() }),
        answer: answer(world, host).filter(|_| machine.can_be_asked()),
        no_answer: (machine.is_running && !machine.can_be_asked())
            .then(|| NoAnswer::Unknown("connection refused".to_owned())),
        keys: store.map(|store| Arc::new(store.keys())),
        only_v2_keys: None,
        certificates: Vec::new(),
        network: Network { ports: ports(world, store), ..Network::default() },
        upkeep: UpkeepFacts {
            rejected_settings: Some(Asked::Answered(Vec::new())),
            ..machine.tls.map(Tls::facts).unwrap_or_default()
        },
    }
}

/// What a host finds at the peer URLs that its log lists.
fn ports(world: &World, store: Option<&Store>) -> BTreeMap<(String, u16), Port> {
    let members = store.map(Store::members_at_end).unwrap_or_default();
    let dial = |url: Url| {
        let port = match world.machines.iter().find(|machine| !machine.is_dead && machine.url() == url) {
            Some(machine) if machine.is_running => Port::Open,
            Some(_) => Port::Closed,
            None => Port::Blocked,
        };
        ((url.host, url.port), port)
    };
    members.into_iter().flat_map(|member| member.peer_urls).map(dial).collect()
}

fn answer(world: &World, host: usize) -> Option<EndpointStatus> {
    let (quorum, store) = (world.quorum_of(host)?, world.machines[host].store.as_ref()?);
    let is_learner = quorum.members.iter().any(|member| member.id == store.identity.member && member.is_learner);
    let status = Status {
        member: store.identity.member,
        cluster: store.identity.cluster,
        version: world.version,
        leader: Some(world.machines[quorum.leader].store.as_ref()?.identity.member),
        term: store.last().term,
        index: store.last().index,
        applied: None,
        revision: 1,
        size: 0,
        size_in_use: None,
        is_learner,
    };
    Some(EndpointStatus {
        status,
        quorum: !is_learner,
        alarms: Asked::Answered(Vec::new()),
        auth_enabled: Asked::Answered(false),
        hash: None,
    })
}

fn provisioned(world: &World, machine: &world::Machine) -> (Service, Endpoints) {
    let make = || {
        let mut installation = Installation::usual(world.version, machine.provisioned_at);
        if machine.has_setting {
            installation.set(world::SETTING.0, world::SETTING.1);
        }
        let mut service = installation.service();
        service.guard().unwrap();
        if world.has_static_pods {
            service = installation.static_pod();
        }
        let endpoints = Endpoints::configured(&service);
        (service, endpoints)
    };
    SERVICES.with_borrow_mut(|services| {
        services
            .entry((world.version, world.has_static_pods, machine.provisioned_at, machine.has_setting))
            .or_insert_with(make)
            .clone()
    })
}
