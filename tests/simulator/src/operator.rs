//! Runs commands on the simulated hosts through the real pipeline, under a fault, and watches every step.

use std::collections::BTreeSet;
use std::future::{pending, ready};

use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_planner::member::Member;
use quorate_planner::observation::{GatherOptions, Observation};
use quorate_planner::pipeline::{self, Cluster, Consent, Event, Reporter, Steps};
use quorate_planner::plan::{Action, Intent, Plan, PlanOptions, Refusal, Step};

use super::mishap::Mishap;
use super::steps::{Halt, Hosts};
use super::store::Operation;
use super::view::observe;
use super::world::{Silence, World};

/// A failure that is injected into a run.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// quorate is killed before the step.
    Crash,
    /// This host dies before the step.
    DeadHost(usize),
    /// The first start from this step on succeeds, and etcd then dies.
    FailedStart,
    /// The step fails, before or after it has had its effect.
    FailedStep { has_effect: bool },
    /// From this step on, questions to the hosts in this bit mask get no answer. At step 0 that begins before the run.
    Unanswered(u8, Silence),
    /// This happens while the first confirmation prompt is waiting.
    DuringQuestion(Mishap),
    /// The dead hosts come back while the first confirmation prompt is waiting.
    ReturnDuringQuestion,
}

/// How the operator gives consent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answers {
    YesFlag,
    AlwaysYes,
    YesOnce,
}

/// How a run ended.
#[derive(Debug)]
pub enum End {
    Done,
    Refused(Refusal),
    Failed(String),
}

#[derive(Debug)]
pub struct Operator {
    /// The fault, and the number of steps after which it is injected.
    pub fault: Option<(usize, Fault)>,
    pub answers: Answers,
    /// Skips removals, and the checks that would notice, to show that a bad plan is caught.
    pub adds_before_removing: bool,
}

impl Default for Operator {
    fn default() -> Self {
        Self { fault: None, answers: Answers::AlwaysYes, adds_before_removing: false }
    }
}

/// What happened in one run.
pub struct Outcome {
    pub end: End,
    pub steps_taken: usize,
    /// The hosts on which a fault kept etcd from starting.
    pub struck: BTreeSet<String>,
    /// The world as it was before the first step, if there was one.
    pub before: Option<World>,
}

impl Operator {
    /// One run of a command. `Err` means that an invariant was violated.
    pub fn run(&self, world: &mut World, intent: &Intent) -> Result<Outcome, String> {
        let mut state = State::new(world.clone(), self.fault);
        if let Some((0, Fault::Unanswered(hosts, silence))) = state.fault {
            state.world.silence(hosts, Some(silence));
        }
        let run = Run { operator: self, intent, state: Mutex::new(state) };
        let consent = Consent { yes: self.answers == Answers::YesFlag, ..Consent::default() };
        // The pipeline never has to wait here, unless the run has been killed.
        let result = pipeline::run(&run, intent, &PlanOptions::default(), consent, &run).now_or_never();
        let mut state = run.state.into_inner();
        // Nothing can be started on a host that no longer takes logins. The run must then have said so.
        let is_shut_out =
            |host: &&String| state.world.index_of(host).is_some_and(|host| !state.world.machines[host].takes_logins());
        state.struck.extend(result.iter().flat_map(|result| &result.left_stopped).filter(is_shut_out).cloned());
        *world = state.world;
        world.silence(u8::MAX, None);
        if let Some(cause) = state.violation {
            let steps = state.shown.steps().map(|step| format!("{}: {}", step.host, step.action.name())).join("\n  ");
            return Err(format!("{cause}, in the plan\n  {steps}"));
        }
        let end = match result.map(|result| (result.refusal, result.error)) {
            None => End::Failed("killed".to_owned()),
            Some((Some(refusal), _)) => End::Refused(refusal),
            Some((_, Some(error))) => End::Failed(error.message),
            Some((_, None)) => End::Done,
        };
        Ok(Outcome { end, steps_taken: state.steps_taken, struck: state.struck, before: state.before })
    }
}

