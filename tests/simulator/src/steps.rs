//! What each step does to the simulated hosts.

use quorate_planner::member::Member;
use quorate_planner::note::Note;
use quorate_planner::plan::{self, Action, Step};

use super::store::{Entry, Operation};
use super::world::{SETTING, World};

/// Why a step stopped the run.
pub enum Halt {
    Failed(String),
    /// The step should never have been tried.
    Violation(String),
}

impl From<String> for Halt {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

/// Performs plan steps on the simulated hosts.
pub struct Hosts<'a> {
    pub world: &'a mut World,
}

impl Hosts<'_> {
    pub fn via(&self, step: &Step) -> Option<usize> {
        let voters = step.planned_members.iter().filter(|planned| planned.is_up && !planned.is_learner);
        self.world.index_of(voters.min_by_key(|planned| planned.label() == step.host)?.label())
    }

    fn members(&self, step: &Step) -> Result<(usize, Vec<Member>), String> {
        let via = self.via(step).filter(|&via| self.world.machines[via].can_be_asked()).ok_or("no member to ask")?;
        Ok((via, self.world.quorum_of(via).ok_or("no quorum")?.members.clone()))
    }

    pub fn check_precondition(&self, step: &Step) -> Result<(), String> {
        let (_, members) = self.members(step)?;
        let counted = step.planned_members.iter().filter(|planned| planned.is_up && !planned.is_learner);
        let are_up = counted.map(|planned| self.world.index_of(planned.label())).all(|host| {
            host.is_some_and(|host| self.world.quorum_of(host).is_some() && self.world.machines[host].can_be_asked())
        });
        if are_up && step.expects_members(&members) {
            Ok(())
        } else {
            Err("the precondition no longer holds".to_owned())
        }
    }

    pub fn perform(&mut self, step: &Step) -> Result<(), Halt> {
        let operation = match &step.action {
            Action::Remove { id } => Some(Operation::Remove(*id)),
            Action::MemberRemoveByUrl { urls } => self
                .members(step)?
                .1
                .iter()
                .find(|member| member.peer_urls == *urls)
                .map(|member| Operation::Remove(member.id)),
            Action::Update { id, urls } => Some(Operation::Update(*id, urls.clone())),
            Action::Add { urls, as_learner } => {
                let member = self.world.new_member(urls[0].clone(), *as_learner && self.world.version.has_learners());
                self.world.may_add(self.members(step)?.0, &member)?;
                Some(Operation::Add(member))
            }
            _ => {
                let host = self.world.index_of(&step.host).filter(|&host| self.world.machines[host].takes_logins());
                self.on_host(step, host.ok_or_else(|| "the host is gone".to_owned())?)?
            }
        };
        match operation {
            Some(operation) => Ok(self.world.propose(self.members(step)?.0, operation)?),
            None => Ok(()),
        }
    }

    fn on_host(&mut self, step: &Step, host: usize) -> Result<Option<Operation>, Halt> {
        let machine = &mut self.world.machines[host];
        if self.world.has_static_pods && machine.is_running && !step.action.edits().is_empty() {
            return Err(Halt::Violation(format!("the manifest was edited under etcd on {}", step.host)));
        }
        let mut renote = |old: &[Note], new: &[Note]| {
            machine.notes.retain(|note| old.iter().chain(new).all(|other| other.file_name() != note.file_name()));
            machine.notes.extend_from_slice(new);
        };
        let paused = Note::Paused { units: Vec::new() };
        match &step.action {
            Action::WriteNotes(notes) => renote(&[], notes),
            Action::DropNotes(notes) => renote(notes, &[]),
            Action::Finish { .. } => {
                renote(&[Note::Joining, paused], &[]);
                machine.is_enabled = true;
            }
            Action::Disable => machine.is_enabled = false,
            Action::Stop { .. } => {
                renote(&[], &[paused]);
                (machine.is_running, machine.tls_when_stopped) = (false, machine.tls);
            }
            Action::Edit { edits, .. } => {
                let has = |text: &Option<String>| text.as_ref().is_some_and(|text| text.contains(SETTING.1));
                for edit in edits.iter().filter(|edit| has(&edit.before) != has(&edit.after)) {
                    machine.has_setting = has(&edit.after);
                }
            }
            Action::TrustCa { .. } | Action::DropOldCa { .. } | Action::Renew(_) => {
                machine.tls.iter_mut().for_each(|tls| tls.apply(&step.action))
            }
            Action::RestoreFiles => machine.tls = machine.tls_when_stopped,
            // A stopped pod's manifest is out of the kubelet's folder.
            Action::Reboot { .. } => {
                machine.is_running =
                    !self.world.has_static_pods && machine.is_enabled && machine.sound_store().is_some()
            }
            Action::CatchUp if !machine.is_running => return Err(Halt::Failed("etcd did not stay up".to_owned())),
            Action::MoveDataAside(_) | Action::Swap if machine.is_running => {
                return Err(Halt::Violation(format!("data was moved under etcd on {}", step.host)));
            }
            Action::MoveDataAside(_) => machine.store = None,
            Action::Swap => machine.store = machine.staged.take().or(machine.store.take()),
            Action::Render { initial_cluster, .. } => machine.initial_cluster.clone_from(initial_cluster),
            Action::Start { with_ticket, .. } => {
                self.check_trust(step, host).and_then(|()| self.start(host, *with_ticket))?
            }
            Action::Resume { .. } => self.check_trust(step, host).and_then(|()| self.start(host, false))?,
            Action::Rebuild(rebuild) => self.stage_rebuild(host, rebuild)?,
            Action::Verify { promote, .. } => {
                let is_known = self.world.machines[host].can_be_asked();
                self.world.quorum_of(host).filter(|_| is_known).ok_or_else(|| "no read goes through it".to_owned())?;
                if *promote {
                    self.check_precondition(step)?;
                    return Ok(self.world.machines[host]
                        .store
                        .as_ref()
                        .map(|store| Operation::Promote(store.identity.member)));
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn check_trust(&self, step: &Step, host: usize) -> Result<(), Halt> {
        let members = step.planned_members.iter().filter_map(|planned| self.world.index_of(planned.label()));
        let mut pairs = members.filter_map(|member| self.world.machines[member].tls.zip(self.world.machines[host].tls));
        match pairs.all(|(theirs, own)| own.works_with(theirs)) {
            true => Ok(()),
            false => Err(Halt::Violation("a member started beside one that it has no trust with".to_owned())),
        }
    }

    fn start(&mut self, host: usize, with_ticket: bool) -> Result<(), Halt> {
        if self.world.machines[host].store.is_none() != with_ticket {
            return Err(Halt::Violation("a start did not match what the data directory held".to_owned()));
        }
        if with_ticket && self.world.enter(host).is_some_and(|member| member.has_started()) {
            return Err(Halt::Violation("an empty host started under an ID that has voted".to_owned()));
        }
        let machine = &mut self.world.machines[host];
        machine.is_running = machine.sound_store().is_some();
        Ok(())
    }

    fn stage_rebuild(&mut self, host: usize, rebuild: &plan::Rebuild) -> Result<(), Halt> {
        for (name, last) in &rebuild.logs {
            let other =
                self.world.index_of(name).map(|other| &self.world.machines[other]).filter(|other| !other.is_running);
            other
                .and_then(|other| other.sound_store())
                .filter(|store| store.last() == *last)
                .ok_or_else(|| "a log has changed".to_owned())?;
        }
        let mut copy = self.world.machines[host].store.clone().unwrap();
        let (own, others): (Vec<_>, Vec<_>) =
            copy.members_at_end().into_iter().partition(|member| member.id == rebuild.member);
        if own.iter().all(|member| member.is_learner) {
            return Err(Halt::Violation("a learner or a removed member was forced".to_owned()));
        }
        for operation in others
            .iter()
            .map(|member| Operation::Remove(member.id))
            .chain([Operation::Update(rebuild.member, rebuild.urls.clone())])
        {
            copy.entries.push(Entry { term: copy.last().term, mark: self.world.fresh_number(), operation });
        }
        copy.commit = copy.entries.len();
        self.world.machines[host].staged = Some(copy);
        Ok(())
    }
}
