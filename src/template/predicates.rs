//! Jinja's and Ansible's tests.

use std::sync::LazyLock;

use super::call::{Builtin, Registry, lazy};
use super::fault::{Outcome, is_defined};

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    static TESTS: LazyLock<Registry> = LazyLock::new(|| Registry::new("test", &[ALL]));
    TESTS.find(name)
}

pub static ALL: &[Builtin] = &[
    lazy("defined", "", |subject, _| Ok(is_defined(subject)?.into())),
    lazy("undefined", "", |subject, _| Ok((!is_defined(subject)?).into())),
];
