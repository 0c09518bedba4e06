//! Lets a command say which facts an observation has to include.

use std::collections::BTreeSet;

use super::{Host, HostFacts, Role};
use crate::note::Note;

/// Which facts to gather. The default is the quickest, and asks no host about another.
#[derive(Clone, Default)]
pub struct GatherOptions {
    /// Also test names and peer ports, and compare the members' keys.
    pub thorough: bool,
    pub for_change: bool,
    pub for_restore: bool,
    /// List the keys even if all hosts agree: the v2 keys if there is a quorum, and otherwise all.
    pub wants_keys: bool,
    /// Read every member's log, even if all of them serve.
    pub wants_logs: bool,
    /// Hosts on which this run failed to start etcd. Their logs may say why.
    pub failed_starts: BTreeSet<String>,
    pub new_members: NewMembers,
    pub discovery: Option<String>,
}

/// The hosts that may join, whose connections to the members must be tested although they hold no data.
#[derive(Clone, Default)]
pub enum NewMembers {
    #[default]
    None,
    Named(Vec<String>),
    All,
}

impl GatherOptions {
    pub fn names(&self, host: &Host) -> bool {
        matches!(&self.new_members, NewMembers::Named(names) if names.contains(&host.name))
    }

    pub fn may_join(&self, host: &Host, facts: &HostFacts) -> bool {
        let under_way = facts.has_note(&Note::Joining);
        match &self.new_members {
            NewMembers::None => under_way,
            NewMembers::Named(names) => under_way || names.contains(&host.name),
            NewMembers::All => under_way || host.role != Some(Role::Gateway),
        }
    }
}
