//! What must hold before anything changes.

use itertools::Itertools;

use super::draft::{Draft, Target};
use super::{Action, Intent, Plan, Refusal, certificates};
use crate::diagnose::addressing::is_loopback;
use crate::diagnose::foreign::{foreign_keys, keys_of};
use crate::diagnose::setup::{SPACE_TO_START, has_fatal_conflict};
use crate::diagnose::{Holds, Picture, Place, restore};
use crate::disk::Key;
use crate::member::Member;
use crate::observation::{Asked, Node, Port, Sight};

/// etcd reserves two log files as it starts.
pub const LOG_SPACE: u64 = 2 * 64_000_000;

pub fn place<'a>(picture: &'a Picture<'a>, name: &str) -> Result<&'a Place<'a>, Refusal> {
    picture.place(name).ok_or_else(|| {
        let distances = picture.places.iter().map(|place| (strsim::levenshtein(place.name(), name), place.name()));
        let nearest = distances.min().filter(|(distance, _)| *distance <= 2).map(|(_, host)| host.to_owned());
        Refusal::UnknownHost { name: name.to_owned(), nearest }
    })
}

pub fn seen<'a>(place: &'a Place<'a>) -> Result<Target<'a>, Refusal> {
    let host = place.name().to_owned();
    match &place.host.sight {
        Sight::Seen(node) => Ok(Target { place, node }),
        Sight::NoEtcd => Err(Refusal::NoEtcd { host }),
        Sight::Unreachable(error) => Err(Refusal::Unseen { host, cause: error.message.clone() }),
        Sight::Unreadable(error) => {
            Err(Refusal::Unreadable { host, cause: error.message.clone(), way_in: error.hint.clone() })
        }
    }
}

/// There is one real cluster, and its members let us in.
pub fn cluster(draft: &Draft) -> Result<(), Refusal> {
    let picture = draft.picture;
    if let Some(host) = &draft.terms.from {
        source(picture, host)?;
    } else if restore::unfinished(picture.observation).is_some() {
        return Err(Refusal::UnfinishedRestore);
    }
    if !picture.rivals.is_empty() {
        return Err(Refusal::UnclearSide { sides: picture.rivals.iter().map(|side| side.names()).collect() });
    }
    if let Some((place, denial)) = picture.holders().find_map(|(place, node)| Some((place, node.denial()?))) {
        // An expired certificate turns us away too, and then it is the better explanation.
        certificates::in_date(draft, seen(place)?)?;
        return Err(Refusal::Unreadable {
            host: place.name().to_owned(),
            cause: denial.message.clone(),
            way_in: denial.hint.clone(),
        });
    }
    if !picture.has_quorum() {
        picture.places.iter().try_for_each(answered)?;
    }
    if picture.holders().next().is_some() || picture.has_quorum() {
        return Ok(());
    }
    let is_blind = picture.seen().next().is_none();
    let explains = |place: &&Place| matches!(place.host.sight, Sight::Unreadable(_)) || is_blind;
    picture.places.iter().filter(explains).try_for_each(|place| seen(place).map(drop))?;
    Err(no_data(picture))
}

/// If the host holds a member that runs, that member has said how it is.
fn answered(place: &Place) -> Result<(), Refusal> {
    match place.host.node().filter(|_| place.is_unasked()).map(Node::is_in_quorum) {
        Some(Asked::Unanswered(cause)) => Err(Refusal::Unanswered { host: place.name().to_owned(), cause }),
        _ => Ok(()),
    }
}

/// The members that a plan cannot count on, although nothing shows them to be down.
pub fn not_inspected(picture: &Picture) -> Vec<String> {
    let is_meant = |member: &&Member| {
        !picture.is_up(member).is_no() && !picture.place_of(member.id).is_some_and(|place| place.serves)
    };
    picture.members.iter().filter(is_meant).map(|member| picture.label(member)).collect()
}

