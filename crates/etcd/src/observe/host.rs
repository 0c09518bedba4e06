//! Gathers the facts about one host that do not depend on the other hosts.

use std::net::IpAddr;

use quorate_base::error::{Error, Result};
use quorate_fleet::LoginError;
use quorate_planner::disk::Disk;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::{Host, HostFacts, InDns, Network, Reachability, paths};
use quorate_planner::service::{self, Service};

use super::live::{self, Live};
use super::{certificates, in_time, system};
use crate::disk;
use crate::hosts::HostConnection;

pub async fn gather_facts(remote: &HostConnection) -> Host {
    let reachability = match &remote.login {
        Err(LoginError::Unreachable(error)) => Reachability::Unreachable(error.clone()),
        Err(LoginError::Rejected(error)) => Reachability::Unreadable(error.clone()),
        Ok(_) => match in_time(facts(remote)).await {
            Ok(Some(facts)) => Reachability::Seen(Box::new(facts)),
            Ok(None) => Reachability::NoEtcd,
            Err(error) => Reachability::Unreadable(error),
        },
    };
    let variables = &remote.variables;
    let ssh_address = remote.login().map(|login| login.connection.address().to_owned()).ok();
    let ssh_address = ssh_address.or_else(|| variables.ssh_address.clone());
    let given = variables.forced_address.clone().or_else(|| variables.private_address.clone());
    Host {
        name: remote.name.clone(),
        role: variables.role,
        member_name: variables.member_name.clone(),
        address: given.or_else(|| own_address(&reachability, ssh_address.as_deref())),
        address_is_forced: variables.forced_address.is_some(),
        ssh_address,
        in_dns: InDns::default(),
        reachability,
    }
}

/// The SSH address if the host has it on an interface, which is not so behind NAT; else the address of its default
/// route.
fn own_address(reachability: &Reachability, ssh_address: Option<&str>) -> Option<String> {
    let Reachability::Seen(facts) = reachability else { return None };
    let system = &facts.system;
    let owned = |address: &IpAddr| address.is_loopback() || system.addresses.contains(address);
    let first = system.addresses.iter().copied().find(|address| address.is_ipv4() && !address.is_loopback());
    let address = ssh_address.and_then(|text| text.parse().ok()).filter(owned).or(system.default_address).or(first);
    address.map(|address| address.to_string())
}

async fn facts(remote: &HostConnection) -> Result<Option<HostFacts>> {
    let run = |script: String| async move { remote.run(&script).await };
    let Some(service) = service::probe(run, &remote.variables.service).await? else { return Ok(None) };
    let endpoints = Endpoints::running(&service);
    let on_disk = async {
        Ok::<_, Error>((
            system::probe(remote, &service).await?,
            identify(remote, &service).await?,
            certificates::read(remote, &endpoints).await?,
        ))
    };
    let (on_disk, live) = tokio::join!(on_disk, live::ask(remote, &service, &endpoints));
    let ((system, disk, certificates), Live { member_list, answer, no_answer }) = (on_disk?, live?);
    let (keys, only_v2_keys, network) = (None, None, Network::default());
    Ok(Some(HostFacts {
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
    }))
}

async fn identify(remote: &HostConnection, service: &Service) -> Result<Disk> {
    disk::identify(&remote.login()?.shell, &paths(service)).await
}
