//! Replays membership changes by etcd's rules. etcd logs a change first, and validates it only when it is applied.

use std::collections::{BTreeMap, BTreeSet};

use quorate_planner::member::{Member, MemberId};
use quorate_planner::version::Version;

use super::StoredMember;
use super::backend::Summary;
use super::change::ClusterChange;
use super::files::{Fault, Reading};
use super::raft_snapshot::{Node, RaftSnapshot};

/// The member list at one position of the log.
#[derive(Clone, Default)]
pub struct Membership {
    pub members: BTreeMap<MemberId, Member>,
    pub removed: BTreeSet<MemberId>,
    /// The cluster's version, once its members have agreed on one.
    pub version: Option<Version>,
    /// The members that the backend lists, present or removed. From 3.6 the limit on learners is a setting, so only the
    /// backend shows that a second learner was accepted.
    pub admitted: BTreeSet<MemberId>,
    /// If the list came from the backend, the last entry that it already reflects.
    pub applied: u64,
}

impl Membership {
    pub fn from_snapshot(snapshot: &RaftSnapshot) -> Reading<Self> {
        let listed = |directory| {
            let children = snapshot.cluster.child(directory).into_iter().flat_map(Node::children);
            children.filter_map(|(id, node)| Some((id.parse::<MemberId>().ok()?, node)))
        };
        let mut members = BTreeMap::new();
        for (id, node) in listed("members") {
            let half = |name| {
                let json = node.child(name).map_or("{}", |half| half.value.as_str());
                serde_json::from_str::<StoredMember>(json)
                    .map_err(|error| Fault::damage(&snapshot.path, format_args!("member {id}: {error}")))
            };
            let (StoredMember { name, client_urls, .. }, raft) = (half("attributes")?, half("raftAttributes")?);
            let is_learner = raft.is_learner || snapshot.learners.contains(&id.0);
            members.insert(id, StoredMember { id: id.0, name, client_urls, is_learner, ..raft }.into());
        }
        Ok(Self {
            members,
            removed: listed("removed_members").map(|(id, _)| id).collect(),
            version: snapshot.cluster.child("version").and_then(|node| node.value.parse().ok()),
            ..Self::default()
        })
    }

    pub fn from_backend(summary: &Summary, path: &str) -> Reading<Self> {
        let members = summary.members.iter().map(|(&id, stored)| match stored {
            Some(stored) => Ok((id, StoredMember { id: id.0, ..stored.clone() }.into())),
            None => Err(Fault::damage(path, format_args!("the record of member {id} cannot be read"))),
        });
        Ok(Self {
            members: members.collect::<Reading<_>>()?,
            removed: summary.removed.clone(),
            version: summary.version,
            applied: summary.applied,
            ..Self::default()
        })
    }

    /// Returns how many writes etcd makes to the v2 store for it, which is none if it rejects the change.
    pub fn apply(&mut self, change: &ClusterChange) -> u64 {
        match change {
            ClusterChange::Add(stored) => u64::from(self.add(stored.clone().into())),
            ClusterChange::Remove(id) => match self.members.remove(id) {
                Some(_) => 1 + u64::from(self.removed.insert(*id)),
                None => 0,
            },
            ClusterChange::Promote(id) => {
                self.members.get_mut(id).map_or(0, |member| u64::from(std::mem::take(&mut member.is_learner)))
            }
            // Some versions list an updated learner as a voter. Raft still treats it as a learner, and so do we.
            ClusterChange::Update(stored) => {
                let update = Member::from(stored.clone());
                if self.has_url_of(&update) {
                    0
                } else {
                    self.edit(update.id, |member| member.peer_urls = update.peer_urls)
                }
            }
            ClusterChange::Publish(stored) => {
                let Member { id, name, client_urls, .. } = stored.clone().into();
                self.edit(id, |member| (member.name, member.client_urls) = (name, client_urls))
            }
            ClusterChange::Version(text) => {
                self.version = text.parse().ok();
                1
            }
        }
    }

    fn add(&mut self, member: Member) -> bool {
        let is_known = self.members.contains_key(&member.id) || self.removed.contains(&member.id);
        let is_extra_learner = member.is_learner && self.members.values().any(|other| other.is_learner);
        if is_known || self.has_url_of(&member) || (is_extra_learner && !self.admitted.contains(&member.id)) {
            return false;
        }
        self.members.insert(member.id, member);
        true
    }

    fn edit(&mut self, id: MemberId, edit: impl FnOnce(&mut Member)) -> u64 {
        u64::from(self.members.get_mut(&id).map(edit).is_some())
    }

    fn has_url_of(&self, member: &Member) -> bool {
        let others = self.members.values().filter(|other| other.id != member.id);
        others.flat_map(|other| &other.peer_urls).any(|url| member.peer_urls.contains(url))
    }

    pub fn list(&self) -> Vec<Member> {
        self.members.values().cloned().collect()
    }
}
