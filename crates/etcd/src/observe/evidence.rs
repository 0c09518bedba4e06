//! The costly second look: logs, hashes and keys, read only where the first look left a question open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use quorate_base::error::Result;
use quorate_planner::api::AlarmKind;
use quorate_planner::disk::{Disk, Log};
use quorate_planner::observation::history::{Side, is_client_key, sides};
use quorate_planner::observation::{Answer, Asked, Host, Node, paths};

use super::update;
use crate::agreement::hash_at;
use crate::disk;
use crate::site::{Site, Sites};

/// A larger store surely holds keys, and is listed only if another side holds some too.
const SMALL_STORE: u64 = 16 << 20;
const HASH_PATIENCE: Duration = Duration::from_secs(60);
const COMPACTED: &str = "etcd has compacted the revision that was to be compared";

fn names(hosts: &[Host], wanted: impl Fn(&Node) -> bool) -> BTreeSet<String> {
    hosts.iter().filter(|host| host.node().is_some_and(&wanted)).map(|host| host.name.clone()).collect()
}

/// Reads the log of every host outside a quorum, and of each leader that such a host must be compared with.
pub async fn read_logs(sites: &Sites, hosts: &mut [Host], always: bool) {
    let silent = names(hosts, |node| (always || !node.is_serving()) && node.disk != Disk::Empty);
    let nodes = || hosts.iter().filter_map(Host::node);
    let cluster = |node: &Node| node.identity().map(|identity| identity.cluster);
    let leader = |node: &Node| node.answer.as_ref().and_then(|answer| answer.status.leader);
    let witnesses: BTreeSet<_> = hosts
        .iter()
        .filter_map(|host| Some((host, host.node().filter(|node| node.has_quorum())?)))
        .filter(|(_, node)| {
            nodes()
                .any(|other| cluster(other) == cluster(node) && (!other.is_serving() || leader(other) != leader(node)))
        })
        .unique_by(|(_, node)| (cluster(node), leader(node)))
        .map(|(host, _)| host.name.clone())
        .collect();
    // In this order, so that a quorum's log and index are never older than what they are compared with.
    for chosen in [silent, witnesses.clone()] {
        update(sites, hosts, &chosen, |site, node| Box::pin(read_log(site, node))).await;
    }
    if !witnesses.is_empty() {
        update(sites, hosts, &names(hosts, Node::has_quorum), |site, node| Box::pin(refresh_status(site, node))).await;
    }
}

async fn read_log(site: &Site, node: &mut Node) -> Result<()> {
    let disk = disk::read(&site.login()?.shell, &paths(&node.service)).await?;
    // A serving member's files change under the reader, and its serving proves them sound enough.
    if !node.is_serving() || matches!(disk, Disk::Data(_)) {
        node.disk = disk;
    }
    Ok(())
}

async fn refresh_status(site: &Site, node: &mut Node) -> Result<()> {
    let status = site.client(&node.contact).await?.status().await?;
    node.answer.iter_mut().for_each(|answer| answer.status = status.clone());
    Ok(())
}

/// Hashes each quorum's keys at a revision that all its members have reached.
pub async fn hash_keys(sites: &Sites, hosts: &mut [Host]) {
    let groups: Vec<(BTreeSet<String>, i64)> = sides(hosts)
        .iter()
        .filter_map(|side| {
            let voters = side.holders.iter().filter(|holder| holder.node.has_quorum());
            let statuses =
                voters.filter_map(|holder| Some((holder.host.name.clone(), &holder.node.answer.as_ref()?.status)));
            let statuses: Vec<_> = statuses.filter(|(_, status)| status.version.has_kv_hash()).collect();
            let revision = statuses.iter().map(|(_, status)| status.revision).max().filter(|_| statuses.len() > 1)?;
            Some((statuses.into_iter().map(|(name, _)| name).collect(), revision))
        })
        .collect();
    for (group, revision) in groups {
        update(sites, hosts, &group, |site, node| Box::pin(hash(site, node, revision))).await;
        if !is_comparable(hosts, &group) {
            // A compaction came between. It is far rarer than once in two tries.
            update(sites, hosts, &group, |site, node| Box::pin(refresh_status(site, node))).await;
            let revision = answers(hosts, &group).map(|answer| answer.status.revision).max().unwrap_or(revision);
            update(sites, hosts, &group, |site, node| Box::pin(hash(site, node, revision))).await;
        }
        if !is_comparable(hosts, &group) {
            let nodes = hosts.iter_mut().filter(|host| group.contains(&host.name)).filter_map(Host::node_mut);
            for answer in nodes.filter_map(|node| node.answer.as_mut()) {
                answer.hash = Some(Asked::Unanswered(COMPACTED.to_owned()));
            }
        }
    }
}

