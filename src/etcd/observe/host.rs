//! The first look at one host, which needs nothing from the others.

use std::net::IpAddr;
use std::time::Duration;

use super::{Answer, Host, Network, Node, Sight, View, certificates, machine, paths};
use crate::error::{Error, Result};
use crate::etcd::api::{self, ApiError, Client};
use crate::etcd::disk::{self, Disk};
use crate::etcd::service::{self, RunState, Service};
use crate::etcd::site::{Contact, Site};
use crate::fleet::LoginError;

const PATIENCE: Duration = Duration::from_secs(3);
/// A member that has never found its quorum accepts connections and then says nothing.
const PATIENCE_WHILE_STARTING: Duration = Duration::from_millis(100);

pub async fn look(site: &Site) -> Host {
    let sight = match &site.login {
        Err(LoginError::Unreachable(error)) => Sight::Unreachable(error.clone()),
        Err(LoginError::Rejected(error)) => Sight::Unreadable(error.clone()),
        Ok(_) => match node(site).await {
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
    let Some(service) = service::probe(&site.login()?.shell, &site.variables.service).await? else { return Ok(None) };
    let contact = Contact::running(&service);
    let on_disk = async {
        Ok::<_, Error>((
            machine::probe(site, &service).await?,
            identify(site, &service).await?,
            certificates::read(site, &contact).await?,
        ))
    };
    let (on_disk, live) = tokio::join!(on_disk, ask(site, &service, &contact));
    let ((machine, disk, certificates), Live { view, answer, denial }) = (on_disk?, live?);
    let (keys, only_v2_keys, network) = (None, None, Network::default());
    Ok(Some(Node { service, contact, machine, disk, view, answer, denial, keys, only_v2_keys, certificates, network }))
}

async fn identify(site: &Site, service: &Service) -> Result<Disk> {
    disk::identify(&site.login()?.shell, &paths(service)).await
}

#[derive(Default)]
struct Live {
    view: Option<View>,
    answer: Option<Answer>,
    denial: Option<Error>,
}

/// Replaces what its etcd said.
pub async fn ask_again(site: &Site, node: &mut Node) -> Result<()> {
    Live { view: node.view, answer: node.answer, denial: node.denial } =
        ask(site, &node.service, &node.contact).await?;
    Ok(())
}

async fn ask(site: &Site, service: &Service, contact: &Contact) -> Result<Live> {
    if !service.state.is_up() || service.is_gateway() {
        return Ok(Live::default());
    }
    let client = site.client(contact).await?.with_timeout(PATIENCE);
    let first_word =
        if matches!(service.state, RunState::Starting { .. }) { PATIENCE_WHILE_STARTING } else { PATIENCE };
    let peer_access = site.peer_access(contact).await?;
    let from_peer_port = api::peer_view(&site.login()?.connection, &contact.peer_url, &peer_access);
    let (peer_view, answered) = tokio::join!(from_peer_port, answer(&client, first_word));
    let peer_view = peer_view.ok().map(|(cluster, members)| View { cluster, members });
    let mut live = match answered {
        Ok((answer, view)) => Live { view: view.or(peer_view), answer: Some(answer), denial: None },
        Err(cause) => Live { view: peer_view, answer: None, denial: denial(&cause) },
    };
    live.view.iter_mut().for_each(|view| view.members.sort());
    Ok(live)
}

async fn answer(client: &Client, first_word: Duration) -> Result<(Answer, Option<View>), ApiError> {
    let status = client.with_timeout(first_word).status().await?;
    let mut answer = Answer { status, quorum: false, alarms: Vec::new(), auth_enabled: false, hash: None };
    if answer.status.leader.is_none() || answer.status.is_learner {
        return Ok((answer, None));
    }
    match client.read_with_quorum().await {
        Ok(()) => answer.quorum = true,
        Err(cause) if denial(&cause).is_some() => return Err(cause),
        Err(_) => return Ok((answer, None)),
    }
    let (members, alarms, auth_enabled) = tokio::join!(client.members(), client.alarms(), client.auth_enabled());
    answer.alarms = alarms.unwrap_or_default();
    answer.auth_enabled = auth_enabled.unwrap_or_default();
    let view = View { cluster: answer.status.cluster, members: members? };
    Ok((answer, Some(view)))
}

fn denial(cause: &ApiError) -> Option<Error> {
    let hint = match cause {
        ApiError::Auth(_) => "set etcd_auth_user and etcd_auth_password to a user with etcd's root role",
        ApiError::Tls(_) => {
            "name working files on the host in etcd_client_ca_file, etcd_client_cert_file and etcd_client_key_file"
        }
        _ => return None,
    };
    Some(Error::input(format!("etcd turned us away: {cause}")).hint(hint))
}
