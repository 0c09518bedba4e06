//! Jinja's and Ansible's filters.

use std::sync::LazyLock;

use minijinja::Value;

use super::call::{Builtin, Call, Registry, lazy};
use super::fault::{Outcome, is_defined};
use super::predicates;

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    // Ansible 1.9 had no tests of its own: `result | failed` and `| version_compare` were filters.
    static FILTERS: LazyLock<Registry> = LazyLock::new(|| Registry::new("filter", &[predicates::ALL, GENERAL]));
    FILTERS.find(name)
}

static GENERAL: &[Builtin] = &[lazy("default d", "default_value boolean", default)];

fn default(subject: &Value, call: &Call<'_>) -> Outcome {
    let usable = is_defined(subject)? && (subject.is_true() || !call.flag("boolean")?);
    Ok(if usable { subject.clone() } else { call.given("default_value").cloned().unwrap_or_else(|| "".into()) })
}
