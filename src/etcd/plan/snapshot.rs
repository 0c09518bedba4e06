//! `snapshot save` and `snapshot restore`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use itertools::{Either, Itertools};

use super::draft::{Draft, Target};
use super::leave::Leaver;
use super::{Action, Plan, Refusal, Seat, checks, found, gateway, prepare};
use crate::etcd::diagnose::Holds;
use crate::etcd::member::Url;
use crate::etcd::note::Note;
use crate::etcd::observe::RestoreTool;
use crate::etcd::observe::history::is_client_key;
use crate::etcd::service::{RunState, Service};
use crate::etcd::words::{bytes, count, list};

/// etcd's own advice: more than a week of writes at 1,500 a second.
const REVISION_BUMP: i64 = 1_000_000_000;

/// A snapshot file that has been verified.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub file: PathBuf,
    pub size: u64,
    pub revision: i64,
    pub keys: usize,
    /// The export beside it, and how many keys that has.
    pub v2: Option<(PathBuf, usize)>,
}

#[derive(Clone, Debug)]
pub struct Restore {
    pub file: PathBuf,
    pub tool: RestoreTool,
    pub name: String,
    pub urls: Vec<Url>,
    pub initial_cluster: String,
    pub token: String,
    pub revision_bump: Option<i64>,
}

pub fn save(mut draft: Draft, file: &Path) -> Result<Plan, Refusal> {
    checks::cluster(&draft)?;
    let answering = draft.targets().filter(|target| target.place.holds == Holds::History || target.place.serves);
    let answers = answering.filter_map(|target| Some((target, target.node.answer.as_ref()?)));
    let source = answers.min_by_key(|(target, answer)| {
        Reverse((target.place.holds == Holds::History, if answer.quorum { i64::MAX } else { answer.status.revision }))
    });
    let Some((source, answer)) = source else { return draft.require_quorum().and(Err(checks::no_data(draft.picture))) };
    require_v3(source, "snapshots")?;
    if !answer.quorum {
        draft.plan.warnings.push(format!(
            "the cluster has no quorum, so the snapshot from {} may lack the latest writes",
            source.name()
        ));
    }
    draft.stage("Save");
    draft.step(source.name(), Action::Save { file: file.to_owned() });
    Ok(draft.finish("save a snapshot"))
}

pub fn require_v3(target: Target, feature: &'static str) -> Result<(), Refusal> {
    let version = target.node.service.version;
    if version.has_v3_api() { Ok(()) } else { Err(Refusal::Unsupported { version, feature }) }
}

pub fn restore(mut draft: Draft, snapshot: &Snapshot, lost: &[String], drop_v2_keys: bool) -> Result<Plan, Refusal> {
    let hosts = hosts(&draft, lost)?;
    hosts.iter().try_for_each(|&target| require_v3(target, "snapshots"))?;
    let replays = check_v2(&mut draft, &hosts, snapshot, drop_v2_keys)?;
    draft.plan.reasons.push(format!(
        "The snapshot has {} at revision {}, in {}.",
        count(snapshot.keys, "key"),
        snapshot.revision,
        bytes(snapshot.size)
    ));
    draft
        .plan
        .warnings
        .push("every write since the snapshot leaves service; the present data is moved aside on each host".to_owned());
    prepare::backup(&mut draft, &[])?;
    let token = found::fresh_token(&hosts);
    let seats = stage(&mut draft, &hosts, snapshot, &token)?;
    swap_in(&mut draft, &hosts, seats, &token)?;
    if let Some((first, (file, _))) = hosts.first().zip(snapshot.v2.as_ref()).filter(|_| replays) {
        draft.stage("Bring back the v2 keys");
        draft.step(first.name(), Action::ReplayV2 { file: file.clone() });
        draft.plan.advice.push("restart clients that watch v2 keys, whose indexes have started again".to_owned());
    }
    // Only now: Calico would take an empty v2 store for the truth.
    draft.stage_at_once("Start what stopped with etcd");
    for &target in &hosts {
        draft.guard(target)?;
        draft.finish_host(target);
    }
    draft.stage_at_once("");
    draft.targets().for_each(|target| draft.forget(target, |note| matches!(note, Note::Restoring { .. })));
    Ok(draft.finish(format!("restore {} on {}", snapshot.file.display(), list(hosts.iter().map(Target::name)))))
}

