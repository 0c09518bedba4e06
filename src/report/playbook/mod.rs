//! Task results and the recap of a playbook.

mod callbacks;
pub mod diff;
mod json;
mod junit;
mod listing;
mod profile;
mod text;

use std::io::{self, BufRead, IsTerminal, Write};

pub use callbacks::Callbacks;
pub use json::Json;
pub use listing::{Listing, list};

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_inventory::value::{entries, is_mapping};
use quorate_inventory::{Value, Vault};
use quorate_modules::values;

use super::Terminal;

pub fn error(error: &Error, vault: &Vault) {
    let hint = error.hint.as_ref().map(|hint| vault.mask(hint).into());
    super::error(&Error { kind: error.kind, message: vault.mask(&error.message).into(), hint });
}

/// Hides revealed secrets before JSON escapes them out of recognition.
pub fn masked(value: &Value, vault: &Vault) -> Value {
    // A large result may be stored in far less memory than a copy of it would take.
    if value.as_object().is_some() && is_clear(value, vault) {
        return value.clone();
    } else if is_mapping(value) {
        return Value::from_pairs(entries(value).map(|(key, item)| (masked(&key, vault), masked(&item, vault))));
    } else if values::is_list(value) {
        return values::list(value).iter().map(|item| masked(item, vault)).collect();
    }
    let text = value.to_string();
    match vault.mask(&text) {
        std::borrow::Cow::Owned(hidden) => Value::from(hidden),
        _ if value.as_object().is_some() => Value::from(text),
        _ => value.clone(),
    }
}

/// Whether `masked` would change nothing.
fn is_clear(value: &Value, vault: &Vault) -> bool {
    if is_mapping(value) {
        entries(value).all(|(key, item)| is_clear(&key, vault) && is_clear(&item, vault))
    } else if values::is_list(value) {
        value.try_iter().into_iter().flatten().all(|item| is_clear(&item, vault))
    } else {
        value.as_object().is_none() && matches!(vault.mask(&value.to_string()), std::borrow::Cow::Borrowed(_))
    }
}

/// Masks secrets, and escapes control characters: text from hosts must not be able to drive the terminal.
fn printable(text: &str, vault: &Vault) -> String {
    let is_unsafe = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    let text = vault.mask(text);
    if !text.contains(is_unsafe) {
        return text.into_owned();
    }
    text.chars()
        .map(|letter| if is_unsafe(letter) { letter.escape_default().collect() } else { String::from(letter) })
        .collect()
}

pub fn prompt(question: &str, echo: bool) -> Result<Option<String>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    } else if !echo {
        return Terminal.secret(question).map(|typed| Some(typed.to_string()));
    }
    let mut line = String::new();
    let asked = write!(io::stderr(), "{question}").and_then(|()| io::stdin().lock().read_line(&mut line));
    match asked.map_err(|cause| Error::input(cause).within("cannot read an answer"))? {
        0 => Err(Error::input("the input ended before an answer")),
        _ => Ok(Some(line.trim_end_matches(['\r', '\n']).to_owned())),
    }
}
