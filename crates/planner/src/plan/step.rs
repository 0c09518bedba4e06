//! Plans, stages and steps. A step states everything that it does, so the executor makes no choices.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use super::{Destination, Issue, Program, ProgramSource, Renewal, Restore, SavedV2, Timer};
use crate::api::Alarm;
use crate::diagnose::QuorumStatus;
use crate::disk::{Identity, Keys, Position};
use crate::endpoints::Endpoints;
use crate::member::{ClusterId, Member, MemberId, Url};
use crate::note::Note;
use crate::observation::StoredFile;
use crate::service::FileEdit;
use crate::version::Version;

/// Everything that a command will do, in order. It is shown to the operator, and then carried out as it is.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub title: String,
    pub cluster: Option<ClusterId>,
    pub before: QuorumStatus,
    /// Why the plan does this, and not something less destructive.
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
    /// Those of the warnings that are about keys which may be lost.
    pub losses: Vec<String>,
    pub stages: Vec<Stage>,
    /// What is left for the operator afterwards.
    pub advice: Vec<String>,
    /// What the steps depend on and do not name, such as the checksums of files. The digest covers these.
    pub inputs: Vec<String>,
    /// Whether its restarts are only the means to what its title says.
    pub restarts_for_title: bool,
}

/// Steps that are shown under one title, and are rolled back together.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// Empty if the stage continues the one before it.
    pub title: String,
    /// Whether the hosts run their steps in parallel.
    pub at_once: bool,
    pub steps: Vec<Step>,
    /// Run if a step fails.
    pub rollback: Vec<Step>,
    /// Whether, if it fails, a new plan could try something else for that host.
    pub has_fallback: bool,
}

/// One action on one host, with the state of the cluster that it expects.
#[derive(Clone, Debug)]
pub struct Step {
    /// The host that it concerns, or the member if that has none.
    pub host: String,
    pub action: Action,
    /// The member list as it should stand before the step.
    pub planned_members: Arc<[PlannedMember]>,
    /// Whether to check first that a quorum still has that member list, and that the members marked as up still are.
    pub needs_precondition: bool,
    pub after: QuorumStatus,
}

