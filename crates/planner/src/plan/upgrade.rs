//! Plans `upgrade` and `downgrade`: another binary or image on one member at a time, along the paths that etcd supports.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, roll, running};
use super::{Action, Occasion, Plan, Refusal, checks, prepare};
use crate::diagnose::HostStatus;
use crate::disk::Legacy;
use crate::observation::GatherOptions;
use crate::service::Service;
use crate::version::Version;

/// The lowest patch of a series from which etcd supports going to the next.
const GATES: [Version; 3] = [Version::new(3, 0, 16), Version::new(3, 5, 32), Version::new(3, 6, 11)];
/// The series that do not start on some data directories that the series before them wrote.
const STRICTER_ABOUT_DATA: [(u32, u32); 3] = [(3, 2), (3, 6), (3, 7)];

const CORRUPTING: &str = "3.5.0 to 3.5.2 can corrupt data; take 3.5.6 or later";
/// The first 3.4 that can run on data from 3.5.
const OLDEST_DOWNGRADE: Version = Version::new(3, 4, 32);

/// How a cluster goes to another release.
#[derive(Clone, Copy, Debug, Default)]
pub struct VersionChange {
    pub is_downgrade: bool,
    /// Stop once one member runs it.
    pub canary: bool,
}

/// An etcd release to install.
#[derive(Clone, Debug)]
pub struct Release {
    pub version: Version,
    /// Local files by program name: `etcd`, and any tools that came with it.
    pub programs: BTreeMap<String, Program>,
    /// For members in containers, in place of the programs.
    pub image: Option<String>,
}

/// One executable of a release, on this machine.
#[derive(Clone, Debug)]
pub struct Program {
    pub file: PathBuf,
    pub sha256: String,
}

impl Release {
    /// Where each program goes on a host: etcd where the service has it, and its tools beside it.
    pub(super) fn programs_for(&self, service: &Service) -> BTreeMap<String, Program> {
        self.programs.iter().map(|(name, program)| (service.beside_binary(name), program.clone())).collect()
    }

    pub(super) fn checksums(&self) -> impl Iterator<Item = String> {
        self.programs.iter().map(|(name, program)| format!("{name} {}", program.sha256))
    }

    /// What must be read on the hosts to tell whether they can go to this release.
    pub fn gather_options(&self) -> GatherOptions {
        let series = self.version.series();
        GatherOptions {
            wants_keys: series == (3, 6),
            wants_logs: STRICTER_ABOUT_DATA.contains(&series),
            ..GatherOptions::default()
        }
    }
}

