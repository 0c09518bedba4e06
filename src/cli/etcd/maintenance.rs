//! The maintenance commands, which do not change the member list.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_base::error::Result;
use quorate_etcd::{release, snapshot_file};
use quorate_planner::plan::{Intent, VersionChange};
use quorate_planner::version::Version;

use super::flags::{Change, Joining};
use crate::cli::options::Options;

/// The arguments of `fix-start-script`.
#[derive(Args)]
pub struct FixStartScript {
    /// Take the guard off again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    change: Change,
}

impl FixStartScript {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::FixStartScript { undo: self.undo })).await
    }
}

/// The subcommands of `discovery`.
#[derive(Subcommand)]
pub enum Discovery {
    /// Make a discovery entry agree with the live member list
    Sync {
        /// As the hosts would reach it
        url: url::Url,
        #[command(flatten)]
        change: Change,
    },
}

impl Discovery {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let Self::Sync { url, change } = self;
        change.run(options, Joining::default(), Ok(Intent::SyncDiscovery { url: url.into() })).await
    }
}

/// The arguments of `restart`.
#[derive(Args)]
pub struct Restart {
    /// The members to restart [default: all]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    #[command(flatten)]
    change: Change,
}

impl Restart {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::Restart { hosts: self.hosts })).await
    }
}

/// The arguments of `reboot`.
#[derive(Args)]
pub struct Reboot {
    /// The members whose hosts to reboot [default: all]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// A shell command to run as root on each host, once its etcd has stopped and before it reboots
    #[arg(long)]
    command: Option<String>,
    /// How long a host may take to come back
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    reboot_timeout: u64,
    #[command(flatten)]
    change: Change,
}

impl Reboot {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let Self { hosts, command, reboot_timeout, change } = self;
        let intent = Intent::Reboot { hosts, command, timeout: Duration::from_secs(reboot_timeout) };
        change.run(options, Joining::default(), Ok(intent)).await
    }
}

/// The arguments of `move-leader`.
#[derive(Args)]
pub struct MoveLeader {
    /// The member that is to lead
    host: String,
    #[command(flatten)]
    change: Change,
}

impl MoveLeader {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::MoveLeader { host: self.host })).await
    }
}

/// The arguments of `upgrade` and `downgrade`.
#[derive(Args)]
pub struct Upgrade {
    /// An etcd binary or a release archive (.tar.gz); or for containers, an image with its tag
    #[arg(value_name = "FILE|IMAGE")]
    file: PathBuf,
    /// Its version, where it cannot be run on this machine to ask, or the tag does not say
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// Refuse the file unless it has this checksum
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Stop once one member runs that version
    #[arg(long)]
    canary: bool,
    #[command(flatten)]
    change: Change,
}

impl Upgrade {
    pub async fn upgrade(self, options: &Options) -> Result<ExitCode> {
        self.run(options, false).await
    }

    pub async fn downgrade(self, options: &Options) -> Result<ExitCode> {
        self.run(options, true).await
    }

    async fn run(self, options: &Options, is_downgrade: bool) -> Result<ExitCode> {
        let scratch = snapshot_file::scratch()?;
        let release = release::open_checked(&self.file, self.sha256.as_deref(), self.to, scratch.path());
        let intent =
            release.map(|release| Intent::Upgrade(release, VersionChange { is_downgrade, canary: self.canary }));
        self.change.run(options, Joining::default(), intent).await
    }
}

/// The arguments of `defrag`.
#[derive(Args)]
pub struct Defrag {
    /// First drop old values of keys, as is done anyway when the cluster is full
    #[arg(long)]
    compact: bool,
    /// Leave out members with less than this share of their store unused, unless the cluster is full
    #[arg(long, value_name = "PERCENT", conflicts_with = "compact", value_parser = clap::value_parser!(u8).range(..=100))]
    threshold: Option<u8>,
    #[command(flatten)]
    change: Change,
}

impl Defrag {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change
            .run(
                options,
                Joining::default(),
                Ok(Intent::Defragment { compact: self.compact, threshold: self.threshold }),
            )
            .await
    }
}
