//! Reads a `.snap` file, which holds the v2 store as JSON at one position of the log. Up to 3.5 the member list lives
//! in that store; later versions keep no keys there, but still write the list.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use quorate_planner::disk::Position;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::files::{BLOCK, Fault, Files, Reading};
use super::listing::File;
use super::proto;

/// etcd holds it in memory several times over, and so cannot have written one much larger.
const LARGEST_FILE: u64 = 1 << 30;

/// A raft snapshot that was read from a `.snap` file.
#[derive(Default)]
pub struct RaftSnapshot {
    pub path: String,
    pub position: Position,
    pub learners: Vec<u64>,
    /// The directory `/0`, in which etcd keeps the cluster's own state.
    pub cluster: Node,
    /// Whether it holds any v2 key, directory, user or role.
    pub has_v2_data: bool,
    json: Bytes,
}

/// A key or a directory of the v2 store, as a snapshot holds it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Node {
    pub modified_index: u64,
    pub expire_time: Option<String>,
    pub value: String,
    /// `None` for a key.
    pub children: Option<BTreeMap<String, Node>>,
}

impl Node {
    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children.as_ref()?.get(name)
    }

    pub fn children(&self) -> impl Iterator<Item = (&String, &Node)> {
        self.children.iter().flatten()
    }

    /// The expiry time in nanoseconds since 1970. etcd writes the year 1 for a node that never expires.
    pub fn expires(&self) -> Option<i64> {
        self.expire_time.as_ref()?.parse::<Timestamp>().ok()?.as_nanosecond().try_into().ok()
    }
}

/// The v2 store's JSON. `T` decides how much of its tree is parsed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Store<T> {
    pub root: T,
    pub current_index: u64,
}

/// A root directory whose client keys are skipped while parsing.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ClusterRoot {
    children: ClusterDirectory,
}

#[derive(Deserialize)]
struct ClusterDirectory {
    #[serde(rename = "0", default)]
    cluster: Node,
    #[serde(rename = "1", default)]
    keys: Directory,
    #[serde(rename = "2", default)]
    auth: Node,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Directory {
    children: Option<BTreeMap<String, IgnoredAny>>,
}

/// The raft snapshot in a `.snap` file, if it matches its checksum.
pub fn unpack(file: Bytes) -> Option<Bytes> {
    proto::SnapshotFile::decode(file).ok().filter(|file| file.crc == crc32c::crc32c(&file.data)).map(|file| file.data)
}

impl RaftSnapshot {
    /// A snapshot that has no file, and is known only from its record in the log.
    pub fn without_file(position: Position) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn load(files: &dyn Files, File { path, size }: &File) -> Reading<Self> {
        if *size > LARGEST_FILE {
            return Err(Fault::unsupported(path, format_args!("it is larger than {} MB", LARGEST_FILE >> 20)));
        }
        let bytes = files.read_range(path, 0..(size + 1).next_multiple_of(BLOCK))?;
        let (json, metadata) = unpack(bytes)
            .and_then(|data| proto::Snapshot::decode(data).ok())
            .and_then(|snapshot| Some((snapshot.data, snapshot.metadata?)))
            .ok_or_else(|| Fault::damage(path, "the snapshot does not match its checksum"))?;
        let mut snapshot = Self {
            path: path.clone(),
            position: Position { term: metadata.term, index: metadata.index },
            learners: metadata.members.unwrap_or_default().learners,
            json,
            ..Self::default()
        };
        let ClusterDirectory { cluster, keys, auth } = snapshot.parse::<ClusterRoot>()?.root.children;
        snapshot.cluster = cluster;
        // The directories of users and roles remain after their last entry is deleted, and etcd 3.6 allows that.
        snapshot.has_v2_data = keys.children.is_some_and(|children| !children.is_empty())
            || auth.children().any(|(_, directory)| directory.children().next().is_some());
        Ok(snapshot)
    }

    /// The whole v2 store, which is empty where there is no snapshot yet.
    pub fn store(&self) -> Reading<Store<Node>> {
        if self.json.is_empty() { Ok(Store::default()) } else { self.parse() }
    }

    fn parse<T: DeserializeOwned>(&self) -> Reading<Store<T>> {
        // serde's own message could quote a value.
        serde_json::from_slice(&self.json).map_err(|error| {
            Fault::damage(&self.path, format_args!("the v2 store cannot be read past byte {}", error.column()))
        })
    }
}
