//! Warnings about a cluster that works today: its disks, clocks, elections, settings and backups.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::SignedDuration;
use quorate_base::words::{bytes, count, duration, list};

use super::configuration::LOG_SPACE;
use super::{ClusterStatus, Code, Finding};
use crate::observation::{Asked, HostFacts, Metrics};

/// etcd itself logs a warning from this difference.
const MOST_SKEW: SignedDuration = SignedDuration::from_secs(1);
/// Fewer syncs than this say little about the disk.
const ENOUGH_FSYNCS: u64 = 500;
/// A rolling change of a large cluster may move the leadership this often.
const USUAL_LEADER_CHANGES: u64 = 10;
const MOST_CHANGES_AN_HOUR: f64 = 3.0;
/// Less than this is not worth a pause of the member.
const NOTABLE_WASTE: u64 = 100 << 20;
/// Time for a snapshot that is due to be written.
const BACKUP_GRACE: SignedDuration = SignedDuration::from_mins(10);

pub fn findings(status: &ClusterStatus) -> Vec<Finding> {
    let mut found = Vec::new();
    for (host_status, facts) in status.replicas() {
        let host = host_status.name();
        found.extend(low_disk_space(host, facts));
        found.extend(fragmented(host, facts));
        found.extend(stale_backup(status, host, facts));
        match &facts.upkeep.metrics {
            Some(Asked::Answered(metrics)) => {
                found.extend(slow_fsync(host, metrics).into_iter().chain(frequent_elections(host, metrics)))
            }
            Some(Asked::Unanswered(cause)) => {
                let evidence = format!("its disk's speed and its elections were not checked: {cause}");
                found.push(Code::NotChecked.on(host, evidence, "let the host reach etcd's /metrics").warning());
            }
            None => {}
        }
    }
    found.extend(clock_skew(status));
    if let names @ [_, ..] = differing_settings(status).as_slice() {
        let evidence = format!("the members run with different values of {}", list(names));
        found.push(Code::SettingsDiffer.found(evidence, "see quorate config diff, then quorate config set NAME=VALUE"));
    }
    found
}

/// The settings that all members should have alike, and do not.
pub fn differing_settings<'a>(status: &ClusterStatus<'a>) -> Vec<&'a str> {
    let settings = status.replicas().map(|(_, facts)| facts.service.shared_settings()).collect_vec();
    let names: BTreeSet<&str> = settings.iter().flat_map(|shared| shared.keys().copied()).collect();
    names.into_iter().filter(|name| !settings.iter().map(|shared| shared.get(name)).all_equal()).collect()
}

/// With less room than this, defragmenting fails, and so does receiving a snapshot from the leader.
fn low_disk_space(host: &str, facts: &HostFacts) -> Option<Finding> {
    let (free, needed) = (facts.system.free_for_data, facts.answer.as_ref()?.status.size + LOG_SPACE);
    // `disk-full` covers anything below half of that room for the log.
    (LOG_SPACE / 2..needed).contains(&free).then(|| {
        let evidence = format!(
            "{} is free under {}, and a copy of its store and two log files take {}",
            bytes(free),
            facts.service.data_dir(),
            bytes(needed)
        );
        Code::LowDiskSpace.on(host, evidence, "free some space there; quorate clean --list shows what quorate keeps")
    })
}

fn fragmented(host: &str, facts: &HostFacts) -> Option<Finding> {
    let status = &facts.answer.as_ref()?.status;
    let unused = status.size.saturating_sub(status.size_in_use?);
    (unused > NOTABLE_WASTE && unused > status.size / 2).then(|| {
        let evidence = format!("{} of its store's {} is unused", bytes(unused), bytes(status.size));
        Code::Fragmented.on(host, evidence, "quorate defrag --threshold 50")
    })
}

fn stale_backup(status: &ClusterStatus, host: &str, facts: &HostFacts) -> Option<Finding> {
    let (schedule, installed) = facts.system.schedule?;
    let newest = facts.system.backups.iter().filter(|file| file.is_scheduled_snapshot()).map(|file| file.time).max();
    let offset = facts.system.clock_offset.as_ref().map_or(SignedDuration::ZERO, |offset| *offset.start());
    let age = status.observation.taken.duration_since(newest.unwrap_or(installed)).saturating_add(offset);
    (age > schedule.every.saturating_mul(2).saturating_add(BACKUP_GRACE)).then(|| {
        let evidence = format!(
            "it should save a snapshot every {:#}, and has saved none for {}",
            schedule.every,
            duration(age.as_secs())
        );
        Code::StaleBackup.on(host, evidence, "read `journalctl -u 'quorate-snapshot*'` there")
    })
}

fn slow_fsync(host: &str, Metrics { fsyncs, slow_fsyncs, .. }: &Metrics) -> Option<Finding> {
    (*fsyncs >= ENOUGH_FSYNCS && *slow_fsyncs > fsyncs / 100).then(|| {
        let evidence = format!(
            "{slow_fsyncs} of {fsyncs} syncs of its log took over {} ms, which is longer than a heartbeat",
            Metrics::SLOW_FSYNC * 1000.0
        );
        Code::SlowFsync.on(host, evidence, "give etcd a faster disk, or one of its own")
    })
}

fn frequent_elections(host: &str, Metrics { leader_changes, uptime, .. }: &Metrics) -> Option<Finding> {
    let hours = uptime.as_secs_f64() / 3600.0;
    (*leader_changes > USUAL_LEADER_CHANGES && *leader_changes as f64 > MOST_CHANGES_AN_HOUR * hours).then(|| {
        let changes = count(usize::try_from(*leader_changes).unwrap_or(usize::MAX), "leader change");
        let evidence = format!("it has seen {changes} in {}", duration(uptime.as_secs()));
        Code::FrequentElections.on(host, evidence, "check the members' disks and network, or raise election-timeout")
    })
}

/// Reports only a difference that the delay of the answers cannot explain.
fn clock_skew(status: &ClusterStatus) -> Option<Finding> {
    let offsets = || status.replicas().filter_map(|(host, facts)| Some((host, facts.system.clock_offset.as_ref()?)));
    let (ahead, at_least) = offsets().map(|(host, offset)| (host, *offset.start())).max_by_key(|(_, least)| *least)?;
    let (behind, at_most) = offsets().map(|(host, offset)| (host, *offset.end())).min_by_key(|(_, most)| *most)?;
    let skew = at_least.saturating_sub(at_most);
    (skew > MOST_SKEW).then(|| {
        let (ahead, behind, skew) = (ahead.name(), behind.name(), duration(skew.as_secs()));
        let evidence = format!("the clock of {ahead} is at least {skew} ahead of that of {behind}");
        Code::ClockSkew.found(evidence, "synchronise the hosts' clocks, as with chrony or systemd-timesyncd")
    })
}
