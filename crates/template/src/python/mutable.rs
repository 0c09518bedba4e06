//! Lists and dictionaries that a template can change, as in `{% set _ = peers.append(host) %}`.
//!
//! They exist only inside a template that calls such a method, and are copies: no change outlives the template.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use parking_lot::Mutex;

use super::operators::compare;
use super::repr;
use crate::call::{Builtin, Call, lazy};
use crate::context::{is_lazy, visit};
use crate::data::{self, Dictionary, dictionary, entries, is_dictionary, is_list, items, list};
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::{Size, check_items};

#[derive(Debug)]
struct List(Mutex<Vec<Value>>, Level);

#[derive(Debug)]
struct Map(Mutex<Dictionary>, Level);

/// How deep inside other containers one has been put. A container does not know what holds it, so only this can stop a
/// template that keeps adding to the innermost.
type Level = AtomicUsize;

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.lock().len())
    }
}

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.lock().keys().cloned().collect())
    }
}

pub fn is_mutating(method: &str) -> bool {
    LIST_METHODS.iter().chain(DICTIONARY_METHODS).any(|known| known.is_called(method))
}

fn level(value: &Value) -> Option<&Level> {
    let of_list = value.downcast_object_ref::<List>().map(|list| &list.1);
    of_list.or_else(|| value.downcast_object_ref::<Map>().map(|map| &map.1))
}

fn is_mutable(value: &Value) -> bool {
    level(value).is_some()
}

/// A copy writes out each part as often as the value has it, so the value must be measured first.
pub fn check_size(value: &Value) -> Outcome<()> {
    visit(value, 0, &mut Size::default(), &mut |_, _| Ok(()))
}

/// A mutable copy. What is mutable already keeps its identity.
pub fn thaw(value: Value) -> Outcome {
    if !is_mutable(&value) {
        check_size(&value)?;
    }
    Ok(thawed(value))
}

fn thawed(value: Value) -> Value {
    if value.as_object().is_none() || is_mutable(&value) || value.is_tuple() {
        value
    } else if is_list(&value) {
        let items = data::one_or_many(&value).into_iter().map(thawed);
        Value::from_object(List(Mutex::new(items.collect()), Level::default()))
    } else if is_dictionary(&value) && !is_lazy(&value) && !is_namespace(&value) {
        let pairs = entries(&value).unwrap_or_default().into_iter().map(|(key, item)| (key, thawed(item)));
        Value::from_object(Map(Mutex::new(pairs.collect()), Level::default()))
    } else {
        value
    }
}

/// minijinja does not export the type.
fn is_namespace(value: &Value) -> bool {
    value.as_object().is_some_and(|object| object.type_name().ends_with("Namespace"))
}

/// The value as it is now, unaffected by later changes.
pub fn freeze(value: &Value) -> Outcome {
    if is_mutable(value) {
        check_size(value)?;
    }
    Ok(frozen(value))
}

fn frozen(value: &Value) -> Value {
    if value.downcast_object_ref::<List>().is_some() {
        list(data::one_or_many(value).iter().map(frozen))
    } else if value.downcast_object_ref::<Map>().is_some() {
        dictionary(entries(value).unwrap_or_default().into_iter().map(|(key, item)| (key, frozen(&item))))
    } else {
        value.clone()
    }
}

/// Refuses to put a container inside itself, or too deep inside others. Nothing could print or compare those.
pub fn check_admission(container: &Value, item: &Value) -> Outcome<()> {
    let depth = level(container).map_or(0, |level| level.load(Ordering::Relaxed)) + 1;
    visit(item, depth, &mut Size::default(), &mut |part, depth| {
        if let Some(level) = level(part) {
            level.fetch_max(depth, Ordering::Relaxed);
        }
        if minijinja::tests::is_sameas(part, container) { fail("a container cannot hold itself") } else { Ok(()) }
    })
}

fn admit(container: &Value, item: Value) -> Outcome {
    let item = thaw(item)?;
    check_admission(container, &item).map(|()| item)
}

/// Changes a list. One that no variable holds is changed as a copy, and only the result is of use.
fn edit_list(subject: &Value, edit: impl FnOnce(&mut Vec<Value>) -> Outcome<Option<Value>>) -> Outcome {
    let Some(List(shared, _)) = subject.downcast_object_ref() else { return Ok(edit(&mut items(subject)?)?.into()) };
    // Taken out, so that an argument which is the list itself cannot deadlock.
    let mut taken = std::mem::take(&mut *shared.lock());
    let outcome = edit(&mut taken);
    *shared.lock() = taken;
    Ok(outcome?.into())
}

fn edit_map(subject: &Value, edit: impl FnOnce(&mut Dictionary) -> Outcome<Option<Value>>) -> Outcome {
    let Some(Map(shared, _)) = subject.downcast_object_ref() else { return Ok(edit(&mut entries(subject)?)?.into()) };
    let mut taken = std::mem::take(&mut *shared.lock());
    let outcome = edit(&mut taken);
    *shared.lock() = taken;
    Ok(outcome?.into())
}

