//! Tells a restore that was cut short from a note that one has left behind.

use crate::disk::Disk;
use crate::note::Note;
use crate::observation::{HostFacts, Observation};

/// The hosts of a restore that may have swapped some members' data, and has not finished.
///
/// A restore notes all its hosts on each of them before it swaps any data, and drops the notes last. So a note is stale
/// if another host that it names has data, and no note that names the first host. That restore never got as far as the
/// data, or it was finished or given up, perhaps without the first host.
pub fn unfinished(observation: &Observation) -> Option<&[String]> {
    let inspected: Vec<_> = observation.inspected().map(|(host, facts)| (&host.name, noted(facts), facts)).collect();
    let is_current = |own: &String, hosts: &[String]| {
        let mut replicas =
            inspected.iter().filter(|(name, _, facts)| hosts.contains(name) && matches!(facts.disk, Disk::Data(_)));
        replicas.all(|(_, noted, _)| noted.is_some_and(|hosts| hosts.contains(own)))
    };
    // A rerun with `--lost` rewrites the notes with fewer hosts, so the shortest is the latest.
    inspected
        .iter()
        .filter_map(|(name, noted, _)| noted.filter(|hosts| is_current(name, hosts)))
        .min_by_key(|hosts| hosts.len())
}

fn noted(facts: &HostFacts) -> Option<&[String]> {
    facts.system.notes.iter().find_map(|note| match note {
        Note::Restoring { hosts } => Some(hosts.as_slice()),
        _ => None,
    })
}
