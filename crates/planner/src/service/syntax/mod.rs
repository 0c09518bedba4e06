//! Readers for the languages in which etcd gets configured. Each remembers where every value was written.

pub mod document;
pub mod env_file;
pub mod expansion;
pub mod shell;
pub mod spanned;
pub mod unit;
pub mod yaml;

use std::collections::BTreeMap;

use spanned::{Span, Spanned};

/// One argument of a command.
#[derive(Clone, Debug, Default)]
pub struct Word {
    pub value: Spanned,
    /// The whole word, with its quotes.
    pub written: Option<Span>,
}

impl Word {
    pub fn untraced(text: &str) -> Self {
        Self { value: Spanned::untraced(text), written: None }
    }

    pub fn text(&self) -> &str {
        self.value.text()
    }

    /// Reads the word as `NAME=value`.
    pub fn assignment(&self) -> Option<(String, Variable)> {
        let (name, _) = self.text().split_once('=').filter(|(name, _)| is_name(name))?;
        Some((name.to_owned(), Variable::exported(self.value.tail(name.len() + 1), self.written.clone())))
    }
}

/// A shell or environment variable, and where it was assigned.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub value: Spanned,
    /// The whole of `NAME=value`, with its quotes.
    pub written: Option<Span>,
    pub exported: bool,
    /// An assignment that may or may not run, and would replace `value`.
    pub doubt: Option<Span>,
}

impl Variable {
    pub fn exported(value: Spanned, written: Option<Span>) -> Self {
        Self { value, written, exported: true, doubt: None }
    }
}

pub type Variables = BTreeMap<String, Variable>;

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

pub fn is_name(text: &str) -> bool {
    name_length(text) == text.len() && text.starts_with(|first: char| !first.is_ascii_digit())
}

/// The index just past the character at `at`.
fn after_character(text: &str, at: usize) -> usize {
    at + text[at..].chars().next().map_or(0, char::len_utf8)
}

/// The index of the first of `stops` from `from` on, or else the end.
fn next_of(text: &str, from: usize, stops: &[u8]) -> usize {
    let bytes = text.as_bytes();
    let mut is_stop = [false; 256];
    for stop in stops {
        is_stop[usize::from(*stop)] = true;
    }
    let mut at = from.min(bytes.len());
    while at < bytes.len() && !is_stop[bytes[at] as usize] {
        at += 1;
    }
    at
}

/// The index of the first byte from `from` on that is none of `skipped`, or else the end.
fn skip(text: &str, from: usize, skipped: &[u8]) -> usize {
    from + text.as_bytes()[from..].iter().take_while(|byte| skipped.contains(byte)).count()
}
