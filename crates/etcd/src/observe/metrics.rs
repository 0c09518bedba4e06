//! Picks the figures about elections and the disk out of etcd's `/metrics`.

use jiff::{SignedDuration, Timestamp};
use quorate_base::error::Result;
use quorate_planner::observation::{HostFacts, Metrics};

use super::live::REQUEST_TIMEOUT;
use crate::hosts::HostConnection;

pub async fn read(remote: &HostConnection, facts: &HostFacts) -> Result<Metrics> {
    let text = remote.client(&facts.endpoints).await?.with_timeout(REQUEST_TIMEOUT).metrics().await?;
    let offset = facts.system.clock_offset.as_ref().map_or(SignedDuration::ZERO, |offset| *offset.start());
    Ok(parse(&text, Timestamp::now().as_duration().saturating_add(offset)))
}

/// `now` is the time since the epoch by the host's clock. A figure that this version lacks counts as zero.
fn parse(text: &str, now: SignedDuration) -> Metrics {
    let figure = |name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.and_then(|value| value.trim().parse::<f64>().ok())
    };
    let fsyncs = figure("etcd_disk_wal_fsync_duration_seconds_count").unwrap_or(0.0);
    let quick = figure(&format!("etcd_disk_wal_fsync_duration_seconds_bucket{{le=\"{}\"}}", Metrics::SLOW_FSYNC));
    let started = figure("process_start_time_seconds").and_then(|time| SignedDuration::try_from_secs_f64(time).ok());
    Metrics {
        uptime: now.saturating_sub(started.unwrap_or_default()),
        leader_changes: figure("etcd_server_leader_changes_seen_total").unwrap_or(0.0) as u64,
        fsyncs: fsyncs as u64,
        slow_fsyncs: (fsyncs - quick.unwrap_or(fsyncs)) as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_syncs_beyond_the_bucket() {
        let text = "# HELP etcd_server_leader_changes_seen_total 9\netcd_server_leader_changes_seen_total 12\n\
            etcd_disk_wal_fsync_duration_seconds_bucket{le=\"0.128\"} 1.5e+06\n\
            etcd_disk_wal_fsync_duration_seconds_count 1.50004e+06\nprocess_start_time_seconds 1.7e+09\n";
        let uptime = SignedDuration::from_secs(60);
        let metrics = parse(text, SignedDuration::from_secs(1_700_000_060));
        assert_eq!(metrics, Metrics { uptime, leader_changes: 12, fsyncs: 1_500_040, slow_fsyncs: 40 });
        assert_eq!(parse("", uptime), Metrics { uptime, ..Metrics::default() });
    }
}