fn answers<'a>(hosts: &'a [Host], group: &BTreeSet<String>) -> impl Iterator<Item = &'a Answer> {
    hosts.iter().filter(|host| group.contains(&host.name)).filter_map(|host| host.node()?.answer.as_ref())
}

/// False if a compaction has made the hashes cover different revisions.
fn is_comparable(hosts: &[Host], group: &BTreeSet<String>) -> bool {
    let hashes = || answers(hosts, group).filter_map(|answer| answer.hash.as_ref());
    hashes().all(|hash| hash.cause() != Some(COMPACTED))
        && hashes().filter_map(Asked::answer).map(|(_, hash)| hash.compact_revision).all_equal()
}

async fn hash(site: &Site, node: &mut Node, revision: i64) -> Result<()> {
    let client = site.client(&node.contact).await?.with_timeout(HASH_PATIENCE);
    let hash = match hash_at(&client, revision).await {
        Ok(Some(hash)) => Asked::Answered((revision, hash)),
        Ok(None) => Asked::Unanswered(COMPACTED.to_owned()),
        Err(cause) => Asked::Unanswered(cause.to_string()),
    };
    node.answer.iter_mut().for_each(|answer| answer.hash = Some(hash.clone()));
    Ok(())
}

/// Lists the keys of every copy that might be set aside, and of what it would be compared with.
pub async fn list_keys(sites: &Sites, hosts: &mut [Host], always: bool) {
    let is_damaged = |node: &Node| matches!(node.disk, Disk::Damaged { .. });
    let is_idle_learner = |node: &Node| {
        let own = node.identity().map(|identity| identity.member);
        let learns = |log: &Log| log.members_at_end.iter().any(|member| Some(member.id) == own && member.is_learner);
        !node.is_serving() && node.log().is_some_and(learns)
    };
    let is_corrupt = |node: &Node| node.alarms().iter().any(|alarm| alarm.kind == AlarmKind::Corrupt);
    let sides = sides(hosts);
    let odd = names(hosts, |node| is_damaged(node) || is_idle_learner(node) || is_corrupt(node));
    let is_undisputed = sides.len() < 2 && odd.is_empty();
    if is_undisputed && !always {
        return;
    }
    if is_undisputed && sides.iter().all(Side::has_quorum) {
        // Nothing will be compared, and the v3 keys of a large store would take much time and memory.
        let chosen = sides.iter().flat_map(readers).collect();
        return update(sites, hosts, &chosen, |site, node| Box::pin(v2_keys(site, node))).await;
    }
    let is_large = |side: &Side| {
        side.holders
            .iter()
            .filter_map(|holder| holder.node.answer.as_ref())
            .any(|answer| answer.status.size > SMALL_STORE)
    };
    let (large, small): (Vec<_>, Vec<_>) = sides.iter().partition(|side| is_large(side) && !always);
    let (first, second): (BTreeSet<_>, BTreeSet<_>) =
        (small.into_iter().flat_map(readers).chain(odd).collect(), large.iter().copied().flat_map(readers).collect());
    let several_large = large.len() > 1;
    update(sites, hosts, &first, |site, node| Box::pin(keys(site, node))).await;
    let found =
        hosts.iter().filter_map(|host| host.node()?.keys.as_deref()).any(|keys| keys.entries.keys().any(is_client_key));
    if found || several_large {
        update(sites, hosts, &second, |site, node| Box::pin(keys(site, node))).await;
    }
}

/// One member speaks for a quorum. Without one, each disk may hold something of its own.
fn readers(side: &Side) -> Vec<String> {
    let count = if side.has_quorum() { 1 } else { side.holders.len() };
    side.holders.iter().take(count).map(|holder| holder.host.name.clone()).collect()
}

async fn keys(site: &Site, node: &mut Node) -> Result<()> {
    // The disk is asked even where etcd would answer: it also holds hidden v2 keys, and those of a v2 API that is off.
    let on_disk = disk::keys(&site.login()?.shell, &paths(&node.service)).await;
    let keys = match on_disk {
        Ok(keys) if keys.complete && node.disk != Disk::Empty => keys,
        _ if node.has_quorum() => site.client(&node.contact).await?.keys().await?,
        other => other?,
    };
    node.keys = Some(Arc::new(keys));
    Ok(())
}

async fn v2_keys(site: &Site, node: &mut Node) -> Result<()> {
    let keys = match disk::v2_keys(&site.login()?.shell, &paths(&node.service)).await {
        Ok(keys) if keys.complete && node.disk != Disk::Empty => keys,
        _ => site.client(&node.contact).await?.v2_keys().await?,
    };
    node.only_v2_keys = Some(Arc::new(keys));
    Ok(())
}
