//! The `history` command, which shows the steps that the hosts have recorded.

use std::process::ExitCode;

use clap::Args;
use quorate_base::error::Result;
use quorate_etcd::history;

use super::flags::Cluster;
use crate::cli::options::Options;
use crate::report;

/// The arguments of `history`.
#[derive(Args)]
pub struct History {
    #[command(flatten)]
    cluster: Cluster,
}

impl History {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let remotes = self.cluster.remotes(options).await?;
        if let (None, Some(first)) = (remotes.reachable().next(), remotes.all.first()) {
            self.cluster.report_json_error(first.login().map_err(|error| error.within(&first.name)))?;
        }
        report::etcd::history(&history::read(&remotes).await, self.cluster.json);
        Ok(ExitCode::SUCCESS)
    }
}
