//! The commands that change the member list.

use std::process::ExitCode;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_planner::observation::Role;
use quorate_planner::plan::Intent;

use super::flags::{Change, Joining, Lost};
use crate::cli::options::{Options, connection};

/// The arguments of `bootstrap`.
#[derive(Args)]
pub struct Bootstrap {
    #[command(flatten)]
    change: Change,
}

impl Bootstrap {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::Bootstrap)).await
    }
}

/// The arguments of `add`.
#[derive(Args)]
pub struct Add {
    /// Inventory names; --limit PATTERN names hosts too
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// What the hosts become [default: their etcd_role, else voter]
    #[arg(long = "as", value_enum, value_name = "ROLE")]
    role: Option<Role>,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Add {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let asked = connection::fleet(options).and_then(|fleet| {
            let hosts = self.hosts(&fleet, options)?;
            Ok((fleet, Intent::Add { hosts, role: self.role }))
        });
        self.change.run_on(options, asked, self.joining).await
    }

    fn hosts(&self, fleet: &ConnectionManager, options: &Options) -> Result<Vec<String>> {
        let inventory = &fleet.project().inventory;
        if let Some(unknown) = self.hosts.iter().find(|host| !inventory.contains(host)) {
            return Err(inventory.unknown_host(unknown));
        }
        let limited = if options.sources.limit.is_some() { inventory.select("all")? } else { Vec::new() };
        let hosts: Vec<_> = self.hosts.iter().cloned().chain(limited.iter().map(|host| host.to_string())).collect();
        if hosts.is_empty() {
            Err(Error::input("no host to add").hint("name hosts, or pass --limit PATTERN"))
        } else {
            Ok(hosts)
        }
    }
}

/// The arguments of `remove`.
#[derive(Args)]
pub struct Remove {
    /// Inventory names, member names or member IDs
    #[arg(value_name = "HOST", required = true)]
    members: Vec<String>,
    #[command(flatten)]
    change: Change,
}

impl Remove {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::Remove { members: self.members })).await
    }
}

/// The arguments of `replace`.
#[derive(Args)]
pub struct Replace {
    /// An inventory name, a member name or a member ID
    old: String,
    /// An inventory name
    new: String,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Replace {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let intent = match self.old == self.new {
            true => Err(Error::input("OLD and NEW are the same host")
                .hint(format!("`quorate add {}` joins it again if it needs that", self.new))),
            false => Ok(Intent::Replace { old: self.old, new: self.new }),
        };
        self.change.run(options, self.joining, intent).await
    }
}

/// The arguments of `recover-cluster`.
#[derive(Args)]
pub struct Recover {
    #[command(flatten)]
    lost: Lost,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Recover {
    pub async fn run(mut self, options: &Options) -> Result<ExitCode> {
        let lost = self.lost.members(&mut self.change);
        self.change.run(options, self.joining, Ok(Intent::Recover { lost })).await
    }
}

/// The arguments of `apply` and `plan`.
#[derive(Args)]
pub struct Apply {
    /// Also remove members that the inventory no longer has
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Apply {
    pub fn dry(mut self) -> Self {
        self.change.dry_run = true;
        self
    }

    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, self.joining, Ok(Intent::Apply { prune: self.prune })).await
    }
}
