//! Plans `restart`, `reboot` and `move-leader`.

use std::time::Duration;

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, is_named, roll};
use super::{Action, Plan, Refusal, checks};

/// With no `hosts`, every member is meant.
pub fn restart(mut builder: PlanBuilder, hosts: &[String]) -> Result<Plan, Refusal> {
    let members = roll::order_for(&builder, hosts)?;
    roll(&mut builder, Pass::new("Restart"), &members, is_named(hosts), |_, _| Ok(MemberChange::default()))?;
    Ok(builder.finish(format!("restart {}", in_words(hosts))))
}

/// `command` runs while the member is stopped, so that whatever it does to etcd costs no second member.
pub fn reboot(
    mut builder: PlanBuilder,
    hosts: &[String],
    command: Option<&str>,
    timeout: Duration,
) -> Result<Plan, Refusal> {
    let named = match hosts {
        [] => roll::order(&builder)?.iter().map(|target| target.name().to_owned()).collect(),
        _ => hosts.to_vec(),
    };
    let members = roll::order_keeping_quorum(&builder, &named)?;
    members.iter().copied().filter(|&target| is_named(hosts)(target)).try_for_each(|target| alone(&builder, target))?;
    roll(&mut builder, Pass::new("Reboot"), &members, is_named(hosts), |_, _| {
        let steps =
            command.map(|command| Action::Run(command.to_owned())).into_iter().chain([Action::Reboot { timeout }]);
        Ok(MemberChange { while_stopped: steps.collect(), ..MemberChange::default() })
    })?;
    Ok(builder.finish(format!("reboot {}", in_words(hosts))))
}

/// Refuses a machine that runs a second member, since a reboot would take both down.
fn alone(builder: &PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let boot = &target.facts.system.boot_id;
    let shares = |other: &EtcdHost| {
        other.name() != target.name()
            && other.host_status.entry.is_some()
            && !boot.is_empty()
            && other.facts.system.boot_id == *boot
    };
    builder.targets().find(shares).map_or(Ok(()), |other| {
        let cause = format!("{} runs on the same machine, and would go down with it", other.name());
        Err(Refusal::cannot_change(target.name(), cause, "give each member a machine of its own"))
    })
}

pub fn move_leader(mut builder: PlanBuilder, host: &str) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    let target = checks::named_member(&builder, host)?;
    builder.require_quorum()?;
    if let Some(version) = builder.status.versions().find(|version| !version.can_move_leader()) {
        return Err(Refusal::Unsupported { version, feature: "way to move the leadership" });
    }
    if !builder.is_serving(target) || target.host_status.is_learner() {
        return Err(Refusal::MembersDown { members: vec![host.to_owned()] });
    }
    if builder.status.leader() != target.host_status.member() {
        builder.stage("");
        builder.step(host, Action::TakeLeadership);
    }
    Ok(builder.finish(format!("make {host} the leader")))
}

fn in_words(hosts: &[String]) -> String {
    if hosts.is_empty() { "the members one at a time".to_owned() } else { list(hosts.iter().unique()) }
}
