//! The steps before a membership change: taking a backup, and making the peers' names resolve.

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Occasion, Refusal};
use crate::diagnose::{DataDirState, names};
use crate::service::FileEdit;

/// Room for the v2 keys, and for a store that grows meanwhile.
const BACKUP_MARGIN: u64 = 16 << 20;

/// Adds a backup on a healthy member, preferably one that stays. A plan takes at most one, and only with a quorum,
/// since the data could otherwise be stale.
pub fn backup(builder: &mut PlanBuilder, leaving: &[&str]) -> Result<(), Refusal> {
    backup_for(builder, Occasion::Change, leaving)
}

pub fn backup_for(builder: &mut PlanBuilder, occasion: Occasion, leaving: &[&str]) -> Result<(), Refusal> {
    if builder.has_backup || !builder.quorum_status().has_quorum() {
        return Ok(());
    }
    let needs = |target: &EtcdHost| target.facts.answer.as_ref().map_or(0, |answer| answer.status.size) + BACKUP_MARGIN;
    let voters = builder.serving().into_iter().filter(|target| !target.host_status.is_learner());
    let flaws = |target: &EtcdHost| {
        (
            target.host_status.data_dir != DataDirState::Current,
            target.facts.system.free_for_backups < needs(target) || target.facts.system.unread.is_some(),
            leaving.contains(&target.name()),
        )
    };
    let Some(keeper) = voters.min_by_key(flaws) else { return Ok(()) };
    let (free, needed) = (keeper.facts.system.free_for_backups, needs(&keeper));
    if free < needed {
        return Err(Refusal::NoSpace {
            host: keeper.name().to_owned(),
            path: keeper.facts.system.state_path.clone(),
            purpose: "a backup",
            free,
            needed,
        });
    }
    builder.stage("Back up");
    builder.step(keeper.name(), Action::Backup(occasion));
    builder.has_backup = true;
    Ok(())
}

/// Makes every host in `hosts` resolve the names of the others, and of the members that were not inspected.
pub fn peer_names(builder: &mut PlanBuilder, hosts: &[EtcdHost]) -> Result<(), Refusal> {
    hosts.iter().try_for_each(|&target| names_on(builder, target, hosts))
}

pub fn names_on(builder: &mut PlanBuilder, target: EtcdHost, peers: &[EtcdHost]) -> Result<(), Refusal> {
    let (status, system) = (builder.status, &target.facts.system);
    let seen = peers.iter().flat_map(|peer| peer.host_status.urls.iter().map(|url| (url, Some(peer.host_status.host))));
    let unseen = builder.planned_members.iter().filter(|planned| builder.target(planned.label()).is_none()).flat_map(
        |planned| {
            let owner = status.host(planned.label()).map(|host_status| host_status.host);
            planned.urls.iter().map(move |url| (url, owner))
        },
    );
    let bad = seen.chain(unseen).filter_map(|(url, owner)| names::check(target.facts, url, owner, status.observation));
    let fixes: Vec<_> = bad.filter_map(|bad| Some((bad.name, bad.address?))).collect();
    let Some((first, _)) = fixes.first() else { return Ok(()) };
    if builder.is_serving(target) && !target.facts.service.sees(&system.hosts_path) {
        return Err(Refusal::cannot_change(
            target.name(),
            format!("it cannot resolve {first}, and its container reads {} only as it starts", system.hosts_path),
            "put the name in DNS; or add it to that file, and run `quorate restart`",
        ));
    }
    let Some(original) = &system.hosts_file else {
        let cause = format!("{} lacks {first}, and is not UTF-8 text", system.hosts_path);
        return Err(Refusal::cannot_change(target.name(), cause, "add the name by hand"));
    };
    let planned = builder.plan.steps().filter(|step| step.host == target.name()).flat_map(|step| step.action.edits());
    let before = planned
        .filter(|edit| edit.path == system.hosts_path)
        .last()
        .and_then(|edit| edit.after.as_ref())
        .unwrap_or(original);
    let after = fixes.iter().fold(before.clone(), |text, (name, address)| names::fix(&text, name, *address));
    if after != *before {
        let edits = vec![FileEdit::new(system.hosts_path.clone(), Some(before.clone()), Some(after))];
        builder.step(target.name(), Action::Edit { purpose: "resolve the peers' names", edits });
    }
    Ok(())
}
