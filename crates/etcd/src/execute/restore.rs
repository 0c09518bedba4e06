//! Restores a snapshot into the staging directory beside a member's data.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use quorate_base::error::Result;
use quorate_base::quote::quote;
use quorate_base::script::Script;
use quorate_planner::plan::Restore;
use quorate_planner::v2_export::V2Export;

use super::STAGING;
use super::context::StepContext;
use super::data::{script, staged};
use super::upload;
use crate::disk::{self, V2Node};

pub async fn restore(context: &StepContext<'_>, restore: &Restore) -> Result<()> {
    upload::verified(context, &script(context, "receive_snapshot")?, &restore.file, &restore.sha256).await?;
    let mut words = vec![
        restore.tool.path.clone(),
        format!("--name={}", restore.name),
        format!("--initial-advertise-peer-urls={}", restore.urls.iter().join(",")),
        format!("--initial-cluster={}", restore.initial_cluster),
        format!("--initial-cluster-token={}", restore.token),
    ];
    if let Some(bump) = restore.revision_bump {
        words.extend([format!("--bump-revision={bump}"), "--mark-compacted".to_owned()]);
    }
    if !restore.has_checksum {
        words.push("--skip-hash-check".to_owned());
    }
    if let Some(pod) = context.pod() {
        let staging = staged(context.service()?).data_dir;
        let command =
            ["snapshot", "restore", &format!("{staging}/snapshot.db"), &format!("--data-dir={staging}/restored")];
        words.splice(1..1, command.map(str::to_owned));
        context.change(&script(context, "own_staging")?).await?;
        pod.spawn(&words, &[("ETCDCTL_API", "3")]).await?.finish().await?;
        context.change(&script(context, "seal_restored")?).await?;
    } else {
        let call = format!("stage_snapshot {}", words.iter().map(|word| quote(word)).join(" "));
        context.change(&context.service()?.runtime_script().code(&script(context, &call)?).finish()).await?;
    }
    match &restore.v2 {
        Some((saved, now)) => seed_v2(context, &saved.export, *now).await.map_err(|error| error.within(&saved.name)),
        None => Ok(()),
    }
}

/// Puts the v2 keys, users and roles into the raft snapshot that the restore tool wrote. TTLs count from `now`.
async fn seed_v2(context: &StepContext<'_>, export: &V2Export, now: Timestamp) -> Result<()> {
    let directory = format!("{}/member/snap", staged(context.service()?).data_dir);
    let script = |call: &str| {
        Script::new().set("directory", &directory).code(STAGING).code(include_str!("restore.sh")).code(call).finish()
    };
    let (remote, mut file) = (context.remote()?, Vec::new());
    remote.login()?.shell.download(&script("send"), &mut file).await?;
    let nodes = export.nodes.iter().map(|node| V2Node {
        key: &node.key,
        value: node.value.as_deref(),
        expires: node.ttl.and_then(|ttl| now.checked_add(SignedDuration::from_secs(ttl.try_into().ok()?)).ok()),
    });
    let seeded = disk::seed_v2(file.into(), &export.auth, nodes)?;
    context.change_on(remote, &script(&format!("receive {}", seeded.len())), &seeded).await.map(drop)
}
