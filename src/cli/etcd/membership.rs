//! The commands that change the member list.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_etcd::tls::ca_folder;
use quorate_etcd::{release, snapshot_file};
use quorate_fleet::ConnectionManager;
use quorate_planner::observation::Role;
use quorate_planner::plan::{Installation, Intent};
use quorate_planner::version::Version;
use tempfile::TempDir;

use super::flags::{Change, Joining, Lost, whole_fleet};
use crate::cli::options::{Options, connection};
use crate::report;

/// The arguments of `bootstrap`.
#[derive(Args)]
pub struct Bootstrap {
    /// Give hosts without etcd this release (.tar.gz) or binary, with a user and a unit
    #[arg(long, value_name = "ARCHIVE")]
    install: Option<PathBuf>,
    /// Refuse the archive unless it has this checksum
    #[arg(long, value_name = "HEX", requires = "install")]
    sha256: Option<String>,
    /// The archive's version, where its etcd cannot be run on this machine to ask
    #[arg(long, value_name = "VERSION", requires = "install")]
    etcd_version: Option<Version>,
    /// Use mutual TLS with peers and clients, under the CA in --ca-dir
    #[arg(long, requires = "ca_dir")]
    tls: bool,
    /// The folder on this machine for the CA, which is made unless it is there
    #[arg(long, value_name = "DIR", requires = "tls")]
    ca_dir: Option<PathBuf>,
    #[command(flatten)]
    change: Change,
}

impl Bootstrap {
    pub async fn run(mut self, options: &Options) -> Result<ExitCode> {
        let mut scratch = None;
        let install =
            self.install.as_ref().map(|file| archive(file, self.sha256.as_deref(), self.etcd_version, &mut scratch));
        self.change.install = self.change.cluster.report_json_error(install.transpose())?;
        let tls = self.ca_dir.as_deref().map(ca_folder::open).transpose();
        self.change.run(options, Joining::default(), tls.map(|tls| Intent::Bootstrap { tls })).await
    }
}

/// The release is unpacked into a new `scratch`, which must outlive the change.
fn archive(
    file: &Path,
    sha256: Option<&str>,
    version: Option<Version>,
    scratch: &mut Option<TempDir>,
) -> Result<Installation> {
    match release::open_checked(file, sha256, version, scratch.insert(snapshot_file::scratch()?).path())? {
        release if release.image.is_none() => Ok(Installation::Release(release)),
        _ => Err(Error::input(format!("{} is no file, and --install takes no image", file.display()))),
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
    /// Give hosts without etcd a user, a unit, and a member's programs and settings; or this release's programs
    #[arg(long, value_name = "ARCHIVE", num_args = 0..=1, require_equals = true)]
    install: Option<Option<PathBuf>>,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Add {
    pub async fn run(mut self, options: &Options) -> Result<ExitCode> {
        let mut scratch = None;
        let source = |file: &Option<PathBuf>| {
            file.as_ref().map_or(Ok(Installation::AsOnMembers), |file| archive(file, None, None, &mut scratch))
        };
        self.change.install = self.change.cluster.report_json_error(self.install.as_ref().map(source).transpose())?;
        self.change.cluster.new_hosts.clone_from(&self.hosts);
        let asked = connection::fleet(options).and_then(|fleet| {
            let hosts = self.hosts(&fleet, options)?;
            Ok((fleet, Intent::Add { hosts, role: self.role }))
        });
        self.change.run_on(options, asked, self.joining).await
    }

    fn hosts(&self, fleet: &ConnectionManager, options: &Options) -> Result<Vec<String>> {
        let inventory = &fleet.project().inventory;
        if let Some(unknown) =
            self.hosts.iter().find(|host| !inventory.contains(host) && self.change.cluster.uses_inventory())
        {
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
    pub async fn run(mut self, options: &Options) -> Result<ExitCode> {
        self.change.cluster.new_hosts.push(self.new.clone());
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
        let asked = whole_fleet(options).map(|fleet| (fleet.with_lost_hosts(&lost), Intent::Recover { lost }));
        self.change.run_on(options, asked, self.joining).await
    }
}

/// The arguments of `apply`.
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
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, self.joining, Ok(Intent::Apply { prune: self.prune })).await
    }
}

/// The arguments of `scale`.
#[derive(Args)]
#[command(mut_arg("statefulset", |flag| flag.required(true)))]
pub struct Scale {
    /// How many members and replicas there are to be
    #[arg(value_name = "N", value_parser = clap::value_parser!(u32).range(1..=25))]
    replicas: u32,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    change: Change,
}

impl Scale {
    pub async fn run(mut self, options: &Options) -> Result<ExitCode> {
        self.change.cluster.least_pods = self.replicas;
        self.change.run(options, self.joining, Ok(Intent::Scale { replicas: self.replicas })).await
    }
}

/// The arguments of `plan`.
#[derive(Args)]
pub struct Plan {
    /// Exit as Terraform does: 0 if there is nothing to do, 2 if there is, and 1 on any error
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    apply: Apply,
}

impl Plan {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let Apply { prune, joining, mut change } = self.apply;
        change.dry_run = true;
        let asked = whole_fleet(options).map(|fleet| (fleet, Intent::Apply { prune }));
        match change.carry_out(options, asked, joining).await {
            Err(error) if self.detailed_exitcode => {
                report::error(&error);
                Ok(ExitCode::FAILURE)
            }
            Ok(result) if self.detailed_exitcode && result.plans.iter().any(|plan| !plan.is_empty()) => {
                Ok(ExitCode::from(2))
            }
            ended => ended.map(|_| ExitCode::SUCCESS),
        }
    }
}
