//! Defines the flags that the etcd commands share, and runs a command with them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use quorate_base::error::{Error, Result};
use quorate_etcd::change::{ChangeResult, Request, WAIT_LIMIT, run_change};
use quorate_etcd::hosts::{ClusterHosts, ClusterSelector};
use quorate_etcd::observe::observe;
use quorate_fleet::ConnectionManager;
use quorate_planner::observation::{GatherOptions, Observation};
use quorate_planner::plan::{Installation, Intent, PlanOptions};
use tokio::signal::unix::{SignalKind, signal};

use super::discover;
use super::kubernetes::Kubernetes;
use crate::cli::options::{Options, connection};
use crate::report;
use crate::report::etcd::Wait;

/// The flags of every etcd command, which select the cluster and the form of the output.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The cluster's hosts [default: the group etcd, else every host with etcd]
    #[arg(long, value_name = "PATTERN")]
    group: Option<String>,
    /// Take the cluster's hosts from this host's member list, with no inventory
    #[arg(long, value_name = "ADDRESS", conflicts_with = "group")]
    discover: Option<String>,
    /// The systemd unit, where a host has several etcd services
    #[arg(long)]
    unit: Option<String>,
    /// Where hosts hold different data, a host of the cluster to keep
    #[arg(long, value_name = "HOST")]
    pub from: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// The hosts that are to join, which no member list has.
    #[arg(skip)]
    pub new_hosts: Vec<String>,
    /// The pods of a StatefulSet to take, although its replicas are fewer.
    #[arg(skip)]
    pub least_pods: u32,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

/// The flags of every command that makes a change.
#[derive(Args)]
#[command(next_help_heading = "Change")]
pub struct Change {
    /// Print the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Carry out the plan without asking
    #[arg(short, long)]
    yes: bool,
    /// Refuse any plan but the one with this digest
    #[arg(long, value_name = "DIGEST")]
    expect_plan: Option<String>,
    /// How long a started member may take to answer; more is allowed for a large store
    #[arg(long, value_name = "SECONDS", default_value_t = WAIT_LIMIT.as_secs(), value_parser = clap::value_parser!(u64).range(1..=86_400))]
    wait: u64,
    #[arg(skip)]
    fenced: bool,
    #[arg(skip)]
    pub install: Option<Installation>,
    /// Whether the command itself prints to stdout, so that the plan may not.
    #[arg(skip)]
    pub keeps_stdout: bool,
    #[command(flatten)]
    pub cluster: Cluster,
}

/// The flags that declare members lost for good.
#[derive(Args)]
pub struct Lost {
    /// Members that are powered off or fenced for good: inventory names, member names or member IDs
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    lost: Vec<String>,
    /// The lost hosts are cut off from the other members and from all clients, although their sshd answers
    #[arg(long, requires = "lost")]
    fenced: bool,
}

impl Lost {
    pub fn members(self, change: &mut Change) -> Vec<String> {
        change.fenced = self.fenced;
        self.lost
    }
}

/// The flags of the commands that may join a host to the cluster.
#[derive(Args, Default)]
#[command(next_help_heading = "Joining")]
pub struct Joining {
    /// Move a host's data aside even if it holds client keys that the cluster lacks
    #[arg(long)]
    discard_foreign_data: bool,
    /// The key of the cluster's CA, to issue certificates to hosts that have none
    #[arg(long, value_name = "FILE")]
    ca_key: Option<PathBuf>,
}

impl Joining {
    pub fn with_ca_key(ca_key: Option<PathBuf>) -> Self {
        Self { ca_key, ..Self::default() }
    }
}

impl Cluster {
    pub async fn remotes(&self, options: &Options) -> Result<ClusterHosts> {
        self.report_json_error(async { self.open(&whole_fleet(options)?).await }.await)
    }

    pub async fn observe(&self, options: &Options, gather: &GatherOptions) -> Result<Observation> {
        let remotes = self.remotes(options).await?;
        let observation = Wait::during("looking at the hosts", observe(&remotes, gather)).await;
        close(&remotes).await;
        Ok(observation)
    }

    /// As [`Self::observe`], for a listing. It fails if no host could be read, and warns of each one that could not.
    pub async fn observe_for_listing(&self, options: &Options, gather: &GatherOptions) -> Result<Observation> {
        let observation = self.observe(options, gather).await?;
        let mut gaps = observation.hosts.iter().filter_map(|host| {
            Some(host.gap().filter(|_| gather.wants_volumes || host.facts().is_none())?.within(&host.name))
        });
        if observation.inspected().next().is_none() {
            let error = gaps.next().unwrap_or_else(|| Error::input("no host in the inventory has etcd installed"));
            return self.report_json_error(Err(error));
        }
        gaps.for_each(report::warning);
        Ok(observation)
    }

