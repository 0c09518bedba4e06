//! Reads keyword values the loose way that Ansible does.

use std::path::Path;
use std::sync::Arc;

use minijinja::value::ValueKind;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars, value};
use quorate_template as template;

pub fn boolean(value: &Value) -> Result<bool> {
    value::boolean(&template::text(value)).ok_or_else(|| Error::input(format!("`{value}` is neither true nor false")))
}

pub fn number(value: &Value) -> Result<f64> {
    let parsed = template::text(value).trim().parse::<f64>().ok().filter(|number| number.is_finite());
    parsed.ok_or_else(|| Error::input(format!("`{value}` is not a number")))
}

pub fn integer(value: &Value) -> Result<i64> {
    let whole = number(value).ok().filter(|number| number.fract() == 0.0);
    whole.map(|number| number as i64).ok_or_else(|| Error::input(format!("`{value}` is not a whole number")))
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// The items of a list, nothing for null, and any other value alone.
pub fn list(value: &Value) -> Vec<Value> {
    match value.try_iter() {
        Ok(items) if is_list(value) => items.collect(),
        _ if value.is_none() || value.is_undefined() => Vec::new(),
        _ => vec![value.clone()],
    }
}

/// The names in a list or in comma-separated text.
pub fn names(value: &Value) -> Vec<String> {
    if is_list(value) {
        return list(value).iter().flat_map(names).collect();
    }
    let text = if value.is_none() { String::new() } else { template::text(value) };
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

pub fn mapping(value: &Value) -> Option<Vars> {
    if value.kind() != ValueKind::Map {
        return None;
    }
    let pairs = value.as_object()?.try_iter_pairs()?;
    Some(pairs.map(|(key, value)| (key.to_str().unwrap_or_else(|| template::text(&key).into()), value)).collect())
}

pub fn from_vars(vars: &Vars) -> Value {
    Value::from_pairs(vars.iter().map(|(name, value)| (Value::from(name), value.clone())))
}

pub fn from_path(path: &Path) -> Value {
    Value::from(path.to_string_lossy())
}

pub fn vars<const N: usize>(pairs: [(&str, Value); N]) -> Vars {
    pairs.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

pub fn is_templated(value: &Value) -> bool {
    value.as_str().is_some_and(template::is_template)
}

pub fn variable_name(name: &str) -> Result<Arc<str>> {
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_word && name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Ok(name.into());
    }
    Err(Error::input(format!("`{name}` is not a valid variable name"))
        .hint("use letters, digits and underscores, and do not start with a digit"))
}
