//! Models a member's data directory as a raft log.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use quorate_planner::disk::{Identity, Key, Keys, Log, Position, Stamp};
use quorate_planner::member::{Member, MemberId, Url};

/// What a log entry does.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Add(Member),
    Remove(MemberId),
    Update(MemberId, Vec<Url>),
    Promote(MemberId),
    Publish(MemberId, String),
    /// A client's write, which is known by its entry's mark.
    Put,
    Elected,
}

/// A raft log entry.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub term: u64,
    pub mark: u32,
    pub operation: Operation,
}

/// One member's raft log and commit index.
#[derive(Clone, Debug)]
pub struct Store {
    pub identity: Identity,
    pub entries: Vec<Entry>,
    pub commit: usize,
    pub is_damaged: bool,
}

impl Store {
    pub fn last(&self) -> Position {
        Position { term: self.entries.last().map_or(0, |entry| entry.term), index: self.entries.len() as u64 }
    }

    pub fn members(&self) -> Vec<Member> {
        members(&self.entries[..self.commit])
    }

    pub fn members_at_end(&self) -> Vec<Member> {
        members(&self.entries)
    }

    pub fn removed(&self) -> BTreeSet<MemberId> {
        let removal = |entry: &Entry| if let Operation::Remove(id) = entry.operation { Some(id) } else { None };
        self.entries[..self.commit].iter().filter_map(removal).collect()
    }

    pub fn writes(&self) -> impl Iterator<Item = u32> {
        self.entries.iter().filter(|entry| entry.operation == Operation::Put).map(|entry| entry.mark)
    }

    /// A member that has committed what its leader lacks panics.
    pub fn can_follow(&self, leader: &Self) -> bool {
        let marks = |store: &Self| store.entries.iter().take(self.commit).map(|entry| entry.mark).collect_vec();
        self.identity.cluster == leader.identity.cluster && marks(self) == marks(leader)
    }

    pub fn log(&self) -> Log {
        let positions = self.entries.iter().zip(1..).map(|(entry, index)| Position { term: entry.term, index });
        Log {
            commit: self.commit as u64,
            first: 1,
            last: self.last(),
            terms: positions.dedup_by(|one, other| one.term == other.term).collect(),
            marks: (1..).zip(self.entries.iter().map(|entry| entry.mark)).collect(),
            members: self.members(),
            members_at_end: self.members_at_end(),
            removed: self.removed(),
            ..Log::default()
        }
    }

    pub fn keys(&self) -> Keys {
        let puts = self.entries.iter().zip(1..).filter(|(entry, _)| entry.operation == Operation::Put);
        let key = |((entry, index), revision): ((&Entry, u64), i64)| {
            (Key::v3(entry.mark.to_string()), Stamp { digest: entry.mark.into(), revision, index: Some(index) })
        };
        Keys { entries: puts.zip(2..).map(key).collect(), complete: !self.is_damaged, since: 1, ..Keys::default() }
    }
}

fn members(entries: &[Entry]) -> Vec<Member> {
    let mut members: BTreeMap<MemberId, Member> = BTreeMap::new();
    for entry in entries {
        match &entry.operation {
            Operation::Add(member) => drop(members.insert(member.id, member.clone())),
            Operation::Remove(id) => drop(members.remove(id)),
            Operation::Update(id, urls) => {
                members.entry(*id).and_modify(|member| member.peer_urls.clone_from(urls));
            }
            Operation::Promote(id) => _ = members.entry(*id).and_modify(|member| member.is_learner = false),
            Operation::Publish(id, name) => drop(members.entry(*id).and_modify(|member| {
                member.name.clone_from(name);
                member.client_urls = member.peer_urls.iter().map(|url| Url { port: 2379, ..url.clone() }).collect();
            })),
            Operation::Put | Operation::Elected => {}
        }
    }
    members.into_values().collect()
}
