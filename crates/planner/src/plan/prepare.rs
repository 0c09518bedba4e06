//! What is done before a membership change: a backup, and the peers' names.

use super::draft::{Draft, Target};
use super::{Action, Refusal};
use crate::diagnose::{Holds, names};
use crate::service::FileEdit;

/// Room for the v2 keys, and for a store that grows meanwhile.
const BACKUP_MARGIN: u64 = 16 << 20;

/// Saves the data on a healthy member that stays, once a plan, if there is a quorum to vouch for it.
pub fn backup(draft: &mut Draft, leaving: &[&str]) -> Result<(), Refusal> {
    if draft.has_backup || !draft.tally().has_quorum() {
        return Ok(());
    }
    let needs = |target: &Target| target.node.answer.as_ref().map_or(0, |answer| answer.status.size) + BACKUP_MARGIN;
    let voters = draft.serving().into_iter().filter(|target| !target.place.is_learner());
    let flaws = |target: &Target| {
        (
            target.place.holds != Holds::History,
            target.node.machine.free_for_backups < needs(target),
            leaving.contains(&target.name()),
        )
    };
    let Some(keeper) = voters.min_by_key(flaws) else { return Ok(()) };
    let (free, needed) = (keeper.node.machine.free_for_backups, needs(&keeper));
    if free < needed {
        return Err(Refusal::NoSpace {
            host: keeper.name().to_owned(),
            path: keeper.node.machine.state_path.clone(),
            purpose: "a backup",
            free,
            needed,
        });
    }
    draft.stage("Back up");
    draft.step(keeper.name(), Action::Backup);
    draft.has_backup = true;
    Ok(())
}

/// Makes every host in `hosts` resolve the names of the others, and of the members that cannot be seen.
pub fn peer_names(draft: &mut Draft, hosts: &[Target]) -> Result<(), Refusal> {
    hosts.iter().try_for_each(|&target| names_on(draft, target, hosts))
}

pub fn names_on(draft: &mut Draft, target: Target, peers: &[Target]) -> Result<(), Refusal> {
    let (picture, machine) = (draft.picture, &target.node.machine);
    let seen = peers.iter().flat_map(|peer| peer.place.urls.iter().map(|url| (url, Some(peer.place.host))));
    let unseen = draft.seats.iter().filter(|seat| draft.target(seat.label()).is_none()).flat_map(|seat| {
        let owner = picture.place(seat.label()).map(|place| place.host);
        seat.urls.iter().map(move |url| (url, owner))
    });
    let bad = seen.chain(unseen).filter_map(|(url, owner)| names::check(target.node, url, owner, picture.observation));
    let mends: Vec<_> = bad.filter_map(|bad| Some((bad.name, bad.address?))).collect();
    let Some((first, _)) = mends.first() else { return Ok(()) };
    let Some(original) = &machine.hosts_file else {
        let cause = format!("{} lacks {first}, and is not UTF-8 text", machine.hosts_path);
        return Err(Refusal::Unchangeable {
            host: target.name().to_owned(),
            cause,
            way_out: Some("add the name by hand".to_owned()),
        });
    };
    let planned = draft.plan.steps().filter(|step| step.host == target.name()).flat_map(|step| step.action.edits());
    let before = planned
        .filter(|edit| edit.path == machine.hosts_path)
        .last()
        .and_then(|edit| edit.after.as_ref())
        .unwrap_or(original);
    let after = mends.iter().fold(before.clone(), |text, (name, address)| names::mend(&text, name, *address));
    if after != *before {
        let edits = vec![FileEdit::new(machine.hosts_path.clone(), Some(before.clone()), Some(after))];
        draft.step(target.name(), Action::Edit { purpose: "resolve the peers' names", edits });
    }
    Ok(())
}
