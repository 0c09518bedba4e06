//! The steps that remove one member, stop etcd on its host and keep it from starting again.

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::step::quorum_status;
use super::{Action, PlannedMember, Refusal, checks, join};
use crate::diagnose::DataDirState;
use crate::diagnose::addressing::leads_to;
use crate::diagnose::foreign::foreign_keys;
use crate::member::{Member, MemberId};
use crate::note::{Departure, Note};
use crate::observation::Reachability;

/// A member to remove, a host to clean up, or both. Either may be gone already.
#[derive(Clone)]
pub struct Removal<'a> {
    pub planned: Option<PlannedMember>,
    pub target: Option<EtcdHost<'a>>,
    /// Whether the operator removes it on purpose, so that a recovery does not bring its host back.
    pub retired: bool,
}

impl<'a> Removal<'a> {
    pub fn of(builder: &PlanBuilder<'a>, planned: &PlannedMember, retired: bool) -> Self {
        Self {
            planned: Some(planned.clone()),
            target: planned.host.as_deref().and_then(|host| builder.target(host)),
            retired,
        }
    }

    /// Finds the present or past member that `word` names: a host name, a member name, a member ID or a peer address.
    pub fn named(builder: &PlanBuilder<'a>, word: &str, retired: bool) -> Result<Self, Refusal> {
        let (status, id) = (builder.status, word.parse::<MemberId>().ok());
        let by_host =
            |host: &str| Self { planned: builder.planned_member(host).cloned(), target: builder.target(host), retired };
        let is_host = status.host(word).is_some();
        if is_host && builder.planned_member(word).is_some() {
            return Ok(by_host(word));
        }
        let is_meant = |member: &&Member| {
            let is_at_word = !is_host && member.peer_urls.iter().any(|url| url.host == word);
            // A host that was reinstalled at another address leaves an entry that has its name, but matches no host.
            (member.name == word || Some(member.id) == id || is_at_word)
                && !(is_host && status.host_of(member.id).is_some())
        };
        match status.members.iter().filter(is_meant).collect_vec().as_slice() {
            [] if is_host => return Ok(by_host(word)),
            [] => {}
            [member] => {
                let planned = builder.planned_members.iter().find(|planned| planned.id == Some(member.id));
                return Ok(planned.map_or(Self { planned: None, target: None, retired }, |planned| {
                    Self::of(builder, planned, retired)
                }));
            }
            several => {
                let candidates = several.iter().copied().map(describe).collect();
                return Err(Refusal::UnmatchedMember { name: word.to_owned(), candidates });
            }
        }
        let departure = departure(builder, word).ok_or_else(|| Refusal::UnknownMember {
            name: word.to_owned(),
            candidates: status.hostless().map(describe).collect(),
        })?;
        // Its host may since have become another member, which the old name does not mean.
        let host = departure.host.as_deref().filter(|host| builder.planned_member(host).is_none());
        Ok(host.map_or(Self { planned: None, target: None, retired }, by_host))
    }

    /// As [`Self::named`], for a member that the operator says is powered off. Refuses if it shows signs of life.
    pub fn lost(builder: &PlanBuilder<'a>, word: &str) -> Result<Self, Refusal> {
        let (removal, status) = (Self::named(builder, word, false)?, builder.status);
        let answers = removal.planned.iter().flat_map(|planned| &planned.urls).find_map(|url| {
            let is_explained =
                status.inspected().any(|(host_status, _)| leads_to(url, host_status.host, status.observation));
            Some(format!(
                "it still answers {} at {url}",
                status.observation.who_hears(url).filter(|_| !is_explained)?.name
            ))
        });
        let is_there = removal.target.filter(|target| target.host_status.data_dir == DataDirState::Current);
        if let Some(evidence) =
            answers.or(is_there.map(|target| format!("{} can be reached, and has its data", target.name())))
        {
            return Err(Refusal::NotLost { name: word.to_owned(), evidence });
        }
        let host = removal.planned.as_ref().and_then(|planned| status.host(planned.host.as_deref()?));
        match host.map(|host_status| &host_status.host.reachability) {
            Some(Reachability::Unreadable(error)) if !builder.plan_options.fenced => {
                Err(Refusal::NotFenced { name: word.to_owned(), cause: error.message.clone() })
            }
            _ => Ok(removal),
        }
    }

    pub fn is_up(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.is_up)
    }

    pub fn label(&self) -> &str {
        self.planned.as_ref().map(PlannedMember::label).or(self.target.map(|target| target.name())).unwrap_or_default()
    }

    pub fn note(&self) -> Option<Note> {
        let PlannedMember { id, name, host, .. } = self.planned.clone()?;
        Some(Note::Left(Departure { member: id?, name, host, retired: self.retired }))
    }

    /// Whether anything of it is left in the cluster or on its host.
    pub fn has_work(&self) -> bool {
        let is_untidy = |target: EtcdHost| {
            matches!(target.host_status.data_dir, DataDirState::Removed | DataDirState::Duplicate)
                || target.facts.paused().is_some()
                || target.facts.has_note(&Note::Joining)
        };
        self.planned.is_some() || self.target.is_some_and(is_untidy)
    }
}

fn describe(member: &Member) -> String {
    let name = if member.has_started() { &member.name } else { "never started" };
    format!("{} ({name}) at {}", member.id, member.peer_urls.iter().join(","))
}

