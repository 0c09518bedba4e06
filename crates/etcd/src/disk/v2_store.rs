//! Rebuilds the v2 store, which exists on disk only as a raft snapshot and the requests logged since.
//!
//! Requests are logged whether or not they succeed, and an appended key is named after the count of all successful
//! writes, so the rules here have to be exactly etcd's.

use std::collections::{BTreeMap, BTreeSet};

use quorate_planner::disk::{Key, Stamp, V2Auth, digest};
use quorate_planner::version::Version;

use super::raft_snapshot::{self, Store};

/// Under this etcd keeps its clients' keys; `/0` is the cluster's state and `/2` its users.
const CLIENT_ROOT: &str = "/1";
pub const AUTH_ROOT: &str = "/2/";
/// Each parent's path is stored whole, so a path costs its length times its depth.
const COSTLIEST_PATH: usize = 4 << 20;

/// What a v2 write does.
pub enum Action {
    Put { must_exist: Option<bool> },
    Append,
    Delete { recursive: bool },
    Expire { until: i64 },
}

/// A v2 write from the log. Values are digests, and times are nanoseconds since 1970.
pub struct Write {
    pub action: Action,
    pub path: String,
    /// `None` renews the TTL and keeps the value.
    pub value: Option<u64>,
    /// The value itself, if it is a user, a role or the switch for authentication.
    pub auth_text: Option<String>,
    pub is_directory: bool,
    pub expires: Option<i64>,
    pub previous_value: Option<u64>,
    pub previous_index: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// `None` for a directory.
    value: Option<u64>,
    modified: u64,
    expires: Option<i64>,
    entry: Option<u64>,
}

/// The v2 store in memory, with digests in place of values.
#[derive(Default)]
pub struct V2Store {
    nodes: BTreeMap<String, Node>,
    expiries: BTreeSet<(i64, String)>,
    /// Counts successful writes, etcd's own among them.
    pub index: u64,
    /// The last entry before the snapshot that appended to each directory. The entry does not hold the key's name.
    appended: BTreeMap<String, u64>,
    /// The values under `AUTH_ROOT`, by their digests.
    auth_texts: BTreeMap<u64, String>,
    pub has_skipped: bool,
}

impl V2Store {
    pub fn new(saved: &Store<raft_snapshot::Node>) -> Self {
        let mut store = Self { index: saved.current_index, ..Self::default() };
        store.insert(CLIENT_ROOT, Node::default());
        let mut pending = vec![(String::new(), &saved.root)];
        while let Some((path, parent)) = pending.pop() {
            for (name, node) in parent.children() {
                let path = format!("{path}/{name}");
                let value = node.children.is_none().then(|| digest(node.value.as_bytes()));
                store
                    .insert(&path, Node { value, modified: node.modified_index, expires: node.expires(), entry: None });
                store
                    .auth_texts
                    .extend(value.filter(|_| path.starts_with(AUTH_ROOT)).map(|value| (value, node.value.clone())));
                pending.push((path, node));
            }
        }
        store
    }

    pub fn stamps(&self) -> impl Iterator<Item = (Key, Stamp)> {
        self.beneath(CLIENT_ROOT).filter_map(|(path, node)| {
            let appended = || self.appended.get(path.rsplit_once('/')?.0).copied();
            let stamp = Stamp {
                digest: node.value?,
                revision: node.modified.cast_signed(),
                index: node.entry.or_else(appended),
            };
            Some((Key::v2(&path[CLIENT_ROOT.len()..]), stamp))
        })
    }

    pub fn auth(&self) -> V2Auth {
        let text = |node: &Node| self.auth_texts.get(&node.value?);
        let records = |kind: &str| {
            let directory = format!("{AUTH_ROOT}{kind}");
            let record =
                |(path, node): (&String, &Node)| Some((path[directory.len() + 1..].to_owned(), text(node)?.clone()));
            self.beneath(&directory).filter_map(record).collect()
        };
        let enabled = self.nodes.get(&format!("{AUTH_ROOT}enabled")).and_then(text).is_some_and(|text| text == "true");
        V2Auth { enabled, users: records("users"), roles: records("roles") }
    }

    /// Records which key an entry from before the snapshot may have written.
    pub fn attribute(&mut self, entry: u64, write: &Write) {
        match (&write.action, self.nodes.get_mut(&write.path)) {
            (Action::Put { .. }, Some(node)) => node.entry = Some(entry),
            (Action::Append, Some(_)) => drop(self.appended.insert(write.path.clone(), entry)),
            _ => {}
        }
    }

