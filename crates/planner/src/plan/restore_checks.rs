//! Checks that a restore loses no keys or authentication without the operator's consent.

use super::builder::{EtcdHost, PlanBuilder};
use super::snapshot::require_v3;
use super::{Refusal, SavedV2, Snapshot, Waivers};
use crate::disk::Keys;
use crate::observation::divergence::is_client_key;

/// Runs the checks, and returns the export of v2 keys if there is one and the hosts serve the v2 API.
pub fn check<'s>(
    builder: &mut PlanBuilder,
    hosts: &[EtcdHost],
    snapshot: &'s Snapshot,
    waivers: Waivers,
) -> Result<Option<&'s SavedV2>, Refusal> {
    hosts.iter().try_for_each(|&target| version(target, snapshot))?;
    if snapshot.contents.checksum.is_none() {
        if !waivers.checksum {
            return Err(Refusal::NoChecksum { file: snapshot.name.clone() });
        }
        builder.plan.warn_of_loss(format!(
            "{} is a copy of a member's database: writes that were only in its log are missing, and with no checksum a damaged value would go unnoticed",
            snapshot.name
        ));
    }
    let v2 = snapshot.v2.as_ref().filter(|_| hosts.iter().all(|target| target.facts.service.serves_v2()));
    waive(builder, waivers.v2_keys, lost_v2_keys(hosts, snapshot, v2))?;
    for loss in [lost_v2_auth(hosts, v2), lost_v3_auth(hosts, snapshot)] {
        if let Some(Refusal::WouldDropAuth { api, .. }) = &loss {
            builder
                .plan
                .advice
                .push(format!("create the {api} users and roles, and enable {api} authentication again"));
        }
        waive(builder, waivers.auth, loss)?;
    }
    if snapshot.contents.has_authentication
        || v2.is_some_and(|v2| v2.export.auth.enabled && v2.export.auth.is_complete())
    {
        let warning = "authentication will be on, with the users and passwords of the time of the snapshot";
        builder.plan.warnings.push(warning.to_owned());
    }
    Ok(v2)
}

/// From 3.6 etcd does not start on newer data, and earlier versions start on it without a check.
fn version(target: EtcdHost, snapshot: &Snapshot) -> Result<(), Refusal> {
    require_v3(target, "snapshots")?;
    let has = target.facts.service.version;
    match snapshot.contents.version.filter(|version| version.series() > has.series()) {
        Some(version) => Err(Refusal::SnapshotTooNew {
            file: snapshot.name.clone(),
            snapshot: version,
            host: target.name().to_owned(),
            has,
        }),
        None => Ok(()),
    }
}

/// Refuses a loss, or warns of it if the operator has agreed.
fn waive(builder: &mut PlanBuilder, is_waived: bool, loss: Option<Refusal>) -> Result<(), Refusal> {
    match loss {
        Some(refusal) if !is_waived => return Err(refusal),
        Some(refusal) => builder.plan.warn_of_loss(refusal.to_string()),
        None => {}
    }
    Ok(())
}

fn keys_read<'a>(target: &EtcdHost<'a>) -> Option<&'a Keys> {
    target.facts.keys.as_deref().or(target.facts.only_v2_keys.as_deref())
}

fn lost_v2_keys(hosts: &[EtcdHost], snapshot: &Snapshot, usable: Option<&SavedV2>) -> Option<Refusal> {
    let held = hosts.iter().map(|target| target.facts.v2_keys().filter(|key| is_client_key(key)).count());
    let (keys, cause) = match &snapshot.v2 {
        None => (held.max()?, "a snapshot omits them, and no export of them lies beside this one"),
        Some(saved) if usable.is_none() => (saved.export.len(), "the hosts do not serve the v2 API"),
        Some(_) => return None,
    };
    (keys > 0).then_some(Refusal::WouldDropV2 { keys, cause })
}

fn lost_v2_auth(hosts: &[EtcdHost], usable: Option<&SavedV2>) -> Option<Refusal> {
    let serving = hosts.iter().filter(|target| target.facts.service.serves_v2());
    let is_on = serving.filter_map(keys_read).any(|keys| keys.v2_auth.enabled);
    let cause = match usable.map(|saved| &saved.export.auth) {
        Some(auth) if !auth.is_complete() => "its users and roles could not be read when the snapshot was saved",
        Some(auth) if auth.enabled => return None,
        Some(_) if is_on => "it is on now, and the export of v2 keys was saved without it",
        None if is_on => "it is on now, and only an export of v2 keys could bring back its users and roles",
        _ => return None,
    };
    Some(Refusal::WouldDropAuth { api: "v2", cause })
}

fn lost_v3_auth(hosts: &[EtcdHost], snapshot: &Snapshot) -> Option<Refusal> {
    // Without a quorum no member can be asked, but in that case their database files have been read.
    let answers = || hosts.iter().filter_map(|target| target.facts.answer.as_ref()).filter(|answer| answer.quorum);
    let is_on_disk = hosts.iter().filter_map(keys_read).any(|keys| keys.has_v3_auth);
    let cause = if is_on_disk || answers().any(|answer| answer.auth_enabled.is_yes()) {
        "it is on now, and was off when the snapshot was saved"
    } else if answers().next().is_some() && !answers().any(|answer| answer.auth_enabled.is_no()) {
        "it was off when the snapshot was saved, and no member said whether it is on now"
    } else {
        return None;
    };
    (!snapshot.contents.has_authentication).then_some(Refusal::WouldDropAuth { api: "v3", cause })
}
