//! Reads from etcd's own log whether a member that would not start has damaged data.

use std::collections::BTreeSet;

use quorate_base::error::Result;
use quorate_planner::disk::Disk;
use quorate_planner::observation::{Host, HostFacts};
use quorate_planner::service::RunState;

use crate::hosts::HostConnection;

/// A Go panic prints every goroutine after its message.
pub const LOG_LINES: usize = 600;
/// What etcd prints as it starts, with the old logger and the new.
const STARTS: [&str; 2] = ["etcd Version: ", "\"starting an etcd server\""];
/// The leader counts on entries that the member acknowledged and no longer has.
const LOST_LOG: &str = "Was the raft log corrupted, truncated, or lost?";
/// The messages with which etcd, raft and bbolt report data that no restart can use.
const DAMAGE: [&str; 9] = [
    LOST_LOG,
    "walpb: crc mismatch",
    "invalid database",
    "invalid page type",
    "failed to get all reachable pages",
    "assertion failed: Page expected to be",
    "failed to recover v3 backend from snapshot",
    "recovering backend from snapshot error",
    "found data inconsistency with peers",
];

/// The members beside a quorum that do not answer, although their supervisor keeps starting them.
pub fn crash_looping(hosts: &[Host]) -> BTreeSet<String> {
    let has_quorum = hosts.iter().filter_map(Host::facts).any(HostFacts::has_quorum);
    let loops = |facts: &HostFacts| has_quorum && facts.answer.is_none() && facts.service.state != RunState::Stopped;
    hosts.iter().filter(|host| host.facts().is_some_and(loops)).map(|host| host.name.clone()).collect()
}

/// Only for a member that this run has just started, since older lines may be about data that was since repaired.
pub async fn read(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    look_for(remote, facts, &DAMAGE).await
}

/// For a member that crash-loops. One that bootstrapped again after losing its data has the true beginning of the raft
/// log, so its disk alone shows only that it is behind.
pub async fn read_lost_log(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    look_for(remote, facts, &[LOST_LOG]).await
}

async fn look_for(remote: &HostConnection, facts: &mut HostFacts, messages: &[&'static str]) -> Result<()> {
    if facts.is_in_quorum().is_no()
        && let Disk::Data(data) = &facts.disk
        && data.log.as_ref().is_none_or(|log| log.last.index > 0)
        && let Some(words) = damage(&remote.log(&facts.service, LOG_LINES).await?)
        && messages.contains(&words)
    {
        let problem = format!("etcd does not start on its data, and says \"{words}\"");
        facts.disk = Disk::Damaged { identity: Some(data.identity), problem };
    }
    Ok(())
}

/// Looks at the last two starts, since the service manager may only just have begun another.
fn damage(log: &str) -> Option<&'static str> {
    let mut starts = 0;
    let mut recent = log.lines().rev().take_while(|line| {
        starts += usize::from(STARTS.iter().any(|start| line.contains(start)));
        starts < 2
    });
    recent.find_map(|line| DAMAGE.into_iter().find(|words| line.contains(words)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recent_words_about_the_data_count() {
        let start = "etcdmain: etcd Version: 3.3.15\n";
        let panic =
            "panic: tocommit(90) is out of range [lastIndex(12)]. Was the raft log corrupted, truncated, or lost?\n";
        let full = "etcdserver: raft save state and entries error: no space left on device\n";
        assert_eq!(damage(&[start, panic, start].concat()), Some(DAMAGE[0]));
        assert_eq!(damage(&[start, panic, start, full, start, full].concat()), None);
        assert_eq!(damage(""), None);
    }
}
