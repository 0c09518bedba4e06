//! Finds foreign data: client keys that a host holds and the authoritative cluster lacks.

use super::{ClusterStatus, DataDirState, HostStatus};
use crate::disk::{Api, Key, Keys, Log, Stamp};
use crate::note::Note;
use crate::observation::HostFacts;
use crate::observation::divergence::{candidate_clusters, divergence_point, is_client_key};

type Test<'a> = Box<dyn Fn(&Key, &Stamp) -> bool + 'a>;

/// The keys that clients would lose if this host's data were moved aside.
pub fn foreign_keys(status: &ClusterStatus, host_status: &HostStatus) -> Vec<Key> {
    let authoritative = status.authoritative.iter().flat_map(|candidate| &candidate.replicas);
    let keeper =
        authoritative.filter(|replica| replica.facts.keys.is_some() && replica.host.name != host_status.host.name);
    let keeper = keeper.max_by_key(|replica| (replica.facts.has_quorum(), replica.facts.log().map(|log| log.last)));
    keys_missing_from(status, host_status, keeper.map(|replica| replica.facts))
}

/// As [`foreign_keys`], compared with the member whose data the cluster is to keep.
pub fn keys_missing_from(status: &ClusterStatus, host_status: &HostStatus, keeper: Option<&HostFacts>) -> Vec<Key> {
    let Some((facts, keys)) = host_status.host.facts().zip(keys_of(status, host_status)) else { return Vec::new() };
    let kept = keeper.and_then(|keeper| keeper.keys.as_deref());
    let differs = |key: &Key, stamp: &Stamp| {
        kept.and_then(|kept| kept.entries.get(key)).is_none_or(|own| own.digest != stamp.digest)
    };
    let is_new: Test = match host_status.data_dir {
        DataDirState::Damaged => Box::new(newer_than(kept.filter(|kept| shares_a_write(keys, kept)))),
        _ => match shared_until(status, host_status, facts, keeper) {
            // The host's log is a prefix of the cluster's, so any key that the cluster lacks was deleted by a client.
            None => return Vec::new(),
            Some(shared) => Box::new(move |_, stamp| {
                stamp.index.map_or(keys.since == 0 || keys.since > shared + 1 || shared == 0, |index| index > shared)
            }),
        },
    };
    let foreign =
        keys.entries.iter().filter(|(key, stamp)| is_client_key(key) && differs(key, stamp) && is_new(key, stamp));
    foreign.map(|(key, _)| key.clone()).collect()
}

/// The host's keys. Only one member of a quorum is read, so they may come from another member of the host's cluster.
pub fn keys_of<'a>(status: &ClusterStatus<'a>, host_status: &HostStatus<'a>) -> Option<&'a Keys> {
    let peers = || {
        candidate_clusters(&status.observation.hosts)
            .into_iter()
            .find(|candidate| candidate.includes(host_status.name()))
    };
    let own = host_status.host.facts()?.keys.as_deref();
    own.or_else(|| peers()?.replicas.iter().find_map(|replica| replica.facts.keys.as_deref()))
}

/// The last index that the host's raft log shares with the authoritative one, or `None` if all of it is shared.
fn shared_until(
    status: &ClusterStatus,
    host_status: &HostStatus,
    facts: &HostFacts,
    keeper: Option<&HostFacts>,
) -> Option<u64> {
    let authoritative_logs = || status.authoritative.iter().flat_map(|candidate| candidate.logs());
    let diverged =
        facts.log().and_then(|log| authoritative_logs().find_map(|authoritative| divergence_point(log, authoritative)));
    let beyond = |log: &Log, authoritative: &Log| {
        (log.last > authoritative.last).then_some(authoritative.commit.min(log.commit))
    };
    match host_status.data_dir {
        DataDirState::OtherCluster | DataDirState::Diverged => Some(diverged.unwrap_or(0)),
        DataDirState::Current => beyond(facts.log()?, keeper?.log()?),
        DataDirState::Removed => {
            let member = facts.identity()?.member;
            let rebuilds = status.observation.notes().filter_map(|note| match note {
                Note::Rebuilt(rebuild) => Some((rebuild.index, *rebuild.evicted.get(&member)?)),
                _ => None,
            });
            match rebuilds.min() {
                Some((_, last)) if last.is_some() && last == facts.log().map(|log| log.last) => None,
                Some((index, _)) => Some(index),
                None if facts.has_quorum() || facts.is_unasked() => Some(diverged.unwrap_or(0)),
                None => diverged.or_else(|| {
                    let reach = authoritative_logs().map(|log| log.last.index).max()?;
                    (facts.log()?.commit > reach).then_some(reach)
                }),
            }
        }
        DataDirState::Unknown | DataDirState::Nothing | DataDirState::Damaged | DataDirState::Duplicate => None,
    }
}

/// A damaged disk has no log to compare. The same value at the same revision shows that it belonged to this cluster.
fn shares_a_write(keys: &Keys, kept: &Keys) -> bool {
    let is_same = |one: &Stamp, other: &Stamp| (one.digest, one.revision) == (other.digest, other.revision);
    keys.entries.iter().any(|(key, stamp)| kept.entries.get(key).is_some_and(|own| is_same(own, stamp)))
}

/// A test for keys that were written after every key in `kept`. Without `kept`, every key passes.
fn newer_than(kept: Option<&Keys>) -> impl Fn(&Key, &Stamp) -> bool + use<> {
    let newest = |api| {
        kept.map(|kept| kept.entries.iter().filter(|(key, _)| key.api == api).map(|(_, stamp)| stamp.revision).max())
    };
    let (v2, v3) = (newest(Api::V2), newest(Api::V3));
    let reach = kept.and_then(|kept| kept.entries.values().filter_map(|stamp| stamp.index).max());
    move |key, stamp| match if key.api == Api::V2 { v2 } else { v3 } {
        None => true,
        Some(newest) if stamp.revision != 0 => Some(stamp.revision) > newest,
        Some(_) => stamp.index > reach,
    }
}
