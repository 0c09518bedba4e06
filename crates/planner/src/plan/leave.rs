//! The steps that take one member out, and leave its host quiet.

use itertools::Itertools;
use quorate_base::words::list;

use super::draft::{Draft, Target};
use super::step::tally;
use super::{Action, Refusal, Seat, checks, join};
use crate::diagnose::Holds;
use crate::diagnose::addressing::leads_to;
use crate::diagnose::foreign::foreign_keys;
use crate::member::{Member, MemberId};
use crate::note::{Departure, Note};
use crate::observation::Sight;

/// A member or host that is to leave. Either may be gone already.
#[derive(Clone)]
pub struct Leaver<'a> {
    pub seat: Option<Seat>,
    pub target: Option<Target<'a>>,
    pub retired: bool,
}

impl<'a> Leaver<'a> {
    pub fn of(draft: &Draft<'a>, seat: &Seat, retired: bool) -> Self {
        Self { seat: Some(seat.clone()), target: seat.host.as_deref().and_then(|host| draft.target(host)), retired }
    }

    /// Reads a host name, a member name, a member ID or a peer address, of today or of a member that has left.
    pub fn named(draft: &Draft<'a>, word: &str, retired: bool) -> Result<Self, Refusal> {
        let (picture, id) = (draft.picture, word.parse::<MemberId>().ok());
        let by_host = |host: &str| Self { seat: draft.seat(host).cloned(), target: draft.target(host), retired };
        let is_host = picture.place(word).is_some();
        if is_host && draft.seat(word).is_some() {
            return Ok(by_host(word));
        }
        let is_meant = |member: &&Member| {
            let is_at_word = !is_host && member.peer_urls.iter().any(|url| url.host == word);
            // A host that was made anew, on another address, leaves an entry under its name that no host claims.
            (member.name == word || Some(member.id) == id || is_at_word)
                && !(is_host && picture.place_of(member.id).is_some())
        };
        match picture.members.iter().filter(is_meant).collect_vec().as_slice() {
            [] if is_host => return Ok(by_host(word)),
            [] => {}
            [member] => {
                let seat = draft.seats.iter().find(|seat| seat.id == Some(member.id));
                return Ok(
                    seat.map_or(Self { seat: None, target: None, retired }, |seat| Self::of(draft, seat, retired))
                );
            }
            several => {
                let candidates = several.iter().copied().map(describe).collect();
                return Err(Refusal::UnmatchedMember { name: word.to_owned(), candidates });
            }
        }
        let departure = departure(draft, word).ok_or_else(|| Refusal::UnknownMember {
            name: word.to_owned(),
            candidates: picture.hostless().map(describe).collect(),
        })?;
        // Its host may since have become another member, which the old name does not mean.
        let host = departure.host.as_deref().filter(|host| draft.seat(host).is_none());
        Ok(host.map_or(Self { seat: None, target: None, retired }, by_host))
    }

    /// As [`Self::named`], for a member that the operator says is powered off. Refuses if it shows signs of life.
    pub fn lost(draft: &Draft<'a>, word: &str) -> Result<Self, Refusal> {
        let (leaver, picture) = (Self::named(draft, word, false)?, draft.picture);
        let answers = leaver.seat.iter().flat_map(|seat| &seat.urls).find_map(|url| {
            let is_explained = picture.seen().any(|(place, _)| leads_to(url, place.host, picture.observation));
            Some(format!(
                "it still answers {} at {url}",
                picture.observation.who_hears(url).filter(|_| !is_explained)?.name
            ))
        });
        let is_there = leaver.target.filter(|target| target.place.holds == Holds::History);
        if let Some(evidence) =
            answers.or(is_there.map(|target| format!("{} can be reached, and has its data", target.name())))
        {
            return Err(Refusal::NotLost { name: word.to_owned(), evidence });
        }
        let host = leaver.seat.as_ref().and_then(|seat| picture.place(seat.host.as_deref()?));
        match host.map(|place| &place.host.sight) {
            Some(Sight::Unreadable(error)) if !draft.terms.fenced => {
                Err(Refusal::NotFenced { name: word.to_owned(), cause: error.message.clone() })
            }
            _ => Ok(leaver),
        }
    }

    pub fn is_up(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.is_up)
    }

    pub fn label(&self) -> &str {
        self.seat.as_ref().map(Seat::label).or(self.target.map(|target| target.name())).unwrap_or_default()
    }

    pub fn note(&self) -> Option<Note> {
        let Seat { id, name, host, .. } = self.seat.clone()?;
        Some(Note::Left(Departure { member: id?, name, host, retired: self.retired }))
    }

    /// Whether anything of it is left in the cluster or on its host.
    pub fn has_work(&self) -> bool {
        let is_untidy = |target: Target| {
            matches!(target.place.holds, Holds::Removed | Holds::Duplicate)
                || target.node.paused().is_some()
                || target.node.has_note(&Note::Joining)
        };
        self.seat.is_some() || self.target.is_some_and(is_untidy)
    }
}

