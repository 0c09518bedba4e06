//! Carries plans out on the world as the executor would, with a fault at one step, and watches every step.

use itertools::Itertools;

use super::store::{Entry, Operation};
use super::view::observe;
use super::world::World;
use crate::etcd::conduct::MOST_ROUNDS;
use crate::etcd::member::Member;
use crate::etcd::note::Note;
use crate::etcd::plan::{self, Action, Intent, Plan, Refusal, Step, Terms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// quorate is killed before the step.
    Crash,
    /// This host dies before the step.
    DeadHost(usize),
    /// The first start from this step on fails.
    FailedStart,
}

#[derive(Debug)]
pub enum End {
    Done,
    Refused(Refusal),
    Failed(String),
}

enum Halt {
    Crashed,
    Failed(String),
    Violation(String),
}

impl From<String> for Halt {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

pub struct Operator<'a> {
    pub world: &'a mut World,
    /// Strikes after this many steps.
    pub fault: Option<(usize, Fault)>,
    /// Changes each plan before it runs, to show that a bad one is caught.
    pub tamper: fn(&mut Plan),
    pub steps_taken: usize,
}

impl Operator<'_> {
    /// One run of a command. `Err` is a broken promise.
    pub fn run(&mut self, intent: &Intent) -> Result<End, String> {
        let mut terms = Terms::default();
        for _ in 0..MOST_ROUNDS {
            let mut plan = match plan::plan(&observe(self.world), intent, &terms) {
                Ok(plan) if plan.is_empty() => return Ok(End::Done),
                Ok(plan) => plan,
                Err(refusal) => return Ok(End::Refused(refusal)),
            };
            (self.tamper)(&mut plan);
            match self.execute(&plan) {
                Ok(()) if intent.repeats() => {}
                Ok(()) => return Ok(End::Done),
                Err((Halt::Violation(cause), _)) => {
                    let steps = plan.steps().map(|step| format!("{}: {}", step.host, step.action.name())).join("\n  ");
                    return Err(format!("{cause}, in the plan\n  {steps}"));
                }
                Err((Halt::Crashed, _)) => return Ok(End::Failed("killed".to_owned())),
                Err((Halt::Failed(_), hosts))
                    if intent.repeats() && !hosts.iter().all(|host| terms.tried.contains(host)) =>
                {
                    terms.tried.extend(hosts)
                }
                Err((Halt::Failed(cause), _)) => return Ok(End::Failed(cause)),
            }
        }
        Ok(End::Failed("too many rounds".to_owned()))
    }

    /// An error comes with the hosts on which another plan may be tried.
    fn execute(&mut self, plan: &Plan) -> Result<(), (Halt, Vec<String>)> {
        for stage in &plan.stages {
            let (mut failed, mut cause) = (Vec::new(), None);
            for step in &stage.steps {
                if failed.contains(&step.host) || (!stage.at_once && cause.is_some()) {
                    continue;
                }
                match self.take(step) {
                    Ok(()) => {}
                    Err(Halt::Failed(why)) => {
                        failed.push(step.host.clone());
                        cause = Some(format!("{}: {}: {why}", step.host, step.action.name()));
                    }
                    Err(halt) => return Err((halt, Vec::new())),
                }
            }
            if let Some(cause) = cause {
                stage.rollback.iter().try_for_each(|step| self.take(step)).map_err(|halt| (halt, Vec::new()))?;
                return Err((Halt::Failed(cause), if stage.has_fallback { failed } else { Vec::new() }));
            }
        }
        Ok(())
    }

    fn take(&mut self, step: &Step) -> Result<(), Halt> {
        let is_start = matches!(step.action, Action::Start { .. });
        let is_due = |&mut (after, fault): &mut (usize, Fault)| {
            self.steps_taken >= after && (fault != Fault::FailedStart || is_start)
        };
        let fault = self.fault.take_if(is_due).map(|(_, fault)| fault);
        self.steps_taken += 1;
        match fault {
            Some(Fault::Crash) => return Err(Halt::Crashed),
            Some(Fault::DeadHost(host)) => {
                let count = self.world.machines.len();
                let machine = &mut self.world.machines[host % count];
                (machine.is_dead, machine.is_running) = (true, false);
                self.world.settle();
            }
            // The service manager reports success all the same.
            Some(Fault::FailedStart) => return Ok(()),
            None => {}
        }
        let via = self.via(step).filter(|&via| self.world.quorum_of(via).is_some());
        if let Some(via) = via.filter(|_| self.steps_taken.is_multiple_of(5)) {
            self.world.propose(via, Operation::Put)?;
        }
        let (writes, quorum) = (self.world.surviving_writes(), via.and_then(|via| self.world.quorum_of(via)).cloned());
        self.perform(step)?;
        self.world.settle();
        let what = format!("{} on {}", step.action.name(), step.host);
        if let Some(write) = writes.difference(&self.world.surviving_writes()).next() {
            return Err(Halt::Violation(format!("{what} dropped the last copy of write {write}")));
        }
        // Before 3.4 a second voter cannot be added, or taken out again, without a pause.
        let is_second_voter = |members: &[Member]| match step.action {
            Action::Add { as_learner, .. } => !as_learner && members.len() == 1,
            Action::Stop { .. } => !self.world.version.has_learners() && members.len() == 2 && !step.needs_premise,
            _ => false,
        };
        match quorum.filter(|quorum| !is_second_voter(&quorum.members)) {
            Some(quorum) if quorum.hosts.iter().all(|&host| self.world.quorum_of(host).is_none()) => {
                Err(Halt::Violation(format!("{what} cost the quorum")))
            }
            _ => Ok(()),
        }
    }

    fn via(&self, step: &Step) -> Option<usize> {
        let voters = step.seats.iter().filter(|seat| seat.is_up && !seat.is_learner);
        self.world.index_of(voters.min_by_key(|seat| seat.label() == step.host)?.label())
    }

    fn members(&self, step: &Step) -> Result<(usize, Vec<Member>), String> {
        let via = self.via(step).ok_or("no member to ask")?;
        Ok((via, self.world.quorum_of(via).ok_or("no quorum")?.members.clone()))
    }

    fn check_premise(&self, step: &Step) -> Result<(), String> {
        let (_, members) = self.members(step)?;
        let counted = step.seats.iter().filter(|seat| seat.is_up && !seat.is_learner);
        let are_up = counted
            .map(|seat| self.world.index_of(seat.label()))
            .all(|host| host.is_some_and(|host| self.world.quorum_of(host).is_some()));
        if are_up && step.foresees(&members) { Ok(()) } else { Err("the premise is gone".to_owned()) }
    }

    fn perform(&mut self, step: &Step) -> Result<(), Halt> {
        if step.needs_premise {
            self.check_premise(step)?;
        }
        let operation = match &step.action {
            Action::Remove { id } => Some(Operation::Remove(*id)),
            Action::Withdraw { urls } => self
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
                let host = self.world.index_of(&step.host).filter(|&host| !self.world.machines[host].is_dead);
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
        let mut renote = |old: &[Note], new: &[Note]| {
            machine.notes.retain(|note| old.iter().chain(new).all(|other| other.file_name() != note.file_name()));
            machine.notes.extend_from_slice(new);
        };
        let paused = Note::Paused { units: Vec::new() };
        match &step.action {
            Action::Remember(notes) => renote(&[], notes),
            Action::Forget(notes) => renote(notes, &[]),
            Action::Finish { .. } => {
                renote(&[Note::Joining, paused], &[]);
                machine.is_enabled = true;
            }
            Action::Disable => machine.is_enabled = false,
            Action::Stop { .. } => {
                renote(&[], &[paused]);
                machine.is_running = false;
            }
            Action::SetAside(_) | Action::Swap if machine.is_running => {
                return Err(Halt::Violation(format!("data was moved under etcd on {}", step.host)));
            }
            Action::SetAside(_) => machine.store = None,
            Action::Swap => machine.store = machine.staged.take(),
            Action::Render { initial_cluster, .. } => machine.initial_cluster.clone_from(initial_cluster),
            Action::Start { with_ticket, .. } => self.start(host, *with_ticket)?,
            Action::Rebuild(rebuild) => self.stage_rebuild(host, rebuild)?,
            Action::Verify { promote, .. } => {
                self.world.quorum_of(host).ok_or_else(|| "it is in no quorum".to_owned())?;
                if *promote {
                    self.check_premise(step)?;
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
