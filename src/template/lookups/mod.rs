//! Lookups, which run on the operator's machine and are also what `with_*` loops over.

use std::sync::LazyLock;

use minijinja::Value;

use super::call::{Arguments, Builtin, Registry, strict};
use super::context::Context;
use super::data::{finish, items, list, one_or_many};
use super::fault::Outcome;

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    static LOOKUPS: LazyLock<Registry> = LazyLock::new(|| Registry::new("lookup", &[LISTS]));
    LOOKUPS.find(name)
}

static LISTS: &[Builtin] = &[strict("items", "", |terms, _| Ok(list(items(terms)?.iter().flat_map(one_or_many))))];

pub fn for_loop(context: &Context, name: &str, terms: &Value) -> Outcome<Vec<Value>> {
    let terms = list(one_or_many(&context.evaluate(terms)?));
    items(&finish(&find(name)?.apply(context, &terms, &Arguments::default())?)?)
}
