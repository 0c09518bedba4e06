//! Filters that pick, order or transform items, often by an attribute. They read no more of an item than they use,
//! so that `hostvars.values() | map(attribute='ip')` templates one variable of each host.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use crate::call::{Arguments, Builtin, Call, lazy, string};
use crate::context::descend;
use crate::data::{entries, is_list, items, iterate, list, one_or_many, settle, try_list, tuple};
use crate::error::{Outcome, TemplateError, defer, fail, is_defined, need};
use crate::limits::check_items;
use crate::program::Kind;
use crate::python::mutable::sorted;
use crate::python::operators::operate;
use crate::python::set::Set;
use crate::python::{methods, text};

pub static FILTERS: &[Builtin] = &[
    lazy("map", "* **", map),
    lazy("select", "* **", |subject, call| select(subject, call, false, true)),
    lazy("reject", "* **", |subject, call| select(subject, call, false, false)),
    lazy("selectattr", "* **", |subject, call| select(subject, call, true, true)),
    lazy("rejectattr", "* **", |subject, call| select(subject, call, true, false)),
    lazy("extract", "container morekeys", |subject, call| {
        let keys =
            [subject.clone()].into_iter().chain(call.optional("morekeys")?.iter().flat_map(one_or_many)).collect_vec();
        descend(call.required("container")?, "", &keys, 0)
    }),
    lazy("attr", "name", |subject, call| descend(subject.clone(), "", &[call.required("name")?], 0)),
    lazy("sort", "reverse case_sensitive attribute", |subject, call| {
        Ok(list(sorted(keyed(subject, call)?, call.flag("reverse")?)?))
    }),
    lazy("min", "case_sensitive attribute", |subject, call| extreme(subject, call, false)),
    lazy("max", "case_sensitive attribute", |subject, call| extreme(subject, call, true)),
    lazy("unique", "case_sensitive attribute", |subject, call| {
        let mut seen = Set::default();
        Ok(list(keyed(subject, call)?.into_iter().filter(|(key, _)| seen.insert(key)).map(|(_, item)| item)))
    }),
    lazy("groupby", "attribute default case_sensitive", group),
    lazy("dictsort", "case_sensitive by reverse", sort_dictionary),
    lazy("join", "d attribute", |subject, call| {
        let parts = attributes(subject, call)?.map(|item| Ok(text(&settle(&item?)?)));
        methods::join(parts, &call.text_or("d", "")?)
    }),
    lazy("sum", "attribute start", sum),
];

/// Reads a dotted path such as `stat.size` or `ports.0`. An item that lacks it gives an undefined value.
fn attribute(item: &Value, path: &Value) -> Outcome {
    let key = |part: &str| part.parse::<u32>().map_or_else(|_| part.into(), Value::from);
    let keys = path.as_str().map_or_else(|| vec![path.clone()], |path| path.split('.').map(key).collect());
    defer(descend(item.clone(), "", &keys, 0))
}

fn attribute_or_default(item: &Value, call: &Call<'_>) -> Outcome {
    let found = attribute(item, &call.required("attribute")?)?;
    Ok(if is_defined(&found)? { found } else { call.optional("default")?.unwrap_or(found) })
}

fn attributes(subject: &Value, call: &Call<'_>) -> Outcome<impl Iterator<Item = Outcome> + use<>> {
    let path = call.optional("attribute")?;
    Ok(iterate(subject)?.map(move |item| match &path {
        Some(path) => attribute(&item, path),
        None => Ok(item),
    }))
}

fn sum(subject: &Value, call: &Call<'_>) -> Outcome {
    let start = call.optional("start")?.unwrap_or(0.into());
    let terms = attributes(subject, call)?.collect::<Outcome<Vec<_>>>()?;
    if !is_list(&start) || start.is_tuple() || !terms.iter().all(is_list) {
        return terms.iter().try_fold(start, |total, term| operate(&total, "+", term));
    }
    // `sum(start=[])` is a common way to join lists, and `+` would copy the total for each of them.
    let mut total = items(&start)?;
    for term in &terms {
        total.extend(iterate(term)?);
        check_items(total.len())?;
    }
    Ok(total.into())
}

