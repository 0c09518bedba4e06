//! Hosts in, an [`Observation`] out. Reads, and never writes.

mod certificates;
mod election;
mod evidence;
pub mod history;
mod host;
mod machine;
mod network;
mod observation;

use std::collections::BTreeSet;

use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;

pub use certificates::CertificateFile;
pub use observation::*;

use crate::error::Result;
use crate::etcd::api::discovery::{Entry, Listing};
use crate::etcd::note::Note;
use crate::etcd::site::{Role, Site, Sites};

/// How closely to look. The default is a glance, which asks no host about another.
#[derive(Clone, Default)]
pub struct Focus {
    /// Also test names and peer ports, and compare the members' keys.
    pub thorough: bool,
    pub for_change: bool,
    pub for_restore: bool,
    /// List the keys even if all hosts agree: the v2 keys if there is a quorum, and otherwise all.
    pub wants_keys: bool,
    /// Read every member's log, even if all of them serve.
    pub wants_logs: bool,
    pub newcomers: Newcomers,
    pub discovery: Option<String>,
}

/// The hosts, besides those with data, whose way to the members matters.
#[derive(Clone, Default)]
pub enum Newcomers {
    #[default]
    None,
    Named(Vec<String>),
    All,
}

impl Focus {
    fn may_join(&self, host: &Host, node: &Node) -> bool {
        let under_way = node.has_note(&Note::Joining);
        match &self.newcomers {
            Newcomers::None => under_way,
            Newcomers::Named(names) => under_way || names.contains(&host.name),
            Newcomers::All => under_way || host.role != Some(Role::Gateway),
        }
    }
}

pub async fn observe(sites: &Sites, focus: &Focus) -> Observation {
    let mut hosts = join_all(sites.all.iter().map(|site| host::look(site))).await;
    let is_named = |host: &Host| matches!(&focus.newcomers, Newcomers::Named(names) if names.contains(&host.name));
    hosts.retain(|host| sites.listed || is_named(host) || !matches!(host.sight, Sight::NoEtcd));
    election::wait_out(sites, &mut hosts).await;
    forget_gone_leaders(&mut hosts);
    evidence::read_logs(sites, &mut hosts, focus.wants_logs).await;
    if focus.thorough {
        evidence::hash_keys(sites, &mut hosts).await;
        network::survey(sites, &mut hosts, focus).await;
    }
    evidence::list_keys(sites, &mut hosts, focus.wants_keys).await;
    let discovery = discovery(sites, &hosts, focus).await;
    Observation { hosts, taken: Timestamp::now(), discovery }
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
    nodes.sort_by_key(|(_, node)| !node.has_quorum());
    let configured = nodes.iter().find_map(|(_, node)| node.service.get("discovery").filter(|url| !url.is_empty()));
    let url = focus.discovery.as_deref().or(configured.filter(|_| focus.for_change))?;
    let via = &nodes.first()?.0.name;
    let site = sites.get(via)?;
    let listing: Result<Listing> = async { Ok(Entry::new(site.login()?.connection.clone(), url)?.read().await?) }.await;
    Some(Discovery { url: url.to_owned(), via: via.clone(), listing })
}
