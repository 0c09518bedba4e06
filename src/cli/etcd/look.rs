//! The commands that only look: `status`, `doctor`, `render` and `history`.

use std::process::ExitCode;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_etcd::journal;
use quorate_planner::diagnose::{Finding, Hint, Picture, diagnose, is_healthy};
use quorate_planner::observation::{Focus, Newcomers};
use quorate_planner::plan::{self, Terms};
use quorate_planner::service::Format;

use super::flags::Cluster;
use crate::cli::options::Options;
use crate::report;

const UNHEALTHY: u8 = 4;

#[derive(Args)]
pub struct Look {
    #[command(flatten)]
    cluster: Cluster,
}

impl Look {
    pub async fn status(self, options: &Options) -> Result<ExitCode> {
        self.examine(options, Focus::default(), |picture, findings| {
            report::etcd::status(picture, findings, self.cluster.json)
        })
        .await
    }

    pub async fn doctor(self, options: &Options) -> Result<ExitCode> {
        let focus = Focus { thorough: true, ..Focus::default() };
        self.examine(options, focus, |_, findings| report::etcd::doctor(findings, self.cluster.json)).await
    }

    async fn examine(
        &self,
        options: &Options,
        focus: Focus,
        show: impl FnOnce(&Picture, &[Finding]),
    ) -> Result<ExitCode> {
        let observation = self.cluster.observe(options, &focus).await?;
        let picture = Picture::new(&observation, &Hint { from: self.cluster.from.clone(), newcomers: Vec::new() });
        self.cluster
            .told(plan::check_view(&picture, self.cluster.from.as_deref()).map_err(|refusal| Error::from(&refusal)))?;
        let findings = diagnose(&picture);
        show(&picture, &findings);
        Ok(if is_healthy(&findings) { ExitCode::SUCCESS } else { ExitCode::from(UNHEALTHY) })
    }
}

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
        let focus = Focus { newcomers: Newcomers::Named(vec![self.host.clone()]), ..Focus::default() };
        let observation = self.cluster.observe(options, &focus).await?;
        let terms = Terms { from: self.cluster.from.clone(), ..Terms::default() };
        let service = self
            .cluster
            .told(plan::render(&observation, &self.host, &terms).map_err(|refusal| Error::from(&refusal)))?;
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

#[derive(Args)]
pub struct History {
    #[command(flatten)]
    cluster: Cluster,
}

impl History {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let sites = self.cluster.sites(options).await?;
        if let (None, Some(first)) = (sites.reachable().next(), sites.all.first()) {
            self.cluster.told(first.login().map_err(|error| error.within(&first.name)))?;
        }
        report::etcd::history(&journal::read(&sites).await, self.cluster.json);
        Ok(ExitCode::SUCCESS)
    }
}
