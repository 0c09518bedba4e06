//! Builds a plan step by step.

mod etcd_host;
mod service_files;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use quorate_base::words::list;

use super::step::quorum_status;
use super::{Action, Plan, PlanOptions, PlannedMember, Refusal, Stage, Step, checks};
use crate::diagnose::{ClusterStatus, DataDirState, QuorumStatus};
use crate::endpoints::Endpoints;
use crate::note::Note;
use crate::service::{RunState, Service};
pub use etcd_host::EtcdHost;

/// A plan under construction. It tracks the members, services and notes as they will be after the steps so far.
#[derive(Clone)]
pub struct PlanBuilder<'a> {
    pub status: &'a ClusterStatus<'a>,
    pub plan_options: &'a PlanOptions,
    pub plan: Plan,
    pub planned_members: Vec<PlannedMember>,
    pub has_backup: bool,
    /// Each service whose files the plan has touched, as it will then be.
    services: BTreeMap<String, Service>,
    running: BTreeSet<String>,
    /// The hosts whose supervisor is set to run etcd, even if it has no process just now.
    supervised: BTreeSet<String>,
    /// Edits that would restart etcd, and so wait for the step that stops it.
    deferred: BTreeMap<String, Vec<Action>>,
    is_rollback: bool,
    notes: BTreeMap<String, Vec<Note>>,
}

impl<'a> PlanBuilder<'a> {
    pub fn new(status: &'a ClusterStatus<'a>, plan_options: &'a PlanOptions) -> Self {
        let planned_members = status.members.iter().map(|member| {
            let host_status = status.host_of(member.id);
            PlannedMember {
                id: Some(member.id),
                name: if member.has_started() && host_status.is_some() {
                    member.name.clone()
                } else {
                    status.label(member)
                },
                urls: member.peer_urls.clone(),
                is_learner: member.is_learner,
                host: host_status.map(|host_status| host_status.name().to_owned()),
                is_up: host_status.is_some_and(|host_status| host_status.serves),
            }
        });
        let running = status.inspected().filter(|(_, facts)| facts.service.state.is_up());
        let planned_members = planned_members.sorted_by(|one, other| one.label().cmp(other.label())).collect_vec();
        let mut plan = Plan { cluster: status.cluster(), before: quorum_status(&planned_members), ..Plan::default() };
        if let members @ [_, ..] = checks::not_inspected(status).as_slice() {
            plan.reasons.push(format!(
                "{} may be up, but could not be inspected, so this plan does not count on that.",
                list(members)
            ));
        }
        Self {
            status,
            plan_options,
            plan,
            planned_members,
            has_backup: false,
            services: BTreeMap::new(),
            running: running.map(|(host_status, _)| host_status.name().to_owned()).collect(),
            supervised: (status.inspected().filter(|(_, facts)| facts.service.state != RunState::Stopped))
                .map(|(host_status, _)| host_status.name().to_owned())
                .collect(),
            deferred: BTreeMap::new(),
            is_rollback: false,
            notes: status
                .inspected()
                .map(|(host_status, facts)| (host_status.name().to_owned(), facts.system.notes.clone()))
                .collect(),
        }
    }

    pub fn finish(mut self, title: impl Into<String>) -> Plan {
        self.plan.title = title.into();
        for (host, edits) in &self.deferred {
            self.plan.advice.push(format!(
                "run `quorate restart` to {} on {host}, since editing its manifest now would restart etcd",
                list(edits.iter().map(Action::detail))
            ));
        }
        // A backup only protects the change after it, so a plan with no other step is empty.
        let changes = self.plan.steps().any(|step| !matches!(step.action, Action::Backup(_)));
        self.plan.stages.retain(|stage| changes && !stage.steps.is_empty());
        self.plan
    }

    /// As [`Self::finish`], for a plan whose restarts serve the purpose in its title.
    pub fn finish_rolling(self, title: impl Into<String>) -> Plan {
        Plan { restarts_for_title: true, ..self.finish(title) }
    }

