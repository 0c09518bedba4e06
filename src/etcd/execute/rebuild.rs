//! Makes a one-member cluster of a staged copy of the survivor's data. The original is only read.

use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::task::Task;
use super::{data, verify};
use crate::error::{Error, Result};
use crate::etcd::api::{Access, Client};
use crate::etcd::disk::{self, Disk, Log, Paths};
use crate::etcd::member::Url;
use crate::etcd::observe::paths;
use crate::etcd::plan::Rebuild;
use crate::etcd::site::with_values;

pub async fn stage(task: &Task<'_>, rebuild: &Rebuild) -> Result<()> {
    let checks = rebuild.logs.iter().map(|(host, last)| async move {
        data::check_stopped(task, host).await?;
        match log(task, host, &paths(&task.node_of(host)?.service)).await? {
            log if log.last == *last => Ok(()),
            _ => Err(Error::failed(format!("the log on {host} has changed since the survivor was chosen"))),
        }
    });
    try_join_all(checks).await?;
    let (host, staged) = (&task.step.host, data::staged(task.service()?));
    data::check_stopped(task, host).await?;
    task.change(&data::script(task, "stage_copy")?).await?;
    if let Some(patch) = disk::commit_tail(&task.site()?.login()?.shell, &staged).await? {
        task.change(&patch.script()).await?;
    }
    if let Err(error) = force(task, rebuild, &staged).await {
        let tail = with_values(&[("data", &staged.data_dir)], r#"tail -n 12 -- "$data/log""#);
        return Err(verify::quoting(error, &task.site()?.run(&tail).await.unwrap_or_default()));
    }
    match log(task, host, &staged).await?.members_at_end.as_slice() {
        [only] if only.id == rebuild.member && only.peer_urls == rebuild.urls => {
            task.change(&data::script(task, "seal")?).await.map(drop)
        }
        _ => Err(Error::failed(format!("the copy in {} did not become a one-member cluster", staged.data_dir))),
    }
}

async fn log(task: &Task<'_>, host: &str, paths: &Paths) -> Result<Log> {
    match disk::read(&task.site_of(host)?.login()?.shell, paths).await? {
        Disk::Data(disk::Data { log: Some(log), .. }) => Ok(log),
        Disk::Damaged { problem, .. } => Err(Error::failed(problem).within(host)),
        _ => Err(Error::failed(format!("{} on {host} holds no log", paths.data_dir))),
    }
}

/// The force setting is given to this one process, and never enters the service's settings.
async fn force(task: &Task<'_>, rebuild: &Rebuild, staged: &Paths) -> Result<()> {
    let (site, service) = (task.site()?, task.service()?);
    let values = [
        ("binary", &*service.binary),
        ("name", &service.name()),
        ("data", &staged.data_dir),
        ("wal", &staged.wal_dir),
        ("quota", service.get("quota-backend-bytes").unwrap_or_default()),
    ];
    let login = site.login()?;
    let script = task.fenced(site, &with_values(&values, include_str!("one_off.sh")))?;
    let mut process = login.connection.spawn(&login.identity, &script).await?;
    let mut lines = BufReader::new(process.stdout).lines();
    let port = lines.next_line().await.ok().flatten().and_then(|line| line.trim().parse().ok());
    let port = port.ok_or_else(|| Error::failed("the one-off etcd did not start"))?;
    let url = Url { scheme: "http".to_owned(), host: "127.0.0.1".to_owned(), port };
    let access = Access { user: site.variables.client.user.clone(), ..Access::default() };
    let client = Client::new(login.connection.clone(), url, service.version, access);
    tokio::select! {
        settled = settle(task, rebuild, &client) => settled?,
        _ = lines.next_line() => return Err(Error::failed("the one-off etcd died")),
    }
    drop(client);
    process.stdin.write_all(b"stop\n").await.and(process.stdin.flush().await).map_err(Error::failed)?;
    lines
        .next_line()
        .await
        .map_err(Error::failed)?
        .map(drop)
        .ok_or_else(|| Error::failed("the one-off etcd did not stop in good order"))
}

async fn settle(task: &Task<'_>, rebuild: &Rebuild, client: &Client) -> Result<()> {
    task.wait("the one-off etcd to take up the log", verify::patience(task), || async {
        client.read_with_quorum().await?;
        for member in client.members().await? {
            if member.id != rebuild.member {
                // Some versions leave learners behind.
                client.member_remove(member.id).await?;
            } else if member.peer_urls != rebuild.urls {
                client.member_update(member.id, &rebuild.urls).await?;
            }
        }
        Ok(())
    })
    .await
}
