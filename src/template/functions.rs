//! Global functions.

use minijinja::Value;

use super::call::{Arguments, Builtin, lazy};
use super::context::Context;
use super::fault::{Outcome, fail};
use super::python::mutable::build_dictionary;

static FUNCTIONS: &[Builtin] = &[lazy("dict", "* **", |_, call| Ok(Value::from_object(build_dictionary(call)?)))];

pub fn exists(name: &str) -> bool {
    FUNCTIONS.iter().any(|function| function.is_called(name))
}

pub fn call(context: &Context, name: &str, arguments: &Arguments) -> Outcome {
    match FUNCTIONS.iter().find(|function| function.is_called(name)) {
        Some(function) => function.apply(context, &Value::from(()), arguments),
        None => fail(format_args!("no function named '{name}'")),
    }
}
