//! Takes the members through a change one at a time. Every plan that restarts healthy members is built on [`roll`].

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Refusal, certificates, checks, prepare, schedule, settings};
use crate::diagnose::{DataDirState, QuorumStatus};
use crate::endpoints::Endpoints;
use crate::service::{FileEdit, Service};
use crate::version::Version;

/// One round over the members.
#[derive(Clone, Copy)]
pub struct Pass<'p> {
    /// The title of each member's stage, up to the host's name.
    pub title: &'p str,
    /// Refuses a member that might not start again.
    pub check: fn(EtcdHost) -> Result<(), Refusal>,
}

impl<'p> Pass<'p> {
    pub fn new(title: &'p str) -> Self {
        Self { title, check: |target| checks::startable(target).and_then(|()| same_series(target)) }
    }
}

/// The steps of one member's turn, and those that undo them if it does not come back.
#[derive(Default)]
pub struct MemberChange {
    pub before_stop: Vec<Action>,
    pub while_stopped: Vec<Action>,
    /// These run last to first.
    pub undo_while_stopped: Vec<Action>,
    pub undo_after_start: Vec<Action>,
}

impl MemberChange {
    /// For steps that write certificates or CA files.
    pub fn replacing_files(while_stopped: impl IntoIterator<Item = Action>) -> Self {
        let while_stopped = while_stopped.into_iter().collect();
        Self { while_stopped, undo_while_stopped: vec![Action::RestoreFiles], ..Self::default() }
    }

    pub fn edit(&mut self, purpose: &'static str, edits: Vec<FileEdit>) {
        if !edits.is_empty() {
            self.undo_while_stopped.push(Action::undoing(&edits));
            self.while_stopped.push(Action::Edit { purpose, edits });
        }
    }
}

/// Stops each member that is due, makes its change, starts it, and waits until it serves before going on. If it does
/// not come back, its change is undone. A member that an interrupted run left stopped is restarted even if not due.
pub fn roll<'a>(
    builder: &mut PlanBuilder<'a>,
    pass: Pass,
    members: &[EtcdHost<'a>],
    is_due: impl Fn(EtcdHost<'a>) -> bool,
    mut change: impl FnMut(&mut PlanBuilder<'a>, EtcdHost<'a>) -> Result<MemberChange, Refusal>,
) -> Result<(), Refusal> {
    let mut done = Vec::new();
    for &target in members {
        let is_due = is_due(target);
        if !is_due && !builder.is_paused(target) {
            continue;
        }
        (pass.check)(target)?;
        warn_of_outage(builder);
        prepare::backup(builder, &[])?;
        builder.stage(format!("{} {}", if is_due { pass.title } else { "Restart" }, target.name()));
        certificates::in_date(builder, target)?;
        builder.guard(target)?;
        settings::fit_to_host(builder, target)?;
        move_leader(builder, target, &done);
        let before = builder.service(target).clone();
        let change = if is_due { change(builder, target)? } else { MemberChange::default() };
        take_turn(builder, target, change, &before)?;
        done.push(target);
    }
    Ok(())
}

fn take_turn(
    builder: &mut PlanBuilder,
    target: EtcdHost,
    change: MemberChange,
    before: &Service,
) -> Result<(), Refusal> {
    let add = |builder: &mut PlanBuilder, actions: Vec<Action>| {
        actions.into_iter().for_each(|action| builder.step(target.name(), action));
    };
    let MemberChange { before_stop, while_stopped, mut undo_while_stopped, undo_after_start } = change;
    let was_interrupted = builder.is_paused(target);
    builder.continue_in_new_stage();
    add(builder, before_stop);
    builder.stop(target);
    add(builder, while_stopped);
    if !undo_while_stopped.is_empty() || !undo_after_start.is_empty() {
        undo_while_stopped.reverse();
        builder.rollback(|builder| {
            builder.stop(target);
            add(builder, undo_while_stopped);
            builder.assume_service(target, before.clone());
            builder.start(target, false);
            add(builder, undo_after_start);
            verify(builder, target);
            builder.finish_host(target);
            Ok(())
        })?;
    }
    if !before.is_gateway() {
        builder.chown(target);
    }
    builder.start(target, false);
    verify(builder, target);
    builder.stage("");
    let access = |service: &Service| {
        let Endpoints { client_url, client_files, .. } = Endpoints::configured(service);
        (client_url, client_files, service.image().map(str::to_owned))
    };
    if was_interrupted || access(before) != access(builder.service(target)) {
        schedule::refresh(builder, target);
    }
    builder.finish_host(target);
    Ok(())
}

fn verify(builder: &mut PlanBuilder, target: EtcdHost) {
    if target.facts.service.is_gateway() {
        builder.step(target.name(), Action::VerifyGateway);
    } else {
        builder.verify(target);
    }
}

/// The members in the order to take them: one that an interrupted run left stopped, the followers, then the leader.
/// Every other member must be up.
pub fn order<'a>(builder: &PlanBuilder<'a>) -> Result<Vec<EtcdHost<'a>>, Refusal> {
    checks::cluster(builder)?;
    let members = builder.targets().filter(|target| target.host_status.entry.is_some()).collect_vec();
    let paused = members.iter().copied().find(|target| target.facts.paused().is_some() && !target.host_status.serves);
    // Of two voters, the one that runs cannot serve until the other is back.
    let awaits_it =
        |target: &EtcdHost| paused.is_some() && builder.quorum_status().voters == 2 && builder.is_running(*target);
    checks::all_up(builder, &members.iter().copied().filter(awaits_it).chain(paused).collect_vec())?;
    members.iter().copied().try_for_each(sound_voter)?;
    let leader = builder.status.leader();
    let turn = |target: &EtcdHost| (!target.is_among(paused.as_slice()), target.host_status.member() == leader);
    Ok(members.into_iter().sorted_by_key(turn).collect())
}

