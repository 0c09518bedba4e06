//! How large a value may grow. Beyond these limits a mistake would exhaust the memory or the stack.

use std::fmt::Display;
use std::io;

use minijinja::Value;

use super::error::{Cause, Outcome, TemplateError};

/// The most items in one list that a template makes, as with `range(10 ** 12)`.
pub const MAX_ITEMS: usize = 1 << 24;
/// The most bytes in one string that a template makes.
pub const MAX_TEXT: usize = 256 << 20;
/// The most bytes that a template writes. Text counts again for each macro or block that passes it on.
const MAX_WRITTEN: usize = 2 * MAX_TEXT;
const MAX_NESTING: usize = 200;
/// Rust's formatting of numbers panics at 65,535 digits.
const MAX_PRECISION: usize = 10_000;
/// The most items and bytes in a value, at all its levels together. A part that it has twice counts twice.
const MAX_TOTAL_ITEMS: usize = 50_000_000;
const MAX_TOTAL_TEXT: usize = 1 << 30;

pub fn exceeded(message: impl Display) -> TemplateError {
    TemplateError::with_cause(Cause::Limit, message)
}

pub fn check_text(bytes: usize) -> Outcome<()> {
    if bytes > MAX_TEXT {
        return Err(exceeded(format_args!("the text is longer than the limit of {} MiB", MAX_TEXT >> 20)));
    }
    Ok(())
}

pub fn check_written(bytes: usize) -> Outcome<()> {
    if bytes > MAX_WRITTEN {
        return Err(exceeded(format_args!("the template writes more than the limit of {} MiB", MAX_WRITTEN >> 20)));
    }
    Ok(())
}

pub fn check_items(count: usize) -> Outcome<()> {
    if count > MAX_ITEMS {
        return Err(exceeded(format_args!("the list is longer than the limit of {MAX_ITEMS} items")));
    }
    Ok(())
}

pub fn check_precision(digits: usize) -> Outcome<()> {
    if digits > MAX_PRECISION {
        return Err(exceeded(format_args!("the precision is more than the limit of {MAX_PRECISION} digits")));
    }
    Ok(())
}

pub fn check_nesting(depth: usize) -> Outcome<()> {
    if depth > MAX_NESTING {
        return Err(exceeded(format_args!("a value is nested deeper than the limit of {MAX_NESTING} levels")));
    }
    Ok(())
}

/// The size of a value, added up as its parts are visited.
#[derive(Clone, Default)]
pub struct Size {
    items: usize,
    bytes: usize,
    shared: Option<Value>,
}

impl Size {
    /// Counts one part, without what it holds.
    pub fn add(&mut self, part: &Value, depth: usize) -> Outcome<()> {
        self.items += 1;
        if let Some(text) = part.as_str() {
            self.bytes += text.len();
        }
        if self.items > MAX_TOTAL_ITEMS {
            Err(exceeded(format_args!("a value holds more than the limit of {MAX_TOTAL_ITEMS} items")))
        } else if self.bytes > MAX_TOTAL_TEXT {
            Err(exceeded(format_args!("a value holds more than the limit of {} GiB of text", MAX_TOTAL_TEXT >> 30)))
        } else {
            check_nesting(depth)
        }
    }

    /// Each host's variables have the same `groups`, and each result of a loop the same `allitems`. Those count once,
    /// or an ordinary run would reach the limit with a few thousand hosts or items.
    pub fn has_counted(&self, item: &Value) -> bool {
        self.shared.as_ref().is_some_and(|shared| minijinja::tests::is_sameas(shared, item))
    }

    pub fn note_counted(&mut self, key: &Value, item: &Value) {
        if item.as_object().is_some() && matches!(key.as_str(), Some("groups" | "allitems")) {
            self.shared = Some(item.clone());
        }
    }
}

/// Collects output up to the limit for one string.
#[derive(Default)]
pub struct Output(pub Vec<u8>);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_text(self.0.len() + bytes.len()).map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
