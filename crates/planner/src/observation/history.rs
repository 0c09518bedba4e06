//! Sorts hosts by the history that they hold. Equal cluster IDs do not prove one history.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::api::differ;
use crate::disk::{Disk, Key, Log};
use crate::member::{ClusterId, MemberId};
use crate::observation::{Host, Node};

/// Mantl's Consul check writes this on every host, strays included.
const HEALTH_CHECK_KEY: &[u8] = b"monitoring/healthcheck";

pub fn is_client_key(key: &Key) -> bool {
    key.name.strip_prefix(b"/").unwrap_or(&key.name) != HEALTH_CHECK_KEY
}

/// Hosts that hold one history, some perhaps only its beginning.
#[derive(Clone)]
pub struct Side<'a> {
    pub cluster: ClusterId,
    /// The best witness first.
    pub holders: Vec<Holder<'a>>,
}

#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub host: &'a Host,
    pub node: &'a Node,
    pub member: MemberId,
}

impl<'a> Side<'a> {
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.holders.iter().map(|holder| holder.host.name.clone()).collect();
        names.sort();
        names
    }

    pub fn includes(&self, host: &str) -> bool {
        self.holders.iter().any(|holder| holder.host.name == host)
    }

    pub fn has_quorum(&self) -> bool {
        self.holders.iter().any(|holder| holder.node.has_quorum())
    }

    /// A side that runs and could not be asked may be serving clients.
    pub fn may_have_quorum(&self) -> bool {
        self.holders.iter().any(|holder| holder.node.has_quorum() || holder.node.is_unasked())
    }

    pub fn logs(&self) -> impl Iterator<Item = &'a Log> + use<'a, '_> {
        self.holders.iter().filter_map(|holder| holder.node.log())
    }

    pub fn removed(&self) -> BTreeSet<MemberId> {
        self.logs().flat_map(|log| log.removed.iter().copied()).collect()
    }

    /// Keys that were not read count as being there.
    pub fn holds_client_keys(&self) -> bool {
        let mut read = self.holders.iter().filter_map(|holder| holder.node.keys.as_deref()).peekable();
        read.peek().is_none() || read.any(|keys| keys.entries.keys().any(is_client_key))
    }
}

pub fn sides(hosts: &[Host]) -> Vec<Side<'_>> {
    let mut holders: Vec<_> = hosts.iter().filter_map(holder).collect();
    // Those with most to tell go first, so that a host is judged against them and not against another silent one.
    holders.sort_by_key(|(_, holder)| {
        let log = holder.node.log();
        Reverse((holder.node.has_quorum(), log.map(|log| (log.removed.len(), log.last))))
    });
    let mut sides: Vec<Side> = Vec::new();
    for (cluster, holder) in holders {
        let fits =
            |side: &&mut Side| side.cluster == cluster && !side.holders.iter().any(|other| parted(&holder, other));
        match sides.iter_mut().find(fits) {
            Some(side) => side.holders.push(holder),
            None => sides.push(Side { cluster, holders: vec![holder] }),
        }
    }
    sides
}

fn holder(host: &Host) -> Option<(ClusterId, Holder<'_>)> {
    let node = host.node()?;
    let identity = node.identity().filter(|_| matches!(node.disk, Disk::Data(_)) || node.is_serving())?;
    Some((identity.cluster, Holder { host, node, member: identity.member }))
}

fn parted(one: &Holder, other: &Holder) -> bool {
    disowns(one, other)
        || disowns(other, one)
        || outruns(one, other)
        || outruns(other, one)
        || forked(one.node, other.node)
}

fn disowns(witness: &Holder, other: &Holder) -> bool {
    let lists = |view: &super::View| view.members.iter().any(|member| member.id == other.member);
    let unlisted = witness.node.has_quorum() && witness.node.view.as_ref().is_some_and(|view| !lists(view));
    unlisted || witness.node.log().is_some_and(|log| log.removed.contains(&other.member))
}

/// Nobody who shares a quorum's history can have committed more than the quorum has.
fn outruns(one: &Holder, witness: &Holder) -> bool {
    let leads = |answer: &&super::Answer| answer.quorum && answer.status.leader == Some(witness.member);
    match (one.node.log(), witness.node.answer.as_ref().filter(leads)) {
        (Some(log), Some(leader)) => !one.node.has_quorum() && log.commit > leader.status.index,
        _ => false,
    }
}

/// Whether two hosts have committed different things.
fn forked(one: &Node, other: &Node) -> bool {
    // Versions may hash alike keys differently.
    let hash = |node: &Node| {
        let answer = node.answer.as_ref()?;
        answer.hash.as_ref()?.answer().map(|&(revision, hash)| ((revision, answer.status.version), hash))
    };
    let keys_differ = hash(one)
        .zip(hash(other))
        .is_some_and(|((basis, hash), (other_basis, other_hash))| basis == other_basis && differ(hash, other_hash));
    keys_differ || one.log().zip(other.log()).is_some_and(|(one, other)| parting(one, other).is_some())
}

/// If two logs have committed different entries, the last index at which they are known to agree.
pub fn parting(one: &Log, other: &Log) -> Option<u64> {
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
