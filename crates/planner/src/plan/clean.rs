//! Plans `clean`, which deletes what quorate has left on the hosts.

use itertools::Itertools;
use jiff::SignedDuration;
use quorate_base::words::{bytes, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, checks, fix_start_script, schedule};
use crate::diagnose::{Code, Severity, diagnose};
use crate::observation::{Leftover, LeftoverKind};

/// Which leftovers the operator means. An empty list leaves none out.
#[derive(Clone, Debug, Default)]
pub struct Cleaning {
    /// Each as `HOST:PATH`.
    pub only: Vec<String>,
    pub kinds: Vec<LeftoverKind>,
    pub older_than: Option<SignedDuration>,
    /// Whether the guard and the timers go too.
    pub uninstall: bool,
}

impl Cleaning {
    pub fn selects(&self, host: &str, leftover: &Leftover, now: jiff::Timestamp) -> bool {
        (self.only.is_empty() || self.only.contains(&format!("{host}:{}", leftover.file.path)))
            && (self.kinds.is_empty() || self.kinds.contains(&leftover.kind))
            && self.older_than.is_none_or(|age| now.duration_since(leftover.file.time) > age)
    }
}

pub fn clean(mut builder: PlanBuilder, cleaning: &Cleaning) -> Result<Plan, Refusal> {
    check_healthy(&builder)?;
    let now = builder.status.observation.taken;
    let all = builder.targets().flat_map(|target| target.facts.upkeep.leftovers.iter().map(move |it| (target, it)));
    let all = all.collect_vec();
    let is_there =
        |named: &&String| all.iter().any(|(target, it)| **named == format!("{}:{}", target.name(), it.file.path));
    if let Some(named) = cleaning.only.iter().find(|named| !is_there(named)) {
        let advice = "`quorate clean --list` shows each as HOST:PATH";
        return Err(Refusal::cannot_change(named, "quorate has left nothing there", advice));
    }
    let is_snapshot =
        |leftover: &Leftover| leftover.kind == LeftoverKind::Backup && leftover.file.path.ends_with(".db");
    let newest = all.iter().filter(|(_, it)| is_snapshot(it)).max_by_key(|(_, it)| it.file.time).copied();
    let is_kept = |target: EtcdHost, leftover: &Leftover| {
        let is_newest = newest
            .is_some_and(|(host, it)| host.name() == target.name() && leftover.file.path.starts_with(&it.file.path));
        let is_rotated =
            leftover.file.is_scheduled_snapshot() && target.facts.system.schedule.is_some() && !cleaning.uninstall;
        cleaning.only.is_empty() && (is_newest || is_rotated)
    };
    let selected = all.iter().filter(|(target, it)| cleaning.selects(target.name(), it, now));
    let (kept, doomed): (Vec<_>, Vec<_>) = selected.copied().partition(|(target, it)| is_kept(*target, it));
    if !kept.is_empty() {
        let reason =
            "The newest snapshot stays, and so do those that a timer rotates. Name one as HOST:PATH to delete it.";
        builder.plan.reasons.push(reason.to_owned());
    }
    if cleaning.uninstall {
        schedule::remove_timers(&mut builder);
        builder.stage_at_once("Remove the guard");
        builder.targets().try_for_each(|target| fix_start_script::unguard(&mut builder, target))?;
    }
    builder.stage(format!("Delete {}", bytes(doomed.iter().map(|(_, it)| it.file.size).sum())));
    for (target, leftover) in &doomed {
        let age = now.duration_since(leftover.file.time);
        builder.step(target.name(), Action::Delete { file: leftover.file.clone(), age });
    }
    for (kind, what) in [(LeftoverKind::Data, "data that was moved aside"), (LeftoverKind::Backup, "backups")] {
        let hosts =
            doomed.iter().filter(|(_, it)| it.kind == kind).map(|(target, _)| target.name()).unique().collect_vec();
        if !hosts.is_empty() {
            builder.plan.warn_of_loss(format!("any key that is only in the {what} on {}", list(hosts)));
        }
    }
    Ok(builder.finish(match cleaning.uninstall {
        true => "remove the guard, the timers and what else quorate has left on the hosts",
        false => "delete what quorate has left on the hosts",
    }))
}

/// What was moved aside may be the only way back for a cluster in trouble, or for one that might be.
fn check_healthy(builder: &PlanBuilder) -> Result<(), Refusal> {
    checks::cluster(builder)?;
    let doubts = [Code::HostUnseen, Code::NotInspected, Code::Unfinished, Code::MixedVersions];
    let findings = diagnose(builder.status);
    match findings.iter().find(|finding| finding.severity == Severity::Error || doubts.contains(&finding.code)) {
        Some(finding) => {
            let place = finding.host.as_ref().map(|host| format!("on {host}, ")).unwrap_or_default();
            Err(Refusal::Unhealthy { evidence: format!("{place}{}", finding.evidence) })
        }
        None => Ok(()),
    }
}
