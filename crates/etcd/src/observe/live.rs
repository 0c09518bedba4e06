//! Asks a running etcd about itself, and works out what it means when no answer comes.

use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_planner::endpoints::Contact;
use quorate_planner::member::Url;
use quorate_planner::observation::{Answer, Asked, NoAnswer, Node, View};
use quorate_planner::service::{RunState, Service};

use crate::api::{self, ApiError, Client};
use crate::site::Site;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A member that has never found its quorum accepts connections and then says nothing.
const TIMEOUT_WHILE_STARTING: Duration = Duration::from_millis(100);
/// Long enough for a process that fails at every start to have ended.
const TIME_TO_CRASH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Live {
    pub view: Option<View>,
    pub answer: Option<Answer>,
    pub no_answer: Option<NoAnswer>,
}

/// Replaces what its etcd said.
pub async fn ask_again(site: &Site, node: &mut Node) -> Result<()> {
    Live { view: node.view, answer: node.answer, no_answer: node.no_answer } =
        ask(site, &node.service, &node.contact).await?;
    Ok(())
}

pub async fn ask(site: &Site, service: &Service, contact: &Contact) -> Result<Live> {
    if !service.state.is_up() || service.is_gateway() {
        return Ok(Live::default());
    }
    let client = site.client(contact).await?.with_timeout(REQUEST_TIMEOUT);
    let is_starting = matches!(service.state, RunState::Starting { .. });
    let first_timeout = if is_starting { TIMEOUT_WHILE_STARTING } else { REQUEST_TIMEOUT };
    let peer_access = site.peer_access(contact).await?;
    let from_peer_port = api::peer_view(&site.login()?.connection, &contact.peer_url, &peer_access);
    let (from_peer_port, answered) = tokio::join!(from_peer_port, answer(&client, first_timeout));
    let peer_view = from_peer_port.map(|(cluster, members)| View { cluster, members });
    let answered = answered.and_then(|(answer, view)| match view {
        // A quorum without its member list would be taken for a cluster of nobody.
        Some(view) => view.or_else(|cause| peer_view.clone().map_err(|_| cause)).map(|view| (answer, Some(view))),
        None => Ok((answer, peer_view.clone().ok())),
    });
    let mut live = match answered {
        Ok((answer, view)) => Live { view, answer: Some(answer), no_answer: None },
        Err(cause) => {
            let no_answer = explain(site, service, contact, &cause, peer_view.as_ref().err()).await?;
            Live { view: peer_view.ok(), answer: None, no_answer: Some(no_answer) }
        }
    };
    live.view.iter_mut().for_each(|view| view.members.sort());
    Ok(live)
}

/// The member list is asked for only from a member that has a quorum.
async fn answer(
    client: &Client,
    first_timeout: Duration,
) -> Result<(Answer, Option<Result<View, ApiError>>), ApiError> {
    let status = client.with_timeout(first_timeout).status().await?;
    let no_quorum = || "the member has no quorum".to_owned();
    let (alarms, auth_enabled) = (Asked::Unanswered(no_quorum()), Asked::Unanswered(no_quorum()));
    let answer = Answer { status, quorum: false, alarms, auth_enabled, hash: None };
    if answer.status.leader.is_none() || answer.status.is_learner {
        return Ok((answer, None));
    }
    match client.read_with_quorum().await {
        Ok(()) => {}
        // It has just answered, so it is the other voters that it waits for.
        Err(ApiError::TimedOut | ApiError::NoLeader | ApiError::Unhealthy) => return Ok((answer, None)),
        Err(cause) => return Err(cause),
    }
    let (members, alarms, auth_enabled) = tokio::join!(client.members(), client.alarms(), client.auth_enabled());
    let view = members.map(|members| View { cluster: answer.status.cluster, members });
    Ok((Answer { quorum: true, alarms: alarms.into(), auth_enabled: auth_enabled.into(), ..answer }, Some(view)))
}

/// Silence counts against a member only if its service manager, its process or its peer port says the same.
async fn explain(
    site: &Site,
    service: &Service,
    contact: &Contact,
    cause: &ApiError,
    at_peer_port: Option<&ApiError>,
) -> Result<NoAnswer> {
    if let Some(denial) = denial(cause) {
        return Ok(NoAnswer::Denied(denial));
    }
    let RunState::Running { pid } = service.state else { return Ok(NoAnswer::NotServing) };
    let is_not_serving = match (cause, at_peer_port) {
        (ApiError::LoginNeedsQuorum | ApiError::NoLeader, _) => true,
        // etcd serves its peer port from the start, and its client port once it has been in a quorum.
        (ApiError::TimedOut, None) => !service.reports_readiness() && accepts(site, &contact.client_url).await,
        // The kernel accepts connections for a process that hangs.
        (ApiError::TimedOut, Some(ApiError::TimedOut)) => {
            accepts(site, &contact.client_url).await && accepts(site, &contact.peer_url).await
        }
        _ => false,
    };
    if is_not_serving || has_lost_its_addresses(site, contact).await? || has_ended(site, pid).await? {
        return Ok(NoAnswer::NotServing);
    }
    Ok(NoAnswer::Unknown(format!("etcd runs, but {} gives no answer on its own host: {cause}", contact.client_url)))
}

async fn accepts(site: &Site, url: &Url) -> bool {
    let dial = async { site.login()?.connection.dial(&url.host, url.port).await };
    matches!(tokio::time::timeout(REQUEST_TIMEOUT, dial).await, Ok(Ok(_)))
}

/// After a change of address, etcd goes on listening where neither a client nor a peer can arrive.
async fn has_lost_its_addresses(site: &Site, contact: &Contact) -> Result<bool> {
    let (Some(client), Some(peer)) = (contact.client_url.address(), contact.peer_url.address()) else {
        return Ok(false);
    };
    let script = format!("ip -o address show to {client} && ip -o address show to {peer}");
    let owned = site.login()?.shell.run(&script).await?;
    Ok(!client.is_loopback() && !peer.is_loopback() && owned.success() && owned.stdout.is_empty())
}

async fn has_ended(site: &Site, pid: u32) -> Result<bool> {
    tokio::time::sleep(TIME_TO_CRASH).await;
    Ok(!site.login()?.shell.run(&format!("[ -e /proc/{pid}/fd/1 ] || [ -e /proc/{pid}/exe ]")).await?.success())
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
