//! What every `state` of `file` needs.

use quorate_base::error::Result;
use serde_json::json;

use super::times::Times;
use crate::host::attributes::property_diff;
use crate::host::{Attributes, Content, HostFile, Status};
use crate::{ModuleContext, ModuleResult};

pub async fn inspect(call: &ModuleContext, path: &str) -> Result<HostFile> {
    HostFile::inspect(call, path, call.parameters.flag("follow"), Content::Ignore).await
}

/// Sets the attributes and times of a file that exists. Also returns its status afterwards.
pub async fn settle(call: &ModuleContext, file: &HostFile, times: &Times) -> Result<(ModuleResult, Option<Status>)> {
    let (mut outcome, status) = file.adjust(call, &Attributes::requested(call)?).await?;
    if file.exists() {
        outcome.changed |= times.apply(call, &file.path, false).await?;
    }
    Ok((outcome, status))
}

pub fn state_of(status: Option<&Status>) -> &'static str {
    status.map_or("absent", Status::state)
}

pub fn transition(call: &ModuleContext, path: &str, before: &str, after: &str) -> ModuleResult {
    let diff = call.diff.then(|| property_diff(path, [("state", json!(before), json!(after))]));
    ModuleResult { diffs: Vec::from_iter(diff), ..ModuleResult::new(true) }
}
