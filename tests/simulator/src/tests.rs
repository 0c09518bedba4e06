//! Checks the invariants on random cases.

use std::cell::Cell;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use quorate_planner::diagnose::{ClusterStatus, Code, Severity, SourceChoice, diagnose};
use quorate_planner::note::Note;
use quorate_planner::version::Version;

use crate::mishap::Mishap;
use crate::operator::{Answers, End, Fault, Operator, Outcome};
use crate::world::{Machine, SETTING, Silence, World};
use crate::{Tls, store, view};
use quorate_planner::plan::{Intent, PlanOptions, Refusal, plan};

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
    /// Here and below, `None` means every member.
    Restart(Option<usize>),
    Reboot(Option<usize>),
    Configure(Option<usize>),
    Renew,
    RotateCa {
        finish: bool,
    },
}

#[derive(Clone, Debug)]
struct Case {
    version: Version,
    has_static_pods: bool,
    founders: usize,
    spares: usize,
    mishaps: Vec<Mishap>,
    command: Command,
}

impl Case {
    fn world(&self) -> World {
        let mut world = World::after(self.version, self.founders, self.spares, &self.mishaps);
        world.has_static_pods = self.has_static_pods;
        let tls = match self.command {
            Command::Renew | Command::RotateCa { finish: false } => Some(Tls::BEFORE_ROTATION),
            Command::RotateCa { finish: true } => Some(Tls::TRUSTING_BOTH),
            _ => None,
        };
        // A host outside the cluster keeps its old certificate, and is no concern of the members.
        (0..self.founders).for_each(|host| world.machines[host].tls = tls);
        world
    }

    /// The operator knows which hosts are dead, and says so.
    fn intent(&self, world: &World) -> Intent {
        let name = |host: usize| world.machines[host % world.machines.len()].name.clone();
        let member = |host: Option<usize>| Vec::from_iter(host.map(|host| name(host % self.founders)));
        match self.command {
            Command::Recover => recovery(world),
            Command::Add(one, other) => Intent::Add { hosts: vec![name(one), name(other)], role: None },
            Command::Replace(old, new) => {
                Intent::Replace { old: name(old), new: name(old + 1 + new % (world.machines.len() - 1)) }
            }
            Command::Remove(host) => Intent::Remove { members: vec![name(host)] },
            Command::Apply => Intent::Apply { prune: true },
            Command::Restart(host) => Intent::Restart { hosts: member(host) },
            Command::Reboot(host) => Intent::Reboot { hosts: member(host), command: None, timeout: Default::default() },
            Command::Configure(host) => {
                Intent::Configure { hosts: member(host), settings: vec![(SETTING.0.into(), Some(SETTING.1.into()))] }
            }
            Command::Renew => Intent::Renew { all: true, days: None },
            Command::RotateCa { finish } => Intent::RotateCa { ca: Tls::new_ca(), finish },
        }
    }

    /// Runs the command as `operator`, and again with no fault. Gives the first run's steps, and whether the job got done.
    fn check(&self, operator: &Operator) -> Result<(usize, bool), String> {
        let mut world = self.world();
        let intent = self.intent(&world);
        let first = operator.run(&mut world, &intent)?;
        if !matches!(operator.fault, Some((_, Fault::Crash | Fault::DeadHost(_)))) {
            check_no_worse(&first, &world, &intent)?;
        }
        let intent = self.intent(&world);
        let is_done = match Operator::default().run(&mut world, &intent)?.end {
            End::Done => check_finished(&world, &intent).map(|()| true),
            End::Refused(refusal) => check_refusal(&world, &intent, &refusal).map(|()| false),
            End::Failed(cause) => Err(format!("running again failed: {cause}")),
        };
        Ok((first.steps_taken, is_done?))
    }
}