fn describe(member: &Member) -> String {
    let name = if member.has_started() { &member.name } else { "never started" };
    format!("{} ({name}) at {}", member.id, member.peer_urls.iter().join(","))
}

fn departure<'a>(draft: &Draft<'a>, word: &str) -> Option<&'a Departure> {
    let id = word.parse::<MemberId>().ok();
    let mut departures = draft.picture.observation.departures();
    departures.find(|left| left.name == word || Some(left.member) == id || left.host.as_deref() == Some(word))
}

/// Refuses a word that matched no member while some member has no host, since it may have meant that one.
/// `leavers` has one for each word, and then any others that leave.
pub fn check_matched(draft: &Draft, words: &[String], leavers: &[Leaver]) -> Result<(), Refusal> {
    let is_leaving =
        |member: &Member| leavers.iter().flat_map(|leaver| &leaver.seat).any(|seat| seat.id == Some(member.id));
    let candidates = draft.picture.hostless().filter(|member| !is_leaving(member)).map(describe).collect_vec();
    let is_explained = |word: &String, leaver: &Leaver| {
        let holds_an_old_member = |target: Target| matches!(target.place.holds, Holds::Removed | Holds::Duplicate);
        leaver.seat.is_some() || leaver.target.is_some_and(holds_an_old_member) || departure(draft, word).is_some()
    };
    match words.iter().zip(leavers).find(|(word, leaver)| !is_explained(word, leaver)) {
        Some((word, _)) if !candidates.is_empty() => Err(Refusal::UnmatchedMember { name: word.clone(), candidates }),
        _ => Ok(()),
    }
}

/// Removes the entry, if a quorum is left without it. Leadership avoids the hosts in `leaving`.
pub fn remove_seat(draft: &mut Draft, seat: &Seat, leaving: &[&str]) -> Result<(), Refusal> {
    let Some(id) = seat.id else { return Ok(()) };
    draft.require_quorum()?;
    let rest: Vec<_> = draft.seats.iter().filter(|other| other.id != seat.id).cloned().collect();
    let (after, member) = (tally(&rest), seat.label().to_owned());
    if !after.has_quorum() && after.voters > 0 {
        return Err(Refusal::WouldLoseQuorum { member, voters: after.voters, up: after.up, down: draft.down() });
    }
    let is_sound = |other: &Seat| {
        other.id.is_none() || draft.picture.place(other.label()).is_some_and(|place| place.holds == Holds::History)
    };
    if !rest.iter().any(|other| other.is_up && !other.is_learner && is_sound(other)) {
        return Err(Refusal::LastVoter { member });
    }
    if let Some(target) = draft.target(&member) {
        draft.hand_over(target, |host| !leaving.contains(&host));
    }
    draft.step(&member, Action::Remove { id });
    Ok(())
}

/// Removes the old entry of a host that is to join again. It leaves before it stops, so two voters keep their quorum.
pub fn clear_entry(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    if let Some(seat) = draft.seat(target.name()).cloned() {
        remove_seat(draft, &seat, &[])?;
    }
    join::halt(draft, target);
    Ok(())
}

pub fn leave(draft: &mut Draft, leaver: &Leaver, leaving: &[&str]) -> Result<(), Refusal> {
    let host = leaver.label();
    draft.stage(format!("Remove {host}"));
    if let Some(seat) = &leaver.seat {
        remove_seat(draft, seat, leaving)?;
    }
    let Some(target) = leaver.target else {
        if leaver.retired && draft.picture.place(host).is_some() {
            draft.plan.advice.push(format!(
                "{host} could not be seen; if it comes back, `quorate remove {host}` sets its data aside"
            ));
        }
        return Ok(());
    };
    checks::manageable(target)?;
    join::halt(draft, target);
    let can_be_guarded = target.node.service.guarded || target.node.machine.has_room_for_settings();
    if can_be_guarded {
        draft.guard(target)?;
    }
    if target.node.service.enabled {
        draft.step(host, Action::Disable);
    }
    if !can_be_guarded {
        // Without the guard it could start a new cluster on an empty directory. On this data it cannot start at all.
        draft.plan.advice.push(format!(
            "the disk of {host} is full; once there is room, `quorate remove {host}` sets its data aside"
        ));
    } else if foreign_keys(draft.picture, target.place).is_empty() || draft.terms.discard_foreign_data {
        join::set_aside(draft, target);
    } else {
        draft.plan.warnings.push(format!("{host} holds keys that the cluster lacks, so its data stays where it is"));
    }
    draft.forget(target, |note| matches!(note, Note::Joining | Note::Paused { .. }));
    if let dependents @ [_, ..] = target.dependents().as_slice() {
        let cure = format!("`quorate add --as gateway {host}` gives it a local endpoint");
        draft.plan.warnings.push(format!("{} on {host} cannot run without etcd there; {cure}", list(dependents)));
    }
    Ok(())
}
