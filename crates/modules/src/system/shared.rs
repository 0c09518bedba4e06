//! Parameters and small helpers that the system modules share.

use quorate_base::error::{Error, Result};

use crate::{ModuleContext, ModuleResult, Parameter};

pub const STATE: Parameter = Parameter::text("state").choices(&["present", "absent"]).default("present");

/// A switch that roles often spell out as off, and whose other setting is not implemented.
pub const fn only_off(name: &'static str) -> Parameter {
    Parameter::text(name).choices(&["no", "false", "False"])
}

pub fn wants_absent(call: &ModuleContext) -> bool {
    matches!(call.parameters.text("state"), Some("absent" | "removed"))
}

/// Returns these parameters as they were given, or as null.
pub fn echo(call: &ModuleContext, outcome: ModuleResult, names: &[&str]) -> ModuleResult {
    names.iter().fold(outcome, |outcome, name| outcome.with(name, call.parameters.value(name).cloned()))
}

/// A file's text from its lines.
pub fn joined(lines: &[impl AsRef<str>]) -> String {
    lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect()
}

/// Refuses what would add lines of its own to a file that has one entry a line.
pub fn single_line<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.contains(['\n', '\r', '\0']) {
        true => Err(Error::input(format!("{what} must be a single line"))),
        false => Ok(text),
    }
}
