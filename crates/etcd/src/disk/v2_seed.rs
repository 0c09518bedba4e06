//! Writes v2 keys, users and roles into the raft snapshot of a member that has not started yet.
//!
//! The v2 API takes passwords but not their hashes, and a cluster that is filled through it has no authentication until
//! the import ends. A member that finds all this in its snapshot has authentication on from its first request.

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use quorate_base::error::{Error, Result};
use quorate_planner::disk::V2Auth;
use serde_json::{Value, json};

use super::proto;
use super::raft_snapshot::unpack;

/// Each level of a key is two levels of JSON, and the reader of raft snapshots takes 128.
const DEEPEST_KEY: usize = 60;
const NEVER: &str = "0001-01-01T00:00:00Z";

/// A v2 key or directory.
pub struct V2Node<'a> {
    pub key: &'a str,
    /// `None` for a directory.
    pub value: Option<&'a str>,
    pub expires: Option<Timestamp>,
}

/// A raft snapshot whose metadata is passed through as it is, with any fields that we do not know.
#[derive(Clone, PartialEq, Message)]
struct Snapshot {
    #[prost(bytes = "bytes", tag = "1")]
    store: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    metadata: Bytes,
}

/// Gives the new contents of the `.snap` file. The same arguments give the same nodes, since all members must start
/// with one store.
pub fn seed_v2<'a>(file: Bytes, auth: &V2Auth, nodes: impl Iterator<Item = V2Node<'a>>) -> Result<Vec<u8>> {
    let unreadable = || Error::failed("the restored raft snapshot cannot be read");
    let snapshot = unpack(file).and_then(|data| Snapshot::decode(data).ok()).ok_or_else(unreadable)?;
    let mut store: Value = serde_json::from_slice(&snapshot.store).map_err(|_| unreadable())?;
    let index = store["CurrentIndex"].as_u64().ok_or_else(unreadable)?;
    let mut tree = Tree { root: &mut store["Root"], index };

    tree.insert("/2/enabled", Some(&auth.enabled.to_string()), None)?;
    for (directory, records) in [("/2/users", &auth.users), ("/2/roles", &auth.roles)] {
        tree.insert(directory, None, None)?;
        records.iter().try_for_each(|(name, text)| tree.insert(&format!("{directory}/{name}"), Some(text), None))?;
    }
    for V2Node { key, value, expires } in nodes {
        tree.insert(&format!("/1{key}"), value, expires)
            .map_err(|error| error.within(format_args!("v2 key {key:?}")))?;
    }

    let index = tree.index;
    store["CurrentIndex"] = index.into();
    let data = Snapshot { store: store.to_string().into(), ..snapshot }.encode_to_vec();
    Ok(proto::SnapshotFile { crc: crc32c::crc32c(&data), data: data.into() }.encode_to_vec())
}

struct Tree<'a> {
    root: &'a mut Value,
    index: u64,
}

impl Tree<'_> {
    fn insert(&mut self, path: &str, value: Option<&str>, expires: Option<Timestamp>) -> Result<()> {
        if path.matches('/').count() > DEEPEST_KEY {
            return Err(Error::failed(format!("it is more than {DEEPEST_KEY} levels deep")));
        }
        self.index = self.index.saturating_add(1);
        let (mut node, mut own_path) = (&mut *self.root, String::new());
        for name in path.split('/').skip(1) {
            own_path = format!("{own_path}/{name}");
            let children = node.get_mut("Children").and_then(Value::as_object_mut);
            node = children.ok_or_else(|| Error::failed("it lies under a key"))?.entry(name).or_insert_with(|| {
                json!({
                    "Path": own_path, "CreatedIndex": self.index, "ModifiedIndex": self.index,
                    "ExpireTime": NEVER, "Value": "", "Children": {},
                })
            });
        }
        let is_directory = node["Children"].as_object().is_some_and(|children| !children.is_empty());
        let Some(fields) = node.as_object_mut().filter(|_| value.is_none() || !is_directory) else {
            return Err(Error::failed("it is both a key and a directory"));
        };
        fields.extend(
            value.into_iter().flat_map(|value| [("Value".into(), value.into()), ("Children".into(), Value::Null)]),
        );
        fields.extend(expires.map(|time| ("ExpireTime".into(), time.to_string().into())));
        Ok(())
    }
}
