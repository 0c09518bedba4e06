//! Groups hosts by the raft log that they hold. Hosts with one cluster ID may still have logs that have diverged.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::api::differ;
use crate::disk::{Disk, Key, Log};
use crate::member::{ClusterId, MemberId};
use crate::observation::{Host, HostFacts};

/// Mantl's Consul check writes this key on every host, even on one that is in another cluster.
const HEALTH_CHECK_KEY: &[u8] = b"monitoring/healthcheck";

pub fn is_client_key(key: &Key) -> bool {
    key.name.strip_prefix(b"/").unwrap_or(&key.name) != HEALTH_CHECK_KEY
}

/// Hosts that hold the same raft log, although some may be behind.
#[derive(Clone)]
pub struct CandidateCluster<'a> {
    pub cluster: ClusterId,
    /// Hosts with a quorum come first, and then those whose logs are the most advanced.
    pub replicas: Vec<Replica<'a>>,
}

/// A host that holds a member's data.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub host: &'a Host,
    pub facts: &'a HostFacts,
    pub member: MemberId,
}

impl<'a> CandidateCluster<'a> {
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.replicas.iter().map(|replica| replica.host.name.clone()).collect();
        names.sort();
        names
    }

    pub fn includes(&self, host: &str) -> bool {
        self.replicas.iter().any(|replica| replica.host.name == host)
    }

    pub fn has_quorum(&self) -> bool {
        self.replicas.iter().any(|replica| replica.facts.has_quorum())
    }

    /// A cluster that runs and could not be asked may be serving clients.
    pub fn may_have_quorum(&self) -> bool {
        self.replicas.iter().any(|replica| replica.facts.has_quorum() || replica.facts.is_unasked())
    }

    pub fn logs(&self) -> impl Iterator<Item = &'a Log> + use<'a, '_> {
        self.replicas.iter().filter_map(|replica| replica.facts.log())
    }

    pub fn removed(&self) -> BTreeSet<MemberId> {
        self.logs().flat_map(|log| log.removed.iter().copied()).collect()
    }

    /// If no host's keys were read, it is assumed to hold some.
    pub fn holds_client_keys(&self) -> bool {
        let mut read = self.replicas.iter().filter_map(|replica| replica.facts.keys.as_deref()).peekable();
        read.peek().is_none() || read.any(|keys| keys.entries.keys().any(is_client_key))
    }
}

pub fn candidate_clusters(hosts: &[Host]) -> Vec<CandidateCluster<'_>> {
    let mut replicas: Vec<_> = hosts.iter().filter_map(replica).collect();
    // The best-informed hosts go first, so that a host is compared with them and not with another that has no quorum.
    replicas.sort_by_key(|(_, replica)| {
        let log = replica.facts.log();
        Reverse((replica.facts.has_quorum(), log.map(|log| (log.removed.len(), log.last))))
    });
    let mut clusters: Vec<CandidateCluster> = Vec::new();
    for (cluster, replica) in replicas {
        let fits = |candidate: &&mut CandidateCluster| {
            candidate.cluster == cluster && !candidate.replicas.iter().any(|other| diverged(&replica, other))
        };
        match clusters.iter_mut().find(fits) {
            Some(candidate) => candidate.replicas.push(replica),
            None => clusters.push(CandidateCluster { cluster, replicas: vec![replica] }),
        }
    }
    clusters
}

fn replica(host: &Host) -> Option<(ClusterId, Replica<'_>)> {
    let facts = host.facts()?;
    let identity = facts.identity().filter(|_| matches!(facts.disk, Disk::Data(_)) || facts.is_serving())?;
    Some((identity.cluster, Replica { host, facts, member: identity.member }))
}

fn diverged(one: &Replica, other: &Replica) -> bool {
    excludes_member(one, other)
        || excludes_member(other, one)
        || committed_past_leader(one, other)
        || committed_past_leader(other, one)
        || committed_different_entries(one.facts, other.facts)
}

/// Whether `other` is missing from the member list of `best_replica`'s quorum, or was removed in its log.
fn excludes_member(best_replica: &Replica, other: &Replica) -> bool {
    let lists = |member_list: &super::MemberList| member_list.members.iter().any(|member| member.id == other.member);
    let unlisted = best_replica.facts.has_quorum()
        && best_replica.facts.member_list.as_ref().is_some_and(|member_list| !lists(member_list));
    unlisted || best_replica.facts.log().is_some_and(|log| log.removed.contains(&other.member))
}

/// A member outside the quorum has diverged if its commit index is past the leader's last index.
fn committed_past_leader(one: &Replica, best_replica: &Replica) -> bool {
    let leads = |answer: &&super::EndpointStatus| answer.quorum && answer.status.leader == Some(best_replica.member);
    match (one.facts.log(), best_replica.facts.answer.as_ref().filter(leads)) {
        (Some(log), Some(leader)) => !one.facts.has_quorum() && log.commit > leader.status.index,
        _ => false,
    }
}

/// Whether the key hashes or the logs of two hosts show that they have committed different entries.
fn committed_different_entries(one: &HostFacts, other: &HostFacts) -> bool {
    // Two versions may hash the same keys differently.
    let hash = |facts: &HostFacts| {
        let answer = facts.answer.as_ref()?;
        answer.hash.as_ref()?.answer().map(|&(revision, hash)| ((revision, answer.status.version), hash))
    };
    let keys_differ = hash(one)
        .zip(hash(other))
        .is_some_and(|((basis, hash), (other_basis, other_hash))| basis == other_basis && differ(hash, other_hash));
    keys_differ || one.log().zip(other.log()).is_some_and(|(one, other)| divergence_point(one, other).is_some())
}

/// If two logs have committed different entries, the last index at which they are known to agree.
pub fn divergence_point(one: &Log, other: &Log) -> Option<u64> {
    let mut agreed = 0;
    for (&index, mark) in one.marks.range(..=one.commit.min(other.commit)) {
        match other.marks.get(&index) {
            Some(other_mark) if other_mark == mark => agreed = index,
            Some(_) => return Some(agreed),
            None => {}
        }
    }
    None
}