pub fn upgrade(mut builder: PlanBuilder, release: &Release, how: VersionChange) -> Result<Plan, Refusal> {
    let (to, verb) = (release.version, if how.is_downgrade { "Downgrade" } else { "Upgrade" });
    let members = roll::order(&builder)?;
    let is_due = |target: &EtcdHost| {
        let service = &target.facts.service;
        let has_other_image = release.image.is_some() && service.image() != release.image.as_deref();
        running(*target) != to || service.version != to || has_other_image || target.facts.paused().is_some()
    };
    let gateways = builder.targets().filter(|target| target.facts.service.is_gateway());
    let mut due = members.iter().copied().chain(gateways).filter(is_due).collect_vec();
    let is_partial = how.canary && due.len() > 1;
    if how.canary {
        let has_one = members.iter().any(|target| !is_due(target));
        due = due.into_iter().take(1).filter(|target| !has_one || target.facts.paused().is_some()).collect();
    }
    if is_partial {
        builder.plan.advice.push("when that member has proved itself, run this again without --canary".to_owned());
    }
    let title = format!("{} to etcd {to}", verb.to_lowercase());
    let Some(&first) = members.first().filter(|_| !due.is_empty()) else { return Ok(builder.finish(title)) };
    for &target in &members {
        match how.is_downgrade {
            true => downgrade_gate(running(target), to)?,
            false => gate(&builder, running(target), to).and_then(|()| data_gate(target, to))?,
        }
    }
    builder.plan.inputs.extend(release.checksums());
    due.iter().try_for_each(|&target| checks::manageable(target).and(check_kind(target, release)))?;
    advise(&mut builder, &members, release);
    // An interrupted run may have switched a member already. Its old version is then taken from the others.
    let old = members.iter().map(|&target| running(target)).filter(|version| *version != to).min().unwrap_or(to);
    let is_untouched = members.iter().all(|&target| running(target) != to);

    prepare::backup_for(
        &mut builder,
        if is_untouched { Occasion::LeavingVersion(old) } else { Occasion::Change },
        &[],
    )?;
    builder.stage_at_once(if release.image.is_some() { "Pull the image" } else { "Upload" });
    for &target in &due {
        let programs = release.programs_for(&target.facts.service);
        match release.image.clone() {
            Some(image) => builder.step(target.name(), Action::Pull { image, version: to }),
            None if target.facts.service.version == to => {}
            None => builder.step(target.name(), Action::Upload { programs, version: to }),
        }
    }
    let newer = members.iter().find(|target| running(**target).series() > to.series() && builder.is_serving(**target));
    if let Some(newer) = newer.filter(|_| to.series() >= (3, 5)) {
        builder.stage("Lower the cluster's version");
        builder.step(newer.name(), Action::EnableDowngrade(to));
    }
    let pass = Pass { title: verb, check: checks::manageable };
    roll(
        &mut builder,
        pass,
        &due,
        |_| true,
        |builder, target| {
            let from = if running(target) == to { old } else { running(target) };
            let has_had_turn =
                |other: &EtcdHost| other.name() == target.name() || builder.has_step(other.name(), is_stop);
            // Once every member is new the cluster's version rises, and the old binary refuses to start.
            let can_go_back = from.series() >= to.series()
                || members.iter().any(|other| running(*other).series() != to.series() && !has_had_turn(other))
                || members.len() == 1
                || !target.is_among(&members);
            switch(builder, target, release, from, can_go_back)
        },
    )?;
    if !is_partial {
        builder.stage("");
        builder.step(first.name(), Action::AwaitVersion(to));
    }
    Ok(if how.is_downgrade { builder.finish_rolling(title) } else { builder.finish(title) })
}

fn is_stop(action: &Action) -> bool {
    matches!(action, Action::Stop { .. })
}

/// Refuses a binary for a member that runs from an image, and the other way round.
fn check_kind(target: EtcdHost, release: &Release) -> Result<(), Refusal> {
    let (cause, advice) = match (target.facts.service.image(), &release.image) {
        (Some(own), None) => (
            format!("it runs etcd from the image {own}"),
            "name the new image, as in `quorate upgrade REGISTRY/etcd:TAG`",
        ),
        (None, Some(_)) => {
            ("it runs etcd from a binary".to_owned(), "give `quorate upgrade` a binary or a release archive")
        }
        _ => return Ok(()),
    };
    Err(Refusal::cannot_change(target.name(), cause, advice))
}

/// Adds advice about the hosts and tools that stay on the old version.
fn advise(builder: &mut PlanBuilder, members: &[EtcdHost], release: &Release) {
    let to = release.version;
    let is_left = |host_status: &&HostStatus| match EtcdHost::of(host_status) {
        Some(target) => {
            let service = &target.facts.service;
            !target.is_among(members) && !service.is_gateway() && service.is_installed() && service.version != to
        }
        None => host_status.host.access_error().is_some(),
    };
    let left = builder.status.hosts.iter().filter(is_left).map(HostStatus::name).collect_vec();
    if !left.is_empty() {
        builder.plan.advice.push(format!("install etcd {to} on {}, which this leaves out", list(left)));
    }
    if members.iter().any(|member| member.facts.service.static_pod().is_some()) {
        let advice =
            "set etcd.local.imageTag in kubeadm's ClusterConfiguration, or `kubeadm upgrade` will choose the image";
        builder.plan.advice.push(advice.to_owned());
    }
    if release.image.is_none() && !release.programs.contains_key("etcdctl") {
        builder.plan.advice.push(format!("install the tools of etcd {to} too, since a restore uses the hosts' own"));
    }
}