/// Every plan ends with this check: no step stops or removes a member that could not be asked, unless the operator named it to leave.
pub fn spares_the_unasked(picture: &Picture, plan: &Plan, intent: &Intent) -> Result<(), Refusal> {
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
            matches!(action, Action::Stop { .. } | Action::Task(..) | Action::Remove { .. } | Action::Update { .. })
        })
    };
    let unasked = picture.places.iter().filter(|place| place.is_unasked());
    unasked.filter(|place| is_disturbed(place.name()) && !was_named(place.name())).try_for_each(answered)
}

pub fn source(picture: &Picture, host: &str) -> Result<(), Refusal> {
    match seen(place(picture, host)?)?.place.holds {
        Holds::History => Ok(()),
        _ => Err(Refusal::BadSource { host: host.to_owned() }),
    }
}

pub fn no_data(picture: &Picture) -> Refusal {
    Refusal::NoData { snapshots: picture.copies(), is_blank: picture.is_blank() }
}

/// quorate can stop and start etcd here.
pub fn manageable(target: Target) -> Result<(), Refusal> {
    target.node.service.check_managed().map_err(|error| Refusal::unchangeable(target.name(), error))
}

pub fn startable(target: Target) -> Result<(), Refusal> {
    manageable(target)?;
    if let Some(url) = target.place.url_with_old_scheme() {
        return Err(Refusal::SchemeChanged { host: target.name().to_owned(), url: url.clone() });
    }
    if target.place.holds == Holds::History {
        space(target, "etcd to run", SPACE_TO_START)?;
    }
    match has_fatal_conflict(&target.node.service) {
        true => {
            Err(Refusal::SettingsConflict { host: target.name().to_owned(), settings: target.node.service.conflicts() })
        }
        false => Ok(()),
    }
}

/// The checks for hosts that are to be members beside `fellows`, under URLs or with data that are new to them.
pub fn newcomers(draft: &Draft, newcomers: &[Target], fellows: &[Target]) -> Result<(), Refusal> {
    for &target in newcomers {
        startable(target)?;
        address(target, fellows)?;
        for &other in fellows.iter().chain(newcomers).filter(|other| other.name() != target.name()) {
            distinct(target, other)?;
            reachable(target, other)?;
            reachable(other, target)?;
        }
        if target.place.holds != Holds::History {
            room_to_join(draft, target)?;
        }
    }
    Ok(())
}

/// Old data is only moved aside, so it makes no room.
pub fn room_to_join(draft: &Draft, target: Target) -> Result<(), Refusal> {
    let data = draft.picture.holders().filter_map(|(_, node)| Some(node.answer.as_ref()?.status.size)).max();
    space(target, "the cluster's data", LOG_SPACE + 2 * data.unwrap_or(0))
}

pub fn version(picture: &Picture, target: Target) -> Result<(), Refusal> {
    let has = target.node.service.version;
    match picture.versions().min() {
        Some(cluster) if picture.versions().all(|version| version.series() != has.series()) => {
            Err(Refusal::VersionMismatch { host: target.name().to_owned(), has, cluster })
        }
        _ => Ok(()),
    }
}

fn address(target: Target, fellows: &[Target]) -> Result<(), Refusal> {
    let Some(url) = target.place.urls.first() else {
        return Err(Refusal::NoAddress {
            host: target.name().to_owned(),
            cause: "no address could be found for it".to_owned(),
        });
    };
    match fellows.iter().find(|fellow| fellow.place.urls.iter().all(is_loopback) && !is_loopback(url)) {
        Some(fellow) => {
            let cause = format!("no other host can reach it at {}", fellow.place.urls.iter().join(","));
            Err(Refusal::NoAddress { host: fellow.name().to_owned(), cause })
        }
        None => Ok(()),
    }
}