    pub fn targets(&self) -> impl Iterator<Item = EtcdHost<'a>> + use<'a> {
        self.status.hosts.iter().filter_map(EtcdHost::of)
    }

    pub fn target(&self, host: &str) -> Option<EtcdHost<'a>> {
        self.status.host(host).and_then(EtcdHost::of)
    }

    /// The hosts of the members that are up.
    pub fn serving(&self) -> Vec<EtcdHost<'a>> {
        self.planned_members
            .iter()
            .filter(|planned| planned.is_up)
            .filter_map(|planned| self.target(planned.host.as_deref()?))
            .collect()
    }

    pub fn down(&self) -> Vec<String> {
        self.planned_members.iter().filter(|planned| !planned.is_up).map(|planned| planned.label().to_owned()).collect()
    }

    pub fn quorum_status(&self) -> QuorumStatus {
        quorum_status(&self.planned_members)
    }

    pub fn require_quorum(&self) -> Result<(), Refusal> {
        let quorum_status = self.quorum_status();
        match checks::not_inspected(self.status) {
            _ if quorum_status.has_quorum() => Ok(()),
            members if !members.is_empty() && !self.status.quorum().is_no() => Err(Refusal::NotInspected { members }),
            _ => Err(Refusal::NoQuorum {
                voters: quorum_status.voters,
                up: quorum_status.up,
                needed: quorum_status.quorum(),
            }),
        }
    }

    pub fn planned_member(&self, host: &str) -> Option<&PlannedMember> {
        self.planned_members.iter().find(|planned| planned.host.as_deref() == Some(host))
    }

    pub fn is_serving(&self, target: EtcdHost) -> bool {
        self.planned_member(target.name()).is_some_and(|planned| planned.is_up)
    }

    pub fn is_running(&self, target: EtcdHost) -> bool {
        self.running.contains(target.name())
    }

    /// Whether, at this point in the plan, etcd has been stopped here and not yet been seen to work again.
    pub fn is_paused(&self, target: EtcdHost) -> bool {
        self.has_note(target, |note| matches!(note, Note::Paused { .. }))
    }

    fn has_note(&self, target: EtcdHost, is_meant: impl Fn(&Note) -> bool) -> bool {
        self.notes.get(target.name()).is_some_and(|notes| notes.iter().any(is_meant))
    }

    /// Whether the plan so far has a step on `host` whose action satisfies `is_wanted`.
    pub fn has_step(&self, host: &str, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.plan.steps().any(|step| step.host == host && is_wanted(&step.action))
    }

    /// The `initial-cluster` setting for the member list at this point in the plan.
    pub fn initial_cluster(&self) -> String {
        self.planned_members
            .iter()
            .flat_map(|planned| planned.urls.iter().map(move |url| format!("{}={url}", planned.name)))
            .join(",")
    }

    pub fn warn_once(&mut self, warning: String) {
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    pub fn stage(&mut self, title: impl Into<String>) {
        self.plan.stages.push(Stage { title: title.into(), ..Stage::default() });
    }

    /// Starts a stage under the title of the current one, so that a rollback leaves the steps so far alone.
    pub fn continue_in_new_stage(&mut self) {
        if self.plan.stages.last().is_none_or(|stage| !stage.steps.is_empty()) {
            self.stage("");
        }
    }

    pub fn stage_at_once(&mut self, title: impl Into<String>) {
        self.plan.stages.push(Stage { title: title.into(), at_once: true, ..Stage::default() });
    }

    pub fn allow_fallback(&mut self) {
        if let Some(stage) = self.plan.stages.last_mut() {
            stage.has_fallback = true;
        }
    }

    /// Sets the current stage's rollback to the steps that `write` adds to a copy of this builder.
    pub fn rollback(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let plan = std::mem::take(&mut self.plan);
        let mut copy = self.clone();
        (copy.plan.cluster, copy.is_rollback) = (plan.cluster, true);
        copy.deferred.clear();
        self.plan = plan;
        copy.stage("");
        write(&mut copy)?;
        if let Some(stage) = self.plan.stages.last_mut() {
            // The state after a failure is unknown, so rollback steps have no preconditions.
            stage.rollback = copy.plan.steps().map(|step| Step { needs_precondition: false, ..step.clone() }).collect();
        }
        Ok(())
    }

    pub fn step(&mut self, host: &str, action: Action) {
        let planned_members = self.planned_members.as_slice().into();
        let relies_on_quorum = match &action {
            Action::Add { .. } | Action::Remove { .. } | Action::Update { .. } | Action::MoveDataAside(_) => true,
            Action::Compact { .. } | Action::Defragment { .. } | Action::SyncDiscovery { .. } => true,
            Action::TakeLeadership | Action::Delete { .. } | Action::Scale { .. } => true,
            Action::Stop { .. } | Action::RestartByTask(_) => {
                self.planned_member(host).is_some_and(|planned| planned.is_up)
            }
            _ => false,
        };
        // Steps that run in parallel cannot depend on each other's outcome.
        let is_in_order = self.plan.stages.last().is_some_and(|stage| !stage.at_once);
        let needs_precondition = relies_on_quorum && is_in_order && self.quorum_status().has_quorum();
        self.track(host, &action);
        let step =
            Step { host: host.to_owned(), action, planned_members, needs_precondition, after: self.quorum_status() };
        if let Some(stage) = self.plan.stages.last_mut() {
            stage.steps.push(step);
        }
    }

    /// Updates the planned members and the running hosts to what they will be after `action`.
    fn track(&mut self, host: &str, action: &Action) {
        let planned = self.planned_members.iter_mut().find(|planned| planned.label() == host);
        match (action, planned) {
            (Action::Stop { .. }, planned) => {
                self.supervised.remove(host);
                self.running.remove(host);
                planned.into_iter().for_each(|planned| planned.is_up = false);
            }
            (Action::RestartByTask(step), planned) if !step.kind.leaves_running() => {
                self.running.remove(host);
                planned.into_iter().for_each(|planned| planned.is_up = false);
            }
            (Action::Start { .. } | Action::RestartByTask(_), planned) => {
                self.supervised.insert(host.to_owned());
                self.running.insert(host.to_owned());
                planned.into_iter().for_each(|planned| planned.is_up = true);
            }
            (Action::Verify { promote, .. }, Some(planned)) => {
                (planned.is_up, planned.is_learner) = (true, planned.is_learner && !promote)
            }
            (Action::Update { urls, .. }, Some(planned)) => planned.urls.clone_from(urls),
            (Action::Remove { id }, _) => self.planned_members.retain(|planned| planned.id != Some(*id)),
            (Action::MemberRemoveByUrl { urls }, _) => self.planned_members.retain(|planned| planned.urls != *urls),
            (Action::Add { urls, as_learner }, _) => {
                let name = self.target(host).map_or_else(|| host.to_owned(), |target| target.member_name());
                let host = Some(host.to_owned());
                self.planned_members.push(PlannedMember {
                    id: None,
                    name,
                    urls: urls.clone(),
                    is_learner: *as_learner,
                    host,
                    is_up: false,
                });
            }
            _ => {}
        }
    }

    fn notes_on(&mut self, target: EtcdHost) -> &mut Vec<Note> {
        self.notes.entry(target.name().to_owned()).or_default()
    }

    /// Adds a step that writes those of `notes` which the host lacks. If two have the same file name, the first wins.
    pub fn write_notes(&mut self, target: EtcdHost, notes: impl IntoIterator<Item = Note>) {
        let known = self.notes_on(target);
        // The other hosts keep the shared notes too, so one full disk need not block a change.
        let notes = notes.into_iter().filter(|note| !note.is_shared() || target.facts.system.has_room_for_notes());
        let new: Vec<_> = notes.unique_by(Note::file_name).filter(|note| !known.contains(note)).collect();
        known.retain(|old| new.iter().all(|note| note.file_name() != old.file_name()));
        known.extend(new.iter().cloned());
        if !new.is_empty() {
            self.step(target.name(), Action::WriteNotes(new));
        }
    }

    pub fn drop_notes(&mut self, target: EtcdHost, is_done: impl Fn(&Note) -> bool) {
        let done: Vec<_> = self.notes_on(target).extract_if(.., |note| is_done(note)).collect();
        if !done.is_empty() {
            self.step(target.name(), Action::DropNotes(done));
        }
    }

    /// The notes about the cluster's past that every member should keep, gathered from all hosts.
    pub fn shared_notes(&self) -> Vec<Note> {
        self.notes
            .values()
            .flatten()
            .filter(|note| note.is_shared())
            .unique_by(|note| note.file_name())
            .cloned()
            .collect()
    }

    pub fn stop(&mut self, target: EtcdHost) {
        let (dependents, leaves_note) = (target.dependents(), target.facts.system.has_room_for_notes());
        if leaves_note {
            let notes = self.notes_on(target);
            notes.retain(|note| !matches!(note, Note::Paused { .. }));
            notes.push(Note::Paused { units: dependents.clone() });
        }
        let service = &target.facts.service;
        let is_member = target.host_status.data_dir == DataDirState::Current
            && self.planned_member(target.name()).is_some_and(|planned| planned.id == target.host_status.member());
        let may_resume = (is_member || service.is_gateway()) && service.state != RunState::Stopped;
        self.step(target.name(), Action::Stop { dependents, leaves_note, may_resume });
        for edit in self.deferred.remove(target.name()).unwrap_or_default() {
            self.step(target.name(), edit);
        }
    }

    pub fn chown(&mut self, target: EtcdHost) {
        self.step(target.name(), Action::Chown { user: target.facts.service.user.clone() });
    }

    pub fn start(&mut self, target: EtcdHost, with_ticket: bool) {
        if target.facts.service.restarts_on_edit() && !self.is_rollback {
            if self.would_restart(target) {
                self.stop(target);
            }
            // This is the last chance to install the guard without a restart. If it cannot be, the step that installs
            // it after every start refuses the plan.
            if !with_ticket {
                let _ = self.guard(target);
            }
        }
        let endpoints = Box::new(Endpoints::configured(self.service(target)));
        self.step(target.name(), Action::Start { with_ticket, endpoints });
    }

    pub fn verify(&mut self, target: EtcdHost) {
        let promote = self.planned_member(target.name()).is_some_and(|planned| planned.is_learner);
        self.step(target.name(), Action::Verify { cluster: self.plan.cluster, promote });
    }

    /// The last step on a host that was started.
    pub fn finish_host(&mut self, target: EtcdHost) {
        self.notes_on(target).retain(|note| !matches!(note, Note::Joining | Note::Paused { .. }));
        self.step(target.name(), Action::Finish { dependents: target.dependents() });
    }

    /// Moves leadership off a member that is about to stop or be removed, so that clients do not wait for an election.
    pub fn move_leader(&mut self, target: EtcdHost, preferred: impl Fn(&str) -> bool) {
        let others = self
            .planned_members
            .iter()
            .filter(|planned| planned.is_up && !planned.is_learner && planned.label() != target.name());
        let transferees: Vec<_> =
            others.map(|planned| planned.label().to_owned()).sorted_by_key(|host| !preferred(host)).collect();
        let votes = self.planned_member(target.name()).is_some_and(|planned| planned.is_up && !planned.is_learner);
        if votes && !transferees.is_empty() && self.status.versions().all(|version| version.can_move_leader()) {
            self.step(target.name(), Action::MoveLeader { transferees });
        }
    }
}
