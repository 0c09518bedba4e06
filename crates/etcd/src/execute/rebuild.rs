//! Turns a staged copy of the survivor's data into a one-member cluster. The original is only read.

use futures::future::try_join_all;
use quorate_base::error::{Error, Result};
use quorate_planner::disk::{Data, Disk, Log, Paths, Position};
use quorate_planner::observation::paths;
use quorate_planner::plan::Rebuild;

use super::context::StepContext;
use super::{data, one_off};
use crate::disk;

pub async fn stage(context: &StepContext<'_>, rebuild: &Rebuild) -> Result<()> {
    let checks = rebuild.logs.iter().map(|(host, last)| async move {
        data::check_stopped(context, host).await?;
        match end_of_log(context, host).await? {
            end if end == *last => Ok(()),
            _ => Err(Error::failed(format!("the log on {host} has changed since the survivor was chosen"))),
        }
    });
    try_join_all(checks).await?;
    let (host, staged) = (&context.step.host, data::staged(context.service()?));
    data::check_stopped(context, host).await?;
    for other in &rebuild.not_ahead {
        if end_of_log(context, other).await? > end_of_log(context, host).await? {
            return Err(Error::failed(format!(
                "{other} took writes that did not reach {host} before the members stopped"
            )));
        }
    }
    context.change(&data::script(context, "stage_copy")?).await?;
    if let Some(patch) = disk::commit_tail(&context.remote()?.login()?.shell, &staged).await? {
        context.change(&patch.script()).await?;
    }
    one_off::force_new_cluster(context, rebuild, &staged).await?;
    match log(context, host, &staged).await?.members_at_end.as_slice() {
        [only] if only.id == rebuild.member && only.peer_urls == rebuild.urls => {
            context.change(&data::script(context, "seal")?).await.map(drop)
        }
        _ => Err(Error::failed(format!("the copy in {} did not become a one-member cluster", staged.data_dir))),
    }
}

async fn end_of_log(context: &StepContext<'_>, host: &str) -> Result<Position> {
    Ok(log(context, host, &paths(&context.facts_of(host)?.service)).await?.last)
}

async fn log(context: &StepContext<'_>, host: &str, paths: &Paths) -> Result<Log> {
    match disk::read(&context.remote_of(host)?.login()?.shell, paths).await? {
        Disk::Data(Data { log: Some(log), .. }) => Ok(log),
        Disk::Damaged { problem, .. } => Err(Error::failed(problem).within(host)),
        _ => Err(Error::failed(format!("{} on {host} holds no log", paths.data_dir))),
    }
}
