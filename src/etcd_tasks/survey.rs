//! The cluster's hosts as a task finds them, whatever the play's own hosts and `--limit` are.

use std::sync::Arc;

use quorate_base::error::Result;
use quorate_base::words::list;
use quorate_etcd::hosts::{ClusterHosts, ClusterSelector};
use quorate_etcd::observe::observe;
use quorate_planner::observation::{GatherOptions, Observation};
use quorate_playbook::hook::TaskContext;

use super::state::EtcdTaskState;
use super::variables::text_variable;

/// Tells which of a task's hosts are members, and in what order they go. Whether one may go is decided later, on a
/// new observation under the lock.
pub type Survey = Observation;

pub async fn survey(shared: &EtcdTaskState, task: &TaskContext<'_>, unit: &str) -> Result<Arc<Survey>> {
    let mut surveys = shared.surveys.lock().await;
    if let Some(survey) = surveys.get(unit) {
        return Ok(survey.clone());
    }
    let observation = {
        let _between_changes = shared.run.changes.lock().await;
        observe(&hosts_of_unit(task, unit).await?, &GatherOptions::default()).await
    };
    let unseen: Vec<_> = observation.hosts.iter().filter(|host| host.access_error().is_some()).collect();
    if !unseen.is_empty() && unit == "etcd" {
        task.notifier.warn(&format!("cannot see whether etcd runs on {}", list(unseen.iter().map(|host| &host.name))));
    }
    Ok(surveys.entry(unit.to_owned()).or_insert(Arc::new(observation)).clone())
}

pub async fn hosts_of_unit(task: &TaskContext<'_>, unit: &str) -> Result<ClusterHosts> {
    remotes(task, None, Some(unit).filter(|unit| *unit != "etcd")).await
}

/// Opened anew for each change, since a host may have been rebooted since the last. Live logins are reused.
pub async fn remotes(task: &TaskContext<'_>, group: Option<&str>, unit: Option<&str>) -> Result<ClusterHosts> {
    let group = group.map(str::to_owned).or(text_variable(task, "etcd_cluster_hosts")?);
    let as_the_play_would = |host: &str| (task.root_login)(host).ok();
    ClusterHosts::open(task.fleet, &ClusterSelector::new(group, unit.map(str::to_owned))?, as_the_play_would).await
}
