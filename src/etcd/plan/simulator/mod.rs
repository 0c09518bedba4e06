//! Runs the planner against a model of hosts and of etcd's membership rules, from random broken states, under faults.
//!
//! The promises: no step costs a quorum that existed, no last copy of an acknowledged write is dropped, and running
//! again finishes the job or refuses with a reason.

mod mishap;
mod operator;
mod store;
mod view;
mod world;

use std::cell::Cell;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{Action, Intent, Plan, Refusal, Terms};
use crate::etcd::diagnose::{Hint, Picture, Severity, diagnose};
use crate::etcd::note::Note;
use crate::etcd::version::Version;
use mishap::{Mishap, any_mishap};
use operator::{End, Fault, Operator};
use store::Operation;
use world::{Machine, World};

const VERSIONS: [Version; 6] = [
    Version::new(3, 0, 15),
    Version::new(3, 1, 16),
    Version::new(3, 3, 15),
    Version::new(3, 4, 23),
    Version::new(3, 5, 16),
    Version::new(3, 6, 11),
];

#[derive(Clone, Copy, Debug)]
enum Command {
    Recover,
    Add(usize, usize),
    Replace(usize, usize),
    Remove(usize),
    Apply,
}

#[derive(Clone, Debug)]
struct Case {
    version: Version,
    founders: usize,
    spares: usize,
    mishaps: Vec<Mishap>,
    command: Command,
}

impl Case {
    fn world(&self) -> World {
        let mut world = World::new(self.version, (self.founders + self.spares) as u8);
        let founders = (0..self.founders).collect_vec();
        world.found(&founders, &founders);
        world.propose(0, Operation::Put).unwrap();
        self.mishaps.iter().for_each(|mishap| mishap.strike(&mut world, self.founders));
        world
    }

    /// The operator knows which hosts are dead, and says so.
    fn intent(&self, world: &World) -> Intent {
        let name = |host: usize| world.machines[host % world.machines.len()].name.clone();
        match self.command {
            Command::Recover => recovery(world),
            Command::Add(one, other) => Intent::Add { hosts: vec![name(one), name(other)], role: None },
            Command::Replace(old, new) => {
                Intent::Replace { old: name(old), new: name(old + 1 + new % (world.machines.len() - 1)) }
            }
            Command::Remove(host) => Intent::Remove { members: vec![name(host)] },
            Command::Apply => Intent::Apply { prune: true },
        }
    }

    /// Runs the command under `fault`, and again without. Gives the first run's steps, and whether the job got done.
    fn check(&self, fault: Option<(usize, Fault)>, tamper: fn(&mut Plan)) -> Result<(usize, bool), String> {
        let mut world = self.world();
        let intent = self.intent(&world);
        let mut operator = Operator { world: &mut world, fault, tamper, steps_taken: 0 };
        operator.run(&intent)?;
        let steps = operator.steps_taken;
        operator.fault = None;
        let intent = self.intent(operator.world);
        match operator.run(&intent)? {
            End::Done => check_finished(operator.world, &intent).map(|()| (steps, true)),
            End::Refused(refusal) => check_refusal(operator.world, &intent, &refusal).map(|()| (steps, false)),
            End::Failed(cause) => Err(format!("running again failed: {cause}")),
        }
    }
}

fn recovery(world: &World) -> Intent {
    let is_made_anew = |machine: &Machine| machine.store.is_none() && machine.address != machine.provisioned_at;
    let lost = world.machines.iter().filter(|machine| machine.is_dead || is_made_anew(machine));
    Intent::Recover { lost: lost.map(|machine| machine.name.clone()).collect() }
}

fn check_finished(world: &World, intent: &Intent) -> Result<(), String> {
    let observation = view::observe(world);
    match super::plan(&observation, intent, &Terms::default()) {
        Ok(plan) if plan.is_empty() => {}
        // A host that is named to join is never the real side, even once it is the whole cluster beside a stray.
        Err(Refusal::ForeignData { .. })
            if !intent.repeats() && world.quorums.iter().all(|quorum| quorum.hosts.len() == 1) => {}
        other => return Err(format!("a finished command still has something to say: {other:?}")),
    }
    let findings = diagnose(&Picture::new(&observation, &Hint::default()));
    match findings.iter().find(|finding| finding.severity == Severity::Error) {
        Some(finding) if intent.repeats() => Err(format!("the recovery left {finding:?}")),
        _ => Ok(()),
    }
}

