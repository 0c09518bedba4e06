//! Plans `bootstrap`. A restore shares the part that builds a new member list.

use itertools::Itertools;
use quorate_base::words::list;
use sha1::{Digest, Sha1};

use super::builder::{EtcdHost, PlanBuilder};
use super::{
    Action, NewCa, Plan, PlannedMember, Refusal, certificates, checks, enable_tls, gateway, join, prepare,
    restart_stopped, settings,
};
use crate::disk::Disk;
use crate::member::{ClusterId, Member, MemberId, Url};
use crate::note::Note;

/// With `tls`, the members get certificates from that CA.
pub fn bootstrap(mut builder: PlanBuilder, tls: Option<&NewCa>) -> Result<Plan, Refusal> {
    let status = builder.status;
    let everyone: Vec<_> = status.hosts.iter().map(checks::inspected).try_collect()?;
    let initial_members = everyone.iter().copied().filter(|target| !gateway::is_wanted(*target)).collect_vec();
    let begun = status.observation.notes().find_map(|note| match note {
        Note::Founding { token } => Some(token.clone()),
        _ => None,
    });
    let token = begun.unwrap_or_else(|| fresh_token(&initial_members));
    refuse_other_data(
        &everyone,
        cluster_id(initial_members.iter().map(|target| founder_id(&target.host_status.urls, &token))),
    )?;
    plan_members(&mut builder, &initial_members, &token)?;
    for target in &everyone {
        let backups = target.facts.system.backups.iter().map(|backup| &backup.path);
        if let kept @ [_, ..] = backups.chain(&target.facts.system.set_aside).collect_vec().as_slice() {
            builder.plan.warnings.push(format!(
                "the new cluster starts empty, although {} keeps older data in {}",
                target.name(),
                list(kept)
            ));
        }
    }

    if let Some(ca) = tls {
        builder.plan.inputs.extend(ca.fingerprint());
        ca.prepare(&mut builder, &initial_members, Vec::new());
    }
    builder.stage_at_once("Prepare the hosts");
    prepare::peer_names(&mut builder, &initial_members)?;
    for &target in &initial_members {
        builder.install(target);
        tls.map_or(Ok(()), |ca| enable_tls::from_the_start(&mut builder, target, ca))?;
        builder.write_notes(target, [Note::Founding { token: token.clone() }]);
        builder.guard_early(target)?;
    }
    builder.stage_at_once("Start the members");
    for &target in &initial_members {
        let is_empty = target.facts.disk == Disk::Empty;
        if is_empty {
            join::stop_unless_serving(&mut builder, target);
            join::set_aside(&mut builder, target);
            configure(&mut builder, target, &token)?;
        }
        if !builder.is_running(target) {
            builder.chown(target);
            builder.start(target, is_empty);
        }
    }
    restart_stopped::verify_all(&mut builder, &initial_members)?;
    builder.stage_at_once("");
    initial_members.iter().for_each(|&target| builder.drop_notes(target, |note| matches!(note, Note::Founding { .. })));
    if initial_members.len() < everyone.len() {
        builder.plan.advice.push("`quorate apply` sets up the gateways".to_owned());
    }
    Ok(builder.finish(format!("bootstrap a cluster on {}", list(initial_members.iter().map(EtcdHost::name)))))
}

/// Refuses if a host holds any data but that of cluster `own`, which an interrupted bootstrap may have started.
fn refuse_other_data(hosts: &[EtcdHost], own: ClusterId) -> Result<(), Refusal> {
    let is_in_the_way = |target: &EtcdHost| match &target.facts.disk {
        Disk::Data(data) => data.identity.cluster != own,
        Disk::Damaged { .. } => true,
        // A member that has voted and has since lost its data must not start under its old ID.
        Disk::Empty => {
            target.facts.answer.is_some() || target.host_status.entry.as_ref().is_some_and(Member::has_taken_part)
        }
    };
    if !hosts.iter().any(is_in_the_way) {
        return Ok(());
    }
    let replicas = hosts.iter().filter(|target| target.facts.disk != Disk::Empty || target.facts.answer.is_some());
    Err(Refusal::AlreadyFounded { hosts: replicas.map(|target| target.name().to_owned()).collect() })
}

/// A cluster token that no earlier cluster on these hosts had. It is the same for a dry run and the run after it.
pub fn fresh_token(initial_members: &[EtcdHost]) -> String {
    let seed = initial_members
        .iter()
        .map(|target| format!("{} {:?}", target.facts.system.nonce, target.facts.service.get("initial-cluster-token")))
        .join("\n");
    format!("quorate-{}", hex::encode(&Sha1::digest(seed)[..8]))
}

/// Checks the initial members against each other, and replaces the planned member list with them.
pub fn plan_members(builder: &mut PlanBuilder, initial_members: &[EtcdHost], token: &str) -> Result<(), Refusal> {
    let Some(&first) = initial_members.first() else {
        return Err(Refusal::NoEtcd { host: "every host that is to vote".to_owned() });
    };
    checks::new_members(builder, initial_members, &[])?;
    for &target in initial_members {
        let (has, cluster) = (target.facts.service.version, first.facts.service.version);
        if has.series() != cluster.series() {
            return Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster });
        }
        certificates::check(builder, target, first)?;
    }
    let planned_members = initial_members.iter().map(|&target| PlannedMember {
        id: Some(founder_id(&target.host_status.urls, token)),
        name: target.member_name(),
        urls: target.host_status.urls.clone(),
        is_learner: false,
        host: Some(target.name().to_owned()),
        is_up: false,
    });
    builder.planned_members = planned_members.collect();
    builder.plan.cluster = Some(cluster_id(builder.planned_members.iter().filter_map(|planned| planned.id)));
    Ok(())
}

pub fn configure(builder: &mut PlanBuilder, target: EtcdHost, token: &str) -> Result<(), Refusal> {
    let mut changes = settings::for_start(builder, target, "new");
    changes.push(("initial-cluster-token", Some(token.to_owned())));
    let edits = builder.change(target, |service| service.configure(&changes))?;
    builder.step(target.name(), Action::Render { initial_cluster: builder.initial_cluster(), edits });
    Ok(())
}

fn first_eight(digest: &[u8]) -> u64 {
    digest.iter().take(8).fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The ID that etcd derives for an initial member. With it, a rerun of an interrupted bootstrap recognises its own
/// data.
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
