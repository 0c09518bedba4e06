//! Gathers the facts about one host that do not depend on the other hosts.

use std::net::IpAddr;

use quorate_base::error::{Error, Result};
use quorate_fleet::LoginError;
use quorate_planner::disk::Disk;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::{
    CertificateFile, Host, HostFacts, InDns, Network, Reachability, SystemFacts, UpkeepFacts, paths,
};
use quorate_planner::service::{self, Kubelet, Service};

use super::live::{self, Live};
use super::{certificates, in_time, system};
use crate::disk;
use crate::hosts::HostConnection;

/// Also gives the host's kubelet, if it has one.
pub async fn gather_facts(remote: &HostConnection) -> (Host, Option<Kubelet>) {
    let mut kubelet = None;
    let read = async {
        remote.login()?;
        let run = |script: String| async move { remote.run(&script).await };
        let found = service::probe(run, &remote.variables.service).await?;
        kubelet = found.kubelet;
        let Some(service) = found.service else { return Ok(Reachability::NoEtcd) };
        Ok(Reachability::Seen(Box::new(facts(remote, service).await?)))
    };
    let reachability = match (in_time(read).await, &remote.login) {
        (Err(error), Err(LoginError::Unreachable(_))) => Reachability::Unreachable(error),
        (read, _) => read.unwrap_or_else(Reachability::Unreadable),
    };
    let variables = &remote.variables;
    let found_address = || match &reachability {
        Reachability::Seen(facts) => {
            let kubelets = facts.service.static_pod().and_then(|pod| pod.kubelet.address.clone());
            kubelets.or_else(|| own_address(remote, &facts.system))
        }
        _ => None,
    };
    let host = Host {
        name: remote.name.clone(),
        role: variables.role,
        member_name: variables.member_name.clone(),
        address: given_address(remote).or_else(found_address),
        address_is_forced: variables.forced_address.is_some(),
        ssh_address: ssh_address(remote),
        in_dns: InDns::default(),
        reachability,
    };
    (host, kubelet)
}

pub fn given_address(remote: &HostConnection) -> Option<String> {
    remote.variables.forced_address.clone().or_else(|| remote.variables.private_address.clone())
}

fn ssh_address(remote: &HostConnection) -> Option<String> {
    let used = remote.login().map(|login| login.connection.address().to_owned());
    used.ok().or_else(|| remote.variables.ssh_address.clone())
}

/// The SSH address if the host has it on an interface, which is not so behind NAT; else the address of its default
/// route.
pub fn own_address(remote: &HostConnection, system: &SystemFacts) -> Option<String> {
    let owned = |address: &IpAddr| address.is_loopback() || system.addresses.contains(address);
    let first = system.addresses.iter().copied().find(|address| address.is_ipv4() && !address.is_loopback());
    let address =
        ssh_address(remote).and_then(|text| text.parse().ok()).filter(owned).or(system.default_address).or(first);
    address.map(|address| address.to_string())
}

pub async fn facts(remote: &HostConnection, service: Service) -> Result<HostFacts> {
    let endpoints = Endpoints::running(&service);
    let on_disk = async {
        Ok::<_, Error>((
            system::probe(remote, &service).await?,
            identify(remote, &service).await?,
            certificates::read(remote, &endpoints).await?,
        ))
    };
    let (on_disk, live) = tokio::join!(on_disk, live::ask(remote, &service, &endpoints));
    Ok(assemble(service, on_disk?, live?))
}

pub fn assemble(mut service: Service, on_disk: (SystemFacts, Disk, Vec<CertificateFile>), live: Live) -> HostFacts {
    let ((system, disk, certificates), Live { member_list, answer, no_answer }) = (on_disk, live);
    let endpoints = Endpoints::running(&service);
    let (keys, only_v2_keys, network) = (None, None, Network::default());
    if let Some(answer) = answer.as_ref().filter(|_| service.is_version_assumed) {
        (service.version, service.is_version_assumed) = (answer.status.version, false);
    }
    HostFacts {
        service,
        endpoints,
        system,
        disk,
        member_list,
        answer,
        no_answer,
        keys,
        only_v2_keys,
        certificates,
        network,
        upkeep: UpkeepFacts::default(),
    }
}

async fn identify(remote: &HostConnection, service: &Service) -> Result<Disk> {
    disk::identify(&remote.login()?.shell, &paths(service)).await
}
