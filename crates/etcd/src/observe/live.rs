//! Asks a running etcd about itself, and works out what it means when no answer comes.

use std::time::Duration;

use quorate_base::error::{Error, Result};
use quorate_planner::endpoints::Endpoints;
use quorate_planner::member::Url;
use quorate_planner::observation::{Asked, EndpointStatus, HostFacts, MemberList, NoAnswer};
use quorate_planner::service::{RunState, Service};

use crate::api::{self, ApiError, Client};
use crate::hosts::HostConnection;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A member that has never had a quorum accepts connections and then does not answer.
const TIMEOUT_WHILE_STARTING: Duration = Duration::from_millis(100);
/// Long enough for a process that fails at every start to have ended.
const TIME_TO_CRASH: Duration = Duration::from_secs(1);
/// How long a kubelet may take to tell the API server that a container has ended.
const TIME_TO_REPORT: Duration = Duration::from_secs(3);

/// What a running etcd answered, or why it did not.
#[derive(Default)]
pub struct Live {
    pub member_list: Option<MemberList>,
    pub answer: Option<EndpointStatus>,
    pub no_answer: Option<NoAnswer>,
}

/// Asks the host's etcd again, and replaces its earlier answers in `facts`.
pub async fn ask_again(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    Live { member_list: facts.member_list, answer: facts.answer, no_answer: facts.no_answer } =
        ask(remote, &facts.service, &facts.endpoints).await?;
    Ok(())
}

pub async fn ask(remote: &HostConnection, service: &Service, endpoints: &Endpoints) -> Result<Live> {
    if !service.state.is_up() || service.is_gateway() {
        return Ok(Live::default());
    }
    let client = remote.client(endpoints).await?.with_timeout(REQUEST_TIMEOUT);
    let is_starting = matches!(service.state, RunState::Starting { .. });
    let first_timeout = if is_starting { TIMEOUT_WHILE_STARTING } else { REQUEST_TIMEOUT };
    let peer_access = remote.peer_access(endpoints).await?;
    let from_peer_port = api::peer_member_list(&remote.login()?.connection, &endpoints.peer_url, &peer_access);
    let (from_peer_port, answered) = tokio::join!(from_peer_port, answer(&client, first_timeout));
    let peer_member_list = from_peer_port.map(|(cluster, members)| MemberList { cluster, members });
    let answered = answered.and_then(|(answer, member_list)| match member_list {
        // Without its member list, a quorum would look like a cluster with no members.
        Some(member_list) => member_list
            .or_else(|cause| peer_member_list.clone().map_err(|_| cause))
            .map(|member_list| (answer, Some(member_list))),
        None => Ok((answer, peer_member_list.clone().ok())),
    });
    let mut live = match answered {
        Ok((answer, member_list)) => Live { member_list, answer: Some(answer), no_answer: None },
        Err(cause) => {
            let no_answer = explain(remote, service, endpoints, &cause, peer_member_list.as_ref().err()).await?;
            Live { member_list: peer_member_list.ok(), answer: None, no_answer: Some(no_answer) }
        }
    };
    live.member_list.iter_mut().for_each(|member_list| member_list.members.sort());
    Ok(live)
}

/// The member list is asked for only from a member that has a quorum.
async fn answer(
    client: &Client,
    first_timeout: Duration,
) -> Result<(EndpointStatus, Option<Result<MemberList, ApiError>>), ApiError> {
    let status = client.with_timeout(first_timeout).status().await?;
    let no_quorum = || "the member has no quorum".to_owned();
    let (alarms, auth_enabled) = (Asked::Unanswered(no_quorum()), Asked::Unanswered(no_quorum()));
    let answer = EndpointStatus { status, quorum: false, alarms, auth_enabled, hash: None };
    if answer.status.leader.is_none() || answer.status.is_learner {
        return Ok((answer, None));
    }
    match client.read_with_quorum().await {
        Ok(()) => {}
        // It has just answered another request, so it must be waiting for the other voters.
        Err(ApiError::TimedOut | ApiError::NoLeader | ApiError::Unhealthy) => return Ok((answer, None)),
        Err(cause) => return Err(cause),
    }
    let (members, alarms, auth_enabled) = tokio::join!(client.members(), client.alarms(), client.auth_enabled());
    let member_list = members.map(|members| MemberList { cluster: answer.status.cluster, members });
    Ok((
        EndpointStatus { quorum: true, alarms: alarms.into(), auth_enabled: auth_enabled.into(), ..answer },
        Some(member_list),
    ))
}

/// A member that does not answer counts as down only if its service manager, its process or its peer port confirms
/// that.
async fn explain(
    remote: &HostConnection,
    service: &Service,
    endpoints: &Endpoints,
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
        (ApiError::TimedOut, None) => !service.reports_readiness() && accepts(remote, &endpoints.client_url).await,
        // The kernel accepts connections for a process that hangs.
        (ApiError::TimedOut, Some(ApiError::TimedOut)) => {
            accepts(remote, &endpoints.client_url).await && accepts(remote, &endpoints.peer_url).await
        }
        _ => false,
    };
    if is_not_serving
        || (!service.has_own_network() && has_lost_its_addresses(remote, endpoints).await?)
        || has_ended(remote, service, pid).await?
    {
        return Ok(NoAnswer::NotServing);
    }
    Ok(NoAnswer::Unknown(format!("etcd runs, but {} gives no answer on its own host: {cause}", endpoints.client_url)))
}

async fn accepts(remote: &HostConnection, url: &Url) -> bool {
    let dial = async { remote.login()?.connection.dial(&url.host, url.port).await };
    matches!(tokio::time::timeout(REQUEST_TIMEOUT, dial).await, Ok(Ok(_)))
}

/// After a change of address, etcd goes on listening where neither a client nor a peer can arrive.
async fn has_lost_its_addresses(remote: &HostConnection, endpoints: &Endpoints) -> Result<bool> {
    let (Some(client), Some(peer)) = (endpoints.client_url.address(), endpoints.peer_url.address()) else {
        return Ok(false);
    };
    let script = format!("ip -o address show to {client} && ip -o address show to {peer}");
    let owned = remote.login()?.shell.run(&script).await?;
    Ok(!client.is_loopback() && !peer.is_loopback() && owned.success() && owned.stdout.is_empty())
}

async fn has_ended(remote: &HostConnection, service: &Service, pid: u32) -> Result<bool> {
    if remote.pod.is_some() {
        tokio::time::sleep(TIME_TO_CRASH + TIME_TO_REPORT).await;
        return Ok(remote.state(service).await?.pid() != Some(pid));
    }
    tokio::time::sleep(TIME_TO_CRASH).await;
    Ok(!remote.login()?.shell.run(&format!("[ -e /proc/{pid}/fd/1 ] || [ -e /proc/{pid}/exe ]")).await?.success())
}

fn denial(cause: &ApiError) -> Option<Error> {
    let hint = match cause {
        ApiError::Auth(_) => "set etcd_auth_user and etcd_auth_password to a user with etcd's root role",
        ApiError::Tls(_) => {
            "name working files on the host in etcd_client_ca_file, etcd_client_cert_file and etcd_client_key_file"
        }
        _ => return None,
    };
    Some(Error::input(format!("etcd rejected the request: {cause}")).hint(hint))
}
