//! The commands that tend a cluster and leave its members as they are.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::flags::{Change, Joining};
use crate::cli::options::Options;
use crate::error::{Error, Result};
use crate::etcd::plan::Intent;
use crate::etcd::version::Version;
use crate::etcd::{release, saved};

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
        file: PathBuf,
        /// Go on although v2 keys would be lost
        #[arg(long)]
        drop_v2_keys: bool,
        /// Members to leave out, which are powered off or fenced for good
        #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
        lost: Vec<String>,
        #[command(flatten)]
        change: Change,
    },
}

impl Snapshot {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let (change, intent) = match self {
            Self::Save { file, change } if file.is_dir() || !saved::directory_of(&file).is_dir() => {
                (change, Err(Error::input(format!("{} is no file in an existing directory", file.display()))))
            }
            Self::Save { file, change } => (change, Ok(Intent::Save { file })),
            Self::Restore { file, drop_v2_keys, lost, change } => {
                (change, saved::verify(&file).map(|snapshot| Intent::Restore { snapshot, lost, drop_v2_keys }))
            }
        };
        change.run(options, Joining::default(), intent).await
    }
}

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

#[derive(Args)]
pub struct Upgrade {
    /// An etcd binary, or a release archive (.tar.gz)
    file: PathBuf,
    /// Its version, where it cannot be run on this machine to ask
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    #[command(flatten)]
    change: Change,
}

impl Upgrade {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::failed(cause).within("cannot make a temporary directory"))?;
        let intent = release::open(&self.file, self.to, scratch.path()).map(Intent::Upgrade);
        self.change.run(options, Joining::default(), intent).await
    }
}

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
