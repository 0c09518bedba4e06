//! A `.snap` file: the v2 store as JSON, at one position of the log. Up to 3.5 the member list lives in that store;
//! later versions keep no keys there, but still write the list.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::files::{BLOCK, Fault, Files, Reading};
use super::listing::File;
use super::{Position, proto};

/// etcd holds it in memory several times over, and so cannot have written one much larger.
const LARGEST_FILE: u64 = 1 << 30;

#[derive(Default)]
pub struct RaftSnapshot {
    pub path: String,
    pub position: Position,
    pub learners: Vec<u64>,
    /// The directory `/0`, in which etcd keeps the cluster's own state.
    pub cluster: Node,
    json: Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Node {
    pub modified_index: u64,
    pub expire_time: Option<String>,
    pub value: String,
    /// A key has none.
    pub children: Option<BTreeMap<String, Node>>,
}

impl Node {
    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children.as_ref()?.get(name)
    }

    pub fn children(&self) -> impl Iterator<Item = (&String, &Node)> {
        self.children.iter().flatten()
    }

    /// In nanoseconds since 1970. What never expires has the year 1.
    pub fn expires(&self) -> Option<i64> {
        self.expire_time.as_ref()?.parse::<Timestamp>().ok()?.as_nanosecond().try_into().ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Store<T> {
    pub root: T,
    pub current_index: u64,
}

/// A root from which the clients' keys are skipped, not built.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ClusterRoot {
    children: ClusterDirectory,
}

#[derive(Deserialize)]
struct ClusterDirectory {
    #[serde(rename = "0", default)]
    cluster: Node,
}

impl RaftSnapshot {
    pub fn load(files: &dyn Files, File { path, size }: &File) -> Reading<Self> {
        if *size > LARGEST_FILE {
            return Err(Fault::unsupported(path, format_args!("it is larger than {} MB", LARGEST_FILE >> 20)));
        }
        let bytes = files.read_range(path, 0..(size + 1).next_multiple_of(BLOCK))?;
        let (json, metadata) = proto::SnapshotFile::decode(bytes)
            .ok()
            .filter(|file| file.crc == crc32c::crc32c(&file.data))
            .and_then(|file| proto::Snapshot::decode(file.data).ok())
            .and_then(|snapshot| Some((snapshot.data, snapshot.metadata?)))
            .ok_or_else(|| Fault::damage(path, "the snapshot does not match its checksum"))?;
        let mut snapshot = Self {
            path: path.clone(),
            position: Position { term: metadata.term, index: metadata.index },
            learners: metadata.members.unwrap_or_default().learners,
            cluster: Node::default(),
            json,
        };
        snapshot.cluster = snapshot.parse::<ClusterRoot>()?.root.children.cluster;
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
