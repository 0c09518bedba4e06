//! The `status` and `doctor` commands. Both report the same findings, and `doctor` gathers more facts.

use std::process::ExitCode;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_planner::diagnose::{ClusterStatus, Finding, SourceChoice, diagnose, is_healthy};
use quorate_planner::observation::GatherOptions;
use quorate_planner::plan;

use super::flags::Cluster;
use crate::cli::options::Options;
use crate::report;

const UNHEALTHY: u8 = 4;

/// The arguments of `status` and `doctor`.
#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    cluster: Cluster,
}

impl Inspect {
    pub async fn status(self, options: &Options) -> Result<ExitCode> {
        self.examine(options, GatherOptions::default(), |status, findings| {
            report::etcd::status(status, findings, self.cluster.json)
        })
        .await
    }

    pub async fn doctor(self, options: &Options) -> Result<ExitCode> {
        let gather = GatherOptions { thorough: true, ..GatherOptions::default() };
        self.examine(options, gather, |_, findings| report::etcd::doctor(findings, self.cluster.json)).await
    }

    async fn examine(
        &self,
        options: &Options,
        gather: GatherOptions,
        show: impl FnOnce(&ClusterStatus, &[Finding]),
    ) -> Result<ExitCode> {
        let observation = self.cluster.observe(options, &gather).await?;
        let status = ClusterStatus::new(
            &observation,
            &SourceChoice { from: self.cluster.from.clone(), new_members: Vec::new() },
        );
        self.cluster.report_json_error(
            plan::check_source(&status, self.cluster.from.as_deref()).map_err(|refusal| Error::from(&refusal)),
        )?;
        let findings = diagnose(&status);
        show(&status, &findings);
        Ok(if is_healthy(&findings) { ExitCode::SUCCESS } else { ExitCode::from(UNHEALTHY) })
    }
}
