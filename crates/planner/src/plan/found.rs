//! `bootstrap`, and what a restore shares with it: a member list made from nothing.

use itertools::Itertools;
use quorate_base::words::list;
use sha1::{Digest, Sha1};

use super::draft::{Draft, Target};
use super::{Action, Plan, Refusal, Seat, certificates, checks, gateway, join, prepare, revive, settings};
use crate::disk::Disk;
use crate::member::{ClusterId, Member, MemberId, Url};
use crate::note::Note;

pub fn bootstrap(mut draft: Draft) -> Result<Plan, Refusal> {
    let picture = draft.picture;
    let everyone: Vec<_> = picture.places.iter().map(checks::seen).try_collect()?;
    let founders = everyone.iter().copied().filter(|target| !gateway::is_wanted(*target)).collect_vec();
    let begun = picture.observation.notes().find_map(|note| match note {
        Note::Founding { token } => Some(token.clone()),
        _ => None,
    });
    let token = begun.unwrap_or_else(|| fresh_token(&founders));
    refuse_other_data(&everyone, cluster_id(founders.iter().map(|target| founder_id(&target.place.urls, &token))))?;
    seat(&mut draft, &founders, &token)?;
    for target in &everyone {
        if let kept @ [_, ..] =
            [target.node.machine.backups.as_slice(), &target.node.machine.set_aside].concat().as_slice()
        {
            draft.plan.warnings.push(format!(
                "the new cluster starts empty, although {} keeps older data in {}",
                target.name(),
                list(kept)
            ));
        }
    }

    draft.stage_at_once("Prepare the hosts");
    prepare::peer_names(&mut draft, &founders)?;
    for &target in &founders {
        draft.remember(target, [Note::Founding { token: token.clone() }]);
        draft.guard_early(target)?;
    }
    draft.stage_at_once("Start the founders");
    for &target in &founders {
        let is_empty = target.node.disk == Disk::Empty;
        if is_empty {
            join::halt(&mut draft, target);
            join::set_aside(&mut draft, target);
            configure(&mut draft, target, &token)?;
        }
        if !draft.is_running(target) {
            draft.chown(target);
            draft.start(target, is_empty);
        }
    }
    revive::verify_all(&mut draft, &founders)?;
    draft.stage_at_once("");
    founders.iter().for_each(|&target| draft.forget(target, |note| matches!(note, Note::Founding { .. })));
    if founders.len() < everyone.len() {
        draft.plan.advice.push("`quorate apply` sets up the gateways".to_owned());
    }
    Ok(draft.finish(format!("found a cluster on {}", list(founders.iter().map(Target::name)))))
}

/// No host holds anything but the beginnings of cluster `own`.
fn refuse_other_data(hosts: &[Target], own: ClusterId) -> Result<(), Refusal> {
    let is_in_the_way = |target: &Target| match &target.node.disk {
        Disk::Data(data) => data.identity.cluster != own,
        Disk::Damaged { .. } => true,
        // A founder that has voted and lost its disk since must not start under its old ID.
        Disk::Empty => target.node.answer.is_some() || target.place.entry.as_ref().is_some_and(Member::has_taken_part),
    };
    if !hosts.iter().any(is_in_the_way) {
        return Ok(());
    }
    let holders = hosts.iter().filter(|target| target.node.disk != Disk::Empty || target.node.answer.is_some());
    Err(Refusal::AlreadyFounded { hosts: holders.map(|target| target.name().to_owned()).collect() })
}

/// A token that no earlier cluster on these hosts had, yet the same for a dry run and the run after it.
pub fn fresh_token(founders: &[Target]) -> String {
    let seed = founders
        .iter()
        .map(|target| format!("{} {:?}", target.node.machine.nonce, target.node.service.get("initial-cluster-token")))
        .join("\n");
    format!("quorate-{}", hex::encode(&Sha1::digest(seed)[..8]))
}

/// Checks the founders against each other, and makes them the draft's only seats.
pub fn seat(draft: &mut Draft, founders: &[Target], token: &str) -> Result<(), Refusal> {
    let Some(&first) = founders.first() else {
        return Err(Refusal::NoEtcd { host: "every host that is to vote".to_owned() });
    };
    checks::newcomers(draft, founders, &[])?;
    for &target in founders {
        let (has, cluster) = (target.node.service.version, first.node.service.version);
        if has.series() != cluster.series() {
            return Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster });
        }
        certificates::check(draft, target, first)?;
    }
    let seats = founders.iter().map(|&target| Seat {
        id: Some(founder_id(&target.place.urls, token)),
        name: target.member_name(),
        urls: target.place.urls.clone(),
        is_learner: false,
        host: Some(target.name().to_owned()),
        is_up: false,
    });
    draft.seats = seats.collect();
    draft.plan.cluster = Some(cluster_id(draft.seats.iter().filter_map(|seat| seat.id)));
    Ok(())
}

pub fn configure(draft: &mut Draft, target: Target, token: &str) -> Result<(), Refusal> {
    let mut changes = settings::for_start(draft, target, "new");
    changes.push(("initial-cluster-token", Some(token.to_owned())));
    let edits = draft.change(target, |service| service.configure(&changes))?;
    draft.step(target.name(), Action::Render { initial_cluster: draft.initial_cluster(), edits });
    Ok(())
}

fn first_eight(digest: &[u8]) -> u64 {
    digest.iter().take(8).fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The IDs that etcd will derive, by which a cut-short founding knows its own data.
pub fn founder_id(urls: &[Url], token: &str) -> MemberId {
    MemberId(first_eight(&Sha1::digest(urls.iter().map(Url::to_string).sorted().join("") + token)))
}

pub fn cluster_id(members: impl Iterator<Item = MemberId>) -> ClusterId {
    ClusterId(first_eight(&Sha1::digest(members.sorted().flat_map(|id| id.0.to_be_bytes()).collect_vec())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derives_the_ids_that_etcd_does() {
        let ids = ["12380", "22380", "32380"]
            .map(|port| founder_id(&Url::list(&format!("http://127.0.0.1:{port}")).unwrap(), "etcd-cluster-1"));
        assert_eq!(ids[0].to_string(), "8211f1d0f64f3269");
        assert_eq!(cluster_id(ids.into_iter()).to_string(), "ef37ad9dc622a7c4");
    }
}
