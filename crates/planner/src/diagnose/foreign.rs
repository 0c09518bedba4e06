//! Finds the client keys that a host holds and the real cluster lacks.

use super::{Holds, Picture, Place};
use crate::disk::{Api, Key, Keys, Log, Stamp};
use crate::note::Note;
use crate::observation::Node;
use crate::observation::history::{is_client_key, parting, sides};

type Test<'a> = Box<dyn Fn(&Key, &Stamp) -> bool + 'a>;

/// The keys that setting this host's data aside would take out of service.
pub fn foreign_keys(picture: &Picture, place: &Place) -> Vec<Key> {
    let real = picture.real.iter().flat_map(|side| &side.holders);
    let keeper = real.filter(|holder| holder.node.keys.is_some() && holder.host.name != place.host.name);
    let keeper = keeper.max_by_key(|holder| (holder.node.has_quorum(), holder.node.log().map(|log| log.last)));
    lacking(picture, place, keeper.map(|holder| holder.node))
}

/// The same, where `keeper`'s history is to become the cluster's.
pub fn lacking(picture: &Picture, place: &Place, keeper: Option<&Node>) -> Vec<Key> {
    let Some((node, keys)) = place.host.node().zip(keys_of(picture, place)) else { return Vec::new() };
    let kept = keeper.and_then(|keeper| keeper.keys.as_deref());
    let differs = |key: &Key, stamp: &Stamp| {
        kept.and_then(|kept| kept.entries.get(key)).is_none_or(|own| own.digest != stamp.digest)
    };
    let is_new: Test = match place.holds {
        Holds::Damaged => Box::new(newer_than(kept.filter(|kept| shares_a_write(keys, kept)))),
        _ => match shared_until(picture, place, node, keeper) {
            // A mere beginning of the real history: whatever the cluster lacks of it, clients have deleted.
            None => return Vec::new(),
            Some(shared) => Box::new(move |_, stamp| {
                stamp.index.map_or(keys.since == 0 || keys.since > shared + 1 || shared == 0, |index| index > shared)
            }),
        },
    };
    let foreign =
        keys.entries.iter().filter(|(key, stamp)| is_client_key(key) && differs(key, stamp) && is_new(key, stamp));
    foreign.map(|(key, _)| key.clone()).collect()
}

/// The host's own keys, or those of the member that was read for its whole quorum.
pub fn keys_of<'a>(picture: &Picture<'a>, place: &Place<'a>) -> Option<&'a Keys> {
    let fellows = || sides(&picture.observation.hosts).into_iter().find(|side| side.includes(place.name()));
    let own = place.host.node()?.keys.as_deref();
    own.or_else(|| fellows()?.holders.iter().find_map(|holder| holder.node.keys.as_deref()))
}

/// The last log index that the host shares with the real history, or `None` if it shares all that it has.
fn shared_until(picture: &Picture, place: &Place, node: &Node, keeper: Option<&Node>) -> Option<u64> {
    let real_logs = || picture.real.iter().flat_map(|side| side.logs());
    let parted = node.log().and_then(|log| real_logs().find_map(|real| parting(log, real)));
    let beyond = |log: &Log, real: &Log| (log.last > real.last).then_some(real.commit.min(log.commit));
    match place.holds {
        Holds::OtherCluster | Holds::Fork => Some(parted.unwrap_or(0)),
        Holds::History => beyond(node.log()?, keeper?.log()?),
        Holds::Removed => {
            let member = node.identity()?.member;
            let rebuilds = picture.observation.notes().filter_map(|note| match note {
                Note::Rebuilt(rebuild) => Some((rebuild.index, *rebuild.evicted.get(&member)?)),
                _ => None,
            });
            match rebuilds.min() {
                Some((_, last)) if last.is_some() && last == node.log().map(|log| log.last) => None,
                Some((index, _)) => Some(index),
                None if node.has_quorum() || node.is_unasked() => Some(parted.unwrap_or(0)),
                None => parted.or_else(|| {
                    let reach = real_logs().map(|log| log.last.index).max()?;
                    (node.log()?.commit > reach).then_some(reach)
                }),
            }
        }
        Holds::Unknown | Holds::Nothing | Holds::Damaged | Holds::Duplicate => None,
    }
}

/// One write at the same revision shows that a damaged disk, whose log cannot say, belonged to this history.
fn shares_a_write(keys: &Keys, kept: &Keys) -> bool {
    let is_same = |one: &Stamp, other: &Stamp| (one.digest, one.revision) == (other.digest, other.revision);
    keys.entries.iter().any(|(key, stamp)| kept.entries.get(key).is_some_and(|own| is_same(own, stamp)))
}

/// Passes what was written after all of `kept`, or everything if there is no such history.
fn newer_than(kept: Option<&Keys>) -> impl Fn(&Key, &Stamp) -> bool + use<> {
    let newest = |api| {
        kept.map(|kept| kept.entries.iter().filter(|(key, _)| key.api == api).map(|(_, stamp)| stamp.revision).max())
    };
    let (v2, v3) = (newest(Api::V2), newest(Api::V3));
    let reach = kept.and_then(|kept| kept.entries.values().filter_map(|stamp| stamp.index).max());
    move |key, stamp| match if key.api == Api::V2 { v2 } else { v3 } {
        None => true,
        Some(newest) if stamp.revision != 0 => Some(stamp.revision) > newest,
        Some(_) => stamp.index > reach,
    }
}
