//! Decides which side is the real cluster: the one with the data, not the biggest one.

use crate::note::Note;
use crate::observation::Observation;
use crate::observation::history::Side;

/// What the operator has said about it.
#[derive(Clone, Debug, Default)]
pub struct Hint {
    pub from: Option<String>,
    /// Hosts that are to join, and so are not the real side.
    pub newcomers: Vec<String>,
}

/// The sides that may be real, the likeliest first. More than one means that only the operator can say.
pub fn candidates<'s, 'a>(sides: &'s [Side<'a>], observation: &Observation, hint: &Hint) -> Vec<&'s Side<'a>> {
    if let Some(host) = &hint.from {
        return sides.iter().filter(|side| side.includes(host)).collect();
    }
    let newcomers =
        |side: &Side| side.holders.iter().filter(|holder| hint.newcomers.contains(&holder.host.name)).count();
    let mut left: Vec<_> = sides.iter().collect();
    narrow(&mut left, |side| !is_removed_by_own_word(side));
    narrow(&mut left, |side| !sides.iter().any(|other| supersedes(other, side, observation)));
    narrow(&mut left, |side| newcomers(side) < side.holders.len());
    narrow(&mut left, Side::holds_client_keys);
    narrow(&mut left, |side| newcomers(side) == 0);
    if !left.iter().any(|side| side.holds_client_keys()) {
        narrow(&mut left, |side| !sides.iter().any(|other| awaits(side, other)));
        narrow(&mut left, Side::may_have_quorum);
    }
    narrow(&mut left, |side| !sides.iter().any(|other| outvotes(other, side)));
    left
}

/// Keeps the sides that pass, unless none does.
fn narrow<'a>(sides: &mut Vec<&Side<'a>>, passes: impl Fn(&Side<'a>) -> bool) {
    if sides.iter().any(|side| passes(side)) {
        sides.retain(|side| passes(side));
    }
}

/// Such members cannot run, whatever `--force-new-cluster` has since added to their logs.
fn is_removed_by_own_word(side: &Side) -> bool {
    side.holders.iter().all(|holder| holder.node.log().is_some_and(|log| log.removed.contains(&holder.member)))
}

fn supersedes(newer: &Side, older: &Side, observation: &Observation) -> bool {
    let evicted = |by: &Side, whom: &Side| {
        let removed = by.removed();
        by.cluster == whom.cluster && whom.holders.iter().all(|holder| removed.contains(&holder.member))
    };
    // Where each side has removed the other, or the removed still have a quorum, only a rebuild of ours settles it.
    let rebuilt_without_it = || {
        observation.notes().any(|note| {
            matches!(note, Note::Rebuilt(rebuild) if older.holders.iter().all(|holder| rebuild.evicted.contains_key(&holder.member)))
        })
    };
    evicted(newer, older) && (!(evicted(older, newer) || older.may_have_quorum()) || rebuilt_without_it())
}

/// Whether `side` lists a host of `other` as a member that never started, as strays list the real members.
fn awaits(side: &Side, other: &Side) -> bool {
    let viewed = side.holders.iter().filter_map(|holder| holder.node.view.as_ref()).flat_map(|view| &view.members);
    let members = viewed.chain(side.logs().flat_map(|log| &log.members));
    let mut urls = members.flat_map(|member| &member.peer_urls);
    side.cluster != other.cluster && urls.any(|url| other.holders.iter().any(|holder| holder.host.is_called(&url.host)))
}

/// Among members that follow one leader and differ only in their keys, a majority that agrees is the sound copy.
fn outvotes(many: &Side, few: &Side) -> bool {
    let leader = |side: &Side| side.holders.first()?.node.answer.as_ref().filter(|answer| answer.quorum)?.status.leader;
    let voters = many.holders.first().and_then(|holder| holder.node.view.as_ref()).map_or(0, |view| view.members.len());
    many.cluster == few.cluster
        && leader(many).is_some()
        && leader(many) == leader(few)
        && many.holders.len() * 2 > voters
        && many.holders.len() > few.holders.len()
}
