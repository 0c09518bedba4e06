//! The `clean` command.

use std::process::ExitCode;

use clap::Args;
use jiff::SignedDuration;
use quorate_base::error::Result;
use quorate_planner::observation::{GatherOptions, LeftoverKind};
use quorate_planner::plan::{Cleaning, Intent};

use super::flags::{Change, Joining};
use super::values;
use crate::cli::options::Options;
use crate::report;

/// The arguments of `clean`.
#[derive(Args)]
pub struct Clean {
    /// Only these, as --list shows them
    #[arg(value_name = "HOST:PATH")]
    only: Vec<String>,
    /// Only these kinds
    #[arg(long = "kind", value_name = "KIND,...", value_delimiter = ',')]
    kinds: Vec<LeftoverKind>,
    /// Only what is older than this, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    older_than: Option<SignedDuration>,
    /// Only list them; this works on an unhealthy cluster too
    #[arg(long, conflicts_with = "uninstall")]
    list: bool,
    /// Also take off the guard and the snapshot timers
    #[arg(long)]
    uninstall: bool,
    #[command(flatten)]
    change: Change,
}

impl Clean {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let Self { only, kinds, older_than, list, uninstall, change } = self;
        let cleaning = Cleaning { only, kinds, older_than, uninstall };
        if !list {
            return change.run(options, Joining::default(), Ok(Intent::Clean(cleaning))).await;
        }
        let gather = GatherOptions { wants_leftovers: true, ..GatherOptions::default() };
        let observation = change.cluster.observe_for_listing(options, &gather).await?;
        report::etcd::leftovers(&observation, &cleaning, change.cluster.json);
        Ok(ExitCode::SUCCESS)
    }
}
