//! Rebuilds the live v3 keys from the backend and the log entries that it has not applied.
//!
//! Whether etcd applies an entry also depends on permissions, quota and leases, which are not modelled. So the replay
//! errs one way: it may list a key that etcd refused to write, and does not drop one that etcd may have kept.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

use quorate_planner::disk::{Key, Stamp, digest};

use super::backend::{Revision, Summary};
use super::proto;

/// A v3 write from the log. Values are digests.
pub enum Write {
    /// `None` keeps what the key has.
    Put {
        key: Vec<u8>,
        value: Option<u64>,
        lease: Option<i64>,
    },
    Delete(Span),
    Transaction {
        conditions: Vec<Condition>,
        success: Vec<Write>,
        failure: Vec<Write>,
    },
    Revoke {
        lease: i64,
    },
}

/// A range of keys: only `start` if `end` is empty, and every key from `start` on if `end` is a zero byte.
pub struct Span {
    start: Vec<u8>,
    end: Vec<u8>,
}

/// One condition of a transaction.
pub struct Condition {
    span: Span,
    relation: i32,
    operand: Operand,
}

enum Operand {
    Version(i64),
    Created(i64),
    Modified(i64),
    Value(u64),
    Lease(i64),
}

impl Write {
    pub fn from_request(request: &proto::Request) -> Option<Self> {
        let revoke = || request.revoke.as_ref().map(|revoke| Self::Revoke { lease: revoke.lease });
        Self::from_parts(&request.put, &request.delete, &request.transaction).or_else(revoke)
    }

    fn from_parts(
        put: &Option<proto::Put>,
        delete: &Option<proto::Delete>,
        transaction: &Option<proto::Transaction>,
    ) -> Option<Self> {
        let branch = |operations: &[proto::Operation]| {
            operations
                .iter()
                .filter_map(|operation| Self::from_parts(&operation.put, &operation.delete, &operation.transaction))
                .collect()
        };
        Some(match (put, delete, transaction) {
            (Some(put), _, _) => Self::Put {
                key: put.key.to_vec(),
                value: (!put.keep_value).then(|| digest(&put.value)),
                lease: (!put.keep_lease).then_some(put.lease),
            },
            (_, Some(delete), _) => Self::Delete(Span { start: delete.key.to_vec(), end: delete.range_end.to_vec() }),
            (_, _, Some(transaction)) => Self::Transaction {
                conditions: transaction.conditions.iter().map(Condition::new).collect(),
                success: branch(&transaction.success),
                failure: branch(&transaction.failure),
            },
            _ => return None,
        })
    }

    /// Visits the key and value of each put, in whichever branch.
    fn each_put(&self, visit: &mut impl FnMut(&[u8], Option<u64>)) {
        match self {
            Self::Put { key, value, .. } => visit(key, *value),
            Self::Transaction { success, failure, .. } => {
                success.iter().chain(failure).for_each(|write| write.each_put(visit))
            }
            Self::Delete(_) | Self::Revoke { .. } => {}
        }
    }
}

impl Condition {
    fn new(compare: &proto::Compare) -> Self {
        let operand = match compare.target {
            0 => Operand::Version(compare.version),
            1 => Operand::Created(compare.created),
            2 => Operand::Modified(compare.modified),
            3 => Operand::Value(digest(&compare.value)),
            _ => Operand::Lease(compare.lease),
        };
        Self {
            span: Span { start: compare.key.to_vec(), end: compare.range_end.to_vec() },
            relation: compare.relation,
            operand,
        }
    }

    /// `None` if the condition orders two values, which cannot be done with their digests.
    fn holds_for(&self, pair: Option<&Pair>) -> Option<bool> {
        let (wanted, is_negated) = match self.relation {
            0 => (Ordering::Equal, false),
            1 => (Ordering::Greater, false),
            2 => (Ordering::Less, false),
            _ => (Ordering::Equal, true),
        };
        let known = pair.copied().unwrap_or_default();
        let found = match self.operand {
            Operand::Value(_) if pair.is_none() => return Some(false),
            Operand::Value(_) if wanted != Ordering::Equal => return None,
            Operand::Value(value) => known.value.cmp(&value),
            Operand::Version(version) => known.version.cmp(&version),
            Operand::Created(revision) => known.created.cmp(&revision),
            Operand::Modified(revision) => known.modified.cmp(&revision),
            Operand::Lease(lease) => known.lease.cmp(&lease),
        };
        Some((found == wanted) != is_negated)
    }
}

#[derive(Clone, Copy, Default)]
struct Pair {
    value: u64,
    created: i64,
    modified: i64,
    version: i64,
    lease: i64,
    entry: Option<u64>,
}

pub struct V3Store {
    pairs: BTreeMap<Vec<u8>, Pair>,
    /// Puts in transaction branches that seem not to have run. They count only where nothing else is known of the key.
    doubtful: BTreeMap<Vec<u8>, Stamp>,
    revision: i64,
    /// The backend's last revision. Later ones are estimated from the log.
    stored_revision: i64,
    /// With authentication, a logged deletion may have been denied.
    distrusts_deletions: bool,
}

