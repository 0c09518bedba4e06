//! Declares the protocol buffer fields that we read from etcd's files. Their tags are the same from 2.0 to 3.7.

use bytes::Bytes;
use prost::Message;

/// One frame of a segment.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    #[prost(uint32, optional, tag = "2")]
    pub crc: Option<u32>,
    #[prost(bytes = "bytes", tag = "3")]
    pub data: Bytes,
}

/// The member and cluster IDs at the start of each WAL segment.
#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(uint64, tag = "1")]
    pub member: u64,
    #[prost(uint64, tag = "2")]
    pub cluster: u64,
}

/// A raft log entry.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint64, tag = "2")]
    pub term: u64,
    #[prost(uint64, tag = "3")]
    pub index: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub data: Bytes,
}

/// Raft's term, vote and commit index. The fields are optional so that it encodes to the bytes that it came from.
#[derive(Clone, PartialEq, Message)]
pub struct HardState {
    #[prost(uint64, optional, tag = "1")]
    pub term: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub vote: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub commit: Option<u64>,
}

/// The log's record of a raft snapshot.
#[derive(Clone, PartialEq, Message)]
pub struct SnapshotMark {
    #[prost(uint64, tag = "1")]
    pub index: u64,
    #[prost(uint64, tag = "2")]
    pub term: u64,
}

/// A raft configuration change, such as adding or removing a member.
#[derive(Clone, PartialEq, Message)]
pub struct ConfChange {
    #[prost(uint64, tag = "1")]
    pub request: u64,
    #[prost(int32, tag = "2")]
    pub kind: i32,
    #[prost(uint64, tag = "3")]
    pub member: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub context: Bytes,
}

/// A `.snap` file: a raft snapshot and its checksum.
#[derive(Clone, PartialEq, Message)]
pub struct SnapshotFile {
    #[prost(uint32, tag = "1")]
    pub crc: u32,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
}

/// A raft snapshot, whose data is the v2 store.
#[derive(Clone, PartialEq, Message)]
pub struct Snapshot {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<SnapshotMetadata>,
}

/// The log position and the raft configuration of a snapshot.
#[derive(Clone, PartialEq, Message)]
pub struct SnapshotMetadata {
    #[prost(message, optional, tag = "1")]
    pub members: Option<ConfState>,
    #[prost(uint64, tag = "2")]
    pub index: u64,
    #[prost(uint64, tag = "3")]
    pub term: u64,
}

/// The raft configuration, of which only the learners are needed.
#[derive(Clone, PartialEq, Message)]
pub struct ConfState {
    #[prost(uint64, repeated, tag = "2")]
    pub learners: Vec<u64>,
}

/// A v2 request. Its strings are read as bytes, since etcd does not check that they are UTF-8.
#[derive(Clone, PartialEq, Message)]
pub struct V2Request {
    #[prost(bytes = "bytes", tag = "2")]
    pub method: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub path: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub value: Bytes,
    #[prost(bool, tag = "5")]
    pub directory: bool,
    #[prost(bytes = "bytes", tag = "6")]
    pub previous_value: Bytes,
    #[prost(uint64, tag = "7")]
    pub previous_index: u64,
    #[prost(bool, optional, tag = "8")]
    pub must_exist: Option<bool>,
    #[prost(int64, tag = "9")]
    pub expiration: i64,
    #[prost(bool, tag = "12")]
    pub recursive: bool,
    #[prost(int64, tag = "15")]
    pub time: i64,
    #[prost(bool, tag = "17")]
    pub refresh: bool,
}

/// etcd's `InternalRaftRequest`, the envelope of a v3 log entry.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, optional, tag = "2")]
    pub v2: Option<V2Request>,
    #[prost(message, optional, tag = "4")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "5")]
    pub delete: Option<Delete>,
    #[prost(message, optional, tag = "6")]
    pub transaction: Option<Transaction>,
    #[prost(message, optional, tag = "9")]
    pub revoke: Option<Revoke>,
    #[prost(message, optional, tag = "1300")]
    pub cluster_version: Option<ClusterVersion>,
    #[prost(message, optional, tag = "1301")]
    pub publish: Option<Publish>,
}

/// A v3 request that writes one key.
#[derive(Clone, PartialEq, Message)]
pub struct Put {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
    #[prost(int64, tag = "3")]
    pub lease: i64,
    #[prost(bool, tag = "5")]
    pub keep_value: bool,
    #[prost(bool, tag = "6")]
    pub keep_lease: bool,
}

/// A v3 request that deletes a key or a range of keys.
#[derive(Clone, PartialEq, Message)]
pub struct Delete {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub range_end: Bytes,
}

/// A v3 transaction: its conditions and its two branches.
#[derive(Clone, PartialEq, Message)]
pub struct Transaction {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub failure: Vec<Operation>,
}

/// One operation in a branch of a transaction.
#[derive(Clone, PartialEq, Message)]
pub struct Operation {
    #[prost(message, optional, tag = "2")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    pub delete: Option<Delete>,
    #[prost(message, optional, tag = "4")]
    pub transaction: Option<Transaction>,
}

/// One condition of a transaction.
#[derive(Clone, PartialEq, Message)]
pub struct Compare {
    #[prost(int32, tag = "1")]
    pub relation: i32,
    #[prost(int32, tag = "2")]
    pub target: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub key: Bytes,
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(int64, tag = "5")]
    pub created: i64,
    #[prost(int64, tag = "6")]
    pub modified: i64,
    #[prost(bytes = "bytes", tag = "7")]
    pub value: Bytes,
    #[prost(int64, tag = "8")]
    pub lease: i64,
    #[prost(bytes = "bytes", tag = "64")]
    pub range_end: Bytes,
}

/// A request that revokes a lease, and so deletes its keys.
#[derive(Clone, PartialEq, Message)]
pub struct Revoke {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

/// A request that sets the cluster's version.
#[derive(Clone, PartialEq, Message)]
pub struct ClusterVersion {
    #[prost(string, tag = "1")]
    pub version: String,
}

/// A request in which a member publishes its attributes.
#[derive(Clone, PartialEq, Message)]
pub struct Publish {
    #[prost(uint64, tag = "1")]
    pub member: u64,
    #[prost(message, optional, tag = "2")]
    pub attributes: Option<Attributes>,
}

/// A member's name and client URLs.
#[derive(Clone, PartialEq, Message)]
pub struct Attributes {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub client_urls: Vec<String>,
}

/// One revision of a key in the backend.
#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(int64, tag = "2")]
    pub created: i64,
    #[prost(int64, tag = "3")]
    pub modified: i64,
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}
