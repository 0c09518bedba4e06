//! Plans `snapshot restore`: a new cluster on the members' hosts, staged beside their data and then swapped in.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::{Either, Itertools};
use jiff::Timestamp;
use quorate_base::words::{bytes, count, duration, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::remove::Removal;
use super::{Action, Occasion, Plan, PlannedMember, Refusal, bootstrap, checks, gateway, prepare, restore_checks};
use crate::diagnose::restore::unfinished;
use crate::disk::{Disk, SnapshotFile};
use crate::member::Url;
use crate::note::Note;
use crate::observation::RestoreTool;
use crate::service::RunState;
use crate::v2_export::V2Export;

/// The bump that etcd's documentation recommends. It covers more than a week of writes at 1,500 a second.
const REVISION_BUMP: i64 = 1_000_000_000;

/// A snapshot file that has been verified.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// What the operator knows it as: a path, or `HOST:PATH`.
    pub name: String,
    /// The host that it was fetched from.
    pub host: Option<String>,
    /// Where it is on this machine.
    pub file: PathBuf,
    pub contents: SnapshotFile,
    pub v2: Option<SavedV2>,
    /// When it was saved, if it was chosen for that.
    pub time: Option<Timestamp>,
}

/// The export of v2 keys beside a snapshot. It is read once, so what is restored is what was checked.
#[derive(Clone, Debug)]
pub struct SavedV2 {
    pub name: String,
    pub sha256: String,
    pub export: Arc<V2Export>,
}

/// The losses and skipped checks that the operator has accepted with flags.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waivers {
    pub checksum: bool,
    pub v2_keys: bool,
    pub auth: bool,
}

/// The step that restores a snapshot into one host's staging directory.
#[derive(Clone, Debug)]
pub struct Restore {
    pub source: String,
    pub file: PathBuf,
    pub sha256: String,
    pub has_checksum: bool,
    /// v2 data to write into the staged copy, and the time from which its TTLs count on every member.
    pub v2: Option<(SavedV2, Timestamp)>,
    pub tool: RestoreTool,
    pub name: String,
    pub urls: Vec<Url>,
    pub initial_cluster: String,
    pub token: String,
    pub revision_bump: Option<i64>,
}

pub fn restore(
    mut builder: PlanBuilder,
    snapshot: &Snapshot,
    lost: &[String],
    waivers: Waivers,
) -> Result<Plan, Refusal> {
    let hosts = hosts(&builder, lost)?;
    let SnapshotFile { size, revision, keys, sha256, .. } = &snapshot.contents;
    let keys = count(usize::try_from(*keys).unwrap_or(usize::MAX), "key");
    builder.plan.reasons.push(format!("The snapshot has {keys} at revision {revision}, in {}.", bytes(*size)));
    if let Some(time) = snapshot.time {
        let age = duration(builder.status.observation.taken.duration_since(time).as_secs());
        builder.plan.reasons.push(format!("It is the newest sound one, and is {age} old: it was saved at {time:.0}."));
    }
    builder.plan.inputs.push(format!("snapshot {sha256}"));
    builder.plan.inputs.extend(snapshot.v2.iter().map(|v2| format!("v2 export {}", v2.sha256)));
    builder.plan.warn_of_loss("every write since the snapshot leaves service".to_owned());
    let v2 = restore_checks::check(&mut builder, &hosts, snapshot, waivers)?;
    // v2 users cannot be replayed through the API, so they are written into the staged copy. The keys are then written
    // with them, so that no password is needed.
    let seeded = v2.filter(|v2| !v2.export.auth.is_unused() && v2.export.auth.is_complete());

    back_up(&mut builder, snapshot)?;
    let (token, present) = (bootstrap::fresh_token(&hosts), builder.plan.cluster);
    let planned_members = stage(&mut builder, &hosts, snapshot, seeded, &token)?;
    let restored = std::mem::replace(&mut builder.plan.cluster, present);
    builder.plan.reasons.extend(restored.map(|id| format!("The restored cluster will have the ID {id}.")));
    stop_all(&mut builder, &hosts)?;
    // The verify steps take the cluster ID from the plan, which otherwise shows the ID from before the restore.
    builder.plan.cluster = restored;
    swap_in(&mut builder, &hosts, planned_members, &token)?;
    builder.plan.cluster = present;
    if let Some((first, v2)) = hosts.first().zip(v2).filter(|(_, v2)| !v2.export.is_empty()) {
        if seeded.is_none() {
            builder.stage("Bring back the v2 keys");
            builder.step(first.name(), Action::ReplayV2(v2.clone()));
        }
        builder.plan.advice.push("restart clients that watch v2 keys, whose indexes have started again".to_owned());
    }
    // These start after the replay, because Calico would act on an empty v2 store.
    builder.stage_at_once("Start the units that stopped with etcd");
    for &target in &hosts {
        builder.guard(target)?;
        builder.finish_host(target);
    }
    builder.stage_at_once("");
    builder.targets().for_each(|target| builder.drop_notes(target, |note| matches!(note, Note::Restoring { .. })));
    Ok(builder.finish(format!("restore {} on {}", snapshot.name, list(hosts.iter().map(EtcdHost::name)))))
}

