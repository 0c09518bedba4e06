//! Python's conversions of a value: `str`, `repr`, numbers and booleans.

use std::fmt::Write;

use itertools::Itertools;
use minijinja::Value;
use minijinja::value::ValueKind;

use super::data::{entries, is_list, one_or_many};

/// Python's `str`.
pub fn text(value: &Value) -> String {
    match (value.as_str(), value.kind()) {
        (Some(text), _) => text.to_owned(),
        (None, ValueKind::Bytes | ValueKind::Plain) => value.to_string(),
        _ => repr(value),
    }
}

/// Python's `repr`.
pub fn repr(value: &Value) -> String {
    match value.kind() {
        ValueKind::Number if !value.is_integer() => float(as_float(value).unwrap_or_default()),
        ValueKind::Map => {
            let pairs = entries(value).unwrap_or_default();
            format!("{{{}}}", pairs.iter().map(|(key, item)| format!("{}: {}", repr(key), repr(item))).join(", "))
        }
        _ if is_list(value) => {
            let items = one_or_many(value).iter().map(repr).join(", ");
            match (value.is_tuple(), value.len()) {
                (true, Some(1)) => format!("({items},)"),
                (true, _) => format!("({items})"),
                (false, _) => format!("[{items}]"),
            }
        }
        _ => format!("{value:?}"),
    }
}

/// The shortest digits that read back, with Python's exponent: `1e+16`, `1e-05`.
pub fn float(number: f64) -> String {
    let mut shortest = format!("{number:?}").to_lowercase();
    if let Some(at) = shortest.find('e') {
        let exponent: i32 = shortest.split_off(at + 1).parse().unwrap_or_default();
        let _ = write!(shortest, "{exponent:+03}");
    }
    shortest
}

/// A number or a boolean, which Python counts as one.
pub fn as_float(value: &Value) -> Option<f64> {
    as_integer(value).map(|number| number as f64).or_else(|| f64::try_from(value.clone()).ok())
}

pub fn as_integer(value: &Value) -> Option<i128> {
    match value.kind() {
        ValueKind::Bool => Some(value.is_true().into()),
        _ if value.is_integer() => i128::try_from(value.clone()).ok(),
        _ => None,
    }
}

/// The boolean that a value names, if it is one of Ansible's words for them.
pub fn truth(value: &Value) -> Option<bool> {
    match text(value).to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" | "1.0" => Some(true),
        "false" | "no" | "off" | "0" | "0.0" => Some(false),
        _ => None,
    }
}
