//! The maintenance commands, which do not change the member list.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use quorate_base::error::{Error, Kind, Result};
use quorate_etcd::{release, snapshot_file};
use quorate_fleet::{ConnectionManager, LoginError};
use quorate_planner::plan::{self, Intent, Waivers};
use quorate_planner::version::Version;
use tempfile::TempDir;

use super::flags::{Change, Joining, Lost, whole_fleet};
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

/// The subcommands of `snapshot`.
#[derive(Subcommand)]
pub enum Snapshot {
    /// Stream a snapshot to FILE, and the v2 keys to FILE.v2.json
    Save {
        file: PathBuf,
        #[command(flatten)]
        change: Change,
    },
    /// Replace the cluster's data with a snapshot's; the present data is moved aside
    Restore {
        /// A snapshot or a member's database: on this machine, or as HOST:PATH
        file: PathBuf,
        /// Accept a copy of member/snap/db, which has no checksum; a wrong checksum is still refused
        #[arg(long)]
        skip_hash_check: bool,
        /// Go on although authentication would be turned off
        #[arg(long)]
        drop_auth: bool,
        /// Go on although v2 keys would be lost
        #[arg(long)]
        drop_v2_keys: bool,
        #[command(flatten)]
        lost: Lost,
        #[command(flatten)]
        change: Change,
    },
}

impl Snapshot {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let (change, intent) = match self {
            Self::Save { file, change } if file.is_dir() || !snapshot_file::directory_of(&file).is_dir() => {
                (change, Err(Error::input(format!("{} is not a file in an existing directory", file.display()))))
            }
            Self::Save { file, change } => (change, Ok(Intent::Save { file })),
            Self::Restore { file, skip_hash_check, drop_auth, drop_v2_keys, lost, mut change } => {
                let lost = lost.members(&mut change);
                let waivers = Waivers { checksum: skip_hash_check, v2_keys: drop_v2_keys, auth: drop_auth };
                let mut copy = None;
                let asked = open_snapshot(options, &file, &mut copy).await;
                let intent = |snapshot| Intent::Restore { snapshot: Box::new(snapshot), lost, waivers };
                return change
                    .run_on(options, asked.map(|(fleet, snapshot)| (fleet, intent(snapshot))), Joining::default())
                    .await;
            }
        };
        change.run(options, Joining::default(), intent).await
    }
}

/// A file from a host is copied to a temporary directory, which is stored in `copy` and removed when that is dropped.
async fn open_snapshot(
    options: &Options,
    source: &Path,
    copy: &mut Option<TempDir>,
) -> Result<(ConnectionManager, plan::Snapshot)> {
    let Some((host, path)) = snapshot_file::on_host(source) else {
        let snapshot = snapshot_file::verify(source)?;
        return Ok((whole_fleet(options)?, snapshot));
    };
    let fleet = whole_fleet(options)?;
    if !fleet.project().inventory.contains(host) {
        return Err(Error::input(format!(
            "{} is not a local file, and {host} is not in the inventory",
            source.display()
        )));
    }
    let login = fleet.login_as_root(host).await.map_err(|failure| match failure {
        LoginError::Unreachable(error) => Error { kind: Kind::Refused, ..error }.within(host),
        LoginError::Rejected(error) => Error { kind: Kind::Input, ..error }.within(host),
    })?;
    let snapshot = snapshot_file::fetch(&login.shell, host, path, copy.insert(scratch()?).path()).await?;
    Ok((fleet, snapshot))
}

/// A temporary directory that only this user can enter, since a snapshot holds the cluster's secrets.
fn scratch() -> Result<TempDir> {
    let made = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    made.map_err(|cause| Error::failed(cause).within("cannot make a temporary directory"))
}

/// The arguments of `restart`.
#[derive(Args)]
pub struct Restart {
    #[command(flatten)]
    change: Change,
}

impl Restart {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::Restart)).await
    }
}

/// The arguments of `upgrade`.
#[derive(Args)]
pub struct Upgrade {
    /// An etcd binary or a release archive (.tar.gz); or for containers, an image with its tag
    #[arg(value_name = "FILE|IMAGE")]
    file: PathBuf,
    /// Its version, where it cannot be run on this machine to ask, or the tag does not say
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    #[command(flatten)]
    change: Change,
}

impl Upgrade {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let scratch = scratch()?;
        let intent = release::open(&self.file, self.to, scratch.path()).map(Intent::Upgrade);
        self.change.run(options, Joining::default(), intent).await
    }
}

/// The arguments of `defrag`.
#[derive(Args)]
pub struct Defrag {
    /// First drop old values of keys, as is done anyway when the cluster is full
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    change: Change,
}

impl Defrag {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        self.change.run(options, Joining::default(), Ok(Intent::Defragment { compact: self.compact })).await
    }
}
