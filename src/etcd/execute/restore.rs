//! Restores a snapshot into the staging directory beside a member's data.

use itertools::Itertools;

use super::data::script;
use super::task::Task;
use crate::error::Result;
use crate::etcd::plan::Restore;
use crate::remote::quote;

pub async fn restore(task: &Task<'_>, restore: &Restore) -> Result<()> {
    task.upload_file(&script(task, "receive_snapshot")?, &restore.file).await?;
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
    let call = format!("stage_snapshot {}", words.iter().map(|word| quote(word)).join(" "));
    task.change(&script(task, &call)?).await.map(drop)
}
