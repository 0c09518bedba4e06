//! The name and description of each action, as shown in plans, progress and the hosts' logs.

use itertools::Itertools;
use quorate_base::words::{bytes, count, duration, list};

use super::{Action, Occasion, ProgramSource};
use crate::api::AlarmKind;
use crate::note::Note;
use crate::service::FileEdit;

impl Action {
    /// Scripts read these in JSON, so they never change.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Backup(_) => "backup",
            Self::WriteNotes(_) => "note",
            Self::DropNotes(_) => "drop note",
            Self::Edit { .. } => "edit",
            Self::IssueCertificate(_) => "issue certificate",
            Self::MoveLeader { .. } | Self::TakeLeadership => "move leader",
            Self::Stop { .. } => "stop",
            Self::Remove { .. } | Self::MemberRemoveByUrl { .. } => "member remove",
            Self::MoveDataAside(_) => "wipe data",
            Self::Chown { .. } => "chown",
            Self::Add { .. } => "member add",
            Self::Update { .. } => "member update",
            Self::Render { .. } => "render",
            Self::RestartByTask(step) => step.kind.name(),
            Self::Start { .. } | Self::Resume { .. } => "start",
            Self::Verify { .. } | Self::CatchUp | Self::VerifyGateway | Self::AwaitVersion(_) => "verify",
            Self::Finish { .. } => "finish",
            Self::Disable => "disable",
            Self::CreateClaims(_) => "create claim",
            Self::Scale { .. } => "scale",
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
            Self::Pull { .. } => "pull image",
            Self::Switch { .. } => "switch binary",
            Self::EnableDowngrade(_) => "enable downgrade",
            Self::Install { .. } => "install",
            Self::PrepareCa { .. } => "prepare ca",
            Self::Renew(_) => "renew certificate",
            Self::TrustCa { .. } => "trust ca",
            Self::DropOldCa { .. } => "drop old ca",
            Self::RestoreFiles => "restore files",
            Self::Run(_) => "run",
            Self::Reboot { .. } => "reboot",
            Self::InstallTimer(_) => "install timer",
            Self::RemoveTimer => "remove timer",
            Self::Delete { .. } => "delete",
        }
    }

    pub fn detail(&self) -> String {
        match self {
            Self::Backup(Occasion::LeavingVersion(version)) => {
                format!("save a snapshot of {version} and the v2 keys on this host, which no later backup rotates out")
            }
            Self::Backup(_) => "save a snapshot and the v2 keys on this host".to_owned(),
            Self::WriteNotes(notes) => recorded(notes),
            Self::DropNotes(notes) => format!("no longer record that {}", list(notes.iter().map(fact))),
            Self::Edit { purpose, .. } => (*purpose).to_owned(),
            Self::IssueCertificate(issue) => {
                let signer = &issue.ca_key;
                format!(
                    "{} for {}, signed with {signer}",
                    issue.files.certificate.as_deref().unwrap_or_default(),
                    if issue.names.is_empty() { issue.common_name.clone() } else { list(&issue.names) }
                )
            }
            Self::MoveLeader { .. } => "hand leadership to another voter, if this one leads".to_owned(),
            Self::Stop { dependents, .. } if dependents.is_empty() => "stop etcd".to_owned(),
            Self::Stop { dependents, .. } => format!("stop etcd, and with it {}", list(dependents)),
            Self::Remove { id } => format!("take member {id} out of the cluster"),
            Self::MemberRemoveByUrl { urls } => {
                format!("take the member at {} out of the cluster", urls.iter().join(","))
            }
            Self::MoveDataAside(_) => "move member/ aside; nothing is deleted".to_owned(),
            Self::Chown { user } => format!("make {user} the owner of the data directory"),
            Self::Add { urls, as_learner } => {
                format!("add {} as a {}", urls.iter().join(","), if *as_learner { "learner" } else { "voter" })
            }
            Self::Update { id, urls } => format!("give member {id} the peer URL {}", urls.iter().join(",")),
            Self::Render { initial_cluster, .. } => format!("ETCD_INITIAL_CLUSTER={initial_cluster}"),
            Self::Start { with_ticket: true, .. } => {
                "start etcd, allowing it an empty data directory this once".to_owned()
            }
            Self::Start { .. } => "start etcd".to_owned(),
            Self::Resume { .. } => "start etcd again, since the plan has failed".to_owned(),
            Self::RestartByTask(_) => "by the playbook's task".to_owned(),
            Self::Verify { promote: true, .. } => "wait until it has the others' keys, then make it a voter".to_owned(),
            Self::Verify { .. } => "wait until it serves, and agrees with the others".to_owned(),
            Self::CatchUp => "wait until it has copied the log".to_owned(),
            Self::VerifyGateway => "read through the gateway".to_owned(),
            Self::Finish { dependents } if dependents.is_empty() => {
                "check ownership, and enable etcd at boot".to_owned()
            }
            Self::Finish { dependents } => {
                format!("check ownership, enable etcd at boot, and start {}", list(dependents))
            }
            Self::Disable => "keep etcd from starting at boot".to_owned(),
            Self::CreateClaims(names) => format!("get a volume for {}", list(names)),
            Self::Scale { replicas } => format!("set the replicas to {replicas}; every claim is kept"),
            Self::Rebuild(rebuild) => {
                format!("make {} a one-member cluster, keeping its writes", rebuild.host)
            }
            Self::Swap => "move member/ aside, and put the new data in its place".to_owned(),
            Self::SyncDiscovery { url } => format!("write the member list to {url}"),
            Self::Disarm(alarm) => {
                format!(
                    "clear the {} alarm of member {}",
                    if alarm.kind == AlarmKind::NoSpace { "NOSPACE" } else { "CORRUPT" },
                    alarm.member
                )
            }
            Self::Compact { revision } => format!("drop old values before revision {revision}"),
            Self::Defragment { .. } => "return free space to the file system; this member pauses meanwhile".to_owned(),
            Self::Save(destination) => format!("write a snapshot to {destination}"),
            Self::Restore(restore) => {
                let bump = restore.revision_bump.map(|bump| format!(", {bump} revisions ahead")).unwrap_or_default();
                let v2 = if restore.v2.is_some() { ", with the v2 keys, users and roles" } else { "" };
                format!("restore {} into a staging directory{bump}{v2}", restore.source)
            }
            Self::ReplayV2(saved) => format!("write back the keys in {}", saved.name),
            Self::Upload { programs, version } => format!("put {version} beside {}", list(programs.keys())),
            Self::Pull { image, .. } => format!("fetch {image}, unless the host has it"),
            Self::Switch { version, from, .. } => format!("switch to {version}, keeping {from} beside it"),
            Self::AwaitVersion(version) => {
                format!("wait until the cluster's version is {}.{}", version.major, version.minor)
            }
            Self::EnableDowngrade(version) => {
                format!("have etcd check and lower the cluster's version to {}.{}", version.major, version.minor)
            }
            Self::Install { source, version, user } => {
                let from =
                    if let ProgramSource::Member(host) = source { format!(" from {host}") } else { String::new() };
                format!("create the user {user}, and install etcd {version} and its tools{from}")
            }
            Self::PrepareCa { folder, is_new: true, .. } => {
                format!("make a CA and a certificate for clients in {}", folder.display())
            }
            Self::PrepareCa { folder, .. } => {
                format!("use the CA in {}, and add the files for clients", folder.display())
            }
            Self::Renew(renewal) => format!(
                "{}{}, for {}, signed with {}",
                renewal.path,
                if renewal.new_key.is_some() { " with a new key" } else { "" },
                count(renewal.days.into(), "day"),
                renewal.ca_key
            ),
            Self::TrustCa { path, .. } => format!("add the new CA to {path}"),
            Self::DropOldCa { path, key: None, .. } => format!("leave only the new CA in {path}"),
            Self::DropOldCa { path, key: Some(key), .. } => {
                format!("leave only the new CA in {path}, and put its key in {key}")
            }
            Self::RestoreFiles => "put the old certificates back".to_owned(),
            Self::Run(command) => command.clone(),
            Self::Reboot { timeout } => format!("reboot, and wait up to {} s for the host", timeout.as_secs()),
            Self::TakeLeadership => "have the leader hand over to this member".to_owned(),
            Self::InstallTimer(timer) if timer.is_refresh => "fit the snapshot timer's script to the change".to_owned(),
            Self::InstallTimer(_) => "install the timer, and save a first snapshot with it".to_owned(),
            Self::RemoveTimer => "stop and remove the snapshot timer".to_owned(),
            Self::Delete { file, age } => {
                format!("{} ({}, {} old)", file.path, bytes(file.size), duration(age.as_secs()))
            }
        }
    }

    pub fn edits(&self) -> &[FileEdit] {
        match self {
            Self::Edit { edits, .. } | Self::Render { edits, .. } => edits,
            _ => &[],
        }
    }
}