/// A recovery may refuse only for lack of a voter's data, or because it cannot tell which history to keep.
fn check_refusal(world: &World, intent: &Intent, refusal: &Refusal) -> Result<(), String> {
    let stores =
        || world.machines.iter().filter(|machine| !machine.is_dead).filter_map(|machine| machine.store.as_ref());
    let is_removed = |store: &store::Store| {
        stores().any(|other| !other.is_damaged && other.removed().contains(&store.identity.member))
    };
    let votes = |store: &&store::Store| {
        !store.is_damaged
            && !is_removed(store)
            && store.members_at_end().iter().any(|member| member.id == store.identity.member && !member.is_learner)
    };
    let holds_all =
        |store: &store::Store| stores().flat_map(|other| other.writes()).all(|write| store.writes().contains(&write));
    let remembers_rebuild = |machine: &&Machine| machine.notes.iter().any(|note| matches!(note, Note::Rebuilt(_)));
    let is_rebuild_forgotten =
        world.machines.iter().filter(remembers_rebuild).map(|machine| machine.is_dead).all_equal_value() == Ok(true);
    let is_fair = match refusal {
        _ if !intent.repeats() || stores().next().is_none() => true,
        Refusal::NoData { .. } | Refusal::ForeignData { .. } => !stores().filter(votes).any(holds_all),
        Refusal::UnclearSide { .. } if is_rebuild_forgotten => true,
        Refusal::UnclearSide { .. } => {
            stores().all(|store| store.writes().next().is_none()) || !stores().filter(votes).any(holds_all)
        }
        Refusal::UnreadData { .. } => stores().any(|store| store.is_damaged),
        _ => false,
    };
    if is_fair { Ok(()) } else { Err(format!("the recovery was refused without need: {refusal}")) }
}

fn any_case(command: impl Strategy<Value = Command>, most_mishaps: usize) -> impl Strategy<Value = Case> {
    let shape = (prop::sample::select(VERSIONS.as_slice()), 1..=5usize, 1..=2usize);
    (shape, prop::collection::vec(any_mishap(), 0..=most_mishaps), command).prop_map(
        |((version, founders, spares), mishaps, command)| Case { version, founders, spares, mishaps, command },
    )
}

fn any_change() -> impl Strategy<Value = Command> {
    (0..6, 0..7usize, 0..7usize).prop_map(|(kind, one, other)| match kind {
        0 | 1 => Command::Add(one, other),
        2 | 3 => Command::Replace(one, other),
        4 => Command::Remove(one),
        _ => Command::Apply,
    })
}

fn any_fault() -> impl Strategy<Value = (usize, Fault)> {
    (0..30usize, prop_oneof![Just(Fault::Crash), (0..7usize).prop_map(Fault::DeadHost), Just(Fault::FailedStart)])
}

/// QUORATE_SIMULATOR_SEED tries other cases.
fn runner(cases: u32) -> TestRunner {
    let seed: u64 = std::env::var("QUORATE_SIMULATOR_SEED").map_or(0, |text| text.parse().unwrap());
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    TestRunner::new_with_rng(Config { cases, failure_persistence: None, ..Config::default() }, random)
}

/// Refusing everything would keep every promise, so most cases must also end well.
fn holds_under_a_fault(cases: u32, any_case: impl Strategy<Value = Case>) {
    let finished = Cell::new(0);
    let outcome = runner(cases).run(&(any_case, any_fault()), |(case, fault)| {
        let (_, is_done) = case.check(Some(fault), |_| {}).map_err(TestCaseError::fail)?;
        finished.set(finished.get() + u32::from(is_done));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(finished.get() * 2 > cases, "only {} of {cases} cases got done", finished.get());
}

#[test]
fn recoveries_keep_their_promises() {
    holds_under_a_fault(5000, any_case(Just(Command::Recover), 4));
}

#[test]
fn membership_changes_keep_their_promises() {
    holds_under_a_fault(5000, any_case(any_change(), 2));
}

#[test]
fn every_step_survives_every_fault() {
    let outcome = runner(30).run(&any_case(prop_oneof![Just(Command::Recover), any_change()], 3), |case| {
        let (steps, _) = case.check(None, |_| {}).map_err(TestCaseError::fail)?;
        let faults = |step| [Fault::Crash, Fault::FailedStart, Fault::DeadHost(step)].map(|fault| (step, fault));
        for fault in (0..steps).flat_map(faults) {
            case.check(Some(fault), |_| {}).map_err(|cause| TestCaseError::fail(format!("{fault:?}: {cause}")))?;
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Moves each removal to the end of its plan, and takes away the looks that would notice.
fn add_before_remove(plan: &mut Plan) {
    let mut removals = Vec::new();
    for stage in &mut plan.stages {
        stage.steps.iter_mut().for_each(|step| step.needs_premise = false);
        removals.extend(stage.steps.extract_if(.., |step| matches!(step.action, Action::Remove { .. })));
    }
    plan.stages.last_mut().unwrap().steps.extend(removals);
}

#[test]
fn adding_before_removing_is_caught() {
    let replacements = any_case((0..7usize, 0..7usize).prop_map(|(old, new)| Command::Replace(old, new)), 1);
    let lost_quorum =
        |case: &Case| case.check(None, add_before_remove).is_err_and(|cause| cause.contains("cost the quorum"));
    let outcome = runner(2000)
        .run(&replacements, |case| if lost_quorum(&case) { Err(TestCaseError::fail("caught")) } else { Ok(()) });
    assert!(outcome.is_err(), "no case lost its quorum");
}