    pub async fn open(&self, fleet: &ConnectionManager) -> Result<ClusterHosts> {
        if let Some(selector) = self.kubernetes.selector() {
            let pods = ClusterHosts::of_statefulset(fleet, &selector, self.least_pods);
            return Wait::during("reading the StatefulSet", pods).await;
        }
        let _wait = Wait::begin("logging in to the hosts");
        let selector = ClusterSelector::new(self.group.clone(), self.unit.clone())?;
        let Some(address) = &self.discover else { return ClusterHosts::open(fleet, &selector, |_| None).await };
        let (fleet, mut hosts) = discover::members(fleet, address, self.unit.clone()).await?;
        hosts.extend(self.new_hosts.iter().filter(|host| !hosts.contains(host)).cloned().collect::<Vec<_>>());
        ClusterHosts::open(&fleet.with_hosts(&hosts)?, &selector.of_hosts(hosts), |_| None).await
    }

    pub fn uses_inventory(&self) -> bool {
        self.discover.is_none() && self.kubernetes.selector().is_none()
    }

    /// Under `--json`, puts an error on stdout too.
    pub fn report_json_error<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if self.json {
                report::etcd::failure_json(error);
            }
        })
    }
}

/// Ends the use of the hosts. A helper pod that is left ends by itself, so that is no error.
pub async fn close(remotes: &ClusterHosts) {
    if let Err(error) = Wait::during("removing the helper pods", remotes.close()).await {
        report::warning(error.within("a helper pod is left"));
    }
}

/// Refuses `--limit`. A command that saw only some members could not protect their quorum, and ignoring the flag would
/// surprise the operator.
pub fn whole_fleet(options: &Options) -> Result<ConnectionManager> {
    match options.sources.limit {
        Some(_) => Err(Error::input("this command looks at the whole cluster, and takes no --limit")
            .hint("--group picks the cluster's hosts")),
        None => connection::fleet(options),
    }
}

/// Exits at once on a signal, since every run is safe to interrupt at any instant. The exit code is the one that a
/// shell would give.
fn exit_on_signal(console: Arc<report::etcd::Console>) {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (Ok(mut signals), console) = (signal(kind), console.clone()) else { continue };
        tokio::spawn(async move {
            signals.recv().await;
            console.interrupted();
            std::process::exit(128 + kind.as_raw_value())
        });
    }
}

impl Change {
    /// `intent` is made first, so that bad input is found before any host is contacted.
    pub async fn run(&self, options: &Options, joining: Joining, intent: Result<Intent>) -> Result<ExitCode> {
        self.run_on(options, intent.and_then(|intent| Ok((whole_fleet(options)?, intent))), joining).await
    }

    pub async fn run_on(
        &self,
        options: &Options,
        asked: Result<(ConnectionManager, Intent)>,
        joining: Joining,
    ) -> Result<ExitCode> {
        self.carry_out(options, asked, joining).await.map(|_| ExitCode::SUCCESS)
    }

    /// The result has no error: that is returned in its place.
    pub async fn carry_out(
        &self,
        options: &Options,
        asked: Result<(ConnectionManager, Intent)>,
        joining: Joining,
    ) -> Result<ChangeResult> {
        let (fleet, intent) = self.cluster.report_json_error(asked)?;
        let Joining { discard_foreign_data, ca_key } = joining;
        self.cluster.report_json_error(
            ca_key.iter().try_for_each(|path| quorate_inventory::text::read_bytes(path).map(drop)),
        )?;
        let request = Request {
            intent,
            plan_options: PlanOptions {
                from: self.cluster.from.clone(),
                discard_foreign_data,
                ca_key,
                fenced: self.fenced,
                install: self.install.clone(),
                ..PlanOptions::default()
            },
            dry_run: self.dry_run,
            yes: self.yes,
            expected_digest: self.expect_plan.clone(),
            start_timeout: Duration::from_secs(self.wait),
            external_step: None,
        };
        let console = Arc::new(report::etcd::Console::new(self.cluster.json || self.keeps_stdout, options.verbose > 0));
        let remotes = self.cluster.report_json_error(self.cluster.open(&fleet).await)?;
        exit_on_signal(console.clone());
        let mut result = run_change(&remotes, &request, &*console).await;
        close(&remotes).await;
        if !self.keeps_stdout {
            console.conclude(&result);
        }
        result.error.take().map_or(Ok(result), Err)
    }
}
