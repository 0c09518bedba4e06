//! Methods of strings, lists and dictionaries, where minijinja's `pycompat` lacks them or differs from Python.

use itertools::Itertools;
use minijinja::Value;

use super::mutable::{DICTIONARY_METHODS, LIST_METHODS, freeze};
use super::{repr, text};
use crate::call::{Arguments, Builtin, Call, lazy, strict, string};
use crate::context::Context;
use crate::data::{self, entries, is_dictionary, is_list, items, iterate, list, settle, tuple};
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::check_text;

/// `None` leaves the method to minijinja.
pub fn call(context: &Context, subject: &Value, name: &str, arguments: &Arguments) -> Option<Outcome> {
    let tables = if subject.as_str().is_some() {
        [STRING, &[]]
    } else if is_list(subject) {
        [LIST, LIST_METHODS]
    } else if is_dictionary(subject) {
        [DICTIONARY, DICTIONARY_METHODS]
    } else {
        return None;
    };
    Some(tables.into_iter().flatten().find(|method| method.is_called(name))?.apply(context, subject, arguments))
}

pub fn settle_all(arguments: &[Value]) -> Outcome<Vec<Value>> {
    arguments
        .iter()
        .map(|value| settle(value).map(|settled| if value.is_kwargs() { value.clone() } else { settled }))
        .collect()
}

static DICTIONARY: &[Builtin] = &[
    lazy("keys iterkeys", "", |subject, _| Ok(list(items(subject)?))),
    lazy("values itervalues", "", |subject, _| Ok(list(entries(subject)?.into_values()))),
    lazy("items iteritems", "", |subject, _| pairs(subject)),
    lazy("has_key", "key", |subject, call| Ok(data::item(subject, &call.required("key")?).is_some().into())),
    lazy("get", "key default", |subject, call| {
        Ok(data::item(subject, &call.required("key")?).or(call.given("default").cloned()).into())
    }),
    lazy("copy", "", |subject, _| freeze(subject)),
];

pub fn pairs(dictionary: &Value) -> Outcome {
    Ok(list(entries(dictionary)?.into_iter().map(|(key, value)| tuple([key, value]))))
}

static LIST: &[Builtin] = &[
    lazy("copy", "", |subject, _| freeze(subject)),
    strict("index", "item", |subject, call| {
        let item = call.required("item")?;
        let position = iterate(subject)?.position(|own| own == item);
        position.map(Value::from).ok_or_else(|| TemplateError::new(format_args!("{} is not in the list", repr(&item))))
    }),
];

static STRING: &[Builtin] = &[
    strict("split", "sep maxsplit", |subject, call| split(subject, call, false)),
    strict("rsplit", "sep maxsplit", |subject, call| split(subject, call, true)),
    strict("partition", "sep", |subject, call| {
        let (whole, separator) = (string(subject)?, call.text("sep")?);
        let parts = whole.split_once(&separator).map_or([whole, "", ""], |(head, tail)| [head, &separator, tail]);
        Ok(tuple(parts.map(Value::from)))
    }),
    strict("rpartition", "sep", |subject, call| {
        let (whole, separator) = (string(subject)?, call.text("sep")?);
        let parts = whole.rsplit_once(&separator).map_or(["", "", whole], |(head, tail)| [head, &separator, tail]);
        Ok(tuple(parts.map(Value::from)))
    }),
    strict("join", "items", |subject, call| {
        let items = items(&call.required("items")?)?;
        join(items.iter().map(string), string(subject)?)
    }),
    strict("replace", "old new count", replace),
    strict("find", "sub start", |subject, call| Ok(find(subject, call, false)?.map_or((-1).into(), Value::from))),
    strict("rfind", "sub start", |subject, call| Ok(find(subject, call, true)?.map_or((-1).into(), Value::from))),
    strict("index", "sub start", |subject, call| found(find(subject, call, false)?)),
    strict("rindex", "sub start", |subject, call| found(find(subject, call, true)?)),
    strict("zfill", "width", |subject, call| {
        let whole = string(subject)?;
        let (sign, digits) = whole.split_at(usize::from(whole.starts_with(['+', '-'])));
        Ok([sign, &"0".repeat(shortfall(whole, call, 0)?), digits].concat().into())
    }),
    strict("ljust", "width fillchar", |subject, call| {
        pad(string(subject)?, call, &call.text_or("fillchar", " ")?, |_, _| 0)
    }),
    strict("rjust", "width fillchar", |subject, call| {
        pad(string(subject)?, call, &call.text_or("fillchar", " ")?, |missing, _| missing)
    }),
    strict("center", "width fillchar", |subject, call| center(subject, call, &call.text_or("fillchar", " ")?)),
    strict("removeprefix", "prefix", |subject, call| {
        Ok(string(subject)?.strip_prefix(&call.text("prefix")?).map_or(subject.clone(), Value::from))
    }),
    strict("removesuffix", "suffix", |subject, call| {
        Ok(string(subject)?.strip_suffix(&call.text("suffix")?).map_or(subject.clone(), Value::from))
    }),
    strict("title", "", |subject, _| Ok(title(string(subject)?, char::is_alphabetic).into())),
    strict("swapcase", "", |subject, _| {
        let swap = |letter: char| {
            if letter.is_uppercase() { letter.to_lowercase().join("") } else { letter.to_uppercase().join("") }
        };
        Ok(string(subject)?.chars().map(swap).join("").into())
    }),
    strict("casefold", "", |subject, _| Ok(string(subject)?.to_lowercase().into())),
    strict("islower", "", |subject, _| Ok(is_cased(subject, char::is_lowercase, char::is_uppercase))),
    strict("isupper", "", |subject, _| Ok(is_cased(subject, char::is_uppercase, char::is_lowercase))),
    strict("isdigit isdecimal isnumeric", "", |subject, _| Ok(consists_of(subject, char::is_numeric))),
    strict("isalpha", "", |subject, _| Ok(consists_of(subject, char::is_alphabetic))),
    strict("isalnum", "", |subject, _| Ok(consists_of(subject, char::is_alphanumeric))),
    strict("isspace", "", |subject, _| Ok(consists_of(subject, char::is_whitespace))),
    // Python 2 templates convert to and from UTF-8, which all text here is.
    strict("encode decode", "encoding errors", |subject, call| {
        match call.text_or("encoding", "utf-8")?.to_lowercase().as_str() {
            "utf-8" | "utf8" | "ascii" => Ok(subject.clone()),
            other => fail(format_args!("the encoding '{other}' is not supported")),
        }
    }),
];

