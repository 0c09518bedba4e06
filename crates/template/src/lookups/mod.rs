//! Lookups, which run on the operator's machine and are also what `with_*` loops over.
//!
//! Each gets the list of its terms as its subject, and gives a list.

mod files;
mod lists;
mod password;
mod programs;
mod tables;
mod variables;

use std::sync::LazyLock;

use minijinja::Value;

use super::call::{Arguments, Builtin, Call, Registry};
use super::context::Context;
use super::data::{finish, items, list, one_or_many};
use super::error::{Outcome, TemplateError, fail, need};
use super::program::Kind;
use super::python::text;

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    static LOOKUPS: LazyLock<Registry> = LazyLock::new(|| {
        let tables =
            [files::LOOKUPS, lists::LOOKUPS, password::LOOKUPS, programs::LOOKUPS, tables::LOOKUPS, variables::LOOKUPS];
        Registry::new("lookup", &tables)
    });
    LOOKUPS.find(name)
}

/// Whether the lookup is one such as `items`, whose result depends on nothing but its terms.
pub fn only_arranges_terms(name: &str) -> bool {
    let is_of_lists = |lookup: &Builtin| lists::LOOKUPS.iter().any(|own| std::ptr::eq(own, lookup));
    find(name).is_ok_and(|lookup| is_of_lists(lookup) && !lookup.is_called("random_choice"))
}

pub fn for_loop(context: &Context, name: &str, terms: &Value) -> Outcome<Vec<Value>> {
    let terms = list(one_or_many(&context.resolve("", terms)));
    items(&finish(&context.apply(Kind::Lookup, name, &terms, &Arguments::default())?)?)
}

/// `lookup(...)` and `query(...)`.
pub fn for_expression(call: &Call<'_>, wants_list: bool) -> Outcome {
    let (lookup, wants_list) = (call.text("name")?, wants_list || call.flag("wantlist")?);
    call.context.engine.check_exists(Kind::Lookup, &lookup)?;
    let mut keywords = call.arguments.keywords.clone();
    keywords.retain(|(name, _)| !["wantlist", "errors", "allow_unsafe"].contains(&name.as_str()));
    call.context.taint();
    let found = match call.context.apply(
        Kind::Lookup,
        &lookup,
        &list(call.rest()),
        &Arguments { positional: Vec::new(), keywords },
    ) {
        Err(error) if !error.is_undefined() && call.text_or("errors", "strict")? != "strict" => {
            return Ok(if wants_list { list(None::<Value>) } else { ().into() });
        }
        found => items(&found?)?,
    };
    Ok(match found.as_slice() {
        _ if wants_list => list(found),
        [only] => only.clone(),
        [_, ..] if found.iter().all(|item| item.as_str().is_some()) => {
            found.iter().map(text).collect::<Vec<_>>().join(",").into()
        }
        _ => list(found),
    })
}

/// Looks up each term as text, and joins the results.
fn each_term(terms: &Value, mut look_up: impl FnMut(&str) -> Outcome<Vec<Value>>) -> Outcome {
    let found = items(terms)?.into_iter().map(|term| look_up(&text(&need(term)?)));
    Ok(list(found.collect::<Outcome<Vec<_>>>()?.concat()))
}

/// A term such as `user section=client file=my.cnf`, whose settings override the lookup's keywords.
struct Term {
    subject: String,
    settings: Vec<(String, Value)>,
}

impl Term {
    fn parse(term: &str, call: &Call<'_>, known: &str) -> Outcome<Self> {
        let mut parts: Vec<(Option<&str>, String)> = vec![(None, String::new())];
        for word in term.split_inclusive(' ') {
            match (word.split_once('='), parts.last_mut()) {
                (Some((name, value)), _) if known.split(' ').any(|own| own == name) => {
                    parts.push((Some(name), value.into()))
                }
                (Some((name, _)), _) if !term.starts_with(word) => {
                    return fail(format_args!("unknown setting '{name}'"));
                }
                (_, last) => last.into_iter().for_each(|(_, text)| *text += word),
            }
        }
        let subject = parts[0].1.trim().to_owned();
        let setting = |(name, value): (Option<&str>, String)| {
            Some((name?.to_owned(), value.trim().trim_matches(['"', '\'']).into()))
        };
        Ok(Self {
            subject,
            settings: parts.into_iter().filter_map(setting).chain(call.arguments.keywords.clone()).collect(),
        })
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.settings.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    fn text_or(&self, name: &str, default: &str) -> String {
        self.get(name).map_or_else(|| default.to_owned(), text)
    }

    fn flag(&self, name: &str) -> bool {
        self.get(name).and_then(super::python::truth).unwrap_or(false)
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let parse = |value| {
            text(value)
                .parse()
                .map_err(|_| TemplateError::new(format_args!("{name} must be a whole number, not '{value}'")))
        };
        self.get(name).map(parse).transpose()
    }
}
