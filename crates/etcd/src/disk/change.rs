//! Decodes raft log entries. Values are reduced to digests at once, so that memory does not grow with them.

use bytes::Bytes;
use prost::Message;
use quorate_planner::disk::digest;
use quorate_planner::member::MemberId;

use super::{StoredMember, proto, v2_store, v3_store};

pub const NORMAL_ENTRY: i32 = 0;
pub const MEMBERSHIP_ENTRY: i32 = 1;

/// Whether to decode client writes. They are most of a log, and only a listing of keys needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Membership,
    V2Keys,
    Keys,
}

/// The change that one log entry requests.
pub enum Change {
    Cluster(ClusterChange),
    V2(v2_store::Write),
    V3(v3_store::Write),
}

/// A change to the member list or to the cluster's version.
pub enum ClusterChange {
    Add(StoredMember),
    Promote(MemberId),
    Remove(MemberId),
    Update(StoredMember),
    /// A member that has started publishes its name and client URLs.
    Publish(StoredMember),
    Version(String),
}

/// Whether an entry is a v2 request, which decides the versions of etcd that can replay it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum V2Kind {
    NotV2,
    /// It sets a member's attributes or the cluster version. 3.6 translates these, and 3.7 does not.
    Metadata,
    /// Any other, even a read. 3.6 panics on it.
    Other,
}

/// The change is `None` if the entry changes nothing that `detail` covers.
pub fn decode(entry: &proto::Entry, detail: Detail) -> Result<(Option<Change>, V2Kind), String> {
    if entry.kind == MEMBERSHIP_ENTRY {
        return membership(&entry.data).map(|change| (Some(Change::Cluster(change)), V2Kind::NotV2));
    }
    let from_v2 = |request: &proto::V2Request| match v2(request, detail) {
        change @ Some(Change::Cluster(_)) => (change, V2Kind::Metadata),
        change => (change, V2Kind::Other),
    };
    // v2 requests are logged without the v3 envelope, and only their method tells the two apart.
    let is_bare = |request: &proto::V2Request| {
        matches!(&request.method[..], b"PUT" | b"POST" | b"DELETE" | b"SYNC" | b"QGET" | b"GET" | b"HEAD")
    };
    if let Some(request) = proto::V2Request::decode(entry.data.clone()).ok().filter(is_bare) {
        return Ok(from_v2(&request));
    }
    let request = proto::Request::decode(entry.data.clone()).map_err(|_| "it is neither a v2 nor a v3 request")?;
    let change = match request {
        proto::Request { v2: Some(request), .. } => return Ok(from_v2(&request)),
        proto::Request { cluster_version: Some(set), .. } => Some(Change::Cluster(ClusterChange::Version(set.version))),
        proto::Request { publish: Some(publish), .. } => {
            let proto::Attributes { name, client_urls } = publish.attributes.unwrap_or_default();
            let client_urls = Some(client_urls.iter().filter_map(|url| url.parse().ok()).collect());
            let member = StoredMember { id: publish.member, name, client_urls, ..StoredMember::default() };
            Some(Change::Cluster(ClusterChange::Publish(member)))
        }
        request if detail == Detail::Keys => v3_store::Write::from_request(&request).map(Change::V3),
        _ => None,
    };
    Ok((change, V2Kind::NotV2))
}

/// A checksum that tells this entry from any other entry at the same index.
pub fn mark(entry: &proto::Entry) -> u32 {
    let head = crc32c::crc32c(&[entry.term.to_le_bytes(), i64::from(entry.kind).to_le_bytes()].concat());
    let change = (entry.kind == MEMBERSHIP_ENTRY).then(|| proto::ConfChange::decode(entry.data.clone()).ok()).flatten();
    match change {
        // No client requested these. Each initial member writes its own at bootstrap, with the names from its own
        // settings.
        Some(change) if change.request == 0 => {
            crc32c::crc32c_append(head, &proto::ConfChange { context: Bytes::new(), ..change }.encode_to_vec())
        }
        _ => crc32c::crc32c_append(head, &entry.data),
    }
}

fn membership(data: &Bytes) -> Result<ClusterChange, String> {
    const ADD: i32 = 0;
    const REMOVE: i32 = 1;
    const UPDATE: i32 = 2;
    const ADD_LEARNER: i32 = 3;

    let change = proto::ConfChange::decode(data.clone()).map_err(|_| "it is not a membership change")?;
    let id = MemberId(change.member);
    if change.kind == REMOVE {
        return Ok(ClusterChange::Remove(id));
    }
    let member = serde_json::from_slice(&change.context).map_err(|error| format!("member {id}: {error}"))?;
    let member = StoredMember { id: id.0, ..member };
    match change.kind {
        ADD | ADD_LEARNER if member.is_promote => Ok(ClusterChange::Promote(id)),
        ADD | ADD_LEARNER => Ok(ClusterChange::Add(StoredMember { is_learner: change.kind == ADD_LEARNER, ..member })),
        UPDATE => Ok(ClusterChange::Update(member)),
        other => Err(format!("it is a membership change of the unknown type {other}")),
    }
}

fn v2(request: &proto::V2Request, detail: Detail) -> Option<Change> {
    let path = as_served(&request.path);
    if &request.method[..] == b"PUT" {
        if path == "/0/version" {
            return Some(Change::Cluster(ClusterChange::Version(as_served(&request.value))));
        }
        if let Some(id) = path.strip_prefix("/0/members/").and_then(|rest| rest.strip_suffix("/attributes")) {
            let member = serde_json::from_slice(&request.value).unwrap_or_default();
            let MemberId(id) = id.parse().ok()?;
            return Some(Change::Cluster(ClusterChange::Publish(StoredMember { id, ..member })));
        }
    }
    if detail == Detail::Membership {
        return None;
    }
    let digest_of = |text: &Bytes| digest(as_served(text).as_bytes());
    let action = match &request.method[..] {
        b"PUT" => v2_store::Action::Put { must_exist: request.must_exist },
        b"POST" => v2_store::Action::Append,
        b"DELETE" => v2_store::Action::Delete { recursive: request.recursive },
        b"SYNC" => v2_store::Action::Expire { until: request.time },
        _ => return None,
    };
    Some(Change::V2(v2_store::Write {
        action,
        auth_text: path.starts_with(v2_store::AUTH_ROOT).then(|| as_served(&request.value)),
        path,
        value: (!request.refresh).then(|| digest_of(&request.value)),
        is_directory: request.directory,
        expires: (request.expiration != 0).then_some(request.expiration),
        previous_value: (!request.previous_value.is_empty()).then(|| digest_of(&request.previous_value)),
        previous_index: (request.previous_index != 0).then_some(request.previous_index),
    }))
}

/// v2 strings leave etcd as JSON, in its answers and its snapshots, where each byte that is not UTF-8 is replaced.
fn as_served(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}