fn departure<'a>(builder: &PlanBuilder<'a>, word: &str) -> Option<&'a Departure> {
    let id = word.parse::<MemberId>().ok();
    let mut departures = builder.status.observation.departures();
    departures.find(|left| left.name == word || Some(left.member) == id || left.host.as_deref() == Some(word))
}

/// Refuses a word that matched no member while some member has no host, since it may have meant that one.
/// `removals` has one for each word, followed by any others.
pub fn check_matched(builder: &PlanBuilder, words: &[String], removals: &[Removal]) -> Result<(), Refusal> {
    let is_leaving = |member: &Member| {
        removals.iter().flat_map(|removal| &removal.planned).any(|planned| planned.id == Some(member.id))
    };
    let candidates = builder.status.hostless().filter(|member| !is_leaving(member)).map(describe).collect_vec();
    let is_explained = |word: &String, removal: &Removal| {
        let holds_an_old_member =
            |target: EtcdHost| matches!(target.host_status.data_dir, DataDirState::Removed | DataDirState::Duplicate);
        removal.planned.is_some()
            || removal.target.is_some_and(holds_an_old_member)
            || departure(builder, word).is_some()
    };
    match words.iter().zip(removals).find(|(word, removal)| !is_explained(word, removal)) {
        Some((word, _)) if !candidates.is_empty() => Err(Refusal::UnmatchedMember { name: word.clone(), candidates }),
        _ => Ok(()),
    }
}

/// Removes the member, if a quorum is left without it. Leadership preferably moves to a host that is not in `leaving`.
pub fn remove_member(builder: &mut PlanBuilder, planned: &PlannedMember, leaving: &[&str]) -> Result<(), Refusal> {
    let Some(id) = planned.id else { return Ok(()) };
    builder.require_quorum()?;
    let rest: Vec<_> = builder.planned_members.iter().filter(|other| other.id != planned.id).cloned().collect();
    let (after, member) = (quorum_status(&rest), planned.label().to_owned());
    if !after.has_quorum() && after.voters > 0 {
        return Err(Refusal::WouldLoseQuorum { member, voters: after.voters, up: after.up, down: builder.down() });
    }
    let is_sound = |other: &PlannedMember| {
        other.id.is_none()
            || builder
                .status
                .host(other.label())
                .is_some_and(|host_status| host_status.data_dir == DataDirState::Current)
    };
    if !rest.iter().any(|other| other.is_up && !other.is_learner && is_sound(other)) {
        return Err(Refusal::LastVoter { member });
    }
    if let Some(target) = builder.target(&member) {
        builder.move_leader(target, |host| !leaving.contains(&host));
    }
    builder.step(&member, Action::Remove { id });
    Ok(())
}

/// Removes the old member of a host that is to join again. It is removed before it stops, so that a cluster of two
/// voters keeps its quorum.
pub fn clear_entry(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    if let Some(planned) = builder.planned_member(target.name()).cloned() {
        remove_member(builder, &planned, &[])?;
    }
    join::stop_unless_serving(builder, target);
    Ok(())
}

pub fn remove(builder: &mut PlanBuilder, removal: &Removal, leaving: &[&str]) -> Result<(), Refusal> {
    let host = removal.label();
    builder.stage(format!("Remove {host}"));
    if let Some(planned) = &removal.planned {
        remove_member(builder, planned, leaving)?;
    }
    let Some(target) = removal.target else {
        if removal.retired && builder.status.host(host).is_some() {
            builder.plan.advice.push(format!(
                "{host} could not be reached or read; if it comes back, `quorate remove {host}` sets its data aside"
            ));
        }
        return Ok(());
    };
    checks::manageable(target)?;
    join::stop_unless_serving(builder, target);
    if target.facts.service.pod().is_some() {
        // On an empty volume the template might start a new cluster. On this data the pod cannot start at all.
        builder.drop_notes(target, |note| matches!(note, Note::Joining | Note::Paused { .. }));
        return Ok(());
    }
    let can_be_guarded = target.facts.service.guarded || target.facts.system.has_room_for_settings();
    if can_be_guarded {
        builder.guard(target)?;
    }
    // A static pod that was stopped stays so.
    if target.facts.service.enabled && target.facts.service.static_pod().is_none() {
        builder.step(host, Action::Disable);
    }
    if !can_be_guarded {
        // Without the guard it could start a new cluster on an empty directory. On this data it cannot start at all.
        builder.plan.advice.push(format!(
            "the disk of {host} is full; once there is room, `quorate remove {host}` sets its data aside"
        ));
    } else if foreign_keys(builder.status, target.host_status).is_empty() || builder.plan_options.discard_foreign_data {
        join::set_aside(builder, target);
    } else {
        builder.plan.warnings.push(format!("{host} holds keys that the cluster lacks, so its data stays where it is"));
    }
    builder.drop_notes(target, |note| matches!(note, Note::Joining | Note::Paused { .. }));
    if let dependents @ [_, ..] = target.dependents().as_slice() {
        let fix = format!("`quorate add --as gateway {host}` gives it a local endpoint");
        builder.plan.warnings.push(format!("{} on {host} cannot run without etcd there; {fix}", list(dependents)));
    }
    Ok(())
}
