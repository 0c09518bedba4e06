//! The `certs` commands.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use quorate_base::error::Result;
use quorate_etcd::tls::ca_folder;
use quorate_planner::observation::GatherOptions;
use quorate_planner::plan::Intent;

use super::flags::{Change, Cluster, Joining};
use crate::cli::options::Options;
use crate::report;

/// The subcommands of `certs`.
#[derive(Subcommand)]
pub enum Certs {
    /// Show each certificate's use, names, issuer and end
    List(Cluster),
    /// Renew the certificates that end within 30 days, even if the cluster is down because they have
    Renew {
        /// Renew every certificate, however long it has left
        #[arg(long)]
        all: bool,
        /// How long the new ones last [default: as long as the old ones did, and at least 365]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        days: Option<u16>,
        /// The CA's key [default: the one beside a member's CA file]
        #[arg(long, value_name = "FILE")]
        ca_key: Option<PathBuf>,
        #[command(flatten)]
        change: Change,
    },
    /// Move to a new CA: trust both, pause while the clients move, then with --finish drop the old one
    RotateCa {
        /// The folder on this machine for the new CA, which is made unless it is there
        #[arg(long, value_name = "DIR")]
        ca_dir: PathBuf,
        /// The clients have moved: swap the members' certificates, and drop the old CA
        #[arg(long)]
        finish: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Move a plain cluster to mutual TLS: first its peers, then its clients
    Enable {
        /// The folder on this machine for the CA, which is made unless it is there
        #[arg(long, value_name = "DIR")]
        ca_dir: PathBuf,
        /// Go on serving clients as before
        #[arg(long)]
        peers_only: bool,
        #[command(flatten)]
        change: Change,
    },
}

impl Certs {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::List(cluster) => {
                let gather = GatherOptions { wants_certificates: true, ..GatherOptions::default() };
                report::etcd::certificates(&cluster.observe_for_listing(options, &gather).await?, cluster.json);
                Ok(ExitCode::SUCCESS)
            }
            Self::Renew { all, days, ca_key, change } => {
                change.run(options, Joining::with_ca_key(ca_key), Ok(Intent::Renew { all, days })).await
            }
            Self::RotateCa { ca_dir, finish, change } => {
                let intent = ca_folder::open(&ca_dir).map(|ca| Intent::RotateCa { ca, finish });
                change.run(options, Joining::default(), intent).await
            }
            Self::Enable { ca_dir, peers_only, change } => {
                let intent = ca_folder::open(&ca_dir).map(|ca| Intent::EnableTls { ca, peers_only });
                change.run(options, Joining::default(), intent).await
            }
        }
    }
}
