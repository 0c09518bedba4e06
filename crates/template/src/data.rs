//! Reading and building values.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, Tuple, ValueKind};

use super::error::{Outcome, TemplateError, fail, need};

pub type Dictionary = IndexMap<Value, Value>;

/// Bounds what a template can make from nothing, such as `range(10 ** 12)`, so that a typo cannot exhaust memory.
pub const MAX_ITEMS: usize = 1 << 24;

/// `omit`: takes away the parameter, key or item whose value it is.
#[derive(Debug)]
pub struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<<Omit>>")
    }
}

pub fn is_omit(value: &Value) -> bool {
    value.downcast_object_ref::<Omit>().is_some()
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub fn is_dictionary(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

/// Python's name for the value's type.
pub fn type_name(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if value.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::String => "str",
        ValueKind::Bytes => "bytes",
        ValueKind::Map => "dict",
        _ if value.is_tuple() => "tuple",
        _ if is_list(value) => "list",
        _ if TemplateError::inside(value).is_some() => "UndefinedMarker",
        _ => "object",
    }
}

pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Value::from(items.into_iter().map(Into::into).collect::<Vec<Value>>())
}

pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from(Tuple::new(items.into_iter().collect()))
}

pub fn dictionary(pairs: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>) -> Value {
    Value::from_object(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Dictionary>())
}

pub fn try_list(items: impl IntoIterator<Item = Outcome>) -> Outcome {
    Ok(Value::from(items.into_iter().collect::<Outcome<Vec<_>>>()?))
}

/// What Python's `for` would give: items, keys or characters.
pub fn items(value: &Value) -> Outcome<Vec<Value>> {
    match need(value.clone())?.try_iter() {
        Ok(items) if !value.is_none() => Ok(items.collect()),
        _ => fail(format_args!("'{}' object is not iterable", type_name(value))),
    }
}

/// The items of a list, or any other value alone.
pub fn one_or_many(value: &Value) -> Vec<Value> {
    match value.try_iter() {
        Ok(items) if is_list(value) => items.collect(),
        _ => vec![value.clone()],
    }
}

pub fn entries(value: &Value) -> Outcome<Dictionary> {
    match need(value.clone())?.as_object().and_then(|object| object.try_iter_pairs()) {
        Some(pairs) if is_dictionary(value) => Ok(pairs.collect()),
        _ => fail(format_args!("expected a dictionary, not {}", type_name(value))),
    }
}

pub fn item(container: &Value, key: &Value) -> Option<Value> {
    container.get_item(key).ok().filter(|value| !value.is_undefined())
}

pub fn field(container: &Value, key: &str) -> Option<Value> {
    container.get_attr(key).ok().filter(|value| !value.is_undefined())
}

/// Rebuilds a list or dictionary from `change` of each item. `None`, from `change` or as the result, means
/// "as it was", so that data which needs no change is never copied.
pub fn rebuild(value: &Value, mut change: impl FnMut(&Value) -> Outcome<Option<Value>>) -> Outcome<Option<Value>> {
    let pairs = || value.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten();
    let mut changes = Vec::new();
    for (index, (_, item)) in pairs().enumerate() {
        changes.extend(change(&item)?.map(|changed| (index, changed)));
    }
    if changes.is_empty() {
        return Ok(None);
    }
    let mut pairs: Vec<_> = pairs().collect();
    for (index, changed) in changes {
        pairs[index].1 = changed;
    }
    Ok(Some(if is_dictionary(value) { dictionary(pairs) } else { list(pairs.into_iter().map(|(_, item)| item)) }))
}

/// The value with every error inside it raised, and lazy and mutable containers made ordinary.
pub fn settle(value: &Value) -> Outcome {
    copy(value, false)
}

/// The value as it leaves a template: settled, without `omit`, and with tuples made lists.
pub fn finish(value: &Value) -> Outcome {
    copy(value, true)
}

fn copy(value: &Value, finishing: bool) -> Outcome {
    if is_ordinary(value) {
        return Ok(value.clone());
    }
    let kept = |item: &Value| !(finishing && is_omit(item));
    if is_dictionary(value) {
        let pairs = entries(value)?.into_iter().filter(|(_, item)| kept(item));
        let pairs = pairs.map(|(key, item)| Ok((need(key)?, copy(&item, finishing)?)));
        Ok(Value::from_object(pairs.collect::<Outcome<Dictionary>>()?))
    } else if is_list(value) {
        let items = items(value)?.into_iter().filter(kept).map(|item| copy(&item, finishing));
        let items = items.collect::<Outcome<Vec<_>>>()?;
        Ok(if value.is_tuple() && !finishing { tuple(items) } else { list(items) })
    } else {
        need(value.clone())
    }
}

fn is_ordinary(value: &Value) -> bool {
    if let Some(items) = value.downcast_object_ref::<Vec<Value>>() {
        items.iter().all(is_ordinary)
    } else if let Some(pairs) = value.downcast_object_ref::<Dictionary>() {
        pairs.iter().all(|(key, item)| TemplateError::inside(key).is_none() && is_ordinary(item))
    } else {
        value.as_object().is_none()
    }
}
