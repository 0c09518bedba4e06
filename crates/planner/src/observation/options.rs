//! Lets a command say which facts an observation has to include.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Host, HostFacts, Role};
use crate::note::Note;
use crate::version::Version;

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
    /// Read every certificate and CA file, and look for the CAs' keys.
    pub wants_certificates: bool,
    /// The operator's key to try against those CAs.
    pub ca_key: Option<PathBuf>,
    pub wants_metrics: bool,
    pub wants_leftovers: bool,
    /// Start a helper pod on each volume of a StatefulSet, even if every pod serves.
    pub wants_volumes: bool,
    /// Settings to put to each host's etcd program. Of one without a value, only the name is checked.
    pub settings: Vec<(String, Option<String>)>,
    /// Work out the etcd that each new member without one would be given.
    pub install: Option<Install>,
}

/// Which etcd a host without one is to get.
#[derive(Clone, Copy, Debug)]
pub enum Install {
    Release(Version),
    AsOnMembers,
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

    pub fn is_new_member(&self, host: &Host) -> bool {
        self.names(host) || matches!(self.new_members, NewMembers::All)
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