fn recorded(notes: &[Note]) -> String {
    let left = |retired: bool, state: &str| {
        let names = notes.iter().filter_map(|note| match note {
            Note::Left(departure) if departure.retired == retired => {
                Some(departure.host.as_ref().unwrap_or(&departure.name))
            }
            _ => None,
        });
        let names = names.unique().collect_vec();
        (!names.is_empty()).then(|| format!("{} as {state}", list(names)))
    };
    let others = notes.iter().filter(|note| !matches!(note, Note::Left(_))).map(|note| format!("that {}", fact(note)));
    format!(
        "record {}",
        left(false, "lost").into_iter().chain(left(true, "removed")).chain(others.unique()).join(", and ")
    )
}

fn fact(note: &Note) -> String {
    match note {
        Note::Joining => "this host is joining".to_owned(),
        Note::Paused { .. } => "etcd was stopped here".to_owned(),
        Note::Gateway => "this host is a gateway".to_owned(),
        Note::Unguarded => "the guard is to stay off".to_owned(),
        Note::Founding { .. } => "a cluster is being bootstrapped".to_owned(),
        Note::Restoring { .. } => "a snapshot is being restored".to_owned(),
        Note::Left(departure) => format!("{} has left", departure.name),
        Note::Rebuilt(_) => "the cluster was rebuilt".to_owned(),
    }
}
