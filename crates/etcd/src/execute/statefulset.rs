//! Performs the steps that only a StatefulSet has.

use quorate_base::error::{Error, Result};
use quorate_planner::disk::Disk;
use quorate_planner::observation::paths;

use super::context::StepContext;
use crate::disk;

pub async fn create_claims(context: &StepContext<'_>) -> Result<()> {
    let pod = context.pod().ok_or_else(|| Error::failed("it is no pod"))?;
    context.telling("waiting for the volume", pod.create_claims()).await?;
    // A claim may be bound to a volume that was used before.
    match disk::identify(&context.remote()?.login()?.shell, &paths(context.service()?)).await? {
        Disk::Empty => Ok(()),
        _ => Err(Error::failed("its new volume already holds etcd data, which the plan did not know of")
            .hint("see what `quorate doctor` says of it")),
    }
}

pub async fn scale(context: &StepContext<'_>, replicas: u32) -> Result<()> {
    let statefulset = context.run.executor.remotes.statefulset.as_ref();
    let statefulset = statefulset.ok_or_else(|| Error::failed("it is no StatefulSet"))?;
    context.telling("waiting for the pods to go", statefulset.scale(replicas)).await
}
