//! Lookups of variables, hosts and settings.

use minijinja::Value;

use super::each_term;
use crate::call::{Builtin, Call, lazy, strict};
use crate::data::{items, list};
use crate::error::{Outcome, TemplateError, fail, need};
use crate::python::{regex, text};

pub static LOOKUPS: &[Builtin] = &[
    lazy("vars", "default", |terms, call| {
        each_term(terms, |name| match (call.context.variable(name, &[]).and_then(need), call.given("default")) {
            (Err(error), Some(default)) if error.is_undefined() => Ok(vec![default.clone()]),
            (found, _) => Ok(vec![found?]),
        })
    }),
    strict("varnames", "", |terms, call| {
        each_term(terms, |pattern| {
            let (regex, names) = (regex::compile(pattern)?, call.context.scope.names());
            Ok(names.into_iter().filter(|name| regex.is_match(&**name).unwrap_or(false)).map(Value::from).collect())
        })
    }),
    lazy("env", "default", |terms, call| {
        each_term(terms, |name| match std::env::var_os(name.split_whitespace().next().unwrap_or_default()) {
            Some(value) => Ok(vec![value.to_string_lossy().into()]),
            None => Ok(vec![need(call.given("default").cloned().unwrap_or("".into()))?]),
        })
    }),
    strict("inventory_hostnames", "", |terms, call| {
        let hosts = call.context.scope.hosts().ok_or_else(|| TemplateError::new("there is no inventory here"))?;
        let patterns: Vec<String> = items(terms)?.iter().map(text).collect();
        Ok(list(hosts.matching(&patterns.join(","))?))
    }),
    strict("config", "on_missing", |terms, call| each_term(terms, |name| setting(name, call))),
];

/// A name that is not in Ansible's list can still be read if the operator has set it.
fn setting(name: &str, call: &Call<'_>) -> Outcome<Vec<Value>> {
    let short = name.strip_prefix("DEFAULT_").unwrap_or(name);
    let config = call.context.engine.config();
    let set = || config.get("defaults", &short.to_lowercase(), &[&format!("ANSIBLE_{short}")]).map(Value::from);
    match config.by_name(name).or_else(set) {
        Some(value) => Ok(vec![value]),
        None if call.text_or("on_missing", "error")? != "error" => Ok(Vec::new()),
        None => fail(format_args!("there is no setting named {name}")),
    }
}