/// Takes a backup, but not on the host that the snapshot came from. A backup there could rotate that snapshot out, and
/// a rerun may need it.
fn back_up(builder: &mut PlanBuilder, snapshot: &Snapshot) -> Result<(), Refusal> {
    let source = snapshot.host.as_deref();
    let mut attempt = builder.clone();
    prepare::backup_for(&mut attempt, Occasion::Restore, source.as_slice())?;
    if source.is_none_or(|host| !attempt.has_step(host, |action| matches!(action, Action::Backup(_)))) {
        *builder = attempt;
    }
    Ok(())
}

/// Restores beside the data while the old cluster still runs, and returns the new cluster's members.
fn stage(
    builder: &mut PlanBuilder,
    hosts: &[EtcdHost],
    snapshot: &Snapshot,
    v2: Option<&SavedV2>,
    token: &str,
) -> Result<Vec<PlannedMember>, Refusal> {
    let tool = |target: &EtcdHost| {
        target
            .facts
            .network
            .restore_tool
            .clone()
            .ok_or_else(|| Refusal::NoRestoreTool { host: target.name().to_owned() })
    };
    let tools: Vec<_> = hosts.iter().map(tool).try_collect()?;
    // Members that disagreed on the revision would be corrupt, so all bump it or none does.
    let revision_bump = tools.iter().all(|tool| tool.bumps_revision).then(|| revision_bump(builder, snapshot));
    if revision_bump.is_none() {
        builder.plan.warnings.push(
            "these tools cannot bump the revision, so it goes back: restart clients that watch or cache keys"
                .to_owned(),
        );
    }
    let old_members = builder.planned_members.clone();
    bootstrap::plan_members(builder, hosts, token)?;
    let initial_cluster = builder.initial_cluster();
    let planned_members = std::mem::replace(&mut builder.planned_members, old_members);
    builder.stage_at_once("Restore beside the present data");
    prepare::peer_names(builder, hosts)?;
    for ((&target, planned), tool) in hosts.iter().zip(&planned_members).zip(tools) {
        checks::space(target, "the snapshot and its restored copy", 2 * snapshot.contents.size + checks::LOG_SPACE)?;
        let (file, name, urls) = (snapshot.file.clone(), planned.name.clone(), planned.urls.clone());
        let restore = Restore {
            source: snapshot.name.clone(),
            file,
            sha256: snapshot.contents.sha256.clone(),
            has_checksum: snapshot.contents.checksum.is_some(),
            v2: v2.map(|v2| (v2.clone(), builder.status.observation.taken)),
            tool,
            name,
            urls,
            initial_cluster: initial_cluster.clone(),
            token: token.to_owned(),
            revision_bump,
        };
        builder.step(target.name(), Action::Restore(Box::new(restore)));
        builder.guard_early(target)?;
    }
    Ok(planned_members)
}

