//! Checks that a member which was started has really joined, since a start command succeeds either way.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_planner::member::{ClusterId, Member};
use quorate_planner::plan::LOG_SPACE;
use quorate_planner::service::RunState;
use quorate_planner::version::Version;

use super::context::{RetryError, StepContext};
use super::membership::{check_precondition, promote};
use super::{compare, data};
use crate::api::Client;
use crate::observe::crash;

/// How long a start may sit in the service manager's queue.
const QUEUEING: Duration = Duration::from_secs(3);
/// The slowest pace at which a new member is expected to receive the data.
const BYTES_A_SECOND: u64 = 2 << 20;
const LOG_LINES: usize = 12;

/// Promotes a learner too. The outcome names any check that could not be made.
pub async fn member(context: &StepContext<'_>, cluster: Option<ClusterId>, is_learner: bool) -> Result<Option<String>> {
    while_it_runs(context, async {
        let (client, limit) = (context.client().await?, start_timeout(context));
        let status = context.wait("etcd to answer", limit, || async { Ok(client.status().await?) }).await?;
        if cluster.is_some_and(|cluster| cluster != status.cluster) {
            return Err(Error::failed(format!("it came up in another cluster, {}", status.cluster)));
        }
        let mut gaps = Vec::new();
        if is_learner {
            catch_up(context, &client, limit).await?;
            gaps.extend(compare::learners_keys(context, &client, limit).await?);
            data::sync_database(context).await?;
            check_precondition(context).await?;
            promote(context, status.member).await?;
        }
        context
            .wait("a linearizable read through it", limit, || async { Ok(client.read_with_quorum().await?) })
            .await?;
        if !is_learner {
            data::sync_database(context).await?;
        }
        gaps.extend(compare::member_lists(context, &client, status.member, limit).await?);
        if !is_learner || !gaps.is_empty() {
            gaps.extend(compare::voters_keys(context, &client, limit).await?);
        }
        Ok((!gaps.is_empty()).then(|| gaps.iter().join("; ")))
    })
    .await
}

pub async fn has_the_log(context: &StepContext<'_>) -> Result<()> {
    while_it_runs(context, async {
        let (client, limit) = (context.client().await?, start_timeout(context));
        context.wait("etcd to answer", limit, || async { Ok(client.status().await?) }).await?;
        catch_up(context, &client, limit).await?;
        data::sync_database(context).await
    })
    .await
}

pub async fn gateway(context: &StepContext<'_>) -> Result<()> {
    while_it_runs(context, async {
        let client = context.client().await?;
        context
            .wait("a read through the gateway", start_timeout(context), || async {
                Ok(client.read_with_quorum().await?)
            })
            .await
    })
    .await
}

/// The leader raises the cluster's version a few seconds after the last member has been upgraded.
pub async fn cluster_version(context: &StepContext<'_>, version: Version) -> Result<()> {
    let client = context.client().await?;
    context
        .wait("the members to agree on the new version", start_timeout(context), || async {
            match client.cluster_version().await? {
                Some(series) if series == version.series() => Ok(()),
                _ => Err(RetryError::NotYet("it is still the old one".to_owned())),
            }
        })
        .await
}

pub fn start_timeout(context: &StepContext) -> Duration {
    let size = context
        .run
        .executor
        .observation
        .inspected()
        .map(|(_, facts)| facts.system.data_bytes.saturating_sub(LOG_SPACE))
        .max();
    context.run.executor.start_timeout + Duration::from_secs(size.unwrap_or(0) / BYTES_A_SECOND)
}

/// Gives up on `work` as soon as the process dies, and adds etcd's last log lines to any failure.
async fn while_it_runs<T>(context: &StepContext<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let ended = tokio::select! { ended = work => ended, error = watch_for_exit(context) => Err(error) };
    match ended {
        Ok(value) => Ok(value),
        Err(error) => Err(with_log(context, error).await),
    }
}

pub async fn with_log(context: &StepContext<'_>, error: Error) -> Error {
    let read = async { context.remote()?.log(context.service()?, crash::LOG_LINES).await };
    match tokio::time::timeout(Duration::from_secs(5), read).await {
        Ok(Ok(log)) => quoting(error, &last_words(&log)),
        _ => error,
    }
}

/// The end of the log, without the stack traces that follow a panic's message.
fn last_words(log: &str) -> String {
    let lines = log.lines().collect_vec();
    let is_record = |line: &&str| line.starts_with(|first: char| first == '{' || first.is_ascii_digit());
    let last_record = lines.iter().rposition(is_record).unwrap_or(0);
    let panic = lines.iter().rposition(|line| line.starts_with("panic: ")).filter(|&panic| panic >= last_record);
    let end = panic.map_or(lines.len(), |panic| panic + 1);
    lines[end.saturating_sub(LOG_LINES)..end].join("\n")
}

pub fn quoting(mut error: Error, log: &str) -> Error {
    for line in log.lines().filter(|line| !line.trim().is_empty()) {
        error.message.push_str("\n  | ");
        error.message.extend(line.chars().filter(|character| !character.is_control()).take(400));
    }
    error
}

/// Returns only if etcd exits or keeps restarting, or if the host can no longer be asked.
async fn watch_for_exit(context: &StepContext<'_>) -> Error {
    let (began, mut processes) = (Instant::now(), BTreeSet::new());
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let state = async { context.remote()?.state(context.service()?).await };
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

/// Waits for the learner to catch up. etcd's own test passes at 90% of the log, which on an old cluster is far behind.
async fn catch_up(context: &StepContext<'_>, learner: &Client, limit: Duration) -> Result<()> {
    let goal = context.client_of(context.via()).await?.status().await?.index;
    context
        .wait("it to catch up", limit, || async {
            let status = learner.status().await?;
            match status.applied.unwrap_or(status.index) {
                reached if reached >= goal => Ok(()),
                reached => Err(RetryError::NotYet(format!("it has {reached} of {goal} log entries"))),
            }
        })
        .await
}

/// The member list of each other voter that answers.
pub async fn peers_lists<'a>(context: &StepContext<'a>) -> Vec<(&'a str, Vec<Member>)> {
    compare::lists(context).await.into_iter().filter_map(|(host, list)| Some((host, list.ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_quoted_up_to_its_message() {
        let trace = "goroutine 1 [running]:\n".repeat(40);
        assert_eq!(last_words(&format!("{{}}\npanic: why\n{trace}")), "{}\npanic: why");
        assert!(last_words(&format!("panic: old\n{trace}{{new}}")).ends_with("{new}"));
    }
}
