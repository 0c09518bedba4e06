//! `stdout_lines` as a view of `stdout`, since a short line takes many times its own length as a value.

use std::iter::successors;
use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

/// Shorter text becomes an ordinary list, which is faster to read.
const SHORTEST_VIEW: usize = 1 << 20;
const LINES_PER_MARK: usize = 64;

/// The list of the text's lines. As in Python, a lone carriage return ends a line too.
pub fn lines(text: Arc<str>) -> Value {
    if text.len() < SHORTEST_VIEW {
        return read(text, 0).collect();
    }
    Value::from_object(Lines { text, index: OnceLock::new() })
}

#[derive(Debug)]
pub struct Lines {
    text: Arc<str>,
    index: OnceLock<Index>,
}

#[derive(Debug, Default)]
struct Index {
    count: usize,
    /// Where the first line starts, and every `LINES_PER_MARK`th after it.
    marks: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    next: usize,
}

fn span(text: &str, start: usize) -> Option<Span> {
    let rest = text.as_bytes().get(start..).filter(|rest| !rest.is_empty())?;
    let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
    let ending = if matches!(rest[length..], [b'\r', b'\n', ..]) { 2 } else { 1 };
    Some(Span { start, end: start + length, next: start + length + ending })
}

fn spans(text: &str, start: usize) -> impl Iterator<Item = Span> {
    successors(span(text, start), |line| span(text, line.next))
}

fn read(text: Arc<str>, mut start: usize) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        let line = span(&text, start)?;
        start = line.next;
        Some(Value::from(&text[line.start..line.end]))
    })
}

impl Lines {
    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for line in spans(&self.text, 0) {
                if index.count.is_multiple_of(LINES_PER_MARK) {
                    index.marks.push(line.start);
                }
                index.count += 1;
            }
            index
        })
    }
}

impl Object for Lines {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let position = key.as_usize()?;
        let mark = *self.index().marks.get(position / LINES_PER_MARK)?;
        read(self.text.clone(), spans(&self.text, mark).nth(position % LINES_PER_MARK)?.start).next()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Iter(Box::new(read(self.text.clone(), 0)))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.index().count)
    }
}
