//! Reads the write-ahead log from its segments, as raft would on a restart.

use prost::Message;
use quorate_planner::disk::{Identity, Position};
use quorate_planner::member::{ClusterId, MemberId};

use super::change::{self, Change, Detail, MEMBERSHIP_ENTRY, NORMAL_ENTRY, V2Kind};
use super::files::{Fault, Files, Reading};
use super::frames::{self, End, Frames};
use super::listing::{Listing, Segment};
use super::proto;

/// etcd takes a snapshot after 100,000 unless told otherwise, and holds them all in memory itself.
const MOST_ENTRIES: usize = 8_000_000;

/// A raft log entry, reduced to its position, its checksum and the change that it requests.
pub struct Entry {
    pub position: Position,
    pub mark: u32,
    pub v2: V2Kind,
    pub change: Option<Box<Change>>,
}

/// What was read from a write-ahead log.
#[derive(Default)]
pub struct Wal {
    pub identity: Option<Identity>,
    pub state: proto::HardState,
    /// Whether the state has fields that we do not know, and would drop in writing another.
    pub has_unknown_state: bool,
    /// Consecutive, with those that a later leader replaced left out. They may start before the snapshot.
    pub entries: Vec<Entry>,
    /// The raft snapshots that the log says were saved.
    pub snapshots: Vec<Position>,
    pub end: End,
}

impl Wal {
    /// Reads from the segment that covers `snapshot` to the end. After a fault, it holds what came before.
    pub fn scan(&mut self, files: &dyn Files, listing: &Listing, snapshot: Position, detail: Detail) -> Reading<()> {
        let outcome = self.scan_segments(files, listing, snapshot, detail);
        for saved in self.snapshots.clone().into_iter().filter(|saved| saved.index <= snapshot.index) {
            self.drop_superseded(saved);
        }
        outcome
    }

    fn scan_segments(
        &mut self,
        files: &dyn Files,
        listing: &Listing,
        snapshot: Position,
        detail: Detail,
    ) -> Reading<()> {
        let start = listing.segments.iter().rposition(|segment| segment.first_index <= snapshot.index);
        let mut previous: Option<&Segment> = None;
        for segment in &listing.segments[start.unwrap_or(0)..] {
            if let Some(previous) = previous {
                self.check_succession(previous, segment)?;
            }
            let mut frames = Frames::new(files, &segment.path, self.end.crc);
            let identity = read_identity(&mut frames, &segment.path)?;
            if *self.identity.get_or_insert(identity) != identity {
                return Err(Fault::damage(
                    &segment.path,
                    format_args!("it belongs to another member, {}", identity.member),
                ));
            }
            while let Some((offset, record)) = frames.next()? {
                self.add(record, snapshot, detail).map_err(|flaw| flaw.at(&segment.path, offset))?;
            }
            (self.end, previous) = (frames.end, Some(segment));
        }
        Ok(())
    }

    fn check_succession(&self, previous: &Segment, next: &Segment) -> Reading<()> {
        if self.end.is_torn {
            return Err(Fault::damage_at(
                &previous.path,
                self.end.offset,
                "the record is cut short, though the log goes on",
            ));
        }
        if previous.sequence.checked_add(1) != Some(next.sequence) {
            return Err(Fault::damage(&next.path, "the segment before it is missing"));
        }
        Ok(())
    }

    fn add(&mut self, record: proto::Record, snapshot: Position, detail: Detail) -> Result<(), Flaw> {
        match record.kind {
            frames::ENTRY => self.append(&proto::Entry::decode(record.data)?, snapshot, detail)?,
            frames::STATE => {
                self.state = proto::HardState::decode(record.data.clone())?;
                self.has_unknown_state = self.state.encoded_len() != record.data.len();
            }
            frames::SNAPSHOT => {
                let proto::SnapshotMark { index, term } = proto::SnapshotMark::decode(record.data)?;
                if self.snapshots.len() == MOST_ENTRIES {
                    return Err(Flaw::Damage("the log names more snapshots than it can have had".to_owned()));
                }
                self.snapshots.push(Position { term, index });
            }
            frames::CRC => {}
            // The checksum does not cover the type.
            other => return Err(Flaw::Damage(format!("a record of type {other} does not belong here"))),
        }
        Ok(())
    }