fn map(subject: &Value, call: &Call<'_>) -> Outcome {
    let items = items_or_none(subject)?;
    let Some(name) = call.rest().first() else {
        return try_list(items.map(|item| attribute_or_default(&item, call)));
    };
    let (filter, arguments) = (string(name)?, call.arguments.after(1));
    try_list(items.map(|item| defer(call.context.apply(Kind::Filter, filter, &item, &arguments))))
}

fn select(subject: &Value, call: &Call<'_>, by_attribute: bool, wanted: bool) -> Outcome {
    let (path, test_at) = if by_attribute { (call.rest().first(), 1) } else { (None, 0) };
    if by_attribute && path.is_none() {
        return fail("the attribute's name is missing");
    }
    let test = call.rest().get(test_at).map(string).transpose()?;
    let arguments = call.arguments.after(test_at + 1);
    let members = members(test, &arguments);
    let mut selected = Vec::new();
    for item in items_or_none(subject)? {
        let tested = path.map_or(Ok(item.clone()), |path| attribute(&item, path))?;
        let verdict = match (test, &members) {
            (_, Some(members)) if let Ok(tested) = settle(&tested) => members.contains(&tested).into(),
            (Some(test), _) => call.context.apply(Kind::Test, test, &tested, &arguments)?,
            (None, _) => tested,
        };
        if need(verdict)?.is_true() == wanted {
            selected.push(item);
        }
    }
    Ok(list(selected))
}

/// The list of `select('in', list)` as a set, so that it is not searched anew for each item.
fn members(test: Option<&str>, arguments: &Arguments) -> Option<Set> {
    match (test?, &arguments.positional[..], &arguments.keywords[..]) {
        ("in", [all], []) if is_list(all) => Some(items(&settle(all).ok()?).ok()?.iter().collect()),
        _ => None,
    }
}

/// Jinja maps and selects nothing from anything false, `None` included.
fn items_or_none(subject: &Value) -> Outcome<impl Iterator<Item = Value> + use<>> {
    Ok(subject.is_true().then(|| iterate(subject)).transpose()?.into_iter().flatten())
}

fn fold_case(key: &Value, call: &Call<'_>) -> Outcome {
    match key.as_str() {
        Some(text) if !call.flag("case_sensitive")? => Ok(text.to_lowercase().into()),
        _ => settle(key),
    }
}

/// Each item after the key that it is compared by. `attribute` may name several, with commas.
fn keyed(subject: &Value, call: &Call<'_>) -> Outcome<Vec<(Value, Value)>> {
    let paths = call.optional("attribute")?.map(|paths| text(&paths));
    let key = |item: &Value| match &paths {
        Some(paths) => try_list(paths.split(',').map(|path| fold_case(&attribute(item, &path.into())?, call))),
        None => fold_case(item, call),
    };
    items(subject)?.into_iter().map(|item| Ok((key(&item)?, item))).collect()
}

fn extreme(subject: &Value, call: &Call<'_>, largest: bool) -> Outcome {
    let first = sorted(keyed(subject, call)?, largest)?.into_iter().next();
    first.ok_or_else(|| TemplateError::undefined("an empty list has no smallest or largest item"))
}

fn group(subject: &Value, call: &Call<'_>) -> Outcome {
    let mut groups = IndexMap::<Value, (Value, Vec<Value>)>::new();
    for item in items(subject)? {
        let key = attribute_or_default(&item, call)?;
        groups.entry(fold_case(&key, call)?).or_insert((key, Vec::new())).1.push(item);
    }
    let groups =
        groups.into_iter().map(|(order, (key, members))| (order, Value::from_object(Group([key, list(members)]))));
    Ok(list(sorted(groups.collect(), false)?))
}

/// A pair whose halves are also called `grouper` and `list`.
#[derive(Debug)]
struct Group([Value; 2]);

impl Object for Group {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let named = ["grouper", "list"].iter().position(|name| Some(*name) == key.as_str());
        self.0.get(named.or(key.as_usize())?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(2)
    }
}

fn sort_dictionary(subject: &Value, call: &Call<'_>) -> Outcome {
    let by_value = match call.text_or("by", "key")?.as_str() {
        "key" => false,
        "value" => true,
        _ => return fail("by must be 'key' or 'value'"),
    };
    let keyed = |(key, value)| Ok((fold_case(if by_value { &value } else { &key }, call)?, tuple([key, value])));
    Ok(list(sorted(entries(subject)?.into_iter().map(keyed).collect::<Outcome<_>>()?, call.flag("reverse")?)?))
}
