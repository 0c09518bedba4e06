//! Making directories.

use quorate_base::error::Result;

use super::{Attributes, Content, HostFile, path};
use crate::ModuleContext;

const LIST_MISSING: &str = r#"for step; do [ -d "$step" ] || printf '%s\0' "$step"; done"#;

/// Makes a directory and the missing ones above it, and gives each the attributes. Returns whether any was missing.
pub async fn create(call: &ModuleContext, path: &str, attributes: &Attributes) -> Result<bool> {
    let missing = call.script(LIST_MISSING, &path::lineage(path)).await?.text()?;
    if call.check || missing.is_empty() {
        return Ok(!missing.is_empty());
    }
    // An unknown owner fails here, before anything is made.
    let attributes = attributes.with_numeric_ids(call).await?;
    for step in missing.split_terminator('\0') {
        // In a path with `..`, a step can turn out to be a directory that was there all along.
        let made = call.script(r#"[ -d "$1" ] || { mkdir -p -- "$1" && echo made; }"#, &[step]).await?.text()?;
        if !made.is_empty() && !attributes.is_empty() {
            HostFile::inspect(call, step, false, Content::Ignore).await?.adjust(call, &attributes).await?;
        }
    }
    Ok(true)
}
