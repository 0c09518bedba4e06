//! What each action is called in plans, progress and the hosts' logs.

use itertools::Itertools;

use super::{Action, KeySource};
use crate::etcd::api::AlarmKind;
use crate::etcd::note::Note;
use crate::etcd::service::FileEdit;
use crate::etcd::words::list;

impl Action {
    /// Scripts read these in JSON, so they never change.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Backup => "backup",
            Self::Remember(_) => "note",
            Self::Forget(_) => "drop note",
            Self::Edit { .. } => "edit",
            Self::Issue(_) => "issue certificate",
            Self::HandOver { .. } => "move leader",
            Self::Stop { .. } => "stop",
            Self::Remove { .. } | Self::Withdraw { .. } => "member remove",
            Self::SetAside(_) => "wipe data",
            Self::Chown { .. } => "chown",
            Self::Add { .. } => "member add",
            Self::Update { .. } => "member update",
            Self::Render { .. } => "render",
            Self::Task(step) => step.kind.name(),
            Self::Start { .. } | Self::Resume { .. } => "start",
            Self::Verify { .. } | Self::VerifyGateway | Self::AwaitVersion(_) => "verify",
            Self::Finish { .. } => "finish",
            Self::Disable => "disable",
            Self::Rebuild(_) => "rebuild",
            Self::Swap => "swap data",
            Self::SyncDiscovery { .. } => "discovery sync",
            Self::Disarm(_) => "disarm",
            Self::Compact { .. } => "compact",
            Self::Defragment { .. } => "defragment",
            Self::Save { .. } => "save",
            Self::Restore(_) => "restore",
            Self::ReplayV2 { .. } => "replay v2",
            Self::Upload { .. } => "upload",
            Self::Switch { .. } => "switch binary",
        }
    }

    pub fn detail(&self) -> String {
        match self {
            Self::Backup => "a snapshot and the v2 keys, kept on this host".to_owned(),
            Self::Remember(notes) | Self::Forget(notes) => notes.iter().map(note).join("; "),
            Self::Edit { purpose, .. } => (*purpose).to_owned(),
            Self::Issue(issue) => {
                let signer = match &issue.ca_key {
                    KeySource::Local(path) => path.display().to_string(),
                    KeySource::Host { host, path } => format!("{path} on {host}"),
                };
                format!(
                    "{} for {}, signed with {signer}",
                    issue.files.certificate.as_deref().unwrap_or_default(),
                    list(&issue.names)
                )
            }
            Self::HandOver { .. } => "to another voter, if this one leads".to_owned(),
            Self::Stop { dependents, .. } if dependents.is_empty() => "etcd".to_owned(),
            Self::Stop { dependents, .. } => format!("etcd, and with it {}", list(dependents)),
            Self::Remove { id } => id.to_string(),
            Self::Withdraw { urls } => format!("the entry at {}", urls.iter().join(",")),
            Self::SetAside(_) => "move member/ aside; nothing is deleted".to_owned(),
            Self::Chown { user } => format!("give the data directory to {user}"),
            Self::Add { urls, as_learner } => {
                format!("{} as a {}", urls.iter().join(","), if *as_learner { "learner" } else { "voter" })
            }
            Self::Update { id, urls } => format!("{id} to {}", urls.iter().join(",")),
            Self::Render { initial_cluster, .. } => format!("ETCD_INITIAL_CLUSTER={initial_cluster}"),
            Self::Start { with_ticket: true, .. } => "etcd, with a one-time ticket to start empty".to_owned(),
            Self::Start { .. } => "etcd".to_owned(),
            Self::Resume { .. } => "etcd again, since the plan has failed".to_owned(),
            Self::Task(_) => "by the playbook's task".to_owned(),
            Self::Verify { promote: true, .. } => "caught up, promoted, and agreeing with the others".to_owned(),
            Self::Verify { .. } => "caught up, and agreeing with the others".to_owned(),
            Self::VerifyGateway => "a read through the gateway".to_owned(),
            Self::Finish { dependents } if dependents.is_empty() => "chown again, enable at boot".to_owned(),
            Self::Finish { dependents } => format!("chown again, enable at boot, start {}", list(dependents)),
            Self::Disable => "keep etcd from starting at boot".to_owned(),
            Self::Rebuild(rebuild) => {
                format!("on a copy: commit the log's tail, and make {} the only member", rebuild.member)
            }
            Self::Swap => "move member/ aside, and the staged copy in".to_owned(),
            Self::SyncDiscovery { url } => format!("write the member list to {url}"),
            Self::Disarm(alarm) => {
                format!("{} of {}", if alarm.kind == AlarmKind::NoSpace { "NOSPACE" } else { "CORRUPT" }, alarm.member)
            }
            Self::Compact { revision } => format!("drop old values before revision {revision}"),
            Self::Defragment { .. } => "give free space back; this member pauses meanwhile".to_owned(),
            Self::Save { file } => format!("a snapshot to {}, and the v2 keys beside it", file.display()),
            Self::Restore(restore) => {
                let bump = restore.revision_bump.map(|bump| format!(", {bump} revisions ahead")).unwrap_or_default();
                let v2 = if restore.v2.is_some() { ", with the v2 keys, users and roles" } else { "" };
                format!("{} into a staging directory{bump}{v2}", restore.source)
            }
            Self::ReplayV2(saved) => format!("the keys in {}", saved.name),
            Self::Upload { programs, version } => format!("{version} beside {}", list(programs.keys())),
            Self::Switch { version, from, .. } => format!("to {version}, keeping {from} beside it"),
            Self::AwaitVersion(version) => format!("the cluster's version is {}.{}", version.major, version.minor),
        }
    }

    pub fn edits(&self) -> &[FileEdit] {
        match self {
            Self::Edit { edits, .. } | Self::Render { edits, .. } => edits,
            _ => &[],
        }
    }
}

fn note(note: &Note) -> String {
    match note {
        Note::Joining => "this host is joining".to_owned(),
        Note::Paused { .. } => "etcd was stopped here".to_owned(),
        Note::Gateway => "this host is a gateway".to_owned(),
        Note::Founding { .. } => "a cluster is being founded".to_owned(),
        Note::Restoring { .. } => "a snapshot is being restored".to_owned(),
        Note::Left(departure) => {
            format!("{} is {}", departure.member, if departure.retired { "retired" } else { "out" })
        }
        Note::Rebuilt(rebuild) => format!("history continues from {}", rebuild.survivor),
    }
}
