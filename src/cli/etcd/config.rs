//! The `config` commands.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_planner::diagnose::{ClusterStatus, SourceChoice};
use quorate_planner::observation::GatherOptions;
use quorate_planner::plan::{Intent, NewSetting};

use super::flags::{Change, Cluster, Joining};
use super::values;
use crate::cli::options::Options;
use crate::report;

/// The subcommands of `config`.
#[derive(Subcommand)]
pub enum Config {
    /// Show each host's settings, and the file that has each
    Show {
        /// Only these settings
        #[arg(value_name = "NAME", value_parser = values::setting_name)]
        names: Vec<String>,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Show the settings in which the members differ, apart from their own names, addresses and paths
    Diff(Cluster),
    /// Change settings where each host keeps them, and restart the members one at a time
    Set {
        #[arg(value_name = "NAME=VALUE", required = true, value_parser = values::setting)]
        settings: Vec<(String, String)>,
        #[command(flatten)]
        target: Target,
    },
    /// Leave settings to etcd's default, and restart the members one at a time
    Unset {
        #[arg(value_name = "NAME", required = true, value_parser = values::setting_name)]
        names: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
}

/// The flags of `config set` and `config unset`.
#[derive(Args)]
pub struct Target {
    /// Only on these members [default: all]
    #[arg(long = "host", value_name = "HOST,...", value_delimiter = ',')]
    hosts: Vec<String>,
    #[command(flatten)]
    change: Change,
}

impl Config {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Show { names, cluster } => {
                let observation = cluster.observe_for_listing(options, &GatherOptions::default()).await?;
                report::etcd::settings::show(&observation, &names, cluster.json);
                Ok(ExitCode::SUCCESS)
            }
            Self::Diff(cluster) => {
                let observation = cluster.observe_for_listing(options, &GatherOptions::default()).await?;
                let choice = SourceChoice { from: cluster.from.clone(), new_members: Vec::new() };
                report::etcd::settings::diff(&ClusterStatus::new(&observation, &choice), cluster.json);
                Ok(ExitCode::SUCCESS)
            }
            Self::Set { settings, target } => {
                target.run(options, settings.into_iter().map(|(name, value)| (name, Some(value))).collect()).await
            }
            Self::Unset { names, target } => {
                target.run(options, names.into_iter().map(|name| (name, None)).collect()).await
            }
        }
    }
}

impl Target {
    async fn run(self, options: &Options, settings: Vec<NewSetting>) -> Result<ExitCode> {
        let repeated = settings.iter().map(|(name, _)| name.clone()).duplicates().next();
        let intent = match repeated {
            Some(name) => Err(Error::input(format!("{name} is given twice"))),
            None => Ok(Intent::Configure { hosts: self.hosts, settings }),
        };
        self.change.run(options, Joining::default(), intent).await
    }
}
