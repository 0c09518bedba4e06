//! Filters that merge dictionaries or turn them into lists and back.

use minijinja::Value;

use super::flatten;
use crate::call::{Builtin, Call, lazy, strict};
use crate::data::{self, Dictionary, dictionary, entries, is_dictionary, is_list, items, list, one_or_many, tuple};
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::check_items;
use crate::python::set::Set;
use crate::python::{methods, repr, text, type_name};

pub static FILTERS: &[Builtin] = &[
    lazy("items", "", |subject, _| methods::pairs(subject)),
    lazy("dict2items", "key_name value_name", |subject, call| {
        let names = pair_names(call)?;
        Ok(list(entries(subject)?.into_iter().map(|(key, value)| dictionary(names.iter().zip([key, value])))))
    }),
    lazy("items2dict", "key_name value_name", |subject, call| {
        let [key, value] = pair_names(call)?;
        let pair = |item: &Value| Ok((member(item, &key)?, member(item, &value)?));
        Ok(dictionary(items(subject)?.iter().map(pair).collect::<Outcome<Vec<_>>>()?))
    }),
    lazy("combine", "* recursive list_merge", combine),
    strict("rekey_on_member", "key duplicates", rekey),
    strict("subelements", "subelements skip_missing", |subject, call| {
        let path = call.required("subelements")?;
        let path = path.as_str().map_or_else(|| one_or_many(&path), |path| path.split('.').map(Value::from).collect());
        subelements(subject, &path, call.flag("skip_missing")?, |parent| Ok(parent.clone()))
    }),
];

fn pair_names(call: &Call<'_>) -> Outcome<[Value; 2]> {
    Ok([call.text_or("key_name", "key")?.into(), call.text_or("value_name", "value")?.into()])
}

fn member(item: &Value, key: &Value) -> Outcome {
    entries(item)?.swap_remove(key).ok_or_else(|| TemplateError::new(format_args!("an item has no key {}", repr(key))))
}

fn values(subject: &Value) -> Outcome<Vec<Value>> {
    if is_dictionary(subject) { Ok(entries(subject)?.into_values().collect()) } else { items(subject) }
}

fn combine(subject: &Value, call: &Call<'_>) -> Outcome {
    let (recursive, list_merge) = (call.flag("recursive")?, call.text_or("list_merge", "replace")?);
    if !["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"].contains(&list_merge.as_str()) {
        return fail("list_merge must be replace, keep, append, prepend, append_rp or prepend_rp");
    }
    let layers = flatten([subject].into_iter().chain(call.rest()).cloned().collect(), 1, true);
    let mut layers = layers.iter().map(entries);
    let first = layers.next().transpose()?.unwrap_or_default();
    Ok(Value::from_object(layers.try_fold(first, |older, newer| merge(older, newer?, recursive, &list_merge))?))
}

fn merge(mut merged: Dictionary, newer: Dictionary, recursive: bool, list_merge: &str) -> Outcome<Dictionary> {
    for (key, new) in newer {
        let value = match merged.get(&key) {
            Some(old) if recursive && is_dictionary(old) && is_dictionary(&new) => {
                Value::from_object(merge(entries(old)?, entries(&new)?, recursive, list_merge)?)
            }
            Some(old) if is_list(old) && is_list(&new) => {
                let (mut old, new) = (items(old)?, items(&new)?);
                if list_merge.ends_with("_rp") {
                    let replaced = Set::from_iter(&new);
                    old.retain(|item| !replaced.contains(item));
                }
                check_items(old.len() + new.len())?;
                list(match list_merge {
                    "keep" => old,
                    "append" | "append_rp" => [old, new].concat(),
                    "prepend" | "prepend_rp" => [new, old].concat(),
                    _ => new,
                })
            }
            _ => new,
        };
        merged.insert(key, value);
    }
    Ok(merged)
}

fn rekey(subject: &Value, call: &Call<'_>) -> Outcome {
    let overwrite = match call.text_or("duplicates", "error")?.as_str() {
        "error" => false,
        "overwrite" => true,
        _ => return fail("duplicates must be 'error' or 'overwrite'"),
    };
    let mut rekeyed = Dictionary::new();
    for item in values(subject)? {
        let key = member(&item, &call.required("key")?)?;
        if rekeyed.insert(key.clone(), item).is_some() && !overwrite {
            return fail(format_args!("the key {} is not unique", repr(&key)));
        }
    }
    Ok(Value::from_object(rekeyed))
}

/// Pairs each parent, as `present` gives it, with each item of the list at `path` inside it.
pub fn subelements(
    parents: &Value,
    path: &[Value],
    skip_missing: bool,
    present: impl Fn(&Value) -> Outcome,
) -> Outcome {
    let name = || path.iter().map(text).collect::<Vec<_>>().join(".");
    let mut pairs = Vec::new();
    for parent in values(parents)? {
        entries(&parent)?;
        match path.iter().try_fold(parent.clone(), |inner, key| data::item(&inner, key)) {
            Some(children) if is_list(&children) => {
                let parent = present(&parent)?;
                pairs.extend(items(&children)?.into_iter().map(|child| tuple([parent.clone(), child])));
            }
            Some(other) => return fail(format_args!("'{}' should be a list, not {}", name(), type_name(&other))),
            None if skip_missing => {}
            None => return fail(format_args!("an item has no key '{}'", name())),
        }
    }
    Ok(list(pairs))
}
