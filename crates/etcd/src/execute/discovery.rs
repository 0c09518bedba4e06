//! Rewrites a v2 discovery entry from the live member list.

use quorate_base::error::Result;
use quorate_base::words::count;
use quorate_planner::plan::discovery_entries;

use super::context::StepContext;
use crate::api::discovery::Entry;

pub async fn sync(context: &StepContext<'_>, url: &str) -> Result<String> {
    let wanted = discovery_entries(&context.client().await?.members().await?);
    let entry = Entry::new(context.remote()?.login()?.connection.clone(), url)?;
    let listing = entry.read().await?;
    context.check_lock(&context.step.host).await?;
    // The entry never lists fewer members than its size, or a host that reads it meanwhile would bootstrap a new
    // cluster.
    for (key, value) in wanted.iter().filter(|(key, value)| listing.members.get(*key) != Some(value)) {
        entry.put(key, value).await?;
    }
    if listing.size != Some(wanted.len()) {
        entry.set_size(wanted.len()).await?;
    }
    for key in listing.members.keys().filter(|key| !wanted.contains_key(*key)) {
        entry.delete(key).await?;
    }
    Ok(format!("it lists {}", count(wanted.len(), "member")))
}
