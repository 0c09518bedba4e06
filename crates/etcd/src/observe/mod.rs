//! Hosts in, an [`Observation`] out. Reads, and never writes.

mod certificates;
mod crash;
mod election;
mod evidence;
mod host;
mod live;
mod machine;
mod network;
mod remotely;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use quorate_base::error::{Error, Result};
use quorate_planner::api::Listing;
use quorate_planner::observation::{Answer, Discovery, Focus, Host, Node, Observation, Sight};

use crate::api::discovery::Entry;
use crate::site::{Site, Sites};

/// The longest that a host may take over one look. A disk that hangs would otherwise hold up the whole command.
const HOST_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn observe(sites: &Sites, focus: &Focus) -> Observation {
    let mut hosts = join_all(sites.all.iter().map(|site| host::look(site))).await;
    hosts.retain(|host| sites.listed || focus.names(host) || !matches!(host.sight, Sight::NoEtcd));
    election::wait_out(sites, &mut hosts).await;
    forget_gone_leaders(&mut hosts);
    evidence::read_logs(sites, &mut hosts, focus.wants_logs).await;
    update(sites, &mut hosts, &focus.failed_starts, |site, node| Box::pin(crash::read(site, node))).await;
    if focus.thorough {
        evidence::hash_keys(sites, &mut hosts).await;
    }
    if focus.thorough || network::is_needed(&hosts) {
        network::survey(sites, &mut hosts, focus).await;
        certificates::survey(sites, &mut hosts).await;
    }
    evidence::list_keys(sites, &mut hosts, focus.wants_keys).await;
    let discovery = discovery(sites, &hosts, focus).await;
    let observation = Observation { hosts, taken: Timestamp::now(), discovery, asked_remotely: BTreeMap::new() };
    Observation { asked_remotely: remotely::ask(sites, &observation).await, ..observation }
}

async fn in_time<T>(look: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(HOST_TIMEOUT, look).await.unwrap_or_else(|_| {
        let message = format!("the host let us in, but could not be read within {} s", HOST_TIMEOUT.as_secs());
        Err(Error::failed(message).hint("look there for a disk or a network mount that hangs"))
    })
}

/// Runs `read` on the chosen hosts at once. What cannot be read counts as unseen.
async fn update<F>(sites: &Sites, hosts: &mut [Host], chosen: &BTreeSet<String>, read: F)
where
    F: for<'a> Fn(&'a Site, &'a mut Node) -> BoxFuture<'a, Result<()>>,
{
    let read = &read;
    let each = hosts.iter_mut().filter(|host| chosen.contains(&host.name)).map(|host| async move {
        let (Some(site), Some(node)) = (sites.get(&host.name), host.node_mut()) else { return };
        if let Err(error) = read(site, node).await {
            host.sight = Sight::Unreadable(error);
        }
    });
    join_all(each).await;
}

/// A learner holds no elections, so it goes on naming a leader that is long gone.
fn forget_gone_leaders(hosts: &mut [Host]) {
    let answers = hosts.iter().filter_map(|host| host.node()?.answer.as_ref());
    let led: Vec<_> = answers.filter(|answer| answer.quorum).map(|answer| answer.status.cluster).collect();
    for Answer { status, .. } in hosts.iter_mut().filter_map(|host| host.node_mut()?.answer.as_mut()) {
        status.leader.take_if(|_| status.is_learner && !led.contains(&status.cluster));
    }
}

async fn discovery(sites: &Sites, hosts: &[Host], focus: &Focus) -> Option<Discovery> {
    let mut nodes: Vec<_> = hosts.iter().filter_map(|host| Some((host, host.node()?))).collect();
    // A host that is to join may have been cloned from another cluster's, so the members' own setting comes first.
    nodes.sort_by_key(|(host, node)| (focus.names(host), !node.has_quorum()));
    let configured = nodes.iter().find_map(|(_, node)| node.service.get("discovery").filter(|url| !url.is_empty()));
    let url = focus.discovery.as_deref().or(configured.filter(|_| focus.for_change))?;
    let via = &nodes.first()?.0.name;
    let site = sites.get(via)?;
    let listing: Result<Listing> = async { Ok(Entry::new(site.login()?.connection.clone(), url)?.read().await?) }.await;
    Some(Discovery { url: url.to_owned(), via: via.clone(), listing })
}