/// Checks that the cluster which the run took as authoritative serves as well as before, apart from what the command
/// asked for and from members whose start was made to fail.
fn check_no_worse(outcome: &Outcome, after: &World, intent: &Intent) -> Result<(), String> {
    let Some(mut before) = outcome.before.clone() else { return Ok(()) };
    before.silence(u8::MAX, None);
    let (then, now) = (view::observe(&before), view::observe(after));
    let choice = intent.source_choice(&PlanOptions::default());
    let (then, now) = (ClusterStatus::new(&then, &choice), ClusterStatus::new(&now, &choice));
    let Some(quorum) =
        then.best_replica().and_then(|best_replica| before.quorum_of(before.index_of(&best_replica.host.name)?))
    else {
        return Ok(());
    };
    let leaving = usize::from(matches!(intent, Intent::Remove { .. } | Intent::Replace { .. }));
    let (was, is) = (then.quorum_status(), now.quorum_status());
    // Before 3.4, a sole member has no quorum from the `member add` of a second until that one starts.
    let is_growing = was.voters <= 1 + leaving && is.voters == 2 && !after.version.has_learners();
    let was_struck_down = !is.has_quorum() && is.voters < 3 && (is_growing || !outcome.struck.is_empty());
    if is.up + leaving + outcome.struck.len() < was.up && !was_struck_down {
        return Err(format!("the run began with {was:?} and ended with {is:?}, as {:?}", outcome.end));
    }
    let served = |world: &World, leader: usize| {
        world.machines[leader].store.iter().flat_map(|store| store.writes()).collect_vec()
    };
    let keys = served(&before, quorum.leader);
    match after.quorums.iter().any(|quorum| keys.iter().all(|key| served(after, quorum.leader).contains(key))) {
        false if !was_struck_down => Err(format!("keys are no longer served after {:?}", outcome.end)),
        _ => Ok(()),
    }
}

fn recovery(world: &World) -> Intent {
    let is_made_anew = |machine: &Machine| machine.store.is_none() && machine.address != machine.provisioned_at;
    let lost = world.machines.iter().filter(|machine| machine.is_dead || is_made_anew(machine));
    Intent::Recover { lost: lost.map(|machine| machine.name.clone()).collect() }
}

fn check_finished(world: &World, intent: &Intent) -> Result<(), String> {
    let observation = view::observe(world);
    match plan(&observation, intent, &PlanOptions::default()) {
        Ok(plan)
            if plan.is_empty()
                || matches!(intent, Intent::Restart { .. } | Intent::Reboot { .. } | Intent::Renew { .. }) => {}
        // A host that is named to join is never taken as the authoritative cluster, even once it is the whole cluster
        // and each other host is in a cluster of its own.
        Err(Refusal::ForeignData { .. } | Refusal::UnclearSide { .. })
            if !intent.repeats() && world.quorums.iter().all(|quorum| quorum.hosts.len() == 1) => {}
        // A host that was evicted by hand leaves no note, so once its data is set aside it could be any unmatched member.
        Err(Refusal::UnmatchedMember { .. }) if !intent.repeats() => {}
        other => return Err(format!("a finished command still has something to say: {other:?}")),
    }
    let findings = diagnose(&ClusterStatus::new(&observation, &SourceChoice::default()));
    // A second copy that is stopped does no harm, and only the operator can say what its host is for.
    match findings.iter().find(|finding| finding.severity == Severity::Error && finding.code != Code::DuplicateMember) {
        Some(finding) if intent.repeats() => Err(format!("the recovery left {finding:?}")),
        _ => Ok(()),
    }
}

/// A recovery may refuse only for lack of a voter's data, or because it cannot tell which raft log to keep.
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

fn any_mishap() -> impl Strategy<Value = Mishap> {
    (0..17, 0..7usize, any::<bool>()).prop_map(|(kind, host, alone)| match kind {
        0 => Mishap::Writes,
        1 | 2 => Mishap::Dies(host),
        3 => Mishap::Stops(host),
        4 => Mishap::LosesDisk(host),
        5 => Mishap::IsCorrupted(host),
        6 => Mishap::GetsNewAddress(host),
        7 => Mishap::VolumeMoves(host),
        8 => Mishap::IsEvicted(host),
        9 => Mishap::IsAddedByHand(host),
        10 => Mishap::GhostIsAdded,
        11 => Mishap::StaysLearner(host),
        12 => Mishap::Strays(host, alone),
        13 | 14 => Mishap::PowerCut,
        15 => Mishap::Refounding,
        _ => Mishap::LostHostsReturn(host),
    })
}