/// What makes a stopped host start on the new version.
fn switch(
    builder: &mut PlanBuilder,
    target: EtcdHost,
    release: &Release,
    from: Version,
    can_go_back: bool,
) -> Result<MemberChange, Refusal> {
    let (installed, to) = (target.facts.service.version, release.version);
    let mut change = MemberChange::default();
    let edits = builder.change(target, |service| {
        // The settings were written for the version that ran, whichever is installed by now.
        service.version = from;
        if to.series() < from.series() { service.prepare_downgrade(to) } else { service.prepare_upgrade(to) }
    })?;
    change.edit("fit the settings to the new version", edits);
    let can_be_undone = match &release.image {
        Some(image) => {
            let edits = builder.change(target, |service| service.set_image(image))?;
            // If an interrupted run changed the image, the old one's name is no longer known.
            let knows_old_image = !edits.is_empty();
            change.edit("run the new image", edits);
            knows_old_image
        }
        None => {
            let programs = release.programs_for(&target.facts.service).into_keys().collect_vec();
            if installed != to {
                change.while_stopped.push(Action::Switch { programs: programs.clone(), version: to, from: installed });
            }
            change.undo_while_stopped.push(Action::Switch { programs, version: from, from: to });
            from != to
        }
    };
    if !can_go_back || !can_be_undone {
        change.undo_while_stopped.clear();
    }
    Ok(change)
}

fn downgrade_gate(from: Version, to: Version) -> Result<(), Refusal> {
    let cause = match to.series() {
        _ if from < to => "that is no downgrade; use `quorate upgrade`".to_owned(),
        (3, 5) if to.patch < 3 => CORRUPTING.to_owned(),
        series if series == from.series() => return Ok(()),
        _ if to < OLDEST_DOWNGRADE => {
            format!("etcd cannot go below {OLDEST_DOWNGRADE}; install the old version, and restore a snapshot from it")
        }
        (major, minor) if (major, minor.saturating_add(1)) == from.series() => return Ok(()),
        _ => "etcd goes down one minor version at a time".to_owned(),
    };
    Err(Refusal::UpgradeGate { from, to, cause })
}

fn gate(builder: &PlanBuilder, from: Version, to: Version) -> Result<(), Refusal> {
    let inspected = || builder.targets().map(|target| target.facts);
    let has_auth = inspected().any(|facts| facts.answer.as_ref().is_some_and(|answer| !answer.auth_enabled.is_no()));
    let has_v2_keys = inspected().flat_map(|facts| facts.v2_keys()).next().is_some();
    obstacle(from, to, has_auth, has_v2_keys).map_or(Ok(()), |cause| Err(Refusal::UpgradeGate { from, to, cause }))
}

fn data_gate(target: EtcdHost, to: Version) -> Result<(), Refusal> {
    let (from, legacy) = (running(target), target.facts.log().map(|log| log.legacy));
    data_obstacle(target.name(), from, to, legacy).map_or(Ok(()), |cause| Err(Refusal::UpgradeGate { from, to, cause }))
}

/// `legacy` is `None` if the member's log could not be read.
fn data_obstacle(host: &str, from: Version, to: Version, legacy: Option<Legacy>) -> Option<String> {
    const NEW_SNAPSHOT: &str = "set snapshot-count to 1 on every member, run `quorate restart`, then set it back";
    if from.series() == to.series() || !STRICTER_ABOUT_DATA.contains(&to.series()) {
        return None;
    }
    let Some(legacy) = legacy else {
        return Some(format!(
            "the log on {host} could not be read, so it is not known whether the new version starts on it"
        ));
    };
    Some(match to.series() {
        (3, 2) if legacy.backend_is_behind => {
            format!("the database on {host} is behind its raft snapshot, as after etcd 2; write any one v3 key first")
        }
        (3, 6) if legacy.v2_data => format!(
            "the raft snapshot on {host} holds v2 keys, directories, users or roles; delete any that are left, turn enable-v2 off, {NEW_SNAPSHOT}"
        ),
        (3, 6) if legacy.v2_requests => {
            format!("the log on {host} holds v2 requests, which 3.6 cannot replay; turn enable-v2 off, {NEW_SNAPSHOT}")
        }
        (3, 7) if legacy.v2_entries => {
            format!("the log on {host} holds v2 entries from 3.5, which 3.7 cannot replay; {NEW_SNAPSHOT}")
        }
        _ => return None,
    })
}

