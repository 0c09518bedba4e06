//! A data directory in memory, with a writer for logs that are hard to get from a real etcd.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use super::*;
use crate::disk::frames::{self, End};

pub const OWN: u64 = 0xa;
pub const ADD: i32 = 0;
pub const REMOVE: i32 = 1;
pub const UPDATE: i32 = 2;
pub const ADD_LEARNER: i32 = 3;

/// A data directory in memory.
#[derive(Clone, Default)]
pub struct Image {
    /// By path within `/data/member`.
    pub files: BTreeMap<String, Bytes>,
    pub fetched: Cell<usize>,
}

impl Files for Image {
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> Result<Bytes> {
        let file = &self.files[path.trim_start_matches("/data/member/")];
        let mut bytes = Vec::new();
        for range in ranges {
            assert!((range.start | range.end).is_multiple_of(files::BLOCK), "dd could not read {range:?}");
            bytes.extend_from_slice(&file[file.len().min(range.start as usize)..file.len().min(range.end as usize)]);
        }
        self.fetched.set(self.fetched.get() + bytes.len());
        Ok(bytes.into())
    }
}

impl Image {
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::empty(&Paths { data_dir: "/data".into(), wal_dir: "/data/member/wal".into() });
        for (path, bytes) in &self.files {
            let (directory, name) = path.split_once('/').unwrap();
            listing.add(directory == "wal", name, bytes.len() as u64);
        }
        listing
    }

    pub fn disk(&self) -> Disk {
        inspect::read(self, &self.listing()).unwrap()
    }

    pub fn log(&self) -> Log {
        match self.disk() {
            Disk::Data(Data { log: Some(log), .. }) => log,
            other => panic!("{other:?}"),
        }
    }

    pub fn problem(&self) -> String {
        match self.disk() {
            Disk::Damaged { problem, .. } => problem,
            other => panic!("{other:?}"),
        }
    }

    pub fn keys(&self) -> Keys {
        contents::keys(self, &self.listing()).unwrap()
    }

    pub fn patch(&self) -> Result<Option<Patch>> {
        tail::commit(self, &self.listing())
    }

    pub fn edit(&mut self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.files[path].to_vec();
        edit(&mut bytes);
        self.files.insert(path.to_owned(), bytes.into());
    }
}

/// Writes a log record by record.
#[derive(Clone)]
pub struct Writer {
    /// The earlier segments and the snapshots.
    pub finished: Image,
    pub name: String,
    pub bytes: Vec<u8>,
    pub end: End,
    pub last: Position,
    pub identity: Identity,
}

impl Writer {
    /// The log of a member that bootstrapped a cluster of one.
    pub fn founded() -> Self {
        let mut writer = Self::at(End { is_padded: true, ..End::default() });
        writer.change(ADD, OWN, "own").commit(1);
        writer
    }

    pub fn at(end: End) -> Self {
        let identity = Identity { member: MemberId(OWN), cluster: ClusterId(0xc) };
        let (name, last) = (segment_name(0, 0), Position { term: 1, index: 0 });
        let mut writer = Self { finished: Image::default(), name, bytes: Vec::new(), end, last, identity };
        writer.open().record(frames::SNAPSHOT, &proto::SnapshotMark::default());
        writer
    }

    fn open(&mut self) -> &mut Self {
        let Identity { member, cluster } = self.identity;
        self.record(frames::CRC, &())
            .record(frames::METADATA, &proto::Metadata { member: member.0, cluster: cluster.0 })
    }

    pub fn record(&mut self, kind: i64, message: &impl Message) -> &mut Self {
        let (frame, end) = frames::encode(self.end, kind, message.encode_to_vec());
        self.bytes.extend(frame);
        self.end = end;
        self
    }

    pub fn entry(&mut self, kind: i32, message: &impl Message) -> &mut Self {
        self.last.index += 1;
        let Position { term, index } = self.last;
        self.record(frames::ENTRY, &proto::Entry { kind, term, index, data: message.encode_to_vec().into() })
    }

