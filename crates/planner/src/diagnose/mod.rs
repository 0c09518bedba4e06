//! An observation in, a picture of the cluster and findings out. Pure.

pub mod addressing;
pub mod certificates;
mod cluster;
mod finding;
pub mod foreign;
pub mod names;
mod picture;
mod real;
pub mod restore;
pub mod setup;
pub mod stake;
mod standing;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use finding::{Code, Finding, Severity, is_healthy};
pub use picture::{Holds, Picture, Place, Tally};
pub use real::Hint;

use quorate_base::words::list;

use crate::disk::Disk;
use crate::member::{Member, Url};
use crate::observation::Node;
use crate::service::Service;

/// etcd's own advice.
pub const MOST_VOTERS: usize = 7;
const RECOVER: &str = "quorate recover-cluster";
pub const UNANSWERED_FIX: &str =
    "let the host itself reach that port: look at its firewall, and at what sshd may forward";

pub fn diagnose(picture: &Picture) -> Vec<Finding> {
    let mut findings = cluster::findings(picture);
    findings.extend(picture.places.iter().filter_map(|place| standing::finding(picture, place)));
    findings.extend(picture.seen().flat_map(|(place, node)| setup::findings(picture, place, node)));
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}

impl Picture<'_> {
    /// What to call a member so that the commands accept it: its host, else its name, else its ID.
    pub fn label(&self, member: &Member) -> String {
        match self.place_of(member.id) {
            Some(place) => place.name().to_owned(),
            // A host that was made anew, on another address, has the name and is not the member.
            None if member.has_started() && self.place(&member.name).is_none() => member.name.clone(),
            None => member.id.to_string(),
        }
    }

    /// The automatic snapshots and the databases that hosts keep, each as `HOST:PATH`.
    pub fn copies(&self) -> Vec<String> {
        let of_host = |(place, node): (&Place, &Node)| {
            // A start that failed leaves an empty database.
            let empty = (node.disk == Disk::Empty).then(|| format!("{}/member/snap/db", node.service.data_dir()));
            let databases = node.machine.databases.iter().filter(|path| Some(*path) != empty.as_ref());
            node.machine.backups.iter().chain(databases).map(|path| format!("{}:{path}", place.name())).collect_vec()
        };
        self.seen().flat_map(of_host).collect()
    }

    /// Whether every host was read and none holds anything. Only then may a new cluster be suggested.
    pub fn is_blank(&self) -> bool {
        let is_blank = |place: &Place| {
            place.host.obstacle().is_none() && place.host.node().is_none_or(|node| node.disk == Disk::Empty)
        };
        self.places.iter().all(is_blank) && self.copies().is_empty()
    }

    /// If the running members hold different member lists: each list, and who holds it.
    pub fn disagreement(&self) -> Option<String> {
        let mut lists: BTreeMap<Vec<String>, Vec<&str>> = BTreeMap::new();
        let running = self.seen().filter(|(place, node)| match place.holds {
            Holds::History => true,
            Holds::Removed | Holds::Fork if node.has_quorum() => true,
            _ => place.serves,
        });
        for (place, view) in running.filter_map(|(place, node)| Some((place, node.view.as_ref()?))) {
            let entries =
                view.members.iter().map(|member| format!("{}={}", member.id, member.peer_urls.iter().join("+")));
            lists.entry(entries.collect()).or_default().push(place.name());
        }
        (lists.len() > 1).then(|| {
            lists.iter().map(|(members, hosts)| format!("{} on {}", members.join(", "), list(hosts))).join("; but ")
        })
    }
}

/// The one of a member's client URLs that other hosts can use.
pub fn endpoint(client_urls: &[Url]) -> Option<&Url> {
    client_urls.iter().min_by_key(|url| (addressing::is_loopback(url), url.port))
}

pub fn forwards_to<'u>(gateway: &Service, endpoints: impl Iterator<Item = &'u Url>) -> bool {
    let bare = |text: &str| text.rsplit("://").next().unwrap_or(text).to_owned();
    let current: BTreeSet<_> = gateway.gateway_endpoints().iter().map(|text| bare(text)).collect();
    current == endpoints.map(|url| bare(&url.to_string())).collect()
}
