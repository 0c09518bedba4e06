//! Reading, saving and failing in the way that all the editing modules do.

use quorate_base::error::Result;
use quorate_base::lossless::{decode, encode};

use crate::host::{HostFile, Save};
use crate::{ModuleContext, ModuleResult};

pub const ATTRIBUTES_CHANGED: &str = "ownership, perms or SE linux context changed";

pub fn text_of(file: &HostFile) -> String {
    decode(file.content.as_deref().unwrap_or_default())
}

pub fn is_a_directory(path: &str) -> ModuleResult {
    ModuleResult::failure(format!("Path {path} is a directory !")).with("rc", 256)
}

pub fn does_not_exist(noun: &str, path: &str) -> ModuleResult {
    ModuleResult::failure(format!("{noun} {path} does not exist !")).with("rc", 257)
}

/// Stores the edited text. `message` describes the edit, and is dropped if that changed nothing.
pub async fn save(call: &ModuleContext, file: &HostFile, edited: &str, message: &str) -> Result<ModuleResult> {
    let content = encode(edited);
    let outcome = file.save(call, &content, &Save { make_directory: true, ..Save::requested(call)? }).await?;
    if outcome.failed {
        let value = |name| outcome.values.get(name).cloned().unwrap_or_default();
        let message = format!("failed to validate: rc:{} error:{}", value("exit_status"), value("stderr"));
        return Ok(ModuleResult::failure(message));
    }
    let message = match outcome.changed {
        true if file.content.as_ref() == Some(&content) => ATTRIBUTES_CHANGED,
        true => message,
        false => "",
    };
    Ok(outcome.with("msg", message))
}

pub fn without_ending(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// Joins lines, some of which may lack their newline. Only the last is left that way.
pub fn join(lines: &[impl AsRef<str>]) -> String {
    let mut text = String::new();
    for line in lines {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(line.as_ref());
    }
    text
}
