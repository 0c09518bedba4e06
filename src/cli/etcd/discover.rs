//! Finds a cluster's hosts from the address of one member, for an operator who has no inventory.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_etcd::hosts::{ClusterHosts, ClusterSelector};
use quorate_etcd::observe::observe;
use quorate_fleet::ConnectionManager;
use quorate_planner::member::Member;
use quorate_planner::observation::{GatherOptions, Reachability};

/// Gives `fleet` with the member's host in it, and the hosts of all members. Each other one has the name or address in
/// its peer URL.
pub async fn members(
    fleet: &ConnectionManager,
    address: &str,
    unit: Option<String>,
) -> Result<(ConnectionManager, Vec<String>)> {
    let mut hosts = vec![address.to_owned()];
    let fleet = fleet.with_hosts(&hosts)?;
    let remotes =
        ClusterHosts::open(&fleet, &ClusterSelector::new(None, unit)?.of_hosts(hosts.clone()), |_| None).await?;
    // A member that is stopped still has the list in its log.
    let observation = observe(&remotes, &GatherOptions { wants_logs: true, ..GatherOptions::default() }).await;
    for host in &observation.hosts {
        let facts = match &host.reachability {
            Reachability::Seen(facts) => facts,
            Reachability::NoEtcd => return Err(Error::input(format!("{address}: etcd is not installed"))),
            Reachability::Unreachable(error) | Reachability::Unreadable(error) => {
                return Err(error.clone().within(address));
            }
        };
        let own = facts.identity().map(|identity| identity.member);
        let listed: Vec<&Member> = match &facts.member_list {
            Some(list) if facts.has_quorum() => list.members.iter().collect(),
            _ => facts.listed_members().collect(),
        };
        if listed.is_empty() {
            return Err(
                Error::input(format!("{address} holds no member, and so no member list")).hint("name another host")
            );
        }
        let others = listed.into_iter().filter(|member| Some(member.id) != own);
        let urls = others.filter_map(|member| member.peer_urls.iter().find(|url| !host.is_called(&url.host)));
        hosts.extend(urls.map(|url| url.host.clone()));
    }
    Ok((fleet, hosts.into_iter().unique().collect()))
}
