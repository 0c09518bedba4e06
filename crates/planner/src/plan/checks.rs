//! The preconditions of plans. Each check returns a refusal if it does not hold.

use itertools::Itertools;
use quorate_base::suggest::suggest;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Intent, Plan, Refusal, certificates};
use crate::diagnose::addressing::is_loopback;
pub use crate::diagnose::configuration::LOG_SPACE;
use crate::diagnose::configuration::{SPACE_TO_START, has_fatal_conflict};
use crate::diagnose::foreign::{foreign_keys, keys_of};
use crate::diagnose::{ClusterStatus, DataDirState, HostStatus, restore};
use crate::disk::Key;
use crate::member::Member;
use crate::observation::{Asked, HostFacts, Port, Reachability};

pub fn host_status<'a>(status: &'a ClusterStatus<'a>, name: &str) -> Result<&'a HostStatus<'a>, Refusal> {
    status.host(name).ok_or_else(|| {
        let nearest = suggest(name, status.hosts.iter().map(HostStatus::name)).map(str::to_owned);
        Refusal::UnknownHost { name: name.to_owned(), nearest }
    })
}

pub fn inspected<'a>(host_status: &'a HostStatus<'a>) -> Result<EtcdHost<'a>, Refusal> {
    let host = host_status.name().to_owned();
    match &host_status.host.reachability {
        Reachability::Seen(facts) => Ok(EtcdHost { host_status, facts }),
        Reachability::NoEtcd => Err(Refusal::NoEtcd { host }),
        Reachability::Unreachable(error) => Err(Refusal::Unseen { host, cause: error.message.clone() }),
        Reachability::Unreadable(error) => Err(Refusal::unreadable(&host, error)),
    }
}

pub fn named<'a>(builder: &PlanBuilder<'a>, host: &str) -> Result<EtcdHost<'a>, Refusal> {
    inspected(host_status(builder.status, host)?)
}

/// As [`named`], for a host that must hold a member.
pub fn named_member<'a>(builder: &PlanBuilder<'a>, host: &str) -> Result<EtcdHost<'a>, Refusal> {
    let target = named(builder, host)?;
    match target.host_status.entry {
        Some(_) => Ok(target),
        None => Err(Refusal::NotAMember { host: host.to_owned() }),
    }
}

/// Checks that there is no doubt about which cluster is the authoritative one.
pub fn no_rival(builder: &PlanBuilder) -> Result<(), Refusal> {
    let status = builder.status;
    if let Some(host) = &builder.plan_options.from {
        source(status, host)?;
    } else if restore::unfinished(status.observation).is_some() {
        return Err(Refusal::UnfinishedRestore);
    }
    if !status.rivals.is_empty() {
        return Err(Refusal::UnclearSide {
            clusters: status.rivals.iter().map(|candidate| candidate.names()).collect(),
        });
    }
    Ok(())
}

/// Checks that there is exactly one authoritative cluster, and that its members accept our credentials.
pub fn cluster(builder: &PlanBuilder) -> Result<(), Refusal> {
    let status = builder.status;
    no_rival(builder)?;
    if let Some((host_status, denial)) =
        status.replicas().find_map(|(host_status, facts)| Some((host_status, facts.denial()?)))
    {
        // An expired certificate also causes a denial, and is then the better explanation.
        certificates::in_date(builder, inspected(host_status)?)?;
        return Err(Refusal::unreadable(host_status.name(), denial));
    }
    if !status.has_quorum() {
        status.hosts.iter().try_for_each(answered)?;
    }
    if status.replicas().next().is_some() || status.has_quorum() {
        return Ok(());
    }
    let none_inspected = status.inspected().next().is_none();
    let explains = |host_status: &&HostStatus| {
        matches!(host_status.host.reachability, Reachability::Unreadable(_)) || none_inspected
    };
    status.hosts.iter().filter(explains).try_for_each(|host_status| inspected(host_status).map(drop))?;
    Err(no_data(status))
}

/// Refuses if the host holds a running member that could not be queried.
fn answered(host_status: &HostStatus) -> Result<(), Refusal> {
    match host_status.host.facts().filter(|_| host_status.is_unasked()).map(HostFacts::is_in_quorum) {
        Some(Asked::Unanswered(cause)) => Err(Refusal::Unanswered { host: host_status.name().to_owned(), cause }),
        _ => Ok(()),
    }
}

/// The members that a plan cannot count on, although nothing shows them to be down.
pub fn not_inspected(status: &ClusterStatus) -> Vec<String> {
    let is_meant = |member: &&Member| {
        !status.is_up(member).is_no() && !status.host_of(member.id).is_some_and(|host_status| host_status.serves)
    };
    status.members.iter().filter(is_meant).map(|member| status.label(member)).collect()
}

