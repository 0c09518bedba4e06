//! Tells whether the hosts' notes show an interrupted restore, or are only left over from an old one.

use crate::disk::Disk;
use crate::note::Note;
use crate::observation::{HostFacts, Observation};

/// The hosts of a restore that may have swapped some members' data, and has not finished.
///
/// Before it swaps any data, a restore writes a note on each host that lists all its hosts, and it drops these notes
/// last. So a note is stale if one of the hosts that it lists has data, but no note that lists this host. That restore
/// either never reached the data, or was finished or abandoned, perhaps without this host.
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