fn extend(subject: &Value, at: Option<i64>, new: Vec<Value>) -> Outcome {
    let new = new.into_iter().map(|item| admit(subject, item)).collect::<Outcome<Vec<_>>>()?;
    edit_list(subject, |items| {
        check_items(items.len() + new.len())?;
        let at = at.map_or(items.len(), |index| position(index, items.len()).unwrap_or(0).min(items.len()));
        items.splice(at..at, new);
        Ok(None)
    })
}

fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index.try_into().ok()?))
}

pub static LIST_METHODS: &[Builtin] = &[
    lazy("append", "item", |subject, call| extend(subject, None, vec![call.required("item")?])),
    lazy("extend", "items", |subject, call| extend(subject, None, items(&call.required("items")?)?)),
    lazy("insert", "index item", |subject, call| extend(subject, call.integer("index")?, vec![call.required("item")?])),
    lazy("pop", "index", |subject, call| {
        let index = call.integer("index")?.unwrap_or(-1);
        edit_list(subject, |items| match position(index, items.len()).filter(|at| *at < items.len()) {
            Some(at) => Ok(Some(items.remove(at))),
            None => fail("index out of range"),
        })
    }),
    lazy("remove", "item", |subject, call| {
        let item = call.required("item")?;
        edit_list(subject, |items| {
            let at = items.iter().position(|own| *own == item);
            items.remove(at.ok_or_else(|| TemplateError::new(format_args!("{} is not in the list", repr(&item))))?);
            Ok(None)
        })
    }),
    lazy("reverse", "", |subject, _| {
        edit_list(subject, |items| {
            items.reverse();
            Ok(Some(Value::from(())))
        })
    }),
    lazy("clear", "", |subject, _| {
        edit_list(subject, |items| {
            items.clear();
            Ok(Some(Value::from(())))
        })
    }),
    lazy("sort", "* reverse", |subject, call| {
        edit_list(subject, |items| {
            *items = sorted(items.iter().map(|item| (item.clone(), item.clone())).collect(), call.flag("reverse")?)?;
            Ok(None)
        })
    }),
];

pub static DICTIONARY_METHODS: &[Builtin] = &[
    lazy("update", "* **", update),
    lazy("__setitem__", "key value", |subject, call| {
        let (key, value) = (call.required("key")?, admit(subject, call.required("value")?)?);
        edit_map(subject, |pairs| Ok(pairs.insert(key, value).and(None)))
    }),
    lazy("setdefault", "key default", |subject, call| {
        let (key, default) = (call.required("key")?, admit(subject, call.optional("default")?.into())?);
        edit_map(subject, |pairs| Ok(Some(pairs.entry(key).or_insert(default).clone())))
    }),
    lazy("pop", "key default", |subject, call| {
        let key = call.required("key")?;
        edit_map(subject, |pairs| match pairs.shift_remove(&key).or(call.given("default").cloned()) {
            None => fail(format_args!("no key {}", repr(&key))),
            found => Ok(found),
        })
    }),
    lazy("clear", "", |subject, _| {
        edit_map(subject, |pairs| {
            pairs.clear();
            Ok(Some(Value::from(())))
        })
    }),
];

fn update(subject: &Value, call: &Call<'_>) -> Outcome {
    let new = build_dictionary(call)?.into_iter().map(|(key, item)| Ok((key, admit(subject, item)?)));
    let new = new.collect::<Outcome<Dictionary>>()?;
    edit_map(subject, |pairs| {
        pairs.extend(new);
        Ok(Some(Value::from(())))
    })
}

/// Python's `dict(...)`: from a dictionary or pairs, and from keywords.
pub fn build_dictionary(call: &Call<'_>) -> Outcome<Dictionary> {
    let mut built = Dictionary::new();
    for source in call.rest() {
        if is_dictionary(source) {
            built.extend(entries(source)?);
            continue;
        }
        for pair in items(source)? {
            let [key, value] =
                items(&pair)?.try_into().map_err(|_| TemplateError::new("expected pairs of key and value"))?;
            built.insert(data::settle(&key)?, value);
        }
    }
    built.extend(call.arguments.keywords.iter().map(|(name, value)| (name.into(), value.clone())));
    Ok(built)
}

/// The items of `(key, item)` pairs in the order of their keys. Equal ones keep their order.
pub fn sorted(mut keyed: Vec<(Value, Value)>, reverse: bool) -> Outcome<Vec<Value>> {
    // minijinja's order is total, which the sort needs, and is Python's wherever Python has one.
    keyed.sort_by(|(left, _), (right, _)| if reverse { right.cmp(left) } else { left.cmp(right) });
    keyed.windows(2).try_for_each(|pair| compare(&pair[0].0, &pair[1].0).map(drop))?;
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}
