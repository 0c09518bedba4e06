//! Turns an observation and a command into a plan, or a refusal. It does no I/O.

mod advice;
mod bootstrap;
mod builder;
mod certificates;
mod change;
mod checks;
mod clean;
mod configure;
mod defragment;
mod discovery;
mod display;
mod distribution;
mod enable_tls;
mod fix_start_script;
mod force_new_cluster;
mod gateway;
mod install;
mod intent;
mod join;
mod membership;
mod new_ca;
mod prepare;
mod rebuild;
mod recover;
mod refusal;
mod remove;
mod render;
mod renew;
mod restart;
mod restart_stopped;
mod restore;
mod restore_checks;
mod roll;
mod rotate_ca;
mod scale;
mod schedule;
mod settings;
mod snapshot;
mod statefulset;
mod step;
mod summary;
mod task;
mod upgrade;

pub use bootstrap::{cluster_id, founder_id};
pub use certificates::{Issue, KeySource, Profile};
pub use checks::LOG_SPACE;
pub use clean::Cleaning;
pub use configure::NewSetting;
pub use discovery::discovery_entries;
pub use install::ProgramSource;
pub use intent::{Installation, Intent, PlanOptions};
pub use new_ca::NewCa;
pub use refusal::{Refusal, RefusalCode};
pub use renew::Renewal;
pub use restore::{Restore, SavedV2, Snapshot, Waivers};
pub use schedule::Timer;
pub use snapshot::Destination;
pub use step::{Action, Expected, Occasion, Plan, PlannedMember, Rebuild, Stage, Step};
pub use task::{TaskChange, TaskKind, TaskStep, voters_with};
pub use upgrade::{Program, Release, VersionChange};

use crate::diagnose::{ClusterStatus, SourceChoice};
use crate::observation::{Observation, Reachability};
use crate::service::Service;
use builder::PlanBuilder;

pub fn plan(observation: &Observation, intent: &Intent, plan_options: &PlanOptions) -> Result<Plan, Refusal> {
    let mut status = ClusterStatus::new(observation, &intent.source_choice(plan_options));
    distribution::check(&status, intent)?;
    statefulset::check(&status, intent)?;
    if let Intent::Bootstrap { tls: Some(_) } = intent {
        status.hosts.iter_mut().flat_map(|host| &mut host.urls).for_each(|url| "https".clone_into(&mut url.scheme));
    }
    let builder = PlanBuilder::new(&status, plan_options);
    let mut plan = match intent {
        Intent::Bootstrap { tls } => bootstrap::bootstrap(builder, tls.as_ref()),
        Intent::Add { hosts, role } => membership::add(builder, hosts, *role),
        Intent::Remove { members } => membership::remove(builder, members),
        Intent::Replace { old, new } => membership::replace(builder, old, new),
        Intent::Apply { prune } if status.statefulset().is_some() => scale::apply(builder, *prune),
        Intent::Apply { prune } => membership::apply(builder, *prune),
        Intent::Scale { replicas } => scale::scale(builder, *replicas),
        Intent::Recover { lost } => recover::recover(builder, lost),
        Intent::FixStartScript { undo } => fix_start_script::fix_start_script(builder, *undo),
        Intent::SyncDiscovery { .. } => discovery::sync_discovery(builder),
        Intent::Save { destination, replaces } => snapshot::save(builder, destination, replaces.as_deref()),
        Intent::Restore { snapshot, lost, waivers } => restore::restore(builder, snapshot, lost, *waivers),
        Intent::Restart { hosts } => restart::restart(builder, hosts),
        Intent::Reboot { hosts, command, timeout } => restart::reboot(builder, hosts, command.as_deref(), *timeout),
        Intent::MoveLeader { host } => restart::move_leader(builder, host),
        Intent::Configure { hosts, settings } => configure::configure(builder, settings, hosts),
        Intent::ByTask(change) => task::by_task(builder, change),
        Intent::Defragment { compact, threshold } => defragment::defragment(builder, *compact, *threshold),
        Intent::Upgrade(release, how) => upgrade::upgrade(builder, release, *how),
        Intent::Renew { all, days } => renew::renew(builder, *all, *days),
        Intent::RotateCa { ca, finish } => rotate_ca::rotate_ca(builder, ca, *finish),
        Intent::EnableTls { ca, peers_only } => enable_tls::enable(builder, ca, *peers_only),
        Intent::Schedule(Some(schedule)) => schedule::schedule(builder, *schedule),
        Intent::Schedule(None) => schedule::unschedule(builder),
        Intent::Clean(cleaning) => clean::clean(builder, cleaning),
    }?;
    checks::keeps_unqueried_members(&status, &plan, intent)?;
    advice::api_servers(&status, &mut plan);
    statefulset::complete(&status, &mut plan, intent)?;
    Ok(plan)
}

/// The host's service as a join would configure it.
pub fn render(observation: &Observation, host: &str, plan_options: &PlanOptions) -> Result<Service, Refusal> {
    let status = ClusterStatus::new(
        observation,
        &SourceChoice { from: plan_options.from.clone(), new_members: vec![host.to_owned()] },
    );
    render::render(PlanBuilder::new(&status, plan_options), host)
}

/// Checks that there is something to report: not every login was rejected, and `from` names a host with data.
pub fn check_source(status: &ClusterStatus, from: Option<&str>) -> Result<(), Refusal> {
    let none_inspected = status.inspected().next().is_none();
    let rejecting = status
        .hosts
        .iter()
        .filter(|host_status| none_inspected && matches!(host_status.host.reachability, Reachability::Unreadable(_)));
    rejecting.map(checks::inspected).try_for_each(|seen| seen.map(drop))?;
    from.map_or(Ok(()), |host| checks::source(status, host))
}
