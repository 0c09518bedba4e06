//! Checks that a member which was started has really joined, since a start command succeeds either way.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_planner::member::{ClusterId, Member};
use quorate_planner::plan::LOG_SPACE;
use quorate_planner::service::RunState;
use quorate_planner::version::Version;

use super::compare;
use super::membership::{check_premise, promote};
use super::task::{Setback, Task};
use crate::api::Client;

/// How long a start may sit in the service manager's queue.
const QUEUEING: Duration = Duration::from_secs(3);
/// The slowest pace at which a new member is expected to receive the data.
const BYTES_A_SECOND: u64 = 2 << 20;
const LOG_LINES: usize = 12;

/// Promotes a learner too. The outcome names any check that could not be made.
pub async fn member(task: &Task<'_>, cluster: Option<ClusterId>, is_learner: bool) -> Result<Option<String>> {
    while_it_runs(task, async {
        let (client, limit) = (task.client().await?, patience(task));
        let status = task.wait("etcd to answer", limit, || async { Ok(client.status().await?) }).await?;
        if cluster.is_some_and(|cluster| cluster != status.cluster) {
            return Err(Error::failed(format!("it came up in another cluster, {}", status.cluster)));
        }
        let mut gaps = Vec::new();
        if is_learner {
            catch_up(task, &client, limit).await?;
            gaps.extend(compare::learners_keys(task, &client, limit).await?);
            check_premise(task).await?;
            promote(task, status.member).await?;
        }
        task.wait("a linearizable read through it", limit, || async { Ok(client.read_with_quorum().await?) }).await?;
        gaps.extend(compare::member_lists(task, &client, status.member, limit).await?);
        if !is_learner || !gaps.is_empty() {
            gaps.extend(compare::voters_keys(task, &client, limit).await?);
        }
        Ok((!gaps.is_empty()).then(|| gaps.iter().join("; ")))
    })
    .await
}

pub async fn gateway(task: &Task<'_>) -> Result<()> {
    while_it_runs(task, async {
        let client = task.client().await?;
        task.wait("a read through the gateway", patience(task), || async { Ok(client.read_with_quorum().await?) }).await
    })
    .await
}

/// The leader raises the cluster's version a few seconds after the last member has been upgraded.
pub async fn cluster_version(task: &Task<'_>, version: Version) -> Result<()> {
    let client = task.client().await?;
    task.wait("the members to agree on the new version", patience(task), || async {
        match client.cluster_version().await? {
            Some(series) if series == version.series() => Ok(()),
            _ => Err(Setback::NotYet("it is still the old one".to_owned())),
        }
    })
    .await
}

pub fn patience(task: &Task) -> Duration {
    let size =
        task.run.executor.observation.nodes().map(|(_, node)| node.machine.data_bytes.saturating_sub(LOG_SPACE)).max();
    task.run.executor.patience + Duration::from_secs(size.unwrap_or(0) / BYTES_A_SECOND)
}

/// Gives up on `work` as soon as the process is seen to die, and adds etcd's last log lines to any failure.
async fn while_it_runs<T>(task: &Task<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let ended = tokio::select! { ended = work => ended, error = death(task) => Err(error) };
    match ended {
        Ok(value) => Ok(value),
        Err(error) => Err(with_log(task, error).await),
    }
}

pub async fn with_log(task: &Task<'_>, error: Error) -> Error {
    let read = async { task.site()?.run(&task.service()?.log_script(LOG_LINES)).await };
    match tokio::time::timeout(Duration::from_secs(5), read).await {
        Ok(Ok(log)) => quoting(error, &log),
        _ => error,
    }
}

pub fn quoting(mut error: Error, log: &str) -> Error {
    for line in log.lines().filter(|line| !line.trim().is_empty()) {
        error.message.push_str("\n  | ");
        error.message.extend(line.chars().filter(|character| !character.is_control()).take(400));
    }
    error
}

async fn death(task: &Task<'_>) -> Error {
    let (began, mut processes) = (Instant::now(), BTreeSet::new());
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let state =
            async { Ok::<_, Error>(RunState::parse(&task.site()?.run(&task.service()?.state_script()).await?)) };
        match state.await {
            Ok(RunState::Running { pid } | RunState::Starting { pid }) => drop(processes.insert(pid)),
            Ok(_) if began.elapsed() > QUEUEING => return Error::failed("etcd did not stay up"),
            Ok(_) => {}
            Err(error) => return error,
        }
        if processes.len() > 3 {
            return Error::failed("etcd keeps restarting");
        }
    }
}

/// etcd itself calls a learner ready at nine tenths of the log, which on an old cluster is far behind.
async fn catch_up(task: &Task<'_>, learner: &Client, limit: Duration) -> Result<()> {
    let goal = task.client_of(task.via()).await?.status().await?.index;
    task.wait("it to catch up", limit, || async {
        let status = learner.status().await?;
        match status.applied.unwrap_or(status.index) {
            reached if reached >= goal => Ok(()),
            reached => Err(Setback::NotYet(format!("it has {reached} of {goal} log entries"))),
        }
    })
    .await
}

/// The member list of each other voter that answers.
pub async fn fellows_lists<'a>(task: &Task<'a>) -> Vec<(&'a str, Vec<Member>)> {
    compare::lists(task).await.into_iter().filter_map(|(host, list)| Some((host, list.ok()?))).collect()
}
