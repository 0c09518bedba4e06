//! Works out the etcd that a host would have, if it has only a kubelet and the members are static pods.

use futures::future::join_all;
use quorate_base::error::{Error, Result};
use quorate_planner::disk::Disk;
use quorate_planner::observation::{Host, HostFacts, Reachability};
use quorate_planner::service::{Kubelet, Service};

use super::{host, in_time, system};
use crate::hosts::{ClusterHosts, HostConnection};

/// `kubelets` has an entry for each of `hosts`.
pub async fn fill_in(remotes: &ClusterHosts, hosts: &mut [Host], kubelets: &[Option<Kubelet>]) {
    let pods = hosts.iter().filter_map(Host::facts).filter(|facts| facts.service.static_pod().is_some());
    // A host in a cluster of its own also has a quorum, but a shorter member list.
    let flaws = |facts: &&HostFacts| {
        (!matches!(facts.disk, Disk::Data(_)), std::cmp::Reverse(facts.listed_members().count()), !facts.has_quorum())
    };
    let Some(model) = pods.min_by_key(flaws).map(|facts| facts.service.clone()) else { return };
    let model = &model;
    let mut with_data = hosts.iter().filter_map(Host::facts).filter(|facts| facts.disk != Disk::Empty);
    let are_all_pods = with_data.all(|facts| facts.service.static_pod().is_some());
    // Flatcar ships a unit for etcd, and so does the package that has etcdctl.
    let has_only_an_unused_unit = |HostFacts { service, disk, .. }: &HostFacts| {
        service.static_pod().is_none() && !service.enabled && !service.state.is_up() && *disk == Disk::Empty
    };
    let is_new = |host: &Host| match host.facts() {
        Some(facts) => are_all_pods && has_only_an_unused_unit(facts),
        None => host.access_error().is_none(),
    };
    let each = hosts.iter_mut().zip(kubelets).filter(|(host, _)| is_new(host)).map(|(host, kubelet)| async move {
        let (Some(remote), Some(kubelet)) = (remotes.get(&host.name), kubelet) else { return };
        let reachability = match in_time(facts(remote, kubelet, model)).await {
            Ok((facts, address)) => {
                host.address = Some(address);
                Reachability::Seen(Box::new(facts))
            }
            Err(error) => Reachability::Unreadable(error),
        };
        host.reachability = reachability;
    });
    join_all(each).await;
}

async fn facts(remote: &HostConnection, kubelet: &Kubelet, model: &Service) -> Result<(HostFacts, String)> {
    let mut service = model.copied_to(kubelet, &remote.variables.service)?;
    let address = match host::given_address(remote).or(kubelet.address.clone()) {
        Some(address) => Some(address),
        None => host::own_address(remote, &system::probe(remote, &service).await?),
    };
    let address =
        address.ok_or_else(|| Error::input("no address was found for its etcd").hint("set `etcd_address`"))?;
    service.fit_to_new_host(&address)?;
    Ok((host::facts(remote, service).await?, address))
}
