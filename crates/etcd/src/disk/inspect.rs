//! Loads the log, the raft snapshot and the backend as etcd does when it starts, and says why etcd would fail.

use quorate_base::error::Result;
use quorate_planner::disk::{Data, Disk, Identity, Log};
use quorate_planner::version::Version;

use super::backend::{Backend, Summary};
use super::change::Detail;
use super::files::{Fault, Files, Reading};
use super::frames::Frames;
use super::listing::{File, Listing};
use super::membership::Membership;
use super::raft_snapshot::RaftSnapshot;
use super::wal::{Wal, last_snapshot, read_identity};

pub fn identify(files: &dyn Files, listing: &Listing) -> Result<Disk> {
    classify(files, listing, |newest| Ok(Data { identity: identity_in(files, newest)?, log: None }))
}

pub fn read(files: &dyn Files, listing: &Listing) -> Result<Disk> {
    classify(files, listing, |newest| {
        let IntactData { wal, log, .. } = IntactData::load(files, listing)?;
        let identity = wal.identity.map_or_else(|| identity_in(files, newest), Ok)?;
        Ok(Data { identity, log: Some(log) })
    })
}

fn classify(files: &dyn Files, listing: &Listing, read: impl FnOnce(&str) -> Reading<Data>) -> Result<Disk> {
    let outcome = match listing.segments.last() {
        Some(newest) => read(&newest.path).map(Disk::Data),
        None => check_empty(files, listing).map(|()| Disk::Empty),
    };
    match outcome {
        Err(Fault::Damage(problem)) => {
            let identity = listing.segments.iter().rev().find_map(|segment| identity_in(files, &segment.path).ok());
            Ok(Disk::Damaged { identity, problem })
        }
        other => Ok(other?),
    }
}

fn identity_in(files: &dyn Files, segment: &str) -> Reading<Identity> {
    read_identity(&mut Frames::new(files, segment, 0), segment)
}

/// Checks a directory that has no log. If any other file holds data, the log was lost.
pub fn check_empty(files: &dyn Files, listing: &Listing) -> Reading<()> {
    if let Some(path) = &listing.misnamed_segment {
        return Err(Fault::damage(path, "this is not the name of a log segment, and there is no other"));
    }
    let mut data = listing.snapshots.first().or(listing.received_backends.first().map(|(_, file)| file));
    if let Some(file) = listing.backend.as_ref().filter(|file| data.is_none() && file.size > 0) {
        let backend = Backend::open(files, file)?;
        if backend.summary()?.applied > 0 {
            data = Some(file);
        } else {
            backend.revisions(|_| data = Some(file))?;
        }
    }
    data.map_or(Ok(()), |file| {
        Err(Fault::damage(&listing.wal_dir, format_args!("the log is missing, though {} holds data", file.path)))
    })
}

/// The contents of a data directory on which etcd could start.
pub struct IntactData {
    pub wal: Wal,
    pub log: Log,
    pub version: Option<Version>,
    /// Whether a running etcd wrote to it while it was read.
    pub is_in_use: bool,
}

impl IntactData {
    pub fn load(files: &dyn Files, listing: &Listing) -> Reading<Self> {
        // The backend is read first, since on a running member it would otherwise be ahead of the log that we read.
        let current = listing.backend.as_ref().map(|file| checked_summary(files, file));
        let (history, outcome) = History::load_beside(files, listing, Detail::Membership, current.as_ref());
        outcome?;
        let summary = match history.received_backend(listing, current.as_ref()) {
            Some(received) => Some(checked_summary(files, received)),
            None => current,
        };
        let is_in_use = matches!(summary, Some(Err(Fault::Changed)));
        let summary = summary.filter(|_| !is_in_use).transpose()?;

        let mut membership = history.membership(summary.as_ref())?;
        let mut log = super::log::replay(&history.wal, history.snapshot.position, &mut membership);
        log.legacy =
            super::log::legacy(&history.wal, &history.snapshot, summary.as_ref().map(|summary| summary.applied));
        history.check_commit(listing, &log)?;
        // A backend that etcd is writing to cannot be compared with the log, and the writes show that it works.
        if !is_in_use {
            history.check_backend(listing, summary.as_ref(), &log, membership.version)?;
        }
        // A restore can leave the old cluster's removals in the backend, and give one of their IDs to a new member.
        let applied_removals = summary.into_iter().flat_map(|summary| summary.removed);
        log.removed.extend(applied_removals.filter(|id| !membership.members.contains_key(id)));
        Ok(Self { wal: history.wal, log, version: membership.version, is_in_use })
    }
}

fn checked_summary(files: &dyn Files, file: &File) -> Reading<Summary> {
    let backend = Backend::open(files, file)?;
    let summary = backend.summary()?;
    backend.check()?;
    Ok(summary)
}

/// A raft snapshot and the log that follows it.
#[derive(Default)]
pub struct History {
    pub snapshot: RaftSnapshot,
    pub wal: Wal,
    /// The path of the backend, if the members must come from it because the snapshot has no file.
    members_in: Option<String>,
}

impl History {
    /// As [`Self::load`], but etcd needs no `.snap` file if the `backend` is from 3.7 or later.
    pub fn load_beside(
        files: &dyn Files,
        listing: &Listing,
        detail: Detail,
        backend: Option<&Reading<Summary>>,
    ) -> (Self, Reading<()>) {
        let loaded = Self::load(files, listing, detail);
        let version = backend.and_then(|summary| summary.as_ref().ok()?.version);
        if !matches!(loaded.1, Err(Fault::Damage(_))) || version.is_none_or(Version::reads_snap_files) {
            return loaded;
        }
        match last_snapshot(files, listing) {
            Ok(Some(position)) => {
                let (history, outcome) = Self::after(RaftSnapshot::without_file(position), files, listing, detail);
                (Self { members_in: Some(format!("{}/db", listing.snap_dir)), ..history }, outcome)
            }
            Ok(None) | Err(Fault::Damage(_)) => loaded,
            Err(fault) => (loaded.0, Err(fault)),
        }
    }

