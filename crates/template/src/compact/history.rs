//! The facts of each item of a loop, stored as their differences.
//!
//! A `set_fact` loop that adds to a list has the whole list so far in each item's result. Written out, those take
//! memory by the square of the number of items.

use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use itertools::Itertools;
use minijinja::Value;
use minijinja::tests::is_sameas;
use minijinja::value::{Enumerator, Object};
use parking_lot::Mutex;

type Pairs = indexmap::IndexMap<Value, Value>;

/// One version in this many is stored whole, which bounds the work of reading any other.
const VERSIONS_PER_COPY: usize = 256;
/// A difference in more parts than this is not worth storing if it leaves little unchanged.
const FEW_PARTS: usize = 64;

/// Successive versions of one dictionary.
#[derive(Default)]
pub struct History {
    log: Arc<Mutex<Log>>,
    latest: Value,
}

#[derive(Default)]
struct Log {
    /// Each makes its version from the one before.
    changes: Vec<Change>,
    /// The version that was read last, so that reading them in order costs one change each.
    cursor: Option<(usize, Value)>,
}

impl History {
    /// Gives a dictionary that reads exactly as this one does.
    pub fn keep(&mut self, dictionary: Value) -> Value {
        let mut log = self.log.lock();
        let position = log.changes.len();
        log.changes.push(match position % VERSIONS_PER_COPY {
            0 => Change::Whole(dictionary.clone()),
            _ => Change::between(&self.latest, &dictionary),
        });
        self.latest = dictionary;
        Value::from_object(Version { log: self.log.clone(), position })
    }
}

pub struct Version {
    log: Arc<Mutex<Log>>,
    position: usize,
}

impl Version {
    fn read(&self) -> Value {
        let (mut log, copy) = (self.log.lock(), self.position - self.position % VERSIONS_PER_COPY);
        let (next, known) = match log.cursor.take() {
            Some((position, value)) if (copy..=self.position).contains(&position) => (position + 1, value),
            _ => (copy, Value::UNDEFINED),
        };
        let value = log.changes[next..=self.position].iter().fold(known, |older, change| change.apply(&older));
        log.cursor = Some((self.position, value.clone()));
        value
    }
}

impl Object for Version {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.read().as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.read().as_object().map_or(Enumerator::Empty, |object| object.enumerate())
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read().fmt(formatter)
    }
}

/// Keeps `head` parts or bytes at the start of the older value and `tail` at its end, and replaces what is between.
enum Change {
    Whole(Value),
    Text { head: usize, middle: Box<str>, tail: usize },
    Parts { head: usize, middle: Vec<Change>, tail: usize },
}

impl Change {
    fn between(older: &Value, newer: &Value) -> Self {
        let change = match (older.as_str(), newer.as_str()) {
            (Some(older), Some(newer)) => Some(Self::of_text(older, newer)),
            _ if older.kind() == newer.kind() => {
                parts(older).zip(parts(newer)).and_then(|(older, newer)| Self::of_parts(&older, &newer))
            }
            _ => None,
        };
        change.unwrap_or_else(|| Self::Whole(newer.clone()))
    }

    fn of_text(older: &str, newer: &str) -> Self {
        let head = match newer.starts_with(older) {
            true => older.len(),
            false => newer.floor_char_boundary(zip(older.bytes(), newer.bytes()).take_while(|(a, b)| a == b).count()),
        };
        let (older, newer) = (&older[head..], &newer[head..]);
        let tail = zip(older.bytes().rev(), newer.bytes().rev()).take_while(|(a, b)| a == b).count();
        let end = newer.ceil_char_boundary(newer.len() - tail);
        Self::Text { head, middle: newer[..end].into(), tail: newer.len() - end }
    }

    fn of_parts(older: &[&Value], newer: &[&Value]) -> Option<Self> {
        let head = zip(older, newer).take_while(|(a, b)| is_same(a, b)).count();
        let (older, newer) = (&older[head..], &newer[head..]);
        let tail = zip(older.iter().rev(), newer.iter().rev()).take_while(|(a, b)| is_same(a, b)).count();
        let middle = &newer[..newer.len() - tail];
        let change = |(at, part): (usize, &&Value)| match older.get(at) {
            Some(before) if !is_sameas(before, part) => Self::between(before, part),
            _ => Self::Whole((*part).clone()),
        };
        (middle.len() <= FEW_PARTS.max(head + tail)).then(|| Self::Parts {
            head,
            middle: middle.iter().enumerate().map(change).collect(),
            tail,
        })
    }

    fn apply(&self, older: &Value) -> Value {
        match self {
            Self::Whole(value) => value.clone(),
            Self::Text { head, middle, tail } => {
                let text = older.as_str().unwrap_or_default();
                [&text[..*head], middle, &text[text.len() - tail..]].concat().into()
            }
            Self::Parts { head, middle, tail } => {
                let parts = parts(older).unwrap_or_default();
                let changed = |(change, at): (&Self, usize)| change.apply(parts.get(at).unwrap_or(&&Value::UNDEFINED));
                let [start, end] =
                    [&parts[..*head], &parts[parts.len() - tail..]].map(|kept| kept.iter().copied().cloned());
                let all = start.chain(zip(middle, *head..).map(changed)).chain(end);
                match older.downcast_object_ref::<Pairs>() {
                    Some(_) => Value::from_pairs(all.tuples::<(Value, Value)>()),
                    None => all.collect(),
                }
            }
        }
    }
}

/// A list's items, or a dictionary's keys and values in turn.
fn parts(value: &Value) -> Option<Vec<&Value>> {
    match value.downcast_object_ref::<Vec<Value>>() {
        Some(items) => Some(items.iter().collect()),
        None => Some(value.downcast_object_ref::<Pairs>()?.iter().flat_map(|(key, item)| [key, item]).collect()),
    }
}

/// Stricter than `==`, for which `1` is `True` and the order of keys does not matter.
fn is_same(left: &Value, right: &Value) -> bool {
    let same_parts = |(left, right): (Vec<_>, Vec<_>)| {
        left.len() == right.len() && zip(left, right).all(|(left, right)| is_same(left, right))
    };
    is_sameas(left, right) || (left.kind() == right.kind() && parts(left).zip(parts(right)).is_some_and(same_parts))
}