fn obstacle(from: Version, to: Version, has_auth: bool, has_v2_keys: bool) -> Option<String> {
    let next = if from.series() == (2, 3) { (3, 0) } else { (from.major, from.minor.saturating_add(1)) };
    let floor = GATES.into_iter().find(|floor| floor.series() == from.series() && from < *floor);
    Some(match to.series() {
        _ if from == to => return None,
        series if series < from.series() => "that is an older version; use `quorate downgrade`".to_owned(),
        (3, 5) if to.patch < 3 => CORRUPTING.to_owned(),
        series if series == from.series() => return None,
        series if series != next => format!("etcd goes one minor version at a time; take {}.{} first", next.0, next.1),
        (3, 5) if has_auth => {
            "3.4 and 3.5 cannot work together while authentication is on; turn it off for the upgrade".to_owned()
        }
        (3, 6) if has_v2_keys => "3.6 has no v2 store, and will not start while the cluster holds v2 keys".to_owned(),
        _ => format!("every member must run {} or later first", floor?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(from: &str, to: &str) -> Option<String> {
        obstacle(from.parse().unwrap(), to.parse().unwrap(), false, false)
    }

    #[test]
    fn goes_one_minor_version_at_a_time_through_the_gates() {
        for (from, to) in [("3.1.16", "3.2.21"), ("3.5.16", "3.5.30"), ("3.5.32", "3.6.0"), ("2.3.8", "3.0.17")] {
            assert_eq!(refusal(from, to), None, "{from} to {to}");
        }
        assert!(refusal("3.3.15", "3.5.16").unwrap().contains("take 3.4 first"));
        assert!(refusal("3.5.30", "3.6.1").unwrap().contains("3.5.32"));
        assert!(refusal("3.0.15", "3.1.16").unwrap().contains("3.0.16"));
        assert!(refusal("3.4.23", "3.5.1").unwrap().contains("corrupt"));
        assert!(refusal("3.5.16", "3.4.23").unwrap().contains("downgrade"));
    }

    #[test]
    fn goes_down_only_where_etcd_can() {
        let allows = |from: &str, to: &str| downgrade_gate(from.parse().unwrap(), to.parse().unwrap()).is_ok();
        assert!(allows("3.6.4", "3.5.30") && allows("3.5.16", "3.4.32") && allows("3.4.23", "3.4.20"));
        assert!(!allows("3.5.16", "3.4.23") && !allows("3.7.0", "3.5.30") && !allows("3.4.23", "3.3.15"));
        assert!(!allows("3.5.16", "3.5.30") && !allows("3.6.0", "3.5.1"));
    }

    #[test]
    fn each_version_is_refused_the_data_that_it_cannot_start_on() {
        let refused = |legacy| {
            let is_refused = |minor: &u32| {
                data_obstacle("a", Version::new(3, minor - 1, 40), Version::new(3, *minor, 9), legacy).is_some()
            };
            (1..=7).filter(is_refused).collect_vec()
        };
        let none = Legacy::default();
        assert_eq!(refused(Some(none)), [0; 0]);
        assert_eq!(refused(Some(Legacy { backend_is_behind: true, ..none })), [2]);
        assert_eq!(refused(Some(Legacy { v2_data: true, ..none })), [6]);
        assert_eq!(refused(Some(Legacy { v2_requests: true, v2_entries: true, ..none })), [6, 7]);
        assert_eq!(refused(Some(Legacy { v2_entries: true, ..none })), [7]);
        assert_eq!(refused(None), [2, 6, 7]);
        assert_eq!(data_obstacle("a", Version::new(3, 6, 1), Version::new(3, 6, 9), None), None);
    }

    #[test]
    fn refuses_what_the_new_version_cannot_carry_over() {
        assert!(obstacle(Version::new(3, 4, 23), Version::new(3, 5, 16), true, false).is_some());
        assert!(obstacle(Version::new(3, 5, 32), Version::new(3, 6, 4), false, true).is_some());
    }
}
