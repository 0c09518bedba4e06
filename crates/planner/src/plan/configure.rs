//! Plans `config set` and `config unset`.

use itertools::Itertools;
use quorate_base::words::{bytes, list};

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, is_named, roll};
use super::{Plan, Refusal, checks};
use crate::diagnose::configuration::DEFAULT_QUOTA;
use crate::observation::{Asked, RejectedSetting};
use crate::service::{default_of, is_for_first_start};

/// A setting's name, and its new value. `None` unsets it.
pub type NewSetting = (String, Option<String>);

/// etcd's own limits, in milliseconds.
const LONGEST_ELECTION_TIMEOUT: u64 = 50_000;
const HEARTBEATS_PER_ELECTION: u64 = 5;

/// With no `hosts`, every member is meant.
pub fn configure(mut builder: PlanBuilder, settings: &[NewSetting], hosts: &[String]) -> Result<Plan, Refusal> {
    settings.iter().try_for_each(|(name, _)| check_is_ours(name, hosts))?;
    let members = roll::order_for(&builder, hosts)?;
    for &target in members.iter().filter(|target| is_named(hosts)(**target)) {
        checks::manageable(target)?;
        check_accepted(target)?;
        check_values(target, settings)?;
    }
    let changes = settings.iter().map(|(name, value)| (name.as_str(), value.clone())).collect_vec();
    let is_due = |target: EtcdHost| {
        let service = &target.facts.service;
        let differs = |(name, value): &NewSetting| [service.get(name), service.running(name)] != [value.as_deref(); 2];
        is_named(hosts)(target) && settings.iter().any(differs)
    };
    roll(&mut builder, Pass::new("Change the settings of"), &members, is_due, |builder, target| {
        let mut change = MemberChange::default();
        change.edit("change the settings", builder.change(target, |service| service.configure(&changes))?);
        Ok(change)
    })?;
    // A value may be a secret, so only the diffs show it, and they mask it.
    let verb = if settings.iter().all(|(_, value)| value.is_none()) { "unset" } else { "set" };
    Ok(builder.finish_rolling(format!("{verb} {}", list(settings.iter().map(|(name, _)| name)))))
}

fn refuse(name: &str, cause: impl Into<String>) -> Result<(), Refusal> {
    Err(Refusal::BadSetting { name: name.to_owned(), cause: cause.into(), nearest: None })
}

/// Refuses the settings that cannot be changed safely by a restart alone.
fn check_is_ours(name: &str, hosts: &[String]) -> Result<(), Refusal> {
    let cause = match name {
        "data-dir" | "wal-dir" | "name" => {
            "etcd would no longer find its data; `quorate remove` the member, change it there, and `quorate add` it again"
        }
        "force-new-cluster" => "it evicts every other member; `quorate recover-cluster` rebuilds a cluster safely",
        "initial-advertise-peer-urls" | "listen-peer-urls" => {
            "it must agree with the member list; see `quorate recover-cluster` and `quorate certs enable`"
        }
        "config-file" => "it would hide all the other settings",
        "version" | "help" | "h" => "it is no setting",
        "advertise-client-urls" if hosts.len() != 1 => "each member has its own; name one with --host",
        _ if is_for_first_start(name) => "etcd reads it only at a first start, for which quorate writes what is needed",
        _ => return Ok(()),
    };
    refuse(name, cause)
}

fn check_accepted(target: EtcdHost) -> Result<(), Refusal> {
    let (host, version) = (target.name(), target.facts.service.version);
    match &target.facts.upkeep.rejected_settings {
        Some(Asked::Answered(rejected)) => {
            rejected.first().map_or(Ok(()), |RejectedSetting { name, cause, nearest }| {
                let cause = format!("etcd {version} on {host} {cause}");
                Err(Refusal::BadSetting { name: name.clone(), cause, nearest: nearest.clone() })
            })
        }
        unanswered => {
            let cause = unanswered.as_ref().and_then(Asked::cause).unwrap_or("it was not asked");
            let cause = format!("its etcd could not check the settings: {cause}");
            Err(Refusal::cannot_change(host, cause, "check that its etcd program runs with --version"))
        }
    }
}

/// Checks what etcd itself finds out only as it starts, or later.
fn check_values(target: EtcdHost, settings: &[NewSetting]) -> Result<(), Refusal> {
    let given = |name: &str| settings.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_deref());
    let number = |name: &str| -> Option<u64> {
        given(name).unwrap_or_else(|| target.facts.service.get(name)).or(default_of(name))?.parse().ok()
    };
    let changed = ["election-timeout", "heartbeat-interval"].into_iter().find(|name| given(name).is_some());
    if let (Some(name), Some(election), Some(heartbeat)) =
        (changed, number("election-timeout"), number("heartbeat-interval"))
        && (heartbeat == 0
            || !(heartbeat.saturating_mul(HEARTBEATS_PER_ELECTION)..=LONGEST_ELECTION_TIMEOUT).contains(&election))
    {
        return refuse(
            name,
            format!(
                "election-timeout would be {election} and heartbeat-interval {heartbeat} on {}, but the first must be \
                 at least {HEARTBEATS_PER_ELECTION} times the second, and at most {LONGEST_ELECTION_TIMEOUT}",
                target.name()
            ),
        );
    }
    let size = target.facts.answer.as_ref().map_or(0, |answer| answer.status.size);
    let quota = number("quota-backend-bytes").filter(|&quota| quota > 0).unwrap_or(DEFAULT_QUOTA);
    if given("quota-backend-bytes").is_some() && quota <= size {
        let cause = format!("the store on {} already takes {}, so writes would stop", target.name(), bytes(size));
        return refuse("quota-backend-bytes", cause);
    }
    Ok(())
}