/// Refuses a plan that stops or removes a member which could not be queried, unless the operator named that member for
/// removal. Every plan goes through this check.
pub fn keeps_unqueried_members(status: &ClusterStatus, plan: &Plan, intent: &Intent) -> Result<(), Refusal> {
    let has = |host: &str, is_meant: fn(&Action) -> bool| {
        plan.steps().any(|step| step.host == host && is_meant(&step.action))
    };
    let was_named = |host: &str| {
        matches!(intent, Intent::Remove { .. } | Intent::Replace { .. })
            && has(host, |action| matches!(action, Action::Remove { .. }))
            && !has(host, |action| matches!(action, Action::Add { .. }))
    };
    let is_disturbed = |host: &str| {
        has(host, |action| {
            matches!(
                action,
                Action::Stop { .. } | Action::RestartByTask(..) | Action::Remove { .. } | Action::Update { .. }
            )
        })
    };
    let unasked = status.hosts.iter().filter(|host_status| host_status.is_unasked());
    unasked
        .filter(|host_status| is_disturbed(host_status.name()) && !was_named(host_status.name()))
        .try_for_each(answered)
}

pub fn source(status: &ClusterStatus, host: &str) -> Result<(), Refusal> {
    match inspected(host_status(status, host)?)?.host_status.data_dir {
        DataDirState::Current => Ok(()),
        _ => Err(Refusal::BadSource { host: host.to_owned() }),
    }
}

pub fn no_data(status: &ClusterStatus) -> Refusal {
    Refusal::NoData { snapshots: status.copies(), is_blank: status.is_blank() }
}

/// Checks that quorate can stop and start etcd on the host.
pub fn manageable(target: EtcdHost) -> Result<(), Refusal> {
    target.facts.service.check_managed().map_err(|error| Refusal::unchangeable(target.name(), error))
}

pub fn startable(target: EtcdHost) -> Result<(), Refusal> {
    manageable(target)?;
    if let Some(url) = target.host_status.url_with_old_scheme() {
        return Err(Refusal::SchemeChanged { host: target.name().to_owned(), url: url.clone() });
    }
    can_run(target)
}

/// As [`startable`], for a plan that itself changes the scheme of the peer URLs.
pub fn can_run(target: EtcdHost) -> Result<(), Refusal> {
    manageable(target)?;
    if target.host_status.data_dir == DataDirState::Current {
        space(target, "etcd to run", SPACE_TO_START)?;
    }
    match has_fatal_conflict(&target.facts.service) {
        true => Err(Refusal::SettingsConflict {
            host: target.name().to_owned(),
            settings: target.facts.service.conflicts(),
        }),
        false => Ok(()),
    }
}

/// Checks the hosts that are to be members beside `peers`, with new peer URLs or new data.
pub fn new_members(builder: &PlanBuilder, new_members: &[EtcdHost], peers: &[EtcdHost]) -> Result<(), Refusal> {
    for &target in new_members {
        startable(target)?;
        address(target, peers)?;
        for &other in peers.iter().chain(new_members).filter(|other| other.name() != target.name()) {
            distinct(target, other)?;
            reachable(target, other)?;
            reachable(other, target)?;
        }
        if target.host_status.data_dir != DataDirState::Current {
            room_to_join(builder, target)?;
        }
    }
    Ok(())
}

/// Checks for room for the cluster's data. Old data is only moved aside, so it frees no space.
pub fn room_to_join(builder: &PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let data = builder.status.replicas().filter_map(|(_, facts)| Some(facts.answer.as_ref()?.status.size)).max();
    space(target, "the cluster's data", LOG_SPACE + 2 * data.unwrap_or(0))
}

pub fn version(status: &ClusterStatus, target: EtcdHost) -> Result<(), Refusal> {
    let has = target.facts.service.version;
    match status.versions().min() {
        Some(cluster) if status.versions().all(|version| version.series() != has.series()) => {
            Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster })
        }
        _ => Ok(()),
    }
}

fn address(target: EtcdHost, peers: &[EtcdHost]) -> Result<(), Refusal> {
    let Some(url) = target.host_status.urls.first() else {
        return Err(Refusal::NoAddress {
            host: target.name().to_owned(),
            cause: "no address could be found for it".to_owned(),
        });
    };
    match peers.iter().find(|peer| peer.host_status.urls.iter().all(is_loopback) && !is_loopback(url)) {
        Some(peer) => {
            let cause = format!("no other host can reach it at {}", peer.host_status.urls.iter().join(","));
            Err(Refusal::NoAddress { host: peer.name().to_owned(), cause })
        }
        None => Ok(()),
    }
}

