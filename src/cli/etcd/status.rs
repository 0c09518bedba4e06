//! The `status` and `doctor` commands. Both report the same findings, and `doctor` gathers more facts.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use quorate_base::error::{Error, Result};
use quorate_etcd::observe::observe;
use quorate_planner::diagnose::{ClusterStatus, Finding, Severity, SourceChoice, diagnose};
use quorate_planner::observation::{GatherOptions, Observation};
use quorate_planner::plan;

use super::flags::{Cluster, close, whole_fleet};
use crate::cli::options::Options;
use crate::report;
use crate::report::etcd::monitoring;

const UNHEALTHY: u8 = 4;

/// The arguments of `status`.
#[derive(Args)]
pub struct Status {
    /// Look again this often, until interrupted
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "2", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    watch: Option<u64>,
    #[command(flatten)]
    cluster: Cluster,
}

impl Status {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let (cluster, gather) = (&self.cluster, GatherOptions::default());
        let show = |observation: &Observation| {
            let (status, findings) = examine(cluster, observation)?;
            report::etcd::status(&status, &findings, cluster.json);
            Ok(exit_code(&findings, Severity::Error))
        };
        let Some(seconds) = self.watch else { return show(&cluster.observe(options, &gather).await?) };
        let fleet = cluster.report_json_error(whole_fleet(options))?;
        // A reader that has gone, such as `head`, ends the watch.
        while report::is_read() {
            // Each round logs in again to the hosts that were away, and keeps the other logins.
            let remotes = cluster.report_json_error(cluster.open(&fleet).await)?;
            let observation = observe(&remotes, &gather).await;
            close(&remotes).await;
            if !cluster.json {
                report::etcd::next_screen(observation.taken);
            }
            show(&observation)?;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The arguments of `doctor`.
#[derive(Args)]
pub struct Doctor {
    /// Print the result for a monitoring system
    #[arg(long, value_enum, conflicts_with = "json")]
    format: Option<Format>,
    /// The least severity that makes the exit code say so [default: error]
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Metrics for node_exporter's textfile collector; exits 0 unless --fail-on is given
    Prometheus,
    /// One line, then the findings; exits 0 to 3 as a Nagios plugin does
    Nagios,
}

impl Doctor {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self.report(options).await {
            Err(error) if self.format == Some(Format::Nagios) => Ok(monitoring::nagios_unknown(&error)),
            ended => ended,
        }
    }

    async fn report(&self, options: &Options) -> Result<ExitCode> {
        let gather = GatherOptions { thorough: true, wants_metrics: true, ..GatherOptions::default() };
        let observation = self.cluster.observe(options, &gather).await?;
        let (status, findings) = examine(&self.cluster, &observation)?;
        let fail_on = self.fail_on.unwrap_or(Severity::Error);
        Ok(match self.format {
            None => {
                report::etcd::doctor(&findings, self.cluster.json);
                exit_code(&findings, fail_on)
            }
            Some(Format::Prometheus) => {
                report::result(monitoring::prometheus(&status, &findings));
                // A cron job that moves the file only on success must not lose the metrics when they matter most.
                self.fail_on.map_or(ExitCode::SUCCESS, |severity| exit_code(&findings, severity))
            }
            Some(Format::Nagios) => monitoring::nagios(&status, &findings, fail_on),
        })
    }
}

fn examine<'a>(cluster: &Cluster, observation: &'a Observation) -> Result<(ClusterStatus<'a>, Vec<Finding>)> {
    let status = ClusterStatus::new(observation, &SourceChoice { from: cluster.from.clone(), new_members: Vec::new() });
    cluster.report_json_error(
        plan::check_source(&status, cluster.from.as_deref()).map_err(|refusal| Error::from(&refusal)),
    )?;
    let findings = diagnose(&status);
    Ok((status, findings))
}

fn exit_code(findings: &[Finding], fail_on: Severity) -> ExitCode {
    if findings.iter().any(|finding| finding.severity <= fail_on) {
        ExitCode::from(UNHEALTHY)
    } else {
        ExitCode::SUCCESS
    }
}
