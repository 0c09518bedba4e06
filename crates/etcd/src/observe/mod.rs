//! Reads the hosts into an [`Observation`]. Nothing here changes a host.

mod bare_host;
mod certificate_inventory;
mod certificates;
pub(crate) mod crash;
mod election;
mod host;
mod leftovers;
mod live;
mod logs_and_keys;
mod metrics;
mod network;
mod new_pod;
mod pods;
mod remotely;
mod settings;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use quorate_base::error::{Error, Result};
use quorate_planner::api::Listing;
use quorate_planner::observation::{
    Discovery, EndpointStatus, GatherOptions, Host, HostFacts, Observation, Reachability,
};

use crate::api::discovery::Entry;
use crate::hosts::{ClusterHosts, HostConnection};

/// The longest that one read of a host may take. A disk that hangs would otherwise hold up the whole command.
const HOST_TIMEOUT: Duration = Duration::from_secs(60);

/// The facts that each host gives by itself, and the etcd that a new host would get.
async fn gather_facts(remotes: &ClusterHosts, gather: &GatherOptions) -> Vec<Host> {
    if remotes.statefulset.is_some() {
        return pods::gather_facts(remotes, gather).await;
    }
    let mut found = join_all(remotes.all.iter().map(|remote| host::gather_facts(remote))).await;
    let is_to_get_etcd = |host: &Host| gather.install.is_some() && gather.is_new_member(host);
    found.retain(|(host, _)| {
        remotes.listed
            || gather.names(host)
            || is_to_get_etcd(host)
            || !matches!(host.reachability, Reachability::NoEtcd)
    });
    let (mut hosts, kubelets): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    new_pod::fill_in(remotes, &mut hosts, &kubelets).await;
    bare_host::fill_in(remotes, &mut hosts, gather).await;
    hosts
}

pub async fn observe(remotes: &ClusterHosts, gather: &GatherOptions) -> Observation {
    let mut hosts = gather_facts(remotes, gather).await;
    election::wait_out(remotes, &mut hosts).await;
    forget_gone_leaders(&mut hosts);
    logs_and_keys::read_logs(remotes, &mut hosts, gather.wants_logs).await;
    update(remotes, &mut hosts, &gather.failed_starts, |remote, facts| Box::pin(crash::read(remote, facts))).await;
    let looping = crash::crash_looping(&hosts);
    update(remotes, &mut hosts, &looping, |remote, facts| Box::pin(crash::read_lost_log(remote, facts))).await;
    if gather.thorough {
        logs_and_keys::hash_keys(remotes, &mut hosts).await;
    }
    if remotes.statefulset.is_some() {
        network::listen_for_unseen_pods(remotes, &mut hosts).await;
    } else if gather.thorough || gather.wants_certificates || network::is_needed(&hosts) {
        network::survey(remotes, &mut hosts, gather).await;
        certificates::survey(remotes, &mut hosts).await;
    }
    logs_and_keys::list_keys(remotes, &mut hosts, gather.wants_keys).await;
    let everyone = hosts.iter().map(|host| host.name.clone()).collect();
    update(remotes, &mut hosts, &everyone, |remote, facts| Box::pin(in_time(upkeep(remote, facts, gather.clone()))))
        .await;
    let discovery = discovery(remotes, &hosts, gather).await;
    let observation = Observation { hosts, taken: Timestamp::now(), discovery, asked_remotely: BTreeMap::new() };
    Observation { asked_remotely: remotely::ask(remotes, &observation).await, ..observation }
}

async fn upkeep(remote: &HostConnection, facts: &mut HostFacts, gather: GatherOptions) -> Result<()> {
    if gather.wants_certificates || gather.wants_leftovers {
        certificate_inventory::read(remote, facts, gather.ca_key.as_deref()).await?;
    }
    if gather.wants_metrics && facts.answer.is_some() {
        facts.upkeep.metrics = Some(metrics::read(remote, facts).await.into());
    }
    if gather.wants_leftovers {
        facts.upkeep.leftovers = leftovers::read(remote, facts).await?;
    }
    if !gather.settings.is_empty() && facts.service.check_managed().is_ok() {
        facts.upkeep.rejected_settings = Some(settings::check(remote, &facts.service, &gather.settings).await.into());
    }
    Ok(())
}

async fn in_time<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(HOST_TIMEOUT, read).await.unwrap_or_else(|_| {
        let message =
            format!("the login succeeded, but the host could not be read within {} s", HOST_TIMEOUT.as_secs());
        Err(Error::failed(message).hint("check the host for a disk or a network mount that hangs"))
    })
}

/// Runs `read` on the chosen hosts at once. A host on which it fails is marked as unreadable.
async fn update<F>(remotes: &ClusterHosts, hosts: &mut [Host], chosen: &BTreeSet<String>, read: F)
where
    F: for<'a> Fn(&'a HostConnection, &'a mut HostFacts) -> BoxFuture<'a, Result<()>>,
{
    let read = &read;
    let each = hosts.iter_mut().filter(|host| chosen.contains(&host.name)).map(|host| async move {
        let (Some(remote), Some(facts)) = (remotes.get(&host.name), host.facts_mut()) else { return };
        if let Err(error) = read(remote, facts).await {
            host.reachability = Reachability::Unreadable(error);
        }
    });
    join_all(each).await;
}

/// A learner holds no elections, so it goes on naming a leader that is long gone.
fn forget_gone_leaders(hosts: &mut [Host]) {
    let answers = hosts.iter().filter_map(|host| host.facts()?.answer.as_ref());
    let led: Vec<_> = answers.filter(|answer| answer.quorum).map(|answer| answer.status.cluster).collect();
    for EndpointStatus { status, .. } in hosts.iter_mut().filter_map(|host| host.facts_mut()?.answer.as_mut()) {
        status.leader.take_if(|_| status.is_learner && !led.contains(&status.cluster));
    }
}

async fn discovery(remotes: &ClusterHosts, hosts: &[Host], gather: &GatherOptions) -> Option<Discovery> {
    let mut inspected: Vec<_> = hosts.iter().filter_map(|host| Some((host, host.facts()?))).collect();
    // A host that is to join may have been cloned from another cluster's, so the members' own setting comes first.
    inspected.sort_by_key(|(host, facts)| (gather.names(host), !facts.has_quorum()));
    let configured =
        inspected.iter().find_map(|(_, facts)| facts.service.get("discovery").filter(|url| !url.is_empty()));
    let url = gather.discovery.as_deref().or(configured.filter(|_| gather.for_change))?;
    let via = &inspected.first()?.0.name;
    let remote = remotes.get(via)?;
    let listing: Result<Listing> =
        async { Ok(Entry::new(remote.login()?.connection.clone(), url)?.read().await?) }.await;
    Some(Discovery { url: url.to_owned(), via: via.clone(), listing })
}