impl V3Store {
    pub fn new(summary: &Summary) -> Self {
        let revision = summary.compacted.max(1);
        Self {
            revision,
            stored_revision: revision,
            distrusts_deletions: summary.has_authentication,
            pairs: BTreeMap::new(),
            doubtful: BTreeMap::new(),
        }
    }

    pub fn restore(&mut self, Revision { number, is_deletion, pair }: Revision) {
        self.revision = self.revision.max(number);
        self.stored_revision = self.revision;
        let proto::KeyValue { key, created, modified, version, value, lease } = pair;
        if is_deletion {
            self.pairs.remove(&key[..]);
        } else {
            self.pairs
                .insert(key.to_vec(), Pair { value: digest(&value), created, modified, version, lease, entry: None });
        }
    }

    pub fn stamps(&self) -> impl Iterator<Item = (Key, Stamp)> {
        let certain = self.pairs.iter().map(|(key, pair)| {
            let revision = if pair.modified <= self.stored_revision { pair.modified } else { 0 };
            (key, Stamp { digest: pair.value, revision, index: pair.entry })
        });
        let doubtful = self.doubtful.iter().filter(|(key, _)| !self.pairs.contains_key(*key));
        doubtful.map(|(key, stamp)| (key, *stamp)).chain(certain).map(|(key, stamp)| (Key::v3(key.clone()), stamp))
    }

    /// Records which keys an entry that the backend has applied may have written.
    pub fn attribute(&mut self, entry: u64, write: &Write) {
        write.each_put(&mut |key, _| self.pairs.get_mut(key).into_iter().for_each(|pair| pair.entry = Some(entry)));
    }

    pub fn apply(&mut self, entry: u64, write: &Write) {
        let (mut taken, mut passed) = (Vec::new(), Vec::new());
        self.choose(write, &mut taken, &mut passed);
        for write in passed {
            write.each_put(&mut |key, value| {
                if let Some(digest) = value.filter(|_| !self.pairs.contains_key(key)) {
                    self.doubtful.insert(key.to_vec(), Stamp { digest, revision: 0, index: Some(entry) });
                }
            });
        }
        let next = self.revision.saturating_add(1);
        for write in taken {
            if self.write(entry, next, write) {
                self.revision = next;
            }
        }
        self.attribute(entry, write);
    }

    /// All conditions are evaluated before anything is written, those of nested transactions too.
    fn choose<'a>(&self, write: &'a Write, taken: &mut Vec<&'a Write>, passed: &mut Vec<&'a Write>) {
        let Write::Transaction { conditions, success, failure } = write else { return taken.push(write) };
        let verdicts: Option<Vec<bool>> = conditions.iter().map(|condition| self.holds(condition)).collect();
        let Some(verdicts) = verdicts else { return passed.push(write) };
        let (chosen, other) = if verdicts.contains(&false) { (failure, success) } else { (success, failure) };
        passed.extend(other);
        chosen.iter().for_each(|write| self.choose(write, taken, passed));
    }

    fn holds(&self, condition: &Condition) -> Option<bool> {
        let mut pairs = self.within(&condition.span).map(|(_, pair)| pair).peekable();
        if pairs.peek().is_none() {
            return condition.holds_for(None);
        }
        pairs.try_fold(true, |all, pair| Some(all && condition.holds_for(Some(pair))?))
    }

    /// Whether anything changed.
    fn write(&mut self, entry: u64, revision: i64, write: &Write) -> bool {
        let doomed: Vec<_> = match write {
            Write::Put { key, value, lease } => {
                let old = self.pairs.get(key).copied();
                let Some((value, lease)) = value.or(old.map(|old| old.value)).zip(lease.or(old.map(|old| old.lease)))
                else {
                    return false;
                };
                let (created, version) = old.map_or((revision, 1), |old| (old.created, old.version.saturating_add(1)));
                self.doubtful.remove(key);
                self.pairs.insert(
                    key.clone(),
                    Pair { value, created, modified: revision, version, lease, entry: Some(entry) },
                );
                return true;
            }
            Write::Delete(span) => self.within(span).map(|(key, _)| key.clone()).collect(),
            Write::Revoke { lease: 0 } | Write::Transaction { .. } => Vec::new(),
            Write::Revoke { lease } => {
                self.pairs.iter().filter(|(_, pair)| pair.lease == *lease).map(|(key, _)| key.clone()).collect()
            }
        };
        for (key, pair) in doomed.iter().filter_map(|key| self.pairs.remove_entry(key)) {
            if self.distrusts_deletions {
                self.doubtful.insert(key, Stamp { digest: pair.value, revision: 0, index: pair.entry });
            }
        }
        !doomed.is_empty()
    }

    fn within<'a>(&'a self, Span { start, end }: &'a Span) -> impl Iterator<Item = (&'a Vec<u8>, &'a Pair)> {
        let end = match end.as_slice() {
            [] => Bound::Included(start),
            [0] => Bound::Unbounded,
            _ => Bound::Excluded(end.max(start)),
        };
        self.pairs.range::<Vec<u8>, _>((Bound::Included(start), end))
    }
}
