//! Parameters and small helpers that the system modules share.

use quorate_base::error::{Error, Result};

use super::program::Program;
use crate::{Attributes, Diff, HostFile, ModuleContext, ModuleResult, Parameter, Save};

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

/// Gives a file this text, with its directory if need be. No text removes the file.
pub async fn write_or_remove(
    call: &ModuleContext,
    file: &HostFile,
    text: &str,
    attributes: Attributes,
) -> Result<ModuleResult> {
    if !text.is_empty() {
        return file.save(call, text.as_bytes(), &Save { attributes, make_directory: true, ..Save::default() }).await;
    }
    let (mut outcome, old) = (ModuleResult::new(file.exists()), file.content.as_deref().unwrap_or_default());
    if file.exists() {
        outcome.diffs.extend(call.diff.then(|| Diff::of_content(&file.path, old, b"")));
        Program::new("rm").words(["-f", "--", &file.path]).change(call).await?;
    }
    Ok(outcome)
}

/// Refuses what a program would take for an option.
pub fn operand<'a>(call: &'a ModuleContext, name: &str) -> Result<&'a str> {
    match single_line(name, call.parameters.required(name)?)? {
        text if text.is_empty() || text.starts_with('-') => Err(Error::input(format!("{name} cannot be `{text}`"))),
        text => Ok(text),
    }
}
