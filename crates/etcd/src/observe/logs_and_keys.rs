//! Reads raft logs, hashes and keys. These are costly, so they are read only where the basic facts leave a question
//! open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use quorate_base::error::Result;
use quorate_planner::api::AlarmKind;
use quorate_planner::disk::{Disk, Log};
use quorate_planner::observation::divergence::{CandidateCluster, candidate_clusters, is_client_key};
use quorate_planner::observation::{Asked, EndpointStatus, Host, HostFacts, paths};

use super::update;
use crate::disk;
use crate::hashkv::hash_at;
use crate::hosts::{ClusterHosts, HostConnection};

/// A larger store surely holds keys, and is listed only if another candidate cluster holds some too.
const SMALL_STORE: u64 = 16 << 20;
const HASH_TIMEOUT: Duration = Duration::from_secs(60);
const COMPACTED: &str = "etcd has compacted the revision that was to be compared";

fn names(hosts: &[Host], wanted: impl Fn(&HostFacts) -> bool) -> BTreeSet<String> {
    hosts.iter().filter(|host| host.facts().is_some_and(&wanted)).map(|host| host.name.clone()).collect()
}

/// Reads the log of every host outside a quorum, and of each leader that such a host must be compared with.
pub async fn read_logs(remotes: &ClusterHosts, hosts: &mut [Host], always: bool) {
    let outside_quorum = names(hosts, |facts| (always || !facts.is_serving()) && facts.disk != Disk::Empty);
    let inspected = || hosts.iter().filter_map(Host::facts);
    let cluster = |facts: &HostFacts| facts.identity().map(|identity| identity.cluster);
    let leader = |facts: &HostFacts| facts.answer.as_ref().and_then(|answer| answer.status.leader);
    let quorum_references: BTreeSet<_> = hosts
        .iter()
        .filter_map(|host| Some((host, host.facts().filter(|facts| facts.has_quorum())?)))
        .filter(|(_, facts)| {
            inspected().any(|other| {
                cluster(other) == cluster(facts) && (!other.is_serving() || leader(other) != leader(facts))
            })
        })
        .unique_by(|(_, facts)| (cluster(facts), leader(facts)))
        .map(|(host, _)| host.name.clone())
        .collect();
    // In this order, so that a quorum's log and index are never older than what they are compared with.
    for chosen in [outside_quorum, quorum_references.clone()] {
        update(remotes, hosts, &chosen, |remote, facts| Box::pin(read_log(remote, facts))).await;
    }
    if !quorum_references.is_empty() {
        update(remotes, hosts, &names(hosts, HostFacts::has_quorum), |remote, facts| {
            Box::pin(refresh_status(remote, facts))
        })
        .await;
    }
}

async fn read_log(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    if facts.system.unread.is_some() {
        return Ok(());
    }
    let disk = disk::read(&remote.login()?.shell, &paths(&facts.service)).await?;
    // A serving member's files change during the read, so apparent damage is ignored. That it serves shows that they
    // work.
    if !facts.is_serving() || matches!(disk, Disk::Data(_)) {
        facts.disk = disk;
    }
    Ok(())
}

async fn refresh_status(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    let status = remote.client(&facts.endpoints).await?.status().await?;
    facts.answer.iter_mut().for_each(|answer| answer.status = status.clone());
    Ok(())
}

/// Hashes each quorum's keys at a revision that all its members have reached.
pub async fn hash_keys(remotes: &ClusterHosts, hosts: &mut [Host]) {
    let groups: Vec<(BTreeSet<String>, i64)> = candidate_clusters(hosts)
        .iter()
        .filter_map(|candidate| {
            let voters = candidate.replicas.iter().filter(|replica| replica.facts.has_quorum());
            let statuses =
                voters.filter_map(|replica| Some((replica.host.name.clone(), &replica.facts.answer.as_ref()?.status)));
            let statuses: Vec<_> = statuses.filter(|(_, status)| status.version.has_kv_hash()).collect();
            let revision = statuses.iter().map(|(_, status)| status.revision).max().filter(|_| statuses.len() > 1)?;
            Some((statuses.into_iter().map(|(name, _)| name).collect(), revision))
        })
        .collect();
    for (group, revision) in groups {
        update(remotes, hosts, &group, |remote, facts| Box::pin(hash(remote, facts, revision))).await;
        if !is_comparable(hosts, &group) {
            // A compaction happened between the hashes. That is rare enough for one more try to succeed.
            update(remotes, hosts, &group, |remote, facts| Box::pin(refresh_status(remote, facts))).await;
            let revision = answers(hosts, &group).map(|answer| answer.status.revision).max().unwrap_or(revision);
            update(remotes, hosts, &group, |remote, facts| Box::pin(hash(remote, facts, revision))).await;
        }
        if !is_comparable(hosts, &group) {
            let inspected = hosts.iter_mut().filter(|host| group.contains(&host.name)).filter_map(Host::facts_mut);
            for answer in inspected.filter_map(|facts| facts.answer.as_mut()) {
                answer.hash = Some(Asked::Unanswered(COMPACTED.to_owned()));
            }
        }
    }
}

