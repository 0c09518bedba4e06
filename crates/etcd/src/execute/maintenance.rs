//! Performs the maintenance steps on a member's data, such as defragmenting it and clearing alarms.

use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_base::words::bytes;
use quorate_planner::api::{Alarm, AlarmKind};
use quorate_planner::version::Version;

use super::context::{RetryError, StepContext};
use super::data;
use super::verify;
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
    data::sync_database(context).await?;
    match client.status().await?.size {
        after if after < quota => Ok(format!("from {} to {}", bytes(before), bytes(after))),
        after => {
            Err(Error::failed(format!("the store still takes {}, and its quota is {}", bytes(after), bytes(quota)))
                .hint("delete keys, or raise the quota with `quorate config set quota-backend-bytes=BYTES`"))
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

/// No member may be switched until every one has rewritten its data for the older version.
pub async fn enable_downgrade(context: &StepContext<'_>, version: Version) -> Result<()> {
    let (client, series) = (context.client().await?, version.series());
    // An interrupted run may have done this already, and etcd would refuse it a second time.
    if client.cluster_version().await? != Some(series) {
        context.check_lock(&context.step.host).await?;
        client.enable_downgrade(series).await?;
    }
    context
        .wait("every member to prepare its data", verify::start_timeout(context), || async {
            for host in context.peers().chain([context.step.host.as_str()]) {
                let client = context.client_of(host).await?;
                if client.version().series() > series && client.storage_version().await? != Some(series) {
                    return Err(RetryError::NotYet(format!("{host} has not")));
                }
            }
            Ok(())
        })
        .await
}

pub async fn delete(context: &StepContext<'_>, path: &str) -> Result<()> {
    context.change(&Script::new().call("rm -rf --one-file-system --", &[path]).finish()).await.map(drop)
}
