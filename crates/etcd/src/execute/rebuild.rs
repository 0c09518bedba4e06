//! Turns a staged copy of the survivor's data into a one-member cluster. The original is only read.

use futures::future::try_join_all;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::disk::{Data, Disk, Log, Paths, Position};
use quorate_planner::member::Url;
use quorate_planner::observation::paths;
use quorate_planner::plan::Rebuild;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::context::StepContext;
use super::{data, verify};
use crate::api::{Access, Client};
use crate::disk;
use crate::tls::{self, Identity};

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
    if let Err(error) = force(context, rebuild, &staged).await {
        let tail = Script::new().set("data", &staged.data_dir).code(r#"tail -n 12 -- "$data/log""#).finish();
        return Err(verify::quoting(error, &context.remote()?.run(&tail).await.unwrap_or_default()));
    }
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

/// `--force-new-cluster` is given to this one process, and never enters the service's settings.
async fn force(context: &StepContext<'_>, rebuild: &Rebuild, staged: &Paths) -> Result<()> {
    let (remote, service) = (context.remote()?, context.service()?);
    let [ca, pair] = ["ca.pem", "root.pem"].map(|file| format!("{}/{file}", staged.data_dir));
    let identity = install_certificates(context, &ca, &pair).await?;
    let values = [
        ("program", &*service.program("etcd")),
        ("name", &service.name()),
        ("data", &staged.data_dir),
        ("wal", &staged.wal_dir),
        ("quota", service.get("quota-backend-bytes").unwrap_or_default()),
        // After a raft snapshot, members that join are sent the database itself, and so also get keys that are in no log.
        ("snapshot_count", if service.version.has_kv_hash() { "1" } else { "" }),
        ("max_learners", service.get("max-learners").unwrap_or_default()),
        ("v2_deprecation", service.get("v2-deprecation").unwrap_or_default()),
        ("arch", service.ctl("ETCD_UNSUPPORTED_ARCH").unwrap_or_default()),
        ("ca", &ca),
        ("pair", &pair),
    ];
    let login = remote.login()?;
    let script =
        context.fenced(remote, &service.runtime_script().set_all(&values).code(include_str!("one_off.sh")).finish())?;
    let mut process = login.connection.spawn(&login.identity, &script).await?;
    let mut lines = BufReader::new(process.stdout).lines();
    let port = lines.next_line().await.ok().flatten().and_then(|line| line.trim().parse().ok());
    let port = port.ok_or_else(|| Error::failed("the one-off etcd did not start"))?;
    let url = Url { scheme: "https".to_owned(), host: "127.0.0.1".to_owned(), port };
    // Before 3.2 a certificate names no user, so the password may still be needed.
    let user = remote.variables.client.user.clone();
    let access = Access { host: Some(remote.name.clone()), tls: Some(identity), user, ..Access::default() };
    let client = Client::new(login.connection.clone(), url, service.version, access);
    tokio::select! {
        settled = make_sole_member(context, rebuild, &client) => settled?,
        _ = lines.next_line() => return Err(Error::failed("the one-off etcd died")),
    }
    drop(client);
    process.stdin.write_all(b"stop\n").await.and(process.stdin.flush().await).map_err(Error::failed)?;
    lines
        .next_line()
        .await
        .map_err(Error::failed)?
        .map(drop)
        .ok_or_else(|| Error::failed("the one-off etcd did not stop cleanly"))
}

/// The one-off etcd serves the cluster's keys, so both its ports demand a certificate that only root can read. That
/// certificate names the user `root`, whom every cluster with authentication has.
async fn install_certificates(context: &StepContext<'_>, ca_path: &str, pair_path: &str) -> Result<Identity> {
    let (ca, issued) = tls::single_use("root")?;
    let pair = [issued.certificate.as_bytes(), issued.key.as_bytes()].concat();
    let values = [("ca_pem", &*ca), ("ca", ca_path), ("pair", pair_path)];
    let script =
        Script::new().set_all(&values).code(r#"umask 077 && printf %s "$ca_pem" >"$ca" && cat >"$pair""#).finish();
    context.change_on(context.remote()?, &script, &pair).await?;
    Ok(Identity { ca: Some(ca.into()), certificate: Some(issued.certificate.into()), key: Some(pair) })
}

async fn make_sole_member(context: &StepContext<'_>, rebuild: &Rebuild, client: &Client) -> Result<()> {
    context
        .wait("the one-off etcd to replay the log", verify::start_timeout(context), || async {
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