fn distinct(target: Target, other: Target) -> Result<(), Refusal> {
    let (host, name) = (target.name().to_owned(), target.member_name());
    let listed = other
        .place
        .entry
        .as_ref()
        .filter(|entry| other.place.holds == Holds::History && entry.has_started() && !other.place.has_moved());
    if name == listed.map_or_else(|| other.member_name(), |entry| entry.name.clone()) {
        return Err(Refusal::DuplicateName { host, name, other: other.name().to_owned() });
    }
    match target.place.urls.iter().find(|url| other.place.urls.contains(url)) {
        Some(url) => Err(Refusal::DuplicateUrl { host, url: url.to_string(), other: other.name().to_owned() }),
        None => Ok(()),
    }
}

pub fn reachable(from: Target, to: Target) -> Result<(), Refusal> {
    let state = |host: &str, port: u16| from.node.network.ports.get(&(host.to_owned(), port)).copied();
    // Where something is known to listen, a refusal is a firewall's too.
    let is_up = to.node.view.is_some() || to.node.answer.is_some();
    let listens = is_up && !to.place.has_moved() && to.place.holds == Holds::History;
    for url in &to.place.urls {
        // A name that the plan is about to mend proves nothing, so the address behind it is heard too.
        let by_address = to
            .place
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

pub fn space(target: Target, purpose: &'static str, needed: u64) -> Result<(), Refusal> {
    let free = target.node.machine.free_for_data;
    if free >= needed {
        Ok(())
    } else {
        Err(Refusal::NoSpace {
            host: target.name().to_owned(),
            path: target.node.service.data_dir(),
            purpose,
            free,
            needed,
        })
    }
}

/// Setting this host's data aside takes no client's key out of service.
pub fn dispensable(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    let picture = draft.picture;
    let is_stranger = target.node.identity().is_some_and(|identity| Some(identity.cluster) != picture.cluster());
    if is_stranger
        && !draft.terms.discard_foreign_data
        && keys_of(picture, target.place).is_none_or(|keys| !keys.complete)
    {
        return Err(Refusal::UnreadData { host: target.name().to_owned() });
    }
    spare(draft, target, &foreign_keys(picture, target.place))
}

/// There are no such `keys`, or the operator has given them up.
pub fn spare(draft: &mut Draft, target: Target, keys: &[Key]) -> Result<(), Refusal> {
    if keys.is_empty() {
        return Ok(());
    }
    let refusal =
        Refusal::ForeignData { host: target.name().to_owned(), keys: keys.iter().map(Key::to_string).collect() };
    if !draft.terms.discard_foreign_data {
        return Err(refusal);
    }
    draft.plan.inputs.extend(keys.iter().map(|key| format!("{} {key}", target.name())));
    draft.plan.warn_of_loss(format!("{refusal}; they are moved aside with its data"));
    Ok(())
}

/// A newcomer finds the members by the list alone.
pub fn all_where_listed(draft: &Draft) -> Result<(), Refusal> {
    let is_elsewhere = |target: &Target| {
        target.place.has_moved() && draft.seat(target.name()).is_some_and(|seat| seat.urls != target.place.urls)
    };
    draft
        .targets()
        .find(is_elsewhere)
        .map_or(Ok(()), |target| Err(Refusal::AddressChanged { host: target.name().to_owned() }))
}

/// Every member is up, but for those on `excused` hosts.
pub fn all_up(draft: &Draft, excused: &[Target]) -> Result<(), Refusal> {
    let mut members = draft.down();
    members.retain(|member| excused.iter().all(|target| target.name() != member));
    // A refused key or password is the operator's to mend, and says nothing of the member.
    let places = members.iter().filter_map(|member| draft.picture.place(member));
    places.clone().try_for_each(answered)?;
    places
        .filter(|place| matches!(place.host.sight, Sight::Unreadable(_)))
        .try_for_each(|place| seen(place).map(drop))?;
    if members.is_empty() { Ok(()) } else { Err(Refusal::MembersDown { members }) }
}
