//! The commands that can be planned, and their options.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::{Cleaning, Destination, NewCa, NewSetting, Release, Snapshot, TaskChange, VersionChange, Waivers};
use crate::diagnose::SourceChoice;
use crate::observation::{GatherOptions, Install, NewMembers, Role, Schedule};

/// The command to plan, with its arguments.
#[derive(Clone, Debug)]
pub enum Intent {
    Bootstrap {
        tls: Option<NewCa>,
    },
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
    Scale {
        replicas: u32,
    },
    FixStartScript {
        undo: bool,
    },
    SyncDiscovery {
        url: String,
    },
    Save {
        destination: Destination,
        /// The file that is there now.
        replaces: Option<String>,
    },
    Restore {
        snapshot: Box<Snapshot>,
        lost: Vec<String>,
        waivers: Waivers,
    },
    /// Here and below, no hosts means every member.
    Restart {
        hosts: Vec<String>,
    },
    Reboot {
        hosts: Vec<String>,
        command: Option<String>,
        timeout: Duration,
    },
    Configure {
        hosts: Vec<String>,
        settings: Vec<NewSetting>,
    },
    MoveLeader {
        host: String,
    },
    /// A playbook's task is about to take a member out of service.
    ByTask(TaskChange),
    Upgrade(Release, VersionChange),
    Defragment {
        compact: bool,
        threshold: Option<u8>,
    },
    Renew {
        all: bool,
        days: Option<u16>,
    },
    RotateCa {
        ca: NewCa,
        finish: bool,
    },
    EnableTls {
        ca: NewCa,
        peers_only: bool,
    },
    /// `None` removes the timers.
    Schedule(Option<Schedule>),
    Clean(Cleaning),
}

/// The options that apply to any command.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    pub from: Option<String>,
    pub discard_foreign_data: bool,
    pub ca_key: Option<PathBuf>,
    /// The hosts named as lost are cut off from the cluster and its clients, even if their sshd answers.
    pub fenced: bool,
    /// Hosts on which a start has failed in this run. A plan may offer to move their data aside and join them again.
    pub tried: BTreeSet<String>,
    /// What new members without etcd are given.
    pub install: Option<Installation>,
}

/// The etcd for hosts that have none.
#[derive(Clone, Debug)]
pub enum Installation {
    Release(Release),
    AsOnMembers,
}

impl Intent {
    fn new_members(&self) -> Vec<String> {
        match self {
            Self::Add { hosts, .. } => hosts.clone(),
            Self::Replace { new, .. } => vec![new.clone()],
            _ => Vec::new(),
        }
    }

    pub fn source_choice(&self, plan_options: &PlanOptions) -> SourceChoice {
        SourceChoice { from: plan_options.from.clone(), new_members: self.new_members() }
    }

    /// The facts that must be gathered to plan this command.
    pub fn gather_options(&self, plan_options: &PlanOptions) -> GatherOptions {
        let wants_volumes = self.changes_hosts() && !matches!(self, Self::MoveLeader { .. });
        GatherOptions { wants_volumes, ..self.gather_on_hosts(plan_options) }
    }

    fn gather_on_hosts(&self, plan_options: &PlanOptions) -> GatherOptions {
        let install = plan_options.install.as_ref().map(|installation| match installation {
            Installation::Release(release) => Install::Release(release.version),
            Installation::AsOnMembers => Install::AsOnMembers,
        });
        let change = GatherOptions { thorough: true, for_change: true, install, ..GatherOptions::default() };
        match self {
            Self::Add { .. } | Self::Replace { .. } => {
                GatherOptions { new_members: NewMembers::Named(self.new_members()), ..change }
            }
            Self::Bootstrap { tls } => {
                GatherOptions { new_members: NewMembers::All, wants_certificates: tls.is_some(), ..change }
            }
            Self::Apply { .. } | Self::Scale { .. } => GatherOptions { new_members: NewMembers::All, ..change },
            // Choosing with `--from` between members that all serve ends in a rebuild, which needs their logs.
            Self::Recover { .. } => {
                GatherOptions { new_members: NewMembers::All, wants_logs: plan_options.from.is_some(), ..change }
            }
            Self::Remove { .. } => change,
            Self::Restore { .. } => GatherOptions {
                for_change: false,
                wants_keys: true,
                for_restore: true,
                new_members: NewMembers::All,
                ..change
            },
            Self::SyncDiscovery { url } => GatherOptions { discovery: Some(url.clone()), ..GatherOptions::default() },
            Self::Upgrade(release, VersionChange { is_downgrade: false, .. }) => release.gather_options(),
            Self::Configure { settings, .. } => {
                GatherOptions { settings: settings.clone(), ..GatherOptions::default() }
            }
            Self::Renew { .. } | Self::RotateCa { .. } | Self::EnableTls { .. } => GatherOptions {
                wants_certificates: true,
                ca_key: plan_options.ca_key.clone(),
                ..GatherOptions::default()
            },
            Self::Clean(_) => GatherOptions { thorough: true, wants_leftovers: true, ..GatherOptions::default() },
            Self::FixStartScript { .. }
            | Self::Save { .. }
            | Self::Restart { .. }
            | Self::Reboot { .. }
            | Self::MoveLeader { .. }
            | Self::Upgrade(..)
            | Self::Schedule(_)
            | Self::ByTask(_)
            | Self::Defragment { .. } => GatherOptions::default(),
        }
    }

    pub fn changes_hosts(&self) -> bool {
        !matches!(self, Self::Save { .. })
    }

    /// Whether it works through etcd's API alone, and stops no member.
    pub fn needs_only_etcd(&self) -> bool {
        matches!(self, Self::Save { .. } | Self::Defragment { .. } | Self::MoveLeader { .. })
    }

    /// Whether to observe and plan again afterwards, until nothing is left to do.
    pub fn repeats(&self) -> bool {
        matches!(self, Self::Recover { .. })
    }
}
