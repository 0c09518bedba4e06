//! The `render` command, which prints a host's etcd settings.

use std::process::ExitCode;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_planner::observation::{GatherOptions, NewMembers};
use quorate_planner::plan::{self, PlanOptions};
use quorate_planner::service::Format;

use super::flags::Cluster;
use crate::cli::options::Options;
use crate::report;

/// The arguments of `render`.
#[derive(Args)]
pub struct Render {
    /// An inventory name
    host: String,
    /// The form in which to print the settings
    #[arg(long, value_enum, default_value = "env")]
    format: Format,
    #[command(flatten)]
    cluster: Cluster,
}

impl Render {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let gather =
            GatherOptions { new_members: NewMembers::Named(vec![self.host.clone()]), ..GatherOptions::default() };
        let observation = self.cluster.observe(options, &gather).await?;
        let plan_options = PlanOptions { from: self.cluster.from.clone(), ..PlanOptions::default() };
        let service = self.cluster.report_json_error(
            plan::render(&observation, &self.host, &plan_options).map_err(|refusal| Error::from(&refusal)),
        )?;
        let text = service.render(self.format);
        match self.cluster.json {
            true => report::json(
                &serde_json::json!({ "host": self.host, "initial_cluster": service.get("initial-cluster"), "text": text }),
            ),
            false => report::result(text.trim_end()),
        }
        Ok(ExitCode::SUCCESS)
    }
}