struct Run<'a> {
    operator: &'a Operator,
    intent: &'a Intent,
    state: Mutex<State>,
}

struct State {
    world: World,
    before: Option<World>,
    fault: Option<(usize, Fault)>,
    steps_taken: usize,
    questions: usize,
    shown: Plan,
    /// The steps of the plans that the operator said yes to, with their rollbacks.
    approved: BTreeSet<String>,
    struck: BTreeSet<String>,
    violation: Option<String>,
    is_over: bool,
}

pub fn is_rolling(intent: &Intent) -> bool {
    use Intent::{Configure, Reboot, Renew, Restart, RotateCa};
    matches!(intent, Restart { .. } | Reboot { .. } | Configure { .. } | Renew { .. } | RotateCa { .. })
}

fn key(step: &Step) -> String {
    format!("{} {}", step.host, step.action.effect())
}

impl State {
    fn new(world: World, fault: Option<(usize, Fault)>) -> Self {
        Self {
            world,
            before: None,
            fault,
            steps_taken: 0,
            questions: 0,
            shown: Plan::default(),
            approved: BTreeSet::new(),
            struck: BTreeSet::new(),
            violation: None,
            is_over: false,
        }
    }

    fn approve(&mut self) {
        let steps = self.shown.stages.iter().flat_map(|stage| stage.steps.iter().chain(&stage.rollback));
        self.approved.extend(steps.map(key));
    }

    /// Injects the faults that do not depend on the kind of step.
    fn before_step(&mut self) {
        self.before.get_or_insert_with(|| self.world.clone());
        match self.fault.filter(|(after, _)| self.steps_taken >= *after) {
            Some((_, Fault::Crash)) => self.is_over = true,
            Some((_, Fault::DeadHost(host))) => {
                Mishap::Dies(host).strike(&mut self.world, 1);
                self.fault = None;
            }
            Some((_, Fault::Unanswered(hosts, silence))) => self.world.silence(hosts, Some(silence)),
            _ => {}
        }
    }

    fn take(&mut self, step: &Step, intent: &Intent) -> Result<(), Halt> {
        let is_start = matches!(step.action, Action::Start { .. });
        let steps_taken = self.steps_taken;
        let fault = self.fault.take_if(|(after, fault)| {
            steps_taken >= *after
                && (matches!(fault, Fault::FailedStep { .. }) || (is_start && matches!(fault, Fault::FailedStart)))
        });
        self.steps_taken += 1;
        if fault.is_some() && is_start {
            self.struck.insert(step.host.clone());
        }
        match fault {
            // The service manager reports success all the same.
            Some((_, Fault::FailedStart)) => Ok(()),
            Some((_, Fault::FailedStep { has_effect })) => {
                if has_effect {
                    self.watch(step, intent)?;
                }
                Err(Halt::Failed("the step failed".to_owned()))
            }
            _ => self.watch(step, intent),
        }
    }

    /// Performs the step while a client writes, and checks that it lost no quorum and no write.
    fn watch(&mut self, step: &Step, intent: &Intent) -> Result<(), Halt> {
        let world = &mut self.world;
        let via = Hosts { world }.via(step).filter(|&via| world.quorum_of(via).is_some());
        if let Some(via) = via.filter(|_| self.steps_taken.is_multiple_of(5)) {
            world.propose(via, Operation::Put)?;
        }
        let (writes, quorum) = (world.surviving_writes(), via.and_then(|via| world.quorum_of(via)).cloned());
        Hosts { world }.perform(step)?;
        world.settle();
        let what = format!("{} on {}", step.action.name(), step.host);
        if let Some(write) = writes.difference(&world.surviving_writes()).next() {
            return Err(Halt::Violation(format!("{what} dropped the last copy of write {write}")));
        }
        let is_announced = |members: &[Member]| match step.action {
            // Before 3.4 a second voter cannot be added, or taken out again, without a pause.
            Action::Add { as_learner, .. } => !as_learner && members.len() == 1,
            Action::Stop { .. } => is_rolling(intent) && members.len() < 3,
            _ => false,
        };
        match quorum.filter(|quorum| !is_announced(&quorum.members)) {
            Some(quorum) if quorum.hosts.iter().all(|&host| world.quorum_of(host).is_none()) => {
                Err(Halt::Violation(format!("{what} cost the quorum")))
            }
            _ => Ok(()),
        }
    }
}

