//! Findings about one host's configuration that will cause trouble at etcd's next start, or soon after.

use quorate_base::words::{bytes, flags_and_variables, list};

use super::{ClusterStatus, Code, DataDirState, Finding, HostStatus, RECOVER, certificates, names};
use crate::member::Url;
use crate::observation::{HostFacts, Port};
use crate::service::Service;

const LOG_SEGMENT: u64 = 64_000_000;
/// etcd preallocates two WAL files as it starts.
pub const LOG_SPACE: u64 = 2 * LOG_SEGMENT;
/// With less free space than this, a member that has its data may fail at its first writes.
pub const SPACE_TO_START: u64 = 16 << 20;
pub const DEFAULT_QUOTA: u64 = 2 << 30;

pub fn findings(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Vec<Finding> {
    let (host, service) = (host_status.name(), &facts.service);
    let mut found = Vec::new();
    if let Some(script) = service.picks_cluster_state().filter(|_| !service.guarded) {
        let evidence = format!("{script} bootstraps a new cluster whenever the data directory is empty");
        found.push(Code::GuessingStartScript.on(host, evidence, "quorate fix-start-script"));
    }
    if let conflicts @ [_, ..] = service.conflicts().as_slice() {
        let evidence =
            format!("it has {}, with which etcd 3.4 and later will not start", flags_and_variables(conflicts));
        let finding = Code::FlagEnvConflict.on(host, evidence, "keep one of each pair");
        found.push(if has_fatal_conflict(service) { finding } else { finding.warning() });
    }
    if host_status.data_dir != DataDirState::Current {
        return found;
    }
    if is_forced(service) {
        found.push(Code::ForceNewCluster.on(
            host,
            "force-new-cluster is set, so its next start evicts every other member",
            RECOVER,
        ));
    }
    if let Some(path) = facts.system.misowned.as_ref().filter(|_| service.user != "root") {
        found.push(Code::WrongOwnership.on(host, format!("{path} does not belong to {}", service.user), RECOVER));
    }
    if service.needs_enabling() {
        found.push(Code::NotEnabled.on(host, "etcd will not start at boot", RECOVER));
    }
    found.extend(disk_space(host_status, facts));
    found.extend(host_status.url_with_old_scheme().map(|url| {
        let evidence = format!("its peers dial {url}, but its settings no longer listen for {}", url.scheme);
        Code::SchemeChanged.on(host, evidence, scheme_fix(url))
    }));
    found.extend(pending_restart(host_status, facts));
    found.extend(peers(status, host_status, facts));
    found.extend(certificates::findings(status, host_status, facts));
    found.extend(quota(host_status, facts));
    found
}

/// Tells the operator how to restore the URL's scheme. quorate does not do that itself, since it could turn TLS off.
pub fn scheme_fix(listed: &Url) -> String {
    format!(
        "put {}:// back in the peer URLs of its settings, and start it. `quorate certs enable` moves a cluster to TLS, \
         and finishes such a move that was cut short",
        listed.scheme
    )
}

fn disk_space(host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    let free = facts.system.free_for_data;
    let evidence = || {
        let (free, path, needed) = (bytes(free), facts.service.data_dir(), bytes(LOG_SEGMENT));
        format!("the disk under {path} is nearly full: {free} is free, and etcd's next log file takes {needed}")
    };
    let finding =
        (free < LOG_SEGMENT).then(|| Code::DiskFull.on(host_status.name(), evidence(), "free some space there"))?;
    Some(if host_status.serves && free >= SPACE_TO_START { finding.warning() } else { finding })
}

fn pending_restart(host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    let service = &facts.service;
    let running = facts
        .answer
        .as_ref()
        .map(|answer| answer.status.version)
        .filter(|running| *running != service.version && service.check_managed().is_ok());
    let binary =
        running.map(|running| format!("it runs etcd {running}, but {} is now {}", service.binary, service.version));
    let changed = service.changed_settings();
    let settings =
        (!changed.is_empty()).then(|| format!("since it started, its files have changed {}", list(&changed)));
    // What the process read from a configuration file cannot be seen, so only the file's time is known.
    let file = service.config_file().filter(|_| facts.system.has_newer_config_file && service.check_managed().is_ok());
    let settings = settings.or(file.map(|file| format!("{file} was written after it started")));
    let fix = match running {
        Some(running) if running.series() != service.version.series() => {
            "quorate upgrade FILE, or put the old binary back"
        }
        _ => "quorate restart, or undo the change",
    };
    let evidence = binary.into_iter().chain(settings).reduce(|one, other| format!("{one}; {other}"))?;
    Some(Code::RestartPending.on(host_status.name(), evidence, fix))
}

pub fn has_fatal_conflict(service: &Service) -> bool {
    service.version.series() >= (3, 4) && !service.conflicts().is_empty()
}

pub fn is_forced(service: &Service) -> bool {
    service.get("force-new-cluster").is_some_and(|value| !matches!(value.to_lowercase().as_str(), "false" | "f" | "0"))
}

pub fn quota_of(service: &Service) -> u64 {
    service
        .running("quota-backend-bytes")
        .and_then(|text| text.parse().ok())
        .filter(|&quota| quota > 0)
        .unwrap_or(DEFAULT_QUOTA)
}

fn peers(status: &ClusterStatus, host_status: &HostStatus, facts: &HostFacts) -> Vec<Finding> {
    let mut found = Vec::new();
    for member in &status.members {
        let owner = status.host_of(member.id);
        for url in &member.peer_urls {
            let is_blocked = facts.network.ports.get(&(url.host.clone(), url.port)) == Some(&Port::Blocked);
            let finding = match names::check(facts, url, owner.map(|owner| owner.host), status.observation) {
                Some(names::BadName { name, stale: Some(old), .. }) => Code::AddressChanged.on(
                    host_status.name(),
                    format!("it resolves {name} to {old}, which that host no longer has"),
                    RECOVER,
                ),
                Some(bad) => {
                    Code::UnresolvablePeer.on(host_status.name(), format!("it cannot resolve {}", bad.name), RECOVER)
                }
                None if is_blocked && owner.is_some_and(|owner| owner.host.facts().is_some() && !owner.has_moved()) => {
                    Code::PeerPortBlocked.on(
                        host_status.name(),
                        format!("it cannot reach {url}"),
                        format!("open port {} between the members", url.port),
                    )
                }
                None => continue,
            };
            found.push(finding);
        }
    }
    found
}

fn quota(host_status: &HostStatus, facts: &HostFacts) -> Option<Finding> {
    let (size, quota) = (facts.answer.as_ref()?.status.size, quota_of(&facts.service));
    let evidence = || {
        format!(
            "its store takes {} of a quota of {}, at which the cluster stops taking writes",
            bytes(size),
            bytes(quota)
        )
    };
    (size > quota / 5 * 4).then(|| Code::NearQuota.on(host_status.name(), evidence(), "quorate defrag --compact"))
}
