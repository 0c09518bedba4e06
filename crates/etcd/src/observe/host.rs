//! The first look at one host, which needs nothing from the others.

use std::net::IpAddr;

use quorate_base::error::{Error, Result};
use quorate_fleet::LoginError;
use quorate_planner::disk::Disk;
use quorate_planner::endpoints::Contact;
use quorate_planner::observation::{Host, InDns, Network, Node, Sight, paths};
use quorate_planner::service::{self, Service};

use super::live::{self, Live};
use super::{certificates, in_time, machine};
use crate::disk;
use crate::site::Site;

pub async fn look(site: &Site) -> Host {
    let sight = match &site.login {
        Err(LoginError::Unreachable(error)) => Sight::Unreachable(error.clone()),
        Err(LoginError::Rejected(error)) => Sight::Unreadable(error.clone()),
        Ok(_) => match in_time(node(site)).await {
            Ok(Some(node)) => Sight::Seen(Box::new(node)),
            Ok(None) => Sight::NoEtcd,
            Err(error) => Sight::Unreadable(error),
        },
    };
    let variables = &site.variables;
    let ssh_address = site.login().map(|login| login.connection.address().to_owned()).ok();
    let ssh_address = ssh_address.or_else(|| variables.ssh_address.clone());
    let given = variables.forced_address.clone().or_else(|| variables.private_address.clone());
    Host {
        name: site.name.clone(),
        role: variables.role,
        member_name: variables.member_name.clone(),
        address: given.or_else(|| own_address(&sight, ssh_address.as_deref())),
        address_is_forced: variables.forced_address.is_some(),
        ssh_address,
        in_dns: InDns::default(),
        sight,
    }
}

/// The SSH address if the host owns it, which behind NAT it does not; else the address of its default route.
fn own_address(sight: &Sight, ssh_address: Option<&str>) -> Option<String> {
    let Sight::Seen(node) = sight else { return None };
    let machine = &node.machine;
    let owned = |address: &IpAddr| address.is_loopback() || machine.addresses.contains(address);
    let first = machine.addresses.iter().copied().find(|address| address.is_ipv4() && !address.is_loopback());
    let address = ssh_address.and_then(|text| text.parse().ok()).filter(owned).or(machine.default_address).or(first);
    address.map(|address| address.to_string())
}

async fn node(site: &Site) -> Result<Option<Node>> {
    let run = |script: String| async move { site.run(&script).await };
    let Some(service) = service::probe(run, &site.variables.service).await? else { return Ok(None) };
    let contact = Contact::running(&service);
    let on_disk = async {
        Ok::<_, Error>((
            machine::probe(site, &service).await?,
            identify(site, &service).await?,
            certificates::read(site, &contact).await?,
        ))
    };
    let (on_disk, live) = tokio::join!(on_disk, live::ask(site, &service, &contact));
    let ((machine, disk, certificates), Live { view, answer, no_answer }) = (on_disk?, live?);
    let (keys, only_v2_keys, network) = (None, None, Network::default());
    Ok(Some(Node {
        service,
        contact,
        machine,
        disk,
        view,
        answer,
        no_answer,
        keys,
        only_v2_keys,
        certificates,
        network,
    }))
}

async fn identify(site: &Site, service: &Service) -> Result<Disk> {
    disk::identify(&site.login()?.shell, &paths(service)).await
}