/// Restores beside the data while the old cluster still runs, and gives the new cluster's seats.
fn stage(draft: &mut Draft, hosts: &[Target], snapshot: &Snapshot, token: &str) -> Result<Vec<Seat>, Refusal> {
    let tool = |target: &Target| {
        target
            .node
            .network
            .restore_tool
            .clone()
            .ok_or_else(|| Refusal::NoRestoreTool { host: target.name().to_owned() })
    };
    let tools: Vec<_> = hosts.iter().map(tool).try_collect()?;
    // Members that disagreed on the revision would be corrupt, so all bump it or none does.
    let revision_bump = tools.iter().all(|tool| tool.bumps_revision).then(|| revision_bump(draft, snapshot));
    if revision_bump.is_none() {
        draft.plan.warnings.push(
            "these tools cannot bump the revision, so it goes back: restart clients that watch or cache keys"
                .to_owned(),
        );
    }
    let old_seats = draft.seats.clone();
    found::seat(draft, hosts, token)?;
    let initial_cluster = draft.initial_cluster();
    let seats = std::mem::replace(&mut draft.seats, old_seats);
    draft.stage_at_once("Restore beside the present data");
    prepare::peer_names(draft, hosts)?;
    for ((&target, seat), tool) in hosts.iter().zip(&seats).zip(tools) {
        checks::space(target, "the snapshot and its restored copy", 2 * snapshot.size + checks::LOG_SPACE)?;
        let (file, name, urls) = (snapshot.file.clone(), seat.name.clone(), seat.urls.clone());
        let restore = Restore {
            file,
            tool,
            name,
            urls,
            initial_cluster: initial_cluster.clone(),
            token: token.to_owned(),
            revision_bump,
        };
        draft.step(target.name(), Action::Restore(Box::new(restore)));
        draft.guard_early(target)?;
    }
    Ok(seats)
}

fn swap_in(draft: &mut Draft, hosts: &[Target], seats: Vec<Seat>, token: &str) -> Result<(), Refusal> {
    let note = Note::Restoring { hosts: hosts.iter().map(|target| target.name().to_owned()).collect() };
    draft.stage_at_once("Stop every member");
    for &target in hosts {
        draft.remember(target, [note.clone()]);
        if target.node.service.state != RunState::Stopped {
            draft.stop(target);
        }
    }
    draft.seats = seats;
    draft.stage_at_once("Start the restored cluster");
    for &target in hosts {
        draft.step(target.name(), Action::Swap);
        found::configure(draft, target, token)?;
        draft.chown(target);
        draft.start(target, false);
    }
    draft.stage_at_once("");
    hosts.iter().for_each(|&target| draft.verify(target));
    Ok(())
}

/// The members' hosts; or those of a cut-short restore; or, with no cluster left, every host that is to vote.
fn hosts<'a>(draft: &Draft<'a>, lost: &[String]) -> Result<Vec<Target<'a>>, Refusal> {
    let picture = draft.picture;
    let begun = picture.observation.notes().find_map(|note| match note {
        Note::Restoring { hosts } => Some(hosts.clone()),
        _ => None,
    });
    let mut names = match begun {
        Some(hosts) => hosts,
        None if picture.holders().next().is_none() => {
            let stays_out = |target: Target| {
                gateway::is_wanted(target) || target.node.service.is_gateway() || picture.is_retired(target.place)
            };
            picture
                .places
                .iter()
                .filter(|place| !Target::of(place).is_some_and(stays_out))
                .map(|place| place.name().to_owned())
                .collect()
        }
        None => {
            checks::cluster(draft)?;
            draft.seats.iter().map(|seat| seat.label().to_owned()).collect()
        }
    };
    for word in lost {
        let leaver = Leaver::lost(draft, word)?;
        names.retain(|name| name != word && name != leaver.label());
    }
    let (seen, unseen): (Vec<_>, Vec<_>) =
        names.into_iter().partition_map(|name| draft.target(&name).map_or(Either::Right(name), Either::Left));
    if unseen.is_empty() { Ok(seen) } else { Err(Refusal::VotersUnaccounted { members: unseen }) }
}

/// Whether there are v2 keys to replay. Refuses to lose any unasked.
fn check_v2(draft: &mut Draft, hosts: &[Target], snapshot: &Snapshot, drop_v2_keys: bool) -> Result<bool, Refusal> {
    let held = hosts.iter().map(|target| target.node.v2_keys().filter(|key| is_client_key(key)).count());
    let held = held.max().unwrap_or(0);
    let (keys, cause) = match snapshot.v2 {
        None if held > 0 => (held, "a snapshot omits them, and no export of them lies beside this one"),
        Some((_, saved @ 1..)) if !hosts.iter().all(|target| serves_v2(&target.node.service)) => {
            (saved, "the hosts do not serve the v2 API")
        }
        ref saved => return Ok(saved.as_ref().is_some_and(|(_, keys)| *keys > 0)),
    };
    let refusal = Refusal::WouldDropV2 { keys, cause };
    draft.plan.warnings.push(refusal.to_string());
    if drop_v2_keys { Ok(false) } else { Err(refusal) }
}

fn serves_v2(service: &Service) -> bool {
    let series = service.version.series();
    series < (3, 6)
        && service
            .get("enable-v2")
            .map_or(series < (3, 4), |value| matches!(value.to_lowercase().as_str(), "true" | "t" | "1"))
}

/// Whole billions, so that a plan stays the same, and well past any revision that the cluster is known to have reached.
fn revision_bump(draft: &Draft, snapshot: &Snapshot) -> i64 {
    let nodes = || draft.targets().map(|target| target.node);
    let live = nodes().filter_map(|node| node.answer.as_ref()).map(|answer| answer.status.revision);
    let stored = nodes()
        .filter_map(|node| node.keys.as_deref())
        .flat_map(|keys| keys.entries.values())
        .map(|stamp| stamp.revision);
    let ahead = live.chain(stored).max().unwrap_or(0).saturating_sub(snapshot.revision).max(0);
    (ahead.saturating_add(REVISION_BUMP / 2) / REVISION_BUMP + 1).saturating_mul(REVISION_BUMP)
}
