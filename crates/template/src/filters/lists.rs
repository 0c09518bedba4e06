//! Filters on whole lists.

use itertools::Itertools;
use minijinja::Value;

use crate::call::{Builtin, Call, lazy, strict};
use crate::data::{is_list, items, iterate, list, one_or_many, try_list, tuple};
use crate::error::{Outcome, TemplateError, fail, need};
use crate::limits::MAX_ITEMS;
use crate::python::operators::whole;
use crate::python::random::Random;
use crate::python::set::Set;
use crate::python::type_name;

pub static FILTERS: &[Builtin] = &[
    lazy("list", "", |subject, _| Ok(list(items(subject)?))),
    lazy("length count", "", |subject, _| match need(subject.clone())?.len() {
        Some(length) => Ok(length.into()),
        None => fail(format_args!("{} has no length", type_name(subject))),
    }),
    lazy("first", "", |subject, _| iterate(subject)?.next().ok_or_else(|| empty("first"))),
    lazy("last", "", |subject, _| iterate(subject)?.last().ok_or_else(|| empty("last"))),
    lazy("reverse", "", |subject, _| match subject.as_str() {
        Some(text) => Ok(text.chars().rev().collect::<String>().into()),
        None => Ok(list(items(subject)?.into_iter().rev())),
    }),
    strict("flatten", "levels skip_nulls", |subject, call| {
        Ok(list(flatten(
            items(subject)?,
            call.count("levels")?.unwrap_or(usize::MAX),
            call.flag_or("skip_nulls", true)?,
        )))
    }),
    strict("batch", "linecount fill_with", batch),
    strict("slice", "slices fill_with", slice),
    strict("union", "b", |subject, call| combine_sets(subject, call, |_, _| true)),
    strict("intersect", "b", |subject, call| combine_sets(subject, call, |left, right| left && right)),
    strict("difference", "b", |subject, call| combine_sets(subject, call, |_, right| !right)),
    strict("symmetric_difference", "b", |subject, call| combine_sets(subject, call, |left, right| left != right)),
    strict("zip", "* strict", |subject, call| {
        let lists = operands(subject, call)?;
        if call.flag("strict")? && !lists.iter().map(Vec::len).all_equal() {
            return fail("the lists differ in length");
        }
        let shortest = lists.iter().map(Vec::len).min().unwrap_or(0);
        Ok(list(zip_longest(&lists, &Value::UNDEFINED).into_iter().take(shortest)))
    }),
    strict("zip_longest", "* fillvalue", |subject, call| {
        Ok(list(zip_longest(&operands(subject, call)?, &call.optional("fillvalue")?.into())))
    }),
    strict("product", "* repeat", |subject, call| {
        product(std::iter::repeat_n(operands(subject, call)?, call.count("repeat")?.unwrap_or(1)).concat())
    }),
    strict("permutations", "r", |subject, call| {
        let items = items(subject)?;
        let length = call.count("r")?.unwrap_or(items.len());
        bounded(items.into_iter().permutations(length))
    }),
    strict("combinations", "r", |subject, call| {
        call.required("r")?;
        bounded(items(subject)?.into_iter().combinations(call.count("r")?.unwrap_or(0)))
    }),
    strict("random", "start step seed", random),
    strict("shuffle", "seed", |subject, call| {
        let (mut items, mut random) = (items(subject)?, Random::new(call.optional("seed")?.filter(Value::is_true)));
        for last in (1..items.len()).rev() {
            items.swap(last, random.index(last + 1));
        }
        Ok(list(items))
    }),
];

fn empty(which: &str) -> TemplateError {
    TemplateError::undefined(format_args!("an empty list has no {which} item"))
}

pub fn flatten(items: Vec<Value>, levels: usize, skip_nulls: bool) -> Vec<Value> {
    let is_null = |item: &Value| item.is_none() || matches!(item.as_str(), Some("None" | "null"));
    let open = |item: Value| match levels.checked_sub(1) {
        Some(deeper) if is_list(&item) => flatten(one_or_many(&item), deeper, skip_nulls),
        _ => vec![item],
    };
    items.into_iter().filter(|item| !(skip_nulls && is_null(item))).flat_map(open).collect()
}

fn positive(call: &Call<'_>, name: &str) -> Outcome<usize> {
    call.count(name)?
        .filter(|count| *count > 0)
        .ok_or_else(|| TemplateError::new(format_args!("{name} must be at least 1")))
}

fn padded(part: &[Value], size: usize, fill: Option<&Value>) -> Value {
    list(part.iter().chain(fill.into_iter().cycle()).take(size).cloned())
}

fn batch(subject: &Value, call: &Call<'_>) -> Outcome {
    let (size, fill) = (positive(call, "linecount")?, call.optional("fill_with")?);
    Ok(list(items(subject)?.chunks(size).map(|part| padded(part, size, fill.as_ref()))))
}

fn slice(subject: &Value, call: &Call<'_>) -> Outcome {
    let (all, count, fill) = (items(subject)?, positive(call, "slices")?, call.optional("fill_with")?);
    let (size, longer) = (all.len() / count, all.len() % count);
    let start = |index: usize| index * size + index.min(longer);
    Ok(list((0..count).map(|index| padded(&all[start(index)..start(index + 1)], size + 1, fill.as_ref()))))
}

/// Keeps the order in which items first appear, where Ansible's order changes from run to run.
fn combine_sets(subject: &Value, call: &Call<'_>, keep: fn(bool, bool) -> bool) -> Outcome {
    let (left, right) = (items(subject)?, items(&call.required("b")?)?);
    let (in_left, in_right, mut seen) = (Set::from_iter(&left), Set::from_iter(&right), Set::default());
    let is_kept = |item: &Value| keep(in_left.contains(item), in_right.contains(item)) && seen.insert(item);
    Ok(list(left.into_iter().chain(right).filter(is_kept)))
}

fn operands(subject: &Value, call: &Call<'_>) -> Outcome<Vec<Vec<Value>>> {
    [subject].into_iter().chain(call.rest()).map(items).collect()
}

pub fn zip_longest(lists: &[Vec<Value>], fill: &Value) -> Vec<Value> {
    let row = |index| tuple(lists.iter().map(|items| items.get::<usize>(index).unwrap_or(fill).clone()));
    (0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect()
}

pub fn product(lists: Vec<Vec<Value>>) -> Outcome {
    bounded(lists.into_iter().multi_cartesian_product())
}

fn bounded(rows: impl Iterator<Item = Vec<Value>>) -> Outcome {
    let mut size = 0;
    let row = |row: Vec<Value>| {
        size += row.len();
        if size > MAX_ITEMS { fail("the result is too large") } else { Ok(tuple(row)) }
    };
    try_list(rows.map(row))
}

fn random(subject: &Value, call: &Call<'_>) -> Outcome {
    let mut random = Random::new(call.optional("seed")?);
    let Some(end) = subject.as_i64() else {
        let items = items(subject)?;
        return if items.is_empty() {
            fail("there is nothing to choose from")
        } else {
            Ok(items[random.index(items.len())].clone())
        };
    };
    let (start, step) =
        (call.integer("start")?.unwrap_or(0), call.integer("step")?.filter(|step| *step != 0).unwrap_or(1));
    let (start, step) = (i128::from(start), i128::from(step));
    match usize::try_from((i128::from(end) - start + step - step.signum()) / step) {
        Ok(choices @ 1..) => Ok(whole(start + step * random.index(choices) as i128)),
        _ => fail("the range is empty"),
    }
}
