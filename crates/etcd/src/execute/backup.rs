//! Saves a snapshot on a member's host, and beside it the v2 keys, which a snapshot leaves out.

use std::path::Path;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_base::script::Script;
use quorate_planner::disk::V2Auth;
use quorate_planner::endpoints::{Endpoints, TlsFiles};
use quorate_planner::observation::paths;
use quorate_planner::plan::Occasion;
use quorate_planner::v2_export::V2Export;
use tokio::io::AsyncWriteExt;

use super::STAGING;
use super::context::{RetryError, StepContext, stamp};
use super::verify;
use crate::api::ApiError;
use crate::disk;
use crate::snapshot_file::v2_path;

pub async fn on_host(context: &StepContext<'_>, occasion: Occasion) -> Result<String> {
    let directory = format!("{}/backups", context.remote()?.variables.state_dir);
    let file = match occasion {
        Occasion::Change => format!("{directory}/auto-{}.db", stamp()),
        Occasion::Restore => format!("{directory}/auto-{}-before-restore.db", stamp()),
        Occasion::LeavingVersion(version) => format!("{directory}/before-leaving-{version}-{}.db", stamp()),
    };
    let script = |file: &str, call: &str| {
        Script::new()
            .set("directory", &directory)
            .set("file", file)
            .code(STAGING)
            .code(include_str!("backup.sh"))
            .code(call)
            .finish()
    };
    let (client, v2_file) = (context.client().await?, v2_path(Path::new(&file)).display().to_string());
    if let Some(export) = export_v2(context).await? {
        context.change_on(context.remote()?, &script(&v2_file, "receive"), &json(&export)).await?;
        context.change(&script(&v2_file, "keep")).await?;
    }
    // The host's own etcdctl is tried first, so that the data need not travel to the operator's machine and back.
    let has_v3 = client.serves_v3().await?;
    // The host of a container has none, or only a script that runs one where the paths differ.
    let may_have_etcdctl = context.service()?.image().is_none();
    if has_v3 && !(may_have_etcdctl && context.change(&script(&file, &etcdctl_call(context).await?)).await.is_ok()) {
        let (mut writer, reader) = tokio::io::duplex(1 << 20);
        let receive = script(&file, "receive");
        let send = async {
            client.snapshot(&mut writer, |done, total| context.transferred(done, total)).await?;
            writer.shutdown().await.map_err(Error::failed)
        };
        tokio::try_join!(send, context.upload(&receive, reader))?;
    }
    context.change(&script(&file, if has_v3 { "keep; rotate" } else { "rotate" })).await?;
    Ok(format!("saved {}", if has_v3 { file } else { v2_file }))
}

async fn etcdctl_call(context: &StepContext<'_>) -> Result<String> {
    let (remote, (endpoints, _)) = (context.remote()?, context.endpoints(&context.step.host).await?);
    let files = remote.client_files(&endpoints).await?;
    let directory = context.service()?.binary.rsplit_once('/').map_or("", |(directory, _)| directory);
    let words = [directory.to_owned()].into_iter().chain(etcdctl_flags(&endpoints, &files));
    let login = remote
        .variables
        .client
        .user
        .as_ref()
        .map(|(name, password)| format!("export ETCDCTL_USER={}\n", quote(&format!("{name}:{password}"))));
    Ok(format!("{}take {}", login.unwrap_or_default(), words.map(|word| quote(&word)).join(" ")))
}

pub fn etcdctl_flags(endpoints: &Endpoints, files: &TlsFiles) -> Vec<String> {
    let tls = [("cacert", &files.ca), ("cert", &files.certificate), ("key", &files.key)];
    let tls = tls.into_iter().filter_map(|(flag, path)| Some(format!("--{flag}={}", path.as_ref()?)));
    [format!("--endpoints={}", endpoints.client_url)].into_iter().chain(tls).collect()
}

/// The API lists neither names that start with an underscore nor password hashes, so those come from the disk.
pub async fn export_v2(context: &StepContext<'_>) -> Result<Option<V2Export>> {
    let client = context.client().await?;
    // The settings say what the next start will do, so the running member is asked even if they turn v2 off.
    let listed = match client.v2_export().await {
        Ok(Some(listed)) => listed,
        Err(cause) if context.service()?.serves_v2() || matches!(cause, ApiError::Auth(_)) => return Err(cause.into()),
        Ok(None) | Err(_) => return Ok(None),
    };
    let on_disk = disk::v2_keys(&context.remote()?.login()?.shell, &paths(context.service()?)).await?;
    let has_hidden = on_disk.entries.keys().any(|key| memchr::memmem::find(&key.name, b"/_").is_some());
    let export = if has_hidden { client.with_hidden_keys(&on_disk).v2_export().await? } else { Some(listed) };
    // An incomplete set of users or roles could grant more access than the full set, so none are taken from a damaged
    // disk.
    let records = if on_disk.complete { on_disk.v2_auth } else { V2Auth::default() };
    let auth = V2Auth { enabled: client.v2_auth_enabled().await?, ..records };
    Ok(export.map(|export| export.with_auth(auth)))
}

pub fn json(export: &V2Export) -> Vec<u8> {
    format!("{}\n", serde_json::json!(export)).into_bytes()
}

pub async fn replay_v2(context: &StepContext<'_>, export: &V2Export) -> Result<()> {
    let client = context.client().await?;
    // A cluster that has just started may hold another election. The import is safe to repeat.
    context
        .wait("the cluster to accept the keys", verify::start_timeout(context), || async {
            context.check_lock(&context.step.host).await.map_err(RetryError::Fatal)?;
            match client.v2_import(export).await {
                Err(cause) if !cause.is_transient() => Err(RetryError::Fatal(cause.into())),
                ended => Ok(ended?),
            }
        })
        .await
}
