//! Lookups that only rearrange their terms.

use minijinja::Value;

use super::{Term, each_term};
use crate::call::{Builtin, Call, strict};
use crate::data::{dictionary, entries, field, is_dictionary, items, list, one_or_many, tuple};
use crate::error::{Outcome, TemplateError, fail};
use crate::filters::{flatten, product, subelements, zip_longest};
use crate::python::format::interpolate;
use crate::python::operators::{steps, whole};
use crate::python::random::Random;
use crate::python::{regex, text, truth};

pub static LOOKUPS: &[Builtin] = &[
    strict("list", "", |terms, _| Ok(terms.clone())),
    strict("items", "", |terms, _| Ok(list(lists(terms)?.concat()))),
    strict("flattened", "", |terms, _| Ok(list(flatten(items(terms)?, usize::MAX, true)))),
    strict("indexed_items", "", |terms, _| {
        Ok(list(lists(terms)?.concat().into_iter().enumerate().map(|(index, item)| tuple([index.into(), item]))))
    }),
    strict("together", "", |terms, _| Ok(flatten_rows(zip_longest(&at_least_one(terms)?, &().into())))),
    strict("nested cartesian", "", |terms, _| Ok(flatten_rows(items(&product(at_least_one(terms)?)?)?))),
    strict("dict", "", |terms, _| {
        let pairs = items(terms)?.iter().map(entries).collect::<Outcome<Vec<_>>>()?.into_iter().flatten();
        Ok(list(pairs.map(|(key, value)| dictionary([("key", key), ("value", value)]))))
    }),
    strict("random_choice", "", |terms, _| {
        let choices = items(terms)?;
        Ok(list((!choices.is_empty()).then(|| choices[Random::new(None).index(choices.len())].clone())))
    }),
    strict("subelements", "", parents_and_children),
    strict("sequence", "start end count stride format", |terms, call| match terms.is_true() {
        true => each_term(terms, |term| sequence(term, call)),
        false => Ok(list(sequence("", call)?)),
    }),
];

fn lists(terms: &Value) -> Outcome<Vec<Vec<Value>>> {
    Ok(items(terms)?.iter().map(one_or_many).collect())
}

fn at_least_one(terms: &Value) -> Outcome<Vec<Vec<Value>>> {
    if terms.is_true() { lists(terms) } else { fail("needs at least one list") }
}

fn flatten_rows(rows: Vec<Value>) -> Value {
    list(rows.iter().map(|row| list(flatten(one_or_many(row), 1, false))))
}

fn parents_and_children(terms: &Value, _: &Call<'_>) -> Outcome {
    let (parents, path, flags) = match &items(terms)?[..] {
        [parents, path] => (parents.clone(), text(path), None),
        [parents, path, flags] if is_dictionary(flags) => (parents.clone(), text(path), field(flags, "skip_missing")),
        _ => return fail("expected a list, a key and optionally {skip_missing: true}"),
    };
    let was_skipped = |result: &Value| field(result, "skipped").is_some_and(|skipped| skipped.is_true());
    let parents = match entries(&parents) {
        Ok(_) if was_skipped(&parents) => Vec::new(),
        Ok(named) => named.into_values().collect(),
        Err(_) => items(&parents)?,
    };
    let parents = list(parents.into_iter().filter(|parent| !was_skipped(parent)));
    let path: Vec<Value> = path.split('.').map(Value::from).collect();
    subelements(&parents, &path, flags.as_ref().and_then(truth).unwrap_or(false), |parent| without(parent, &path))
}

/// The parent without the list of its children.
fn without(parent: &Value, path: &[Value]) -> Outcome {
    let mut pairs = entries(parent)?;
    match path {
        [last] => drop(pairs.shift_remove(last)),
        [first, rest @ ..] => {
            if let Some(inner) = pairs.get_mut(first) {
                *inner = without(inner, rest)?;
            }
        }
        [] => {}
    }
    Ok(Value::from_object(pairs))
}

/// `start=1 end=9 stride=2 format=web%02d`, or for short `1-9/2:web%02d`.
fn sequence(term: &str, call: &Call<'_>) -> Outcome<Vec<Value>> {
    let mut term = Term::parse(term, call, "start end count stride format")?;
    if !term.subject.is_empty() {
        let short = regex::compile(r"^(?:(\w+)-)?(\w+)(?:/(\w+))?(?::(.+))?\Z")?.captures(term.subject.as_str());
        let Ok(Some(short)) = short else { return fail(format_args!("cannot read '{}'", term.subject)) };
        let named = ["start", "end", "stride", "format"].into_iter().zip(1..);
        let settings: Vec<_> =
            named.filter_map(|(name, group)| Some((name.to_owned(), short.get(group)?.as_str().into()))).collect();
        term.settings.splice(..0, settings);
    }
    let number =
        |name| term.get(name).map(|value| integer(&text(value)).map_err(|error| error.within(name))).transpose();
    let (start, stride) = (number("start")?.unwrap_or(1), number("stride")?.unwrap_or(1));
    let stop = match (number("end")?, number("count")?) {
        (Some(end), None) if (end - start).signum() * stride.signum() < 0 => {
            return fail("the stride leads away from the end");
        }
        (Some(end), None) => end + stride.signum(),
        (None, Some(count)) => start + count * stride,
        _ => return fail("needs either end or count"),
    };
    let format = term.text_or("format", "%d");
    steps(start, stop, stride)?.map(|number| interpolate(&format, &[whole(number)])).collect()
}

fn integer(digits: &str) -> Outcome<i128> {
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0o", rest)) => (rest, 8),
        _ => (digits, 10),
    };
    i64::from_str_radix(digits, radix)
        .map(i128::from)
        .map_err(|_| TemplateError::new(format_args!("'{digits}' is not an integer")))
}
