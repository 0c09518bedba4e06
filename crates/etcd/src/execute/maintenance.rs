//! Performs the maintenance steps on a member's database, such as defragmenting it and clearing alarms.

use quorate_base::error::{Error, Result};
use quorate_base::words::bytes;
use quorate_planner::api::{Alarm, AlarmKind};

use super::context::StepContext;
use crate::api::ApiError;

pub async fn compact(context: &StepContext<'_>, revision: i64) -> Result<()> {
    context.check_lock(&context.step.host).await?;
    match context.client().await?.compact(revision).await {
        Ok(()) | Err(ApiError::Compacted) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}

pub async fn defragment(context: &StepContext<'_>, quota: u64) -> Result<String> {
    context.check_lock(&context.step.host).await?;
    let client = context.client().await?;
    let before = client.status().await?.size;
    client.defragment().await?;
    match client.status().await?.size {
        after if after < quota => Ok(format!("from {} to {}", bytes(before), bytes(after))),
        after => {
            Err(Error::failed(format!("the store still takes {}, and its quota is {}", bytes(after), bytes(quota)))
                .hint("delete keys, or raise quota-backend-bytes and run `quorate restart`"))
        }
    }
}

pub async fn disarm(context: &StepContext<'_>, alarm: &Alarm) -> Result<()> {
    context.check_lock(&context.step.host).await?;
    let client = context.client().await?;
    // Each member raises its own alarm when a client next writes through it, so there may be more by now.
    let later = client.alarms().await?.into_iter().filter(|other| other.kind == AlarmKind::NoSpace && other != alarm);
    for alarm in later.filter(|_| alarm.kind == AlarmKind::NoSpace).chain([*alarm]) {
        client.disarm(&alarm).await?;
    }
    Ok(())
}