fn distinct(target: EtcdHost, other: EtcdHost) -> Result<(), Refusal> {
    let (host, name) = (target.name().to_owned(), target.member_name());
    let listed = other.host_status.entry.as_ref().filter(|entry| {
        other.host_status.data_dir == DataDirState::Current && entry.has_started() && !other.host_status.has_moved()
    });
    if name == listed.map_or_else(|| other.member_name(), |entry| entry.name.clone()) {
        return Err(Refusal::DuplicateName { host, name, other: other.name().to_owned() });
    }
    match target.host_status.urls.iter().find(|url| other.host_status.urls.contains(url)) {
        Some(url) => Err(Refusal::DuplicateUrl { host, url: url.to_string(), other: other.name().to_owned() }),
        None => Ok(()),
    }
}

pub fn reachable(from: EtcdHost, to: EtcdHost) -> Result<(), Refusal> {
    let state = |host: &str, port: u16| from.facts.network.ports.get(&(host.to_owned(), port)).copied();
    // If etcd is known to listen there, a refused connection also means a firewall.
    let is_up = (to.facts.member_list.is_some() || to.facts.answer.is_some()) && !to.facts.network.has_exited;
    let listens = is_up && !to.host_status.has_moved() && to.host_status.data_dir == DataDirState::Current;
    for url in &to.host_status.urls {
        // The plan may be about to fix how the name resolves, so the probe of the host's address counts too.
        let by_address = to
            .host_status
            .host
            .address
            .as_ref()
            .filter(|_| url.address().is_none())
            .and_then(|address| state(address, url.port));
        let found = [state(&url.host, url.port), by_address].into_iter().flatten().collect_vec();
        if !found.is_empty() && found.iter().all(|&port| port == Port::Blocked || (port == Port::Closed && listens)) {
            return Err(Refusal::PortBlocked {
                from: from.name().to_owned(),
                to: to.name().to_owned(),
                address: url.to_string(),
            });
        }
    }
    Ok(())
}

pub fn space(target: EtcdHost, purpose: &'static str, needed: u64) -> Result<(), Refusal> {
    let free = target.facts.system.free_for_data;
    if free >= needed {
        Ok(())
    } else {
        Err(Refusal::NoSpace {
            host: target.name().to_owned(),
            path: target.facts.service.data_dir(),
            purpose,
            free,
            needed,
        })
    }
}

/// Checks that moving this host's data aside loses no client key.
pub fn has_no_unique_keys(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let status = builder.status;
    let is_foreign = target.facts.identity().is_some_and(|identity| Some(identity.cluster) != status.cluster());
    if is_foreign
        && !builder.plan_options.discard_foreign_data
        && keys_of(status, target.host_status).is_none_or(|keys| !keys.complete)
    {
        return Err(Refusal::UnreadData { host: target.name().to_owned() });
    }
    may_discard(builder, target, &foreign_keys(status, target.host_status))
}

/// Refuses if there are any `keys`, unless the operator passed `--discard-foreign-data`. Then it warns of the loss.
pub fn may_discard(builder: &mut PlanBuilder, target: EtcdHost, keys: &[Key]) -> Result<(), Refusal> {
    if keys.is_empty() {
        return Ok(());
    }
    let refusal =
        Refusal::ForeignData { host: target.name().to_owned(), keys: keys.iter().map(Key::to_string).collect() };
    if !builder.plan_options.discard_foreign_data {
        return Err(refusal);
    }
    builder.plan.inputs.extend(keys.iter().map(|key| format!("{} {key}", target.name())));
    builder.plan.warn_of_loss(format!("{refusal}; they are moved aside with its data"));
    Ok(())
}

/// Checks that every member is at its listed peer URL, since a new member has no other way to find it.
pub fn all_where_listed(builder: &PlanBuilder) -> Result<(), Refusal> {
    let is_elsewhere = |target: &EtcdHost| {
        target.host_status.has_moved()
            && builder.planned_member(target.name()).is_some_and(|planned| planned.urls != target.host_status.urls)
    };
    builder
        .targets()
        .find(is_elsewhere)
        .map_or(Ok(()), |target| Err(Refusal::AddressChanged { host: target.name().to_owned() }))
}

/// Checks that every member is up, except those on `excused` hosts.
pub fn all_up(builder: &PlanBuilder, excused: &[EtcdHost]) -> Result<(), Refusal> {
    let mut members = builder.down();
    members.retain(|member| excused.iter().all(|target| target.name() != member));
    // A rejected key or password does not show that the member is down, so it is reported as a login problem.
    let hosts = members.iter().filter_map(|member| builder.status.host(member));
    hosts.clone().try_for_each(answered)?;
    hosts
        .filter(|host_status| matches!(host_status.host.reachability, Reachability::Unreadable(_)))
        .try_for_each(|host_status| inspected(host_status).map(drop))?;
    if members.is_empty() { Ok(()) } else { Err(Refusal::MembersDown { members }) }
}