    /// Starts from the newest snapshot that is intact and recorded in the log, or else from nothing. After a
    /// fault, it holds what could be read.
    pub fn load(files: &dyn Files, listing: &Listing, detail: Detail) -> (Self, Reading<()>) {
        let mut passed_over = None;
        let candidates = listing.snapshots.iter().map(|file| RaftSnapshot::load(files, file));
        for candidate in candidates {
            match candidate.map(|snapshot| Self::after(snapshot, files, listing, detail)) {
                // A crash between saving a snapshot and recording it in the log leaves a file that etcd ignores.
                Ok((history, Ok(()))) if !history.is_recorded() => {
                    passed_over.get_or_insert((
                        format!("{}: the log does not reach it", history.snapshot.path),
                        Some(history),
                    ));
                }
                Ok((history, outcome)) => return Self::explain(history, outcome, passed_over),
                Err(Fault::Damage(problem)) => drop(passed_over.get_or_insert((problem, None))),
                Err(fault) => return (Self::default(), Err(fault)),
            }
        }
        let (history, outcome) = Self::after(RaftSnapshot::default(), files, listing, detail);
        Self::explain(history, outcome, passed_over)
    }

    fn after(snapshot: RaftSnapshot, files: &dyn Files, listing: &Listing, detail: Detail) -> (Self, Reading<()>) {
        let mut wal = Wal::default();
        let mut outcome = wal.scan(files, listing, snapshot.position, detail);
        let index = snapshot.position.index;
        if let Some(oldest) = listing.segments.first().filter(|oldest| outcome.is_ok() && oldest.first_index > index) {
            outcome =
                Err(Fault::damage(&oldest.path, "the log starts here, and no usable snapshot covers what came before"));
        }
        (Self { snapshot, wal, members_in: None }, outcome)
    }

    /// If the older snapshot fails too, reports both problems, and keeps the newer one, from which more keys can be
    /// read.
    fn explain(
        history: Self,
        outcome: Reading<()>,
        passed_over: Option<(String, Option<Self>)>,
    ) -> (Self, Reading<()>) {
        match (outcome, passed_over) {
            (Err(Fault::Damage(problem)), Some((earlier, newer))) => {
                (newer.unwrap_or(history), Err(Fault::Damage(format!("{earlier}; {problem}"))))
            }
            (outcome, _) => (history, outcome),
        }
    }

    fn is_recorded(&self) -> bool {
        self.wal.snapshots.contains(&self.snapshot.position) && self.snapshot.position.index <= self.wal.state.commit()
    }

    /// The backend that the leader sent with the snapshot, if etcd stopped before it replaced the `current` one.
    pub fn received_backend<'a>(&self, listing: &'a Listing, current: Option<&Reading<Summary>>) -> Option<&'a File> {
        let index = self.snapshot.position.index;
        let is_behind = current.is_none_or(|summary| summary.as_ref().is_ok_and(|summary| summary.applied < index));
        listing.received_backends.iter().find(|(received, _)| is_behind && *received == index).map(|(_, file)| file)
    }

    /// As of the snapshot, or of the backend where the snapshot has no file.
    pub fn membership(&self, summary: Option<&Summary>) -> Reading<Membership> {
        if let Some((summary, path)) = summary.zip(self.members_in.as_ref()) {
            return Membership::from_backend(summary, path);
        }
        let admitted = summary.iter().flat_map(|summary| summary.members.keys().chain(&summary.removed));
        Ok(Membership { admitted: admitted.copied().collect(), ..Membership::from_snapshot(&self.snapshot)? })
    }

    fn end_of_log(&self, listing: &Listing, log: &Log, cause: std::fmt::Arguments) -> Fault {
        let path = listing.segments.last().map_or(&listing.wal_dir, |newest| &newest.path);
        Fault::damage_at(
            path,
            self.wal.end.offset,
            format_args!("the log ends at entry {}, though {cause}", log.last.index),
        )
    }

    pub fn check_commit(&self, listing: &Listing, log: &Log) -> Reading<()> {
        if log.commit > log.last.index {
            return Err(self.end_of_log(listing, log, format_args!("entry {} was committed", log.commit)));
        }
        Ok(())
    }

    pub fn check_backend(
        &self,
        listing: &Listing,
        summary: Option<&Summary>,
        log: &Log,
        version: Option<Version>,
    ) -> Reading<()> {
        let path = format!("{}/db", listing.snap_dir);
        let is_at_least = |series| version.is_some_and(|version| version.series() >= series);
        let snapshot = self.snapshot.position.index;
        match summary.map(|summary| summary.applied) {
            None if is_at_least((3, 0)) => Err(Fault::damage(&path, "the database is missing")),
            None => Ok(()),
            // etcd would skip every new entry up to that index.
            Some(applied) if applied > log.last.index => {
                Err(self.end_of_log(listing, log, format_args!("the database has applied entry {applied}")))
            }
            // A member that came from etcd 2 starts with an empty backend, which 3.0 and 3.1 allow.
            Some(0) if !is_at_least((3, 2)) => Ok(()),
            Some(applied) if applied < snapshot => Err(Fault::damage(
                &path,
                format_args!("the database stops at entry {applied}, before the snapshot at entry {snapshot}"),
            )),
            Some(_) => Ok(()),
        }
    }
}