impl Cluster for Run<'_> {
    fn observe<'a>(&'a self, _: &'a GatherOptions) -> BoxFuture<'a, Observation> {
        ready(observe(&self.state.lock().world)).boxed()
    }

    /// Each observation logs in afresh.
    fn hosts_that_came_back(&self) -> BoxFuture<'_, Vec<String>> {
        ready(Vec::new()).boxed()
    }

    fn begin<'a>(&'a self, _: &'a Plan, _: &'a Observation) -> Box<dyn Steps + 'a> {
        Box::new(self)
    }
}

impl Steps for &Run<'_> {
    fn check<'a>(&'a self, step: &'a Step, _: usize) -> BoxFuture<'a, Result<()>> {
        let state = &mut *self.state.lock();
        state.before_step();
        if state.is_over {
            return pending().boxed();
        }
        let is_checked = step.needs_precondition && !self.operator.adds_before_removing;
        let checked = if is_checked { Hosts { world: &mut state.world }.check_precondition(step) } else { Ok(()) };
        ready(checked.map_err(Error::failed)).boxed()
    }

    fn perform<'a>(&'a self, step: &'a Step, _: usize) -> BoxFuture<'a, Result<Option<String>>> {
        let state = &mut *self.state.lock();
        let ended = if self.operator.adds_before_removing && matches!(step.action, Action::Remove { .. }) {
            Ok(())
        } else if harms_a_member(step, &state.world) && !state.approved.contains(&key(step)) {
            Err(Halt::Violation(format!("{} on {} was not approved", step.action.name(), step.host)))
        } else {
            state.take(step, self.intent)
        };
        match ended {
            Ok(()) => ready(Ok(None)).boxed(),
            Err(Halt::Failed(cause)) => ready(Err(Error::failed(cause))).boxed(),
            Err(Halt::Violation(cause)) => {
                (state.violation, state.is_over) = (Some(cause), true);
                pending().boxed()
            }
        }
    }

    fn has_lost_lock(&self) -> bool {
        false
    }
}

/// This is judged from the simulated hosts, and not from what the plan assumes about them.
fn harms_a_member(step: &Step, world: &World) -> bool {
    let host = world.index_of(&step.host);
    let store = host.and_then(|host| world.machines[host].sound_store());
    let is_voter = |host: usize, id| {
        world
            .quorum_of(host)
            .is_some_and(|quorum| quorum.members.iter().any(|member| member.id == id && !member.is_learner))
    };
    match &step.action {
        Action::Rebuild(_) => true,
        Action::Remove { id } => store.is_some_and(|store| store.identity.member == *id),
        Action::Stop { .. } => host.zip(store).is_some_and(|(host, store)| is_voter(host, store.identity.member)),
        _ => false,
    }
}

impl Reporter for Run<'_> {
    fn event(&self, _: Event) {}

    fn show(&self, plan: &Plan) -> Result<()> {
        let mut state = self.state.lock();
        state.shown = plan.clone();
        // The flag covers the first plan, and a later one only where nothing has failed in between.
        if self.operator.answers == Answers::YesFlag && state.struck.is_empty() {
            state.approve();
        }
        Ok(())
    }

    fn confirm(&self, _: &str) -> Option<bool> {
        let state = &mut *self.state.lock();
        state.questions += 1;
        match state.fault.take_if(|(_, fault)| matches!(fault, Fault::DuringQuestion(_) | Fault::ReturnDuringQuestion))
        {
            Some((_, Fault::DuringQuestion(mishap))) => mishap.strike(&mut state.world, 1),
            Some(_) => state.world.bring_back_the_dead(),
            None => {}
        }
        let is_yes = self.operator.answers == Answers::AlwaysYes || state.questions == 1;
        if is_yes {
            state.approve();
        }
        Some(is_yes)
    }

    fn will_retry(&self, _: &Error) {}
}
