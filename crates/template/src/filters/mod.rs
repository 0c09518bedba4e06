//! Jinja's and Ansible's filters.

mod community;
mod crypt;
mod dictionaries;
mod encoding;
mod lists;
mod numbers;
mod paths;
mod patterns;
mod selection;
mod strings;
mod yaml;

use std::sync::LazyLock;

use minijinja::Value;

pub use crypt::{crypt, random_salt};
pub use dictionaries::subelements;
pub use lists::{flatten, product, zip_longest};
pub use paths::files_matching;

use super::call::{Builtin, Call, Registry, lazy, strict};
use super::error::{Outcome, fail, is_defined, need};
use super::python::{time, truth, type_name};
use super::{addresses, jinja_tests};

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    static FILTERS: LazyLock<Registry> = LazyLock::new(|| {
        let tables = [
            // Before Ansible 2.5 its tests were filters: `result | failed`, `| version_compare`.
            jinja_tests::ANSIBLE,
            GENERAL,
            addresses::FILTERS,
            community::FILTERS,
            crypt::FILTERS,
            dictionaries::FILTERS,
            encoding::FILTERS,
            lists::FILTERS,
            numbers::FILTERS,
            paths::FILTERS,
            patterns::FILTERS,
            selection::FILTERS,
            strings::FILTERS,
            time::FILTERS,
            yaml::FILTERS,
        ];
        Registry::new("filter", &tables)
    });
    FILTERS.find(name)
}

static GENERAL: &[Builtin] = &[
    lazy("default d", "default_value boolean", default),
    lazy("mandatory", "msg", mandatory),
    lazy("ternary", "true_val false_val none_val", ternary),
    lazy("type_debug", "", |subject, _| Ok(time::type_name(subject).unwrap_or_else(|| type_name(subject)).into())),
    strict("bool", "", |subject, _| Ok(truth(subject).unwrap_or(false).into())),
];

fn default(subject: &Value, call: &Call<'_>) -> Outcome {
    let usable = is_defined(subject)? && (subject.is_true() || !call.flag("boolean")?);
    Ok(if usable { subject.clone() } else { call.given("default_value").cloned().unwrap_or_else(|| "".into()) })
}

fn mandatory(subject: &Value, call: &Call<'_>) -> Outcome {
    if is_defined(subject)? { Ok(subject.clone()) } else { fail(call.text_or("msg", &subject.to_string())?) }
}

fn ternary(subject: &Value, call: &Call<'_>) -> Outcome {
    let branch = match need(subject.clone())? {
        choice if choice.is_none() && call.optional("none_val")?.is_some() => "none_val",
        choice if choice.is_true() => "true_val",
        _ => "false_val",
    };
    call.required(branch)
}