fn stop_all(builder: &mut PlanBuilder, hosts: &[EtcdHost]) -> Result<(), Refusal> {
    let note = Note::Restoring { hosts: hosts.iter().map(|target| target.name().to_owned()).collect() };
    builder.stage_at_once("Stop every member");
    for &target in hosts {
        builder.write_notes(target, [note.clone()]);
        if target.facts.service.state != RunState::Stopped {
            builder.stop(target);
        }
    }
    let is_rerun = unfinished(builder.status.observation).is_some();
    // No data has moved yet, so what ran before can run again.
    builder.rollback(|builder| {
        let ran = |target: &&EtcdHost| target.facts.service.state.is_up() && matches!(target.facts.disk, Disk::Data(_));
        hosts.iter().filter(ran).for_each(|&target| builder.start(target, false));
        // The notes of an earlier run stay, since that may have swapped data, and so do the units that it stopped.
        for &target in hosts.iter().filter(|_| !is_rerun) {
            builder.drop_notes(target, |note| matches!(note, Note::Restoring { .. }));
            if ran(&&target) {
                builder.finish_host(target);
            }
        }
        Ok(())
    })
}

fn swap_in(
    builder: &mut PlanBuilder,
    hosts: &[EtcdHost],
    planned_members: Vec<PlannedMember>,
    token: &str,
) -> Result<(), Refusal> {
    builder.planned_members = planned_members;
    builder.stage_at_once("Start the restored cluster");
    for &target in hosts {
        builder.step(target.name(), Action::Swap);
        // etcd ignores these settings once it has data, and a template holds none for a single pod.
        if target.facts.service.pod().is_none() {
            bootstrap::configure(builder, target, token)?;
        }
        builder.chown(target);
        builder.start(target, false);
    }
    builder.stage_at_once("");
    hosts.iter().for_each(|&target| builder.verify(target));
    Ok(())
}

/// The hosts to restore on: those of an interrupted restore, or else the members' hosts, or with no cluster left, every
/// host that is to vote.
fn hosts<'a>(builder: &PlanBuilder<'a>, lost: &[String]) -> Result<Vec<EtcdHost<'a>>, Refusal> {
    let status = builder.status;
    let mut names = match unfinished(status.observation) {
        Some(hosts) => hosts.to_vec(),
        None if status.replicas().next().is_none() => {
            let stays_out = |target: EtcdHost| {
                gateway::is_wanted(target) || target.facts.service.is_gateway() || status.is_retired(target.host_status)
            };
            status
                .hosts
                .iter()
                .filter(|host_status| !EtcdHost::of(host_status).is_some_and(stays_out))
                .map(|host_status| host_status.name().to_owned())
                .collect()
        }
        None => {
            checks::cluster(builder)?;
            builder.planned_members.iter().map(|planned| planned.label().to_owned()).collect()
        }
    };
    for word in lost {
        let removal = Removal::lost(builder, word)?;
        names.retain(|name| name != word && name != removal.label());
    }
    let (seen, unseen): (Vec<_>, Vec<_>) =
        names.into_iter().partition_map(|name| builder.target(&name).map_or(Either::Right(name), Either::Left));
    if unseen.is_empty() { Ok(seen) } else { Err(Refusal::VotersUnaccounted { members: unseen }) }
}

/// A bump that goes well past any revision that the cluster has reached. It is in whole billions, so that clients'
/// writes do not change the plan.
fn revision_bump(builder: &PlanBuilder, snapshot: &Snapshot) -> i64 {
    let inspected = || builder.targets().map(|target| target.facts);
    let live = inspected().filter_map(|facts| facts.answer.as_ref()).map(|answer| answer.status.revision);
    let stored = inspected()
        .filter_map(|facts| facts.keys.as_deref())
        .flat_map(|keys| keys.entries.values())
        .map(|stamp| stamp.revision);
    let ahead = live.chain(stored).max().unwrap_or(0).saturating_sub(snapshot.contents.revision).max(0);
    (ahead.saturating_add(REVISION_BUMP / 2) / REVISION_BUMP + 1).saturating_mul(REVISION_BUMP)
}