/// An entry of the member list as it will be at some point in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct PlannedMember {
    /// Not known for a member that the plan itself adds.
    pub id: Option<MemberId>,
    pub name: String,
    pub urls: Vec<Url>,
    pub is_learner: bool,
    pub host: Option<String>,
    pub is_up: bool,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Action {
    Backup(Occasion),
    WriteNotes(Vec<Note>),
    DropNotes(Vec<Note>),
    Edit {
        purpose: &'static str,
        edits: Vec<FileEdit>,
    },
    IssueCertificate(Box<Issue>),
    /// If the host leads, passes leadership to the first of these that takes it.
    MoveLeader {
        transferees: Vec<String>,
    },
    /// Stops etcd. It first records `dependents` in a note, so that any later run starts them again.
    Stop {
        dependents: Vec<String>,
        /// False where the state directory is full.
        leaves_note: bool,
        /// Whether it may be started again as it is, should the plan fail.
        may_resume: bool,
    },
    /// Starts etcd again after a failed plan stopped it. No plan contains this step.
    Resume {
        dependents: Vec<String>,
    },
    Remove {
        id: MemberId,
    },
    /// Removes whatever entry has these URLs, if there is one.
    MemberRemoveByUrl {
        urls: Vec<Url>,
    },
    MoveDataAside(Expected),
    Chown {
        user: String,
    },
    Add {
        urls: Vec<Url>,
        as_learner: bool,
    },
    Update {
        id: MemberId,
        urls: Vec<Url>,
    },
    Render {
        initial_cluster: String,
        edits: Vec<FileEdit>,
    },
    Start {
        with_ticket: bool,
        endpoints: Box<Endpoints>,
    },
    /// Lets a playbook's task start, stop or restart etcd, or take its host down.
    RestartByTask(Box<super::TaskStep>),
    Verify {
        cluster: Option<ClusterId>,
        promote: bool,
    },
    /// Waits until a new member has copied the log, and so can be restarted.
    CatchUp,
    VerifyGateway,
    /// Checks ownership, enables the service, starts `dependents` and drops this host's notes of work under way.
    Finish {
        dependents: Vec<String>,
    },
    Disable,
    /// Gives a pod its claims, and keeps it from starting on them.
    CreateClaims(Vec<String>),
    /// Sets a StatefulSet's replicas, and waits until the pods beyond them have gone. Their claims stay.
    Scale {
        replicas: u32,
    },
    Rebuild(Box<Rebuild>),
    /// Moves the data aside, and puts the staged copy in its place.
    Swap,
    SyncDiscovery {
        url: String,
    },
    Disarm(Alarm),
    Compact {
        revision: i64,
    },
    Defragment {
        quota: u64,
    },
    Save(Destination),
    Restore(Box<Restore>),
    ReplayV2(SavedV2),
    /// Copies local programs to the host, beside the installed ones.
    Upload {
        programs: BTreeMap<String, Program>,
        version: Version,
    },
    /// Makes `version` of each program current, from the upload or from the copy that an earlier switch kept.
    Switch {
        programs: Vec<String>,
        version: Version,
        from: Version,
    },
    /// Fetches an image unless the host has it, and checks its version.
    Pull {
        image: String,
        version: Version,
    },
    AwaitVersion(Version),
    /// Has etcd check that it can go down to this version, and lower the cluster's version to it.
    EnableDowngrade(Version),
    /// Creates etcd's user, and puts its programs in place.
    Install {
        source: ProgramSource,
        version: Version,
        user: String,
    },
    /// Fills a folder on this machine with whatever it lacks of a CA, a client's certificate, and a bundle of that CA
    /// and `old_cas`.
    PrepareCa {
        folder: PathBuf,
        is_new: bool,
        old_cas: Vec<u8>,
    },
    Renew(Box<Renewal>),
    /// Adds the folder's CA to a CA file.
    TrustCa {
        path: String,
        folder: PathBuf,
    },
    /// Leaves only the folder's CA in a CA file, and replaces the old CA's `key` if the host has that.
    DropOldCa {
        path: String,
        key: Option<String>,
        folder: PathBuf,
    },
    /// Puts back the certificates and CA files that were replaced since this member was stopped.
    RestoreFiles,
    /// The operator's own shell command.
    Run(String),
    Reboot {
        timeout: Duration,
    },
    TakeLeadership,
    InstallTimer(Box<Timer>),
    RemoveTimer,
    Delete {
        file: StoredFile,
        age: SignedDuration,
    },
}

/// What a backup is taken for, which decides its name and whether it is rotated.
#[derive(Clone, Copy, Debug)]
pub enum Occasion {
    Change,
    Restore,
    /// It is the only way back to this version, and so is never rotated.
    LeavingVersion(Version),
}

/// What a data directory must still hold for it to be set aside.
#[derive(Clone, Debug)]
pub enum Expected {
    /// Whatever this run's failed join wrote.
    Anything,
    Disk {
        identity: Option<Identity>,
        /// The keys that it had when it was observed, if it may have taken writes since.
        keys: Option<Arc<Keys>>,
    },
}

/// The step that makes a one-member cluster from a copy of the surviving member's data.
#[derive(Clone, Debug)]
pub struct Rebuild {
    pub host: String,
    pub member: MemberId,
    pub urls: Vec<Url>,
    /// Where each host's log ended when the survivor was chosen.
    pub logs: BTreeMap<String, Position>,
    /// Hosts that still took writes then. Once they have stopped, none may have a longer log than the survivor.
    pub not_ahead: Vec<String>,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    pub fn warn_of_loss(&mut self, warning: String) {
        self.losses.push(warning.clone());
        self.warnings.push(warning);
    }