pub fn join(parts: impl Iterator<Item = Outcome<impl AsRef<str>>>, separator: &str) -> Outcome {
    let mut joined = String::new();
    for (index, part) in parts.enumerate() {
        joined += if index == 0 { "" } else { separator };
        joined += part?.as_ref();
        check_text(joined.len())?;
    }
    Ok(joined.into())
}

pub fn replace(subject: &Value, call: &Call<'_>) -> Outcome {
    let count = call.integer("count")?.and_then(|count| usize::try_from(count).ok()).unwrap_or(usize::MAX);
    let (whole, old, new) = (text(subject), call.text("old")?, call.text("new")?);
    if new.len() > old.len() {
        check_text(whole.len() + whole.matches(&old).take(count).count().saturating_mul(new.len() - old.len()))?;
    }
    Ok(whole.replacen(&old, &new, count).into())
}

pub fn split(subject: &Value, call: &Call<'_>, from_right: bool) -> Outcome {
    let whole = string(subject)?;
    let limit =
        call.integer("maxsplit")?.and_then(|limit| usize::try_from(limit).ok()).map_or(usize::MAX, |limit| limit + 1);
    let mut parts: Vec<&str> = match call.optional("sep")?.as_ref().map(string).transpose()? {
        Some("") => return fail("the separator is empty"),
        Some(separator) if from_right => whole.rsplitn(limit, separator).collect(),
        Some(separator) => whole.splitn(limit, separator).collect(),
        None => words(whole, limit, from_right),
    };
    if from_right {
        parts.reverse();
    }
    Ok(list(parts))
}

fn words(mut rest: &str, limit: usize, from_right: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_right { rest.trim_end() } else { rest.trim_start() };
        let cut = match from_right {
            true => rest.rsplit_once(char::is_whitespace).map(|(others, word)| (word, others)),
            false => rest.split_once(char::is_whitespace),
        };
        let Some((word, others)) = cut.filter(|_| words.len() + 1 < limit) else { break };
        words.push(word);
        rest = others;
    }
    words.extend((!rest.is_empty()).then_some(rest));
    words
}

/// Counts in characters, as Python does.
fn find(subject: &Value, call: &Call<'_>, from_right: bool) -> Outcome<Option<usize>> {
    let (part, start) = (call.text("sub")?, call.count("start")?.unwrap_or(0));
    let rest: String = string(subject)?.chars().skip(start).collect();
    Ok(if from_right { rest.rfind(&part) } else { rest.find(&part) }.map(|at| start + rest[..at].chars().count()))
}

fn found(position: Option<usize>) -> Outcome {
    position.map(Value::from).ok_or_else(|| TemplateError::new("substring not found"))
}

fn shortfall(whole: &str, call: &Call<'_>, default_width: usize) -> Outcome<usize> {
    Ok(call.count("width")?.unwrap_or(default_width).saturating_sub(whole.chars().count()))
}

pub fn center(subject: &Value, call: &Call<'_>, fill: &str) -> Outcome {
    pad(&text(subject), call, fill, |missing, width| missing / 2 + (missing & width & 1))
}

fn pad(whole: &str, call: &Call<'_>, fill: &str, on_left: fn(usize, usize) -> usize) -> Outcome {
    let missing = shortfall(whole, call, 80)?;
    let left = on_left(missing, missing + whole.chars().count());
    Ok([&fill.repeat(left), whole, &fill.repeat(missing - left)].concat().into())
}

/// Capitalises each letter that does not follow one for which `continues_word` holds.
pub fn title(whole: &str, continues_word: fn(char) -> bool) -> String {
    let (mut titled, mut in_word) = (String::new(), false);
    for letter in whole.chars() {
        if in_word {
            titled.extend(letter.to_lowercase())
        } else {
            titled.extend(letter.to_uppercase())
        }
        in_word = continues_word(letter);
    }
    titled
}

pub fn is_cased(subject: &Value, wanted: fn(char) -> bool, other: fn(char) -> bool) -> Value {
    let whole = text(subject);
    (whole.chars().any(wanted) && !whole.chars().any(other)).into()
}

fn consists_of(subject: &Value, class: fn(char) -> bool) -> Value {
    (subject.is_true() && text(subject).chars().all(class)).into()
}