    pub fn apply(&mut self, entry: u64, write: &Write, version: Option<Version>) {
        if write.path.len().saturating_mul(write.path.matches('/').count()) > COSTLIEST_PATH {
            self.has_skipped = true;
            return;
        }
        self.auth_texts.extend(write.value.zip(write.auth_text.clone()));
        let next = self.index.wrapping_add(1);
        let value = (!write.is_directory).then(|| write.value.unwrap_or_else(|| digest(b"")));
        let new = Node { value, modified: next, expires: write.expires, entry: Some(entry) };
        let has_succeeded = match write.action {
            Action::Expire { until } => return self.expire(until),
            Action::Append => self.create(&format!("{}/{next:020}", write.path), new),
            _ if matches!(write.path.as_str(), "" | "/" | "/0" | CLIENT_ROOT) => false,
            Action::Put { must_exist } => self.put(write, must_exist, new, version),
            Action::Delete { recursive } => self.delete(write, recursive),
        };
        if has_succeeded {
            self.index = next;
        }
    }

    fn put(&mut self, write: &Write, must_exist: Option<bool>, new: Node, version: Option<Version>) -> bool {
        let Some(old) = self.nodes.get(&write.path).copied() else {
            let may_create =
                must_exist == Some(false) || (must_exist.is_none() && !write.compares() && write.value.is_some());
            return may_create && self.create(&write.path, new);
        };
        let changed = Node { value: write.value.or(old.value), ..new };
        let node = match (must_exist, old.value) {
            (Some(false), _) => None,
            _ if write.compares() => write.matches(&old).then_some(changed),
            (Some(true), Some(_)) => Some(changed),
            // Before 3.5 a directory's TTL could be changed, and nothing else of it.
            (Some(true), None) if version.is_some_and(|version| version.series() >= (3, 5)) => None,
            (Some(true), None) => {
                write.value.is_none_or(|value| value == digest(b"")).then_some(Node { expires: new.expires, ..old })
            }
            (None, Some(_)) => Some(if write.is_directory { new } else { changed }),
            (None, None) => None,
        };
        node.map(|node| self.insert(&write.path, node)).is_some()
    }

    fn create(&mut self, path: &str, node: Node) -> bool {
        let parents = || path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
        if self.nodes.contains_key(path)
            || parents().filter_map(|parent| self.nodes.get(parent)).any(|parent| parent.value.is_some())
        {
            return false;
        }
        for parent in parents() {
            if !self.nodes.contains_key(parent) {
                self.insert(parent, Node { modified: node.modified, ..Node::default() });
            }
        }
        self.insert(path, node);
        true
    }

    fn delete(&mut self, write: &Write, recursive: bool) -> bool {
        let may_delete = self.nodes.get(&write.path).is_some_and(|node| match node.value {
            _ if write.compares() => write.matches(node),
            Some(_) => true,
            None => recursive || (write.is_directory && self.beneath(&write.path).next().is_none()),
        });
        if may_delete {
            self.remove(&write.path);
        }
        may_delete
    }

    fn expire(&mut self, until: i64) {
        while let Some((_, path)) = self.expiries.first().filter(|(time, _)| *time <= until).cloned() {
            self.index = self.index.wrapping_add(1);
            self.remove(&path);
        }
    }

    fn beneath(&self, directory: &str) -> impl Iterator<Item = (&String, &Node)> + use<'_> {
        // '0' is the character after '/'.
        self.nodes.range(format!("{directory}/")..format!("{directory}0"))
    }

    fn insert(&mut self, path: &str, node: Node) {
        self.take(path);
        self.expiries.extend(node.expires.map(|time| (time, path.to_owned())));
        self.nodes.insert(path.to_owned(), node);
    }

    fn remove(&mut self, path: &str) {
        let descendants: Vec<_> = self.beneath(path).map(|(path, _)| path.clone()).collect();
        descendants.iter().map(String::as_str).chain([path]).for_each(|path| self.take(path));
    }

    fn take(&mut self, path: &str) {
        if let Some((path, Node { expires: Some(time), .. })) = self.nodes.remove_entry(path) {
            self.expiries.remove(&(time, path));
        }
    }
}

impl Write {
    fn compares(&self) -> bool {
        self.previous_value.is_some() || self.previous_index.is_some()
    }

    fn matches(&self, node: &Node) -> bool {
        node.value.is_some_and(|value| self.previous_value.is_none_or(|previous| previous == value))
            && self.previous_index.is_none_or(|previous| previous == node.modified)
    }
}
