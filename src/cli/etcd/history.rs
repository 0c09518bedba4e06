//! The `history` command, which shows the steps that the hosts have recorded.

use std::process::ExitCode;

use clap::Args;
use jiff::Timestamp;
use quorate_base::error::Result;
use quorate_etcd::history;

use super::flags::{Cluster, close};
use super::values;
use crate::cli::options::Options;
use crate::report;

/// The arguments of `history`.
#[derive(Args)]
pub struct History {
    /// Only steps since then: a length of time such as 7d, or a date or time, in UTC unless it says
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    cluster: Cluster,
}

impl History {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let remotes = self.cluster.remotes(options).await?;
        if let (None, Some(first)) = (remotes.reachable().next(), remotes.all.first()) {
            self.cluster.report_json_error(first.login().map_err(|error| error.within(&first.name)))?;
        }
        let mut history = history::read(&remotes).await;
        close(&remotes).await;
        history.records.retain(|record| self.since.is_none_or(|since| record.time >= since));
        report::etcd::history(&history, self.cluster.json);
        Ok(ExitCode::SUCCESS)
    }
}