fn any_case(command: impl Strategy<Value = Command>, most_mishaps: usize) -> impl Strategy<Value = Case> {
    let shape = (prop::sample::select(VERSIONS.as_slice()), prop::bool::weighted(0.3), 1..=5usize, 1..=2usize);
    (shape, prop::collection::vec(any_mishap(), 0..=most_mishaps), command).prop_map(
        |((version, has_static_pods, founders, spares), mishaps, command)| Case {
            version,
            has_static_pods,
            founders,
            spares,
            mishaps,
            command,
        },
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

fn any_rolling_change() -> impl Strategy<Value = Command> {
    (0..6, prop::option::of(0..5usize)).prop_map(|(kind, host)| match kind {
        0 => Command::Restart(host),
        1 => Command::Reboot(host),
        2 => Command::Configure(host),
        3 => Command::Renew,
        kind => Command::RotateCa { finish: kind == 4 },
    })
}

fn any_operator() -> impl Strategy<Value = Operator> {
    let silence = prop_oneof![Just(Silence::ClientPort), Just(Silence::Ssh)];
    let hosts = prop_oneof![any::<u8>(), Just(u8::MAX), (0..7).prop_map(|host| 1u8 << host)];
    let fault = prop_oneof![
        1 => Just(Fault::Crash),
        1 => (0..7usize).prop_map(Fault::DeadHost),
        1 => Just(Fault::FailedStart),
        2 => any::<bool>().prop_map(|has_effect| Fault::FailedStep { has_effect }),
        2 => (hosts, silence).prop_map(|(hosts, silence)| Fault::Unanswered(hosts, silence)),
        1 => prop_oneof![3 => any_mishap().prop_map(Fault::DuringQuestion), 1 => Just(Fault::ReturnDuringQuestion)],
    ];
    let answers = prop::sample::select([Answers::YesFlag, Answers::AlwaysYes, Answers::YesOnce].as_slice());
    (prop_oneof![1 => Just(0), 4 => 0..30usize], fault, answers).prop_map(|(step, fault, answers)| Operator {
        fault: Some((step, fault)),
        answers,
        ..Operator::default()
    })
}

/// The default suits a quick check. The whole suite sets QUORATE_SIMULATOR_CASES higher.
fn cases() -> u32 {
    std::env::var("QUORATE_SIMULATOR_CASES").map_or(500, |text| text.parse().unwrap())
}

/// QUORATE_SIMULATOR_SEED tries other cases.
fn runner(cases: u32) -> TestRunner {
    let seed: u64 = std::env::var("QUORATE_SIMULATOR_SEED").map_or(0, |text| text.parse().unwrap());
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    TestRunner::new_with_rng(Config { cases, failure_persistence: None, ..Config::default() }, random)
}

/// Refusing everything would keep every invariant, so most cases must also end well.
fn holds_under_a_fault(cases: u32, any_case: impl Strategy<Value = Case>) {
    let finished = Cell::new(0);
    let outcome = runner(cases).run(&(any_case, any_operator()), |(case, operator)| {
        let (_, is_done) = case.check(&operator).map_err(TestCaseError::fail)?;
        finished.set(finished.get() + u32::from(is_done));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(finished.get() * 2 > cases, "only {} of {cases} cases got done", finished.get());
}

#[test]
fn recoveries_keep_their_promises() {
    holds_under_a_fault(cases(), any_case(Just(Command::Recover), 4));
}

#[test]
fn membership_changes_keep_their_promises() {
    holds_under_a_fault(cases(), any_case(any_change(), 2));
}

#[test]
fn rolling_changes_keep_their_promises() {
    holds_under_a_fault(cases() / 2, any_case(any_rolling_change(), 1));
}

#[test]
fn every_step_survives_every_fault() {
    let outcome = runner(cases().div_ceil(160)).run(
        &any_case(prop_oneof![Just(Command::Recover), any_change(), any_rolling_change()], 3),
        |case| {
            let (steps, _) = case.check(&Operator::default()).map_err(TestCaseError::fail)?;
            let faults = |step: usize| {
                let (failure, silence) =
                    (Fault::FailedStep { has_effect: step.is_multiple_of(2) }, Silence::ClientPort);
                [Fault::Crash, Fault::FailedStart, Fault::DeadHost(step), failure, Fault::Unanswered(u8::MAX, silence)]
                    .map(|fault| (step, fault))
            };
            for fault in (0..steps).flat_map(faults) {
                let operator = Operator { fault: Some(fault), answers: Answers::YesFlag, ..Operator::default() };
                case.check(&operator).map_err(|cause| TestCaseError::fail(format!("{fault:?}: {cause}")))?;
            }
            Ok(())
        },
    );
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn adding_before_removing_is_caught() {
    let replacements = any_case((0..7usize, 0..7usize).prop_map(|(old, new)| Command::Replace(old, new)), 1);
    let lost_quorum = |case: &Case| {
        case.check(&Operator { adds_before_removing: true, ..Operator::default() })
            .is_err_and(|cause| cause.contains("cost the quorum"))
    };
    let outcome = runner(2000)
        .run(&replacements, |case| if lost_quorum(&case) { Err(TestCaseError::fail("caught")) } else { Ok(()) });
    assert!(outcome.is_err(), "no case lost its quorum");
}
