//! Reading and building values.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, Tuple, ValueIter, ValueKind};

use super::compact::is_compact;
use super::error::{Outcome, TemplateError, fail, need};
use super::limits::Size;

pub type Dictionary = IndexMap<Value, Value>;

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
    let mut size = Size::default();
    let counted = items.into_iter().map(|item| item.and_then(|item| size.add(&item, 1).map(|()| item)));
    Ok(Value::from(counted.collect::<Outcome<Vec<_>>>()?))
}

/// What Python's `for` would give: items, keys or characters.
pub fn items(value: &Value) -> Outcome<Vec<Value>> {
    match value.downcast_object_ref::<Vec<Value>>() {
        Some(items) => Ok(items.clone()),
        None => Ok(iterate(value)?.collect()),
    }
}

/// As `items`, one at a time.
pub fn iterate(value: &Value) -> Outcome<ValueIter> {
    match need(value.clone())?.try_iter() {
        Ok(items) if !value.is_none() => Ok(items),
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
    if let Some(pairs) = value.downcast_object_ref::<Dictionary>() {
        return Ok(pairs.clone());
    }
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

/// The value with every error inside it raised, and lazy and mutable containers made ordinary. It is within
/// the limits of size and depth, so it is safe to print or compare.
pub fn settle(value: &Value) -> Outcome {
    copy(value, false, 0, &mut Size::default())
}

/// The value as it leaves a template: settled, without `omit`, and with tuples made lists.
pub fn finish(value: &Value) -> Outcome {
    copy(value, true, 0, &mut Size::default())
}

fn copy(value: &Value, finishing: bool, depth: usize, size: &mut Size) -> Outcome {
    let before = size.clone();
    if is_ordinary(value, depth, size)? {
        return Ok(value.clone());
    }
    *size = before;
    size.add(value, depth)?;
    let kept = |item: &Value| !(finishing && is_omit(item));
    if is_dictionary(value) {
        let mut pairs = Dictionary::new();
        for (key, item) in entries(value)?.into_iter().filter(|(_, item)| kept(item)) {
            let key = copy(&key, false, depth + 1, size)?;
            let copied = if size.has_counted(&item) { item } else { copy(&item, finishing, depth + 1, size)? };
            size.note_counted(&key, &copied);
            pairs.insert(key, copied);
        }
        Ok(Value::from_object(pairs))
    } else if is_list(value) {
        let mut items = Vec::with_capacity(value.len().unwrap_or(0));
        for item in iterate(value)?.filter(kept) {
            items.push(copy(&item, finishing, depth + 1, size)?);
        }
        Ok(if value.is_tuple() && !finishing { tuple(items) } else { items.into() })
    } else {
        need(value.clone())
    }
}

fn is_ordinary(value: &Value, depth: usize, size: &mut Size) -> Outcome<bool> {
    size.add(value, depth)?;
    if value.as_object().is_none() {
        return Ok(true);
    } else if let Some(items) = value.downcast_object_ref::<Vec<Value>>() {
        for item in items {
            if !is_ordinary(item, depth + 1, size)? {
                return Ok(false);
            }
        }
    } else if let Some(pairs) = value.downcast_object_ref::<Dictionary>() {
        for (key, item) in pairs {
            if !(is_ordinary(key, depth + 1, size)? && (size.has_counted(item) || is_ordinary(item, depth + 1, size)?))
            {
                return Ok(false);
            }
            size.note_counted(key, item);
        }
    } else {
        return Ok(is_compact(value));
    }
    Ok(true)
}