    fn append(&mut self, entry: &proto::Entry, snapshot: Position, detail: Detail) -> Result<(), Flaw> {
        let position @ Position { index, .. } = Position { term: entry.term, index: entry.index };
        if !matches!(entry.kind, NORMAL_ENTRY | MEMBERSHIP_ENTRY) {
            return Err(Flaw::Unknown(format!("entry {index} is of the unknown type {}", entry.kind)));
        }
        if index == 0 {
            return Err(Flaw::Damage("an entry has no index".to_owned()));
        }
        // An entry replaces any with its index or a higher one.
        self.entries.truncate(self.entries.partition_point(|earlier| earlier.position.index < index));
        let last = self.entries.last().map_or(0, |last| last.position.index);
        if index - 1 > last.max(snapshot.index) {
            let (first, last) = (last.max(snapshot.index) + 1, index - 1);
            return Err(Flaw::Damage(format!(
                "entries {first} to {last} are missing, and no usable snapshot covers them"
            )));
        }
        if index - 1 != last {
            self.entries.clear();
        }
        if self.entries.len() == MOST_ENTRIES {
            return Err(Flaw::Unknown(format!("the log has more than {MOST_ENTRIES} entries since its last snapshot")));
        }
        let (change, v2) =
            change::decode(entry, detail).map_err(|cause| Flaw::Damage(format!("entry {index}: {cause}")))?;
        self.entries.push(Entry { position, mark: change::mark(entry), v2, change: change.map(Box::new) });
        Ok(())
    }

    /// A snapshot from the leader replaces a log that disagrees with it, whose records stay in the file.
    fn drop_superseded(&mut self, snapshot: Position) {
        let covered = self.entries.partition_point(|entry| entry.position.index <= snapshot.index);
        if self.entries[..covered].last().is_some_and(|entry| entry.position != snapshot) {
            self.entries.drain(..covered);
            if self.entries.first().is_some_and(|entry| entry.position.term < snapshot.term) {
                self.entries.clear();
            }
        }
    }

    /// The lowest index that was read, or else the one that would follow `snapshot`.
    pub fn first_index(&self, snapshot: Position) -> u64 {
        self.entries.first().map_or(snapshot.index.saturating_add(1), |first| first.position.index)
    }

    /// The changes that entries after `index` ask for, each with its entry's index.
    pub fn changes_after(&self, index: u64) -> impl Iterator<Item = (u64, &Change)> {
        let later = &self.entries[self.entries.partition_point(|entry| entry.position.index <= index)..];
        later.iter().filter_map(|entry| Some((entry.position.index, entry.change.as_deref()?)))
    }
}

/// The last committed raft snapshot that the log records, which is where etcd starts from 3.7.
pub fn last_snapshot(files: &dyn Files, listing: &Listing) -> Reading<Option<Position>> {
    let (mut snapshots, mut commit) = (Vec::new(), 0);
    for Segment { path, .. } in &listing.segments {
        let mut frames = Frames::new(files, path, 0);
        while let Some((offset, record)) = frames.next()? {
            let malformed = |error| Flaw::from(error).at(path, offset);
            match record.kind {
                frames::STATE => commit = proto::HardState::decode(record.data).map_err(malformed)?.commit(),
                frames::SNAPSHOT if snapshots.len() < MOST_ENTRIES => {
                    let proto::SnapshotMark { index, term } =
                        proto::SnapshotMark::decode(record.data).map_err(malformed)?;
                    snapshots.push(Position { term, index });
                }
                _ => {}
            }
        }
    }
    Ok(snapshots.into_iter().rfind(|snapshot| snapshot.index <= commit))
}

/// Every segment opens with the running checksum and the IDs.
pub fn read_identity(frames: &mut Frames, path: &str) -> Reading<Identity> {
    let mut next_of = |kind| {
        let record = frames.next()?.map(|(_, record)| record).filter(|record| record.kind == kind);
        record.ok_or_else(|| Fault::damage_at(path, 0, "the segment does not start with a member's ID"))
    };
    next_of(frames::CRC)?;
    match proto::Metadata::decode(next_of(frames::METADATA)?.data) {
        Ok(ids) if ids.member != 0 => Ok(Identity { member: MemberId(ids.member), cluster: ClusterId(ids.cluster) }),
        _ => Err(Fault::damage_at(path, 0, "the member's ID is malformed")),
    }
}

/// A fault in a record, before its file and offset are added.
enum Flaw {
    Damage(String),
    Unknown(String),
}

impl Flaw {
    fn at(self, path: &str, offset: u64) -> Fault {
        match self {
            Self::Damage(cause) => Fault::damage_at(path, offset, cause),
            Self::Unknown(cause) => Fault::unsupported(path, cause),
        }
    }
}

impl From<prost::DecodeError> for Flaw {
    fn from(_: prost::DecodeError) -> Self {
        Self::Damage("the record does not hold what its type says".to_owned())
    }
}