/// The order for a command that takes the names of hosts. With none, every member is meant.
pub fn order_for<'a>(builder: &PlanBuilder<'a>, hosts: &[String]) -> Result<Vec<EtcdHost<'a>>, Refusal> {
    if hosts.is_empty() { order(builder) } else { order_keeping_quorum(builder, hosts) }
}

pub fn is_named(hosts: &[String]) -> impl Fn(EtcdHost) -> bool {
    move |target| hosts.is_empty() || hosts.iter().any(|host| host == target.name())
}

/// As [`order`], for a change to the `named` members alone. Others may be down, as long as the quorum holds.
pub fn order_keeping_quorum<'a>(builder: &PlanBuilder<'a>, named: &[String]) -> Result<Vec<EtcdHost<'a>>, Refusal> {
    checks::cluster(builder)?;
    let named: Vec<_> = named.iter().unique().map(|host| checks::named_member(builder, host)).try_collect()?;
    let members = match order(builder) {
        Err(Refusal::MembersDown { .. }) => {
            builder.require_quorum()?;
            named.iter().copied().try_for_each(sound_voter)?;
            let turn =
                |target: &EtcdHost| (target.host_status.serves, target.host_status.member() == builder.status.leader());
            named.iter().copied().sorted_by_key(turn).collect()
        }
        ordered => ordered?,
    };
    // Those that are down go first, and are up by the time that any other is stopped.
    let QuorumStatus { voters, up } = builder.quorum_status();
    let up = (up + members.iter().filter(|target| !target.host_status.serves).count()).saturating_sub(1);
    match named.iter().find(|target| target.host_status.serves) {
        Some(target) if voters > 1 && !(QuorumStatus { voters, up }).has_quorum() => {
            let member = target.name().to_owned();
            Err(match builder.down() {
                down if down.is_empty() => Refusal::two_voters(&member),
                down => Refusal::WouldLoseQuorum { member, voters, up, down },
            })
        }
        _ => Ok(members),
    }
}

fn sound_voter(target: EtcdHost) -> Result<(), Refusal> {
    match target.host_status.data_dir == DataDirState::Current && !target.host_status.is_learner() {
        true => Ok(()),
        false => Err(Refusal::MembersDown { members: vec![target.name().to_owned()] }),
    }
}

/// The version of the running process. It is older than the binary's if a package was upgraded without a restart.
pub fn running(target: EtcdHost) -> Version {
    target.facts.answer.as_ref().map_or(target.facts.service.version, |answer| answer.status.version)
}

/// A restart must not become an upgrade, since it would skip the upgrade's checks and its changes to the settings.
pub fn same_series(target: EtcdHost) -> Result<(), Refusal> {
    let (from, to) = (running(target), target.facts.service.version);
    if from.series() == to.series() {
        return Ok(());
    }
    Err(Refusal::cannot_change(
        target.name(),
        format!("it runs etcd {from}, but {} is now {to}", target.facts.service.binary),
        "`quorate upgrade FILE` changes the version, and the settings with it",
    ))
}

fn warn_of_outage(builder: &mut PlanBuilder) {
    if builder.quorum_status().voters < 3 {
        builder.warn_once("with fewer than three voters, the cluster takes no request while one is stopped".to_owned());
    }
}

/// Passes leadership to a member that has had its turn, if there is one.
pub fn move_leader(builder: &mut PlanBuilder, target: EtcdHost, done: &[EtcdHost]) {
    builder.move_leader(target, |host| done.iter().any(|other| other.name() == host));
}