fn answers<'a>(hosts: &'a [Host], group: &BTreeSet<String>) -> impl Iterator<Item = &'a EndpointStatus> {
    hosts.iter().filter(|host| group.contains(&host.name)).filter_map(|host| host.facts()?.answer.as_ref())
}

/// False if a compaction has made the hashes cover different revisions.
fn is_comparable(hosts: &[Host], group: &BTreeSet<String>) -> bool {
    let hashes = || answers(hosts, group).filter_map(|answer| answer.hash.as_ref());
    hashes().all(|hash| hash.cause() != Some(COMPACTED))
        && hashes().filter_map(Asked::answer).map(|(_, hash)| hash.compact_revision).all_equal()
}

async fn hash(remote: &HostConnection, facts: &mut HostFacts, revision: i64) -> Result<()> {
    let client = remote.client(&facts.endpoints).await?.with_timeout(HASH_TIMEOUT);
    let hash = match hash_at(&client, revision).await {
        Ok(Some(hash)) => Asked::Answered((revision, hash)),
        Ok(None) => Asked::Unanswered(COMPACTED.to_owned()),
        Err(cause) => Asked::Unanswered(cause.to_string()),
    };
    facts.answer.iter_mut().for_each(|answer| answer.hash = Some(hash.clone()));
    Ok(())
}

/// Lists the keys of every data directory that might be moved aside, and of those that it would be compared with.
pub async fn list_keys(remotes: &ClusterHosts, hosts: &mut [Host], always: bool) {
    let is_damaged = |facts: &HostFacts| matches!(facts.disk, Disk::Damaged { .. });
    let is_idle_learner = |facts: &HostFacts| {
        let own = facts.identity().map(|identity| identity.member);
        let learns = |log: &Log| log.members_at_end.iter().any(|member| Some(member.id) == own && member.is_learner);
        !facts.is_serving() && facts.log().is_some_and(learns)
    };
    let is_corrupt = |facts: &HostFacts| facts.alarms().iter().any(|alarm| alarm.kind == AlarmKind::Corrupt);
    let clusters = candidate_clusters(hosts);
    let odd = names(hosts, |facts| is_damaged(facts) || is_idle_learner(facts) || is_corrupt(facts));
    let is_undisputed = clusters.len() < 2 && odd.is_empty();
    if is_undisputed && !always {
        return;
    }
    if is_undisputed && clusters.iter().all(CandidateCluster::has_quorum) {
        // Nothing will be compared, and the v3 keys of a large store would take much time and memory.
        let chosen = clusters.iter().flat_map(readers).collect();
        return update(remotes, hosts, &chosen, |remote, facts| Box::pin(v2_keys(remote, facts))).await;
    }
    let is_large = |candidate: &CandidateCluster| {
        candidate
            .replicas
            .iter()
            .filter_map(|replica| replica.facts.answer.as_ref())
            .any(|answer| answer.status.size > SMALL_STORE)
    };
    let (large, small): (Vec<_>, Vec<_>) = clusters.iter().partition(|candidate| is_large(candidate) && !always);
    let (first, second): (BTreeSet<_>, BTreeSet<_>) =
        (small.into_iter().flat_map(readers).chain(odd).collect(), large.iter().copied().flat_map(readers).collect());
    let several_large = large.len() > 1;
    update(remotes, hosts, &first, |remote, facts| Box::pin(keys(remote, facts))).await;
    let found = hosts
        .iter()
        .filter_map(|host| host.facts()?.keys.as_deref())
        .any(|keys| keys.entries.keys().any(is_client_key));
    if found || several_large {
        update(remotes, hosts, &second, |remote, facts| Box::pin(keys(remote, facts))).await;
    }
}

/// The hosts whose keys are listed. One member is enough for a quorum. Without a quorum, each disk may hold keys that
/// the others lack.
fn readers(candidate: &CandidateCluster) -> Vec<String> {
    let count = if candidate.has_quorum() { 1 } else { candidate.replicas.len() };
    candidate.replicas.iter().take(count).map(|replica| replica.host.name.clone()).collect()
}

async fn keys(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    // The disk is read even where etcd would answer: it also holds hidden v2 keys, and those of a v2 API that is off.
    let on_disk = disk::keys(&remote.login()?.shell, &paths(&facts.service)).await;
    let keys = match on_disk {
        Ok(keys) if keys.complete && facts.disk != Disk::Empty => keys,
        _ if facts.has_quorum() => remote.client(&facts.endpoints).await?.keys().await?,
        other => other?,
    };
    facts.keys = Some(Arc::new(keys));
    Ok(())
}

async fn v2_keys(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    let keys = match disk::v2_keys(&remote.login()?.shell, &paths(&facts.service)).await {
        Ok(keys) if keys.complete && facts.disk != Disk::Empty => keys,
        _ => remote.client(&facts.endpoints).await?.v2_keys().await?,
    };
    facts.only_v2_keys = Some(Arc::new(keys));
    Ok(())
}
