//! Performs the steps that check, copy or move a host's data directory.

use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_base::words::{list, sample};
use quorate_planner::disk::{Disk, Paths};
use quorate_planner::observation::divergence::is_client_key;
use quorate_planner::observation::paths;
use quorate_planner::plan::Expected;
use quorate_planner::service::{RunState, Service};

use super::STAGING;
use super::context::{StepContext, stamp};
use crate::disk;

/// `call` names a function of data.sh.
pub fn script(context: &StepContext, call: &str) -> Result<String> {
    let service = context.service()?;
    let values = [
        ("data", &*service.data_dir()),
        ("wal", &service.wal_dir()),
        ("user", &service.user),
        ("group", &service.group),
        ("stamp", &stamp()),
    ];
    let script = Script::new().set_all(&values).code(include_str!("data.sh"));
    let script = if service.pod().is_some() { script.code(include_str!("data_in_pod.sh")) } else { script };
    Ok(script.code(call).finish())
}

/// Where data.sh stages a copy.
pub fn staged(service: &Service) -> Paths {
    let Paths { data_dir, wal_dir } = paths(service);
    let staging = format!("{data_dir}/quorate-staging");
    let is_inside = wal_dir.starts_with(&format!("{data_dir}/member/"));
    Paths {
        wal_dir: if is_inside { format!("{staging}/member/wal") } else { format!("{wal_dir}.quorate-staging") },
        data_dir: staging,
    }
}

pub fn chown_script(context: &StepContext) -> Result<String> {
    script(context, "own")
}

pub async fn chown(context: &StepContext<'_>) -> Result<()> {
    context.change(&chown_script(context)?).await.map(drop)
}

/// etcd renames a database that it has received or defragmented, and does not sync the directory. After a power cut
/// it would start on the old file, which it has marked as up to date, and serve without the keys.
pub async fn sync_database(context: &StepContext<'_>) -> Result<()> {
    if context.facts_of(&context.step.host)?.system.unread.is_some() {
        return Ok(());
    }
    let directory = format!("{}/member/snap", context.service()?.data_dir());
    context.remote()?.run(&Script::new().code(STAGING).call("sync_directory", &[directory]).finish()).await.map(drop)
}

pub async fn check_stopped(context: &StepContext<'_>, host: &str) -> Result<()> {
    match context.remote_of(host)?.state(&context.facts_of(host)?.service).await? {
        RunState::Stopped => Ok(()),
        _ => Err(Error::failed(format!("etcd on {host} has been started again")).hint("find what starts it")),
    }
}

/// Checks that the data directory holds the same member as when the plan was made, and has gained no client keys.
pub async fn check_unchanged(context: &StepContext<'_>, expected: &Expected) -> Result<()> {
    check_stopped(context, &context.step.host).await?;
    let Expected::Disk { identity, keys } = expected else { return Ok(()) };
    let (shell, paths) = (&context.remote()?.login()?.shell, paths(context.service()?));
    let was_empty = context.facts_of(&context.step.host)?.disk == Disk::Empty;
    let known = match disk::identify(shell, &paths).await? {
        Disk::Data(data) if identity.is_some_and(|known| known != data.identity) => {
            return Err(Error::failed(
                "the data directory holds a different member's data than when the plan was made",
            ));
        }
        Disk::Data(_) | Disk::Damaged { .. } if was_empty && identity.is_none() => Some(Arc::default()),
        _ => keys.clone(),
    };
    let Some(known) = known else { return Ok(()) };
    let now = disk::keys(shell, &paths).await?;
    let is_new = |key: &_, digest| is_client_key(key) && known.entries.get(key).is_none_or(|old| old.digest != digest);
    match now.entries.iter().filter(|(key, stamp)| is_new(key, stamp.digest)).map(|(key, _)| key).collect_vec() {
        written if written.is_empty() => Ok(()),
        written => {
            Err(Error::failed(format!("it has gained client keys since the plan was made: {}", sample(&written, 5))))
        }
    }
}

pub async fn set_aside(context: &StepContext<'_>) -> Result<Option<String>> {
    Ok(kept_in(&context.change(&script(context, "set_aside")?).await?))
}

pub async fn swap(context: &StepContext<'_>) -> Result<Option<String>> {
    Ok(kept_in(&context.change(&script(context, "swap")?).await?))
}

fn kept_in(paths: &str) -> Option<String> {
    (!paths.trim().is_empty()).then(|| format!("the old data is in {}", list(paths.lines())))
}
