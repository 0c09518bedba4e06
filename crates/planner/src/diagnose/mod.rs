//! Works out the cluster's status from an observation, and the findings that `doctor` reports. It does no I/O.

pub mod addressing;
pub mod certificates;
mod choose_cluster;
mod cluster;
pub mod configuration;
mod finding;
pub mod foreign;
mod kubernetes;
mod member;
pub mod names;
pub mod restart_safety;
pub mod restore;
mod statefulset;
mod status;
pub mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use choose_cluster::SourceChoice;
pub use finding::{Code, Finding, Severity, is_healthy};
pub use status::{ClusterStatus, DataDirState, HostStatus, QuorumStatus};

use quorate_base::words::list;

use crate::disk::Disk;
use crate::member::{Member, Url};
use crate::observation::HostFacts;
use crate::service::Service;

/// The largest cluster that etcd's documentation recommends.
pub const MOST_VOTERS: usize = 7;
const RECOVER: &str = "quorate recover-cluster";
pub const UNANSWERED_FIX: &str =
    "let the host itself reach that port: look at its firewall, and at what sshd may forward";

pub fn diagnose(status: &ClusterStatus) -> Vec<Finding> {
    let mut findings = cluster::findings(status);
    findings.extend(status.hosts.iter().filter_map(|host_status| member::finding(status, host_status)));
    findings.extend(
        status.inspected().flat_map(|(host_status, facts)| configuration::findings(status, host_status, facts)),
    );
    findings.extend(status.inspected().flat_map(|(host_status, facts)| kubernetes::findings(host_status, facts)));
    findings.extend(upkeep::findings(status));
    findings.extend(statefulset::findings(status));
    statefulset::use_own_commands(status, &mut findings);
    kubernetes::use_distributions_commands(status, &mut findings);
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}

impl ClusterStatus<'_> {
    /// What to call a member so that the commands accept it: its host, else its name, else its ID.
    pub fn label(&self, member: &Member) -> String {
        match self.host_of(member.id) {
            Some(host_status) => host_status.name().to_owned(),
            // A host that was reinstalled at another address has the member's name, but is not that member.
            None if member.has_started() && self.host(&member.name).is_none() => member.name.clone(),
            None => member.id.to_string(),
        }
    }

    /// The automatic backups and the database files on the hosts, each as `HOST:PATH`.
    pub fn copies(&self) -> Vec<String> {
        let of_host = |(host_status, facts): (&HostStatus, &HostFacts)| {
            // A start that failed leaves an empty database.
            let empty = (facts.disk == Disk::Empty).then(|| format!("{}/member/snap/db", facts.service.data_dir()));
            let databases = facts.system.databases.iter().filter(|path| Some(*path) != empty.as_ref());
            facts
                .system
                .backups
                .iter()
                .map(|backup| &backup.path)
                .chain(databases)
                .map(|path| format!("{}:{path}", host_status.name()))
                .collect_vec()
        };
        self.inspected().flat_map(of_host).collect()
    }

    /// Whether every host was read and none holds anything. Only then may a new cluster be suggested.
    pub fn is_blank(&self) -> bool {
        let is_blank = |host_status: &HostStatus| {
            host_status.host.access_error().is_none()
                && host_status.host.facts().is_none_or(|facts| facts.disk == Disk::Empty)
        };
        self.hosts.iter().all(is_blank) && self.copies().is_empty()
    }

    /// If the running members disagree on the member list, describes each list and the hosts that have it.
    pub fn disagreement(&self) -> Option<String> {
        let mut lists: BTreeMap<Vec<String>, Vec<&str>> = BTreeMap::new();
        let running = self.inspected().filter(|(host_status, facts)| match host_status.data_dir {
            DataDirState::Current => true,
            DataDirState::Removed | DataDirState::Diverged if facts.has_quorum() => true,
            _ => host_status.serves,
        });
        for (host_status, member_list) in
            running.filter_map(|(host_status, facts)| Some((host_status, facts.member_list.as_ref()?)))
        {
            let entries =
                member_list.members.iter().map(|member| format!("{}={}", member.id, member.peer_urls.iter().join("+")));
            lists.entry(entries.collect()).or_default().push(host_status.name());
        }
        (lists.len() > 1).then(|| {
            lists.iter().map(|(members, hosts)| format!("{} on {}", members.join(", "), list(hosts))).join("; but ")
        })
    }
}

/// Picks the client URL of a member that other hosts can use.
pub fn endpoint(client_urls: &[Url]) -> Option<&Url> {
    client_urls.iter().min_by_key(|url| (addressing::is_loopback(url), url.port))
}

pub fn forwards_to<'u>(gateway: &Service, endpoints: impl Iterator<Item = &'u Url>) -> bool {
    let bare = |text: &str| text.rsplit("://").next().unwrap_or(text).to_owned();
    let current: BTreeSet<_> = gateway.gateway_endpoints().iter().map(|text| bare(text)).collect();
    current == endpoints.map(|url| bare(&url.to_string())).collect()
}