    pub fn put(&mut self, key: &str, value: &str) -> &mut Self {
        let put = proto::Put { key: key.to_owned().into(), value: value.to_owned().into(), ..Default::default() };
        self.request(proto::Request { put: Some(put), ..Default::default() })
    }

    pub fn delete(&mut self, key: &str) -> &mut Self {
        let delete = proto::Delete { key: key.to_owned().into(), ..Default::default() };
        self.request(proto::Request { delete: Some(delete), ..Default::default() })
    }

    fn request(&mut self, request: proto::Request) -> &mut Self {
        // Field 1 is the request's ID, without which etcd does not apply it.
        self.raw_entry([&[0x08, 0x01], request.encode_to_vec().as_slice()].concat())
    }

    pub fn raw_entry(&mut self, data: Vec<u8>) -> &mut Self {
        self.last.index += 1;
        let Position { term, index } = self.last;
        self.record(frames::ENTRY, &proto::Entry { kind: 0, term, index, data: data.into() })
    }

    pub fn v2_put(&mut self, path: &str, value: &str) -> &mut Self {
        let (path, value) = (path.to_owned().into(), value.to_owned().into());
        self.entry(0, &proto::V2Request { method: "PUT".into(), path, value, ..Default::default() })
    }

    /// The member gets a peer URL on which nothing listens.
    pub fn change(&mut self, kind: i32, member: u64, label: &str) -> &mut Self {
        let context = serde_json::json!({
            "id": member,
            "peerURLs": [format!("http://127.0.0.1:{}", label.len())],
            "isLearner": kind == ADD_LEARNER,
            "isPromote": label == "promote",
        });
        self.entry(1, &proto::ConfChange { request: 1, kind, member, context: context.to_string().into() })
    }

    pub fn commit(&mut self, commit: u64) -> &mut Self {
        self.record(
            frames::STATE,
            &proto::HardState { term: Some(self.last.term), vote: Some(OWN), commit: Some(commit) },
        )
    }

    /// The next entry gets this term and index.
    pub fn go_to(&mut self, term: u64, index: u64) -> &mut Self {
        self.last = Position { term, index: index - 1 };
        self
    }

    pub fn cut(&mut self, commit: u64) -> &mut Self {
        let name = segment_name(u64::from_str_radix(&self.name[4..20], 16).unwrap() + 1, self.last.index + 1);
        self.finished.files.insert(std::mem::replace(&mut self.name, name), std::mem::take(&mut self.bytes).into());
        self.end.offset = 0;
        self.open().commit(commit)
    }

    /// Saves a raft snapshot of a cluster of one, without logging it.
    pub fn snapshot_file(&mut self, term: u64, index: u64) -> &mut Self {
        let attributes = serde_json::json!({ "Value": r#"{"peerURLs":["http://127.0.0.1:3"]}"# });
        let members = serde_json::json!({ "Children": { "a": { "Children": { "raftAttributes": attributes } } } });
        let store = serde_json::json!({ "CurrentIndex": 1, "Root": { "Children": { "0": { "Children": { "members": members } } } } });
        let metadata = Some(proto::SnapshotMetadata { members: None, index, term });
        let data = proto::Snapshot { data: store.to_string().into(), metadata }.encode_to_vec();
        let file = proto::SnapshotFile { crc: crc32c::crc32c(&data), data: data.into() };
        self.finished.files.insert(format!("snap/{term:016x}-{index:016x}.snap"), file.encode_to_vec().into());
        self
    }

    pub fn snapshot(&mut self, term: u64, index: u64) -> &mut Self {
        self.snapshot_file(term, index).record(frames::SNAPSHOT, &proto::SnapshotMark { index, term }).commit(index)
    }

    /// With some preallocated zeros.
    pub fn image(&self) -> Image {
        let mut image = self.finished.clone();
        image.files.insert(self.name.clone(), [self.bytes.as_slice(), &[0; 2048]].concat().into());
        image
    }
}

pub fn segment_name(sequence: u64, index: u64) -> String {
    format!("wal/{sequence:016x}-{index:016x}.wal")
}
