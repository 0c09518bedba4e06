//! Reads from etcd's own log whether a member that would not start has damaged data.

use quorate_base::error::Result;
use quorate_planner::disk::Disk;
use quorate_planner::observation::HostFacts;

use crate::hosts::HostConnection;

/// A Go panic prints every goroutine after its message.
const LOG_LINES: usize = 600;
/// What etcd prints as it starts, with the old logger and the new.
const STARTS: [&str; 2] = ["etcd Version: ", "\"starting an etcd server\""];
/// The messages with which etcd, raft and bbolt report data that no restart can use.
const DAMAGE: [&str; 9] = [
    "Was the raft log corrupted, truncated, or lost?",
    "walpb: crc mismatch",
    "invalid database",
    "invalid page type",
    "failed to get all reachable pages",
    "assertion failed: Page expected to be",
    "failed to recover v3 backend from snapshot",
    "recovering backend from snapshot error",
    "found data inconsistency with peers",
];

/// Only for a member that this run has just started, since older lines may be about data that was since repaired.
pub async fn read(remote: &HostConnection, facts: &mut HostFacts) -> Result<()> {
    if facts.is_in_quorum().is_no()
        && let Disk::Data(data) = &facts.disk
        && let Some(words) = damage(&remote.run(&facts.service.log_script(LOG_LINES)).await?)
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
