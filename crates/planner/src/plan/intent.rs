//! What the operator asks for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Release, Snapshot, TaskChange, Waivers};
use crate::diagnose::Hint;
use crate::observation::{Focus, Newcomers, Role};

#[derive(Clone, Debug)]
pub enum Intent {
    Bootstrap,
    Add {
        hosts: Vec<String>,
        role: Option<Role>,
    },
    Remove {
        members: Vec<String>,
    },
    Replace {
        old: String,
        new: String,
    },
    Recover {
        lost: Vec<String>,
    },
    Apply {
        prune: bool,
    },
    FixStartScript {
        undo: bool,
    },
    SyncDiscovery {
        url: String,
    },
    Save {
        file: PathBuf,
    },
    Restore {
        snapshot: Box<Snapshot>,
        lost: Vec<String>,
        waivers: Waivers,
    },
    Restart,
    /// A playbook's task is about to take a member out of service.
    ByTask(TaskChange),
    Upgrade(Release),
    Defragment {
        compact: bool,
    },
}

/// What the operator allows or knows, whatever the intent.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub from: Option<String>,
    pub discard_foreign_data: bool,
    pub ca_key: Option<PathBuf>,
    /// The hosts named as lost are cut off from the cluster and its clients, even if their sshd answers.
    pub fenced: bool,
    /// Hosts on which a start has failed in this run, and whose data the operator can be asked to give up.
    pub tried: BTreeSet<String>,
}

impl Intent {
    fn newcomers(&self) -> Vec<String> {
        match self {
            Self::Add { hosts, .. } => hosts.clone(),
            Self::Replace { new, .. } => vec![new.clone()],
            _ => Vec::new(),
        }
    }

    pub fn hint(&self, terms: &Terms) -> Hint {
        Hint { from: terms.from.clone(), newcomers: self.newcomers() }
    }

    /// How closely the hosts must be looked at to plan this.
    pub fn focus(&self, terms: &Terms) -> Focus {
        let change = Focus { thorough: true, for_change: true, ..Focus::default() };
        match self {
            Self::Add { .. } | Self::Replace { .. } => {
                Focus { newcomers: Newcomers::Named(self.newcomers()), ..change }
            }
            Self::Bootstrap | Self::Apply { .. } => Focus { newcomers: Newcomers::All, ..change },
            // A choice between members that all serve ends in a rebuild, which needs their logs.
            Self::Recover { .. } => Focus { newcomers: Newcomers::All, wants_logs: terms.from.is_some(), ..change },
            Self::Remove { .. } => change,
            Self::Restore { .. } => {
                Focus { for_change: false, wants_keys: true, for_restore: true, newcomers: Newcomers::All, ..change }
            }
            Self::SyncDiscovery { url } => Focus { discovery: Some(url.clone()), ..Focus::default() },
            Self::Upgrade(release) => release.focus(),
            Self::FixStartScript { .. }
            | Self::Save { .. }
            | Self::Restart
            | Self::ByTask(_)
            | Self::Defragment { .. } => Focus::default(),
        }
    }

    pub fn changes_hosts(&self) -> bool {
        !matches!(self, Self::Save { .. })
    }

    /// Whether to look and plan again afterwards, until nothing is left to do.
    pub fn repeats(&self) -> bool {
        matches!(self, Self::Recover { .. })
    }
}