    pub fn is_empty(&self) -> bool {
        self.steps().next().is_none()
    }

    pub fn rebuilds(&self) -> bool {
        self.steps().any(|step| matches!(step.action, Action::Rebuild(_)))
    }

    pub fn after(&self) -> QuorumStatus {
        self.steps().last().map_or(self.before, |step| step.after)
    }

    /// A hash of what the steps do and what they read. It leaves out wording, and anything that changes as clients
    /// write.
    pub fn digest(&self) -> String {
        let effect = |Step { host, action, after, .. }: &Step| {
            serde_json::json!([host, action.effect(), after.voters, after.up])
        };
        let steps: Vec<_> = self.steps().map(effect).collect();
        hex::encode(&Sha256::digest(serde_json::json!([self.cluster, steps, self.inputs]).to_string())[..8])
    }
}

impl Action {
    pub(super) fn undoing(edits: &[FileEdit]) -> Self {
        Self::Edit { purpose: "put the settings back", edits: edits.iter().rev().map(FileEdit::reversed).collect() }
    }

    /// What it does, as text that is only ever hashed or compared. It may hold secrets.
    pub fn effect(&self) -> String {
        let what = match self {
            Self::WriteNotes(notes) | Self::DropNotes(notes) => {
                notes.iter().map(Note::file_name).filter(|name| !name.starts_with("rebuilt-")).join(" ")
            }
            Self::Edit { edits, .. } => format!("{edits:?}"),
            Self::MoveDataAside(Expected::Disk { identity, .. }) => format!("{identity:?}"),
            Self::Rebuild(rebuild) => format!("{} {:?}", rebuild.member, rebuild.urls),
            // The local files are in a temporary directory, and their checksums are among the plan's inputs.
            Self::Upload { programs, version } => format!("{version} {:?}", programs.keys()),
            Self::Restore(restore) => {
                let Restore { tool, name, urls, initial_cluster, token, revision_bump, .. } = restore.as_ref();
                format!("{:?}", (tool, name, urls, initial_cluster, token, revision_bump, restore.v2.is_some()))
            }
            Self::Install { source: ProgramSource::Release(_), version, user } => format!("{version} {user}"),
            Self::Delete { file, .. } => file.path.clone(),
            Self::Compact { .. } | Self::ReplayV2(_) | Self::Save(Destination::Stdout(_)) => String::new(),
            other => format!("{other:?}"),
        };
        format!("{} {what}", self.name())
    }
}

impl Step {
    /// Whether it takes a member, or a member's data, out of service.
    pub fn is_destructive(&self) -> bool {
        match &self.action {
            Action::Remove { .. } | Action::Rebuild(_) | Action::Swap | Action::Delete { .. } => true,
            Action::MoveDataAside(Expected::Disk { identity, .. }) => identity.is_some(),
            Action::Stop { .. } => self
                .planned_members
                .iter()
                .any(|planned| planned.label() == self.host && planned.is_up && planned.id.is_some()),
            _ => false,
        }
    }

    /// Whether `members` is the list that the step was planned for.
    pub fn expects_members(&self, members: &[Member]) -> bool {
        let fits = |planned: &PlannedMember, member: &Member| {
            let is_same = planned.id.is_none_or(|id| id == member.id) && planned.is_learner == member.is_learner;
            is_same && planned.urls.iter().sorted().eq(member.peer_urls.iter().sorted())
        };
        members.len() == self.planned_members.len()
            && self.planned_members.iter().all(|planned| members.iter().any(|member| fits(planned, member)))
    }
}

pub fn quorum_status(planned_members: &[PlannedMember]) -> QuorumStatus {
    let voters = || planned_members.iter().filter(|planned| !planned.is_learner);
    QuorumStatus { voters: voters().count(), up: voters().filter(|planned| planned.is_up).count() }
}

impl PlannedMember {
    pub fn label(&self) -> &str {
        self.host.as_deref().unwrap_or(&self.name)
    }
}
