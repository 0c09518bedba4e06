//! Orders any membership change so that no step costs the quorum. Every membership command comes through here.

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::remove::{self, Removal};
use super::{Action, Refusal, advice, certificates, checks, discovery, gateway, join, prepare, restart_stopped};
use crate::diagnose::configuration::is_forced;
use crate::diagnose::{DataDirState, MOST_VOTERS};
use crate::note::Note;
use crate::service::{Service, Supervisor};

/// The membership that a command asks for: the hosts to make voters or gateways, and the members to remove.
#[derive(Clone, Default)]
pub struct Change<'a> {
    /// Hosts that are to end as working voters, whatever they are now.
    pub voters: Vec<EtcdHost<'a>>,
    pub gateways: Vec<EtcdHost<'a>>,
    pub removals: Vec<Removal<'a>>,
    /// Hosts that the operator says are powered off.
    pub gone: Vec<String>,
    /// Whether members that are up are removed before the joins, and not after them.
    pub leave_first: bool,
    /// Whether a failed join keeps its note, so that the next run tries it again.
    pub keeps_join_note: bool,
    /// Whether the caller has already checked the hosts, and fixed their name resolution and start scripts.
    pub is_prepared: bool,
}

/// How a host becomes a working voter, from the least to the most destructive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinMethod {
    /// It is a working voter already.
    Stay,
    /// It has its member's data, and only needs to be started.
    Restart,
    /// It has its member's data at a new address, so the member's peer URL is updated.
    Relocate,
    /// It has its member's log, but its join is not finished.
    Resume,
    /// A member was added for it and never started, so it starts as that member.
    Adopt,
    /// It joins as a new member. Any old entry is removed, and any old data is moved aside.
    Afresh,
}

pub fn method(builder: &PlanBuilder, target: EtcdHost) -> JoinMethod {
    let host_status = target.host_status;
    let Some((planned, entry)) = builder.planned_member(target.name()).zip(host_status.entry.as_ref()) else {
        return JoinMethod::Afresh;
    };
    match host_status.data_dir {
        DataDirState::Current if planned.is_up && !planned.is_learner && planned.urls == host_status.urls => {
            JoinMethod::Stay
        }
        _ if builder.plan_options.tried.contains(target.name()) => JoinMethod::Afresh,
        // Updating a learner's URL promotes it in most versions.
        DataDirState::Current if host_status.has_moved() && planned.is_learner => JoinMethod::Afresh,
        DataDirState::Current if host_status.has_moved() => JoinMethod::Relocate,
        DataDirState::Current if planned.is_learner || (!entry.has_started() && builder.status.has_quorum()) => {
            JoinMethod::Resume
        }
        DataDirState::Current => JoinMethod::Restart,
        DataDirState::Nothing | DataDirState::OtherCluster | DataDirState::Removed
            if !entry.has_started() && entry.peer_urls == host_status.urls =>
        {
            JoinMethod::Adopt
        }
        _ => JoinMethod::Afresh,
    }
}

struct JoinMethods<'a>(Vec<(JoinMethod, EtcdHost<'a>)>);

impl<'a> JoinMethods<'a> {
    fn by(&self, methods: &[JoinMethod]) -> Vec<EtcdHost<'a>> {
        methods
            .iter()
            .flat_map(|wanted| self.0.iter().filter(move |(method, _)| method == wanted))
            .map(|(_, target)| *target)
            .collect()
    }

    fn changing(&self) -> Vec<EtcdHost<'a>> {
        self.by(&[JoinMethod::Restart, JoinMethod::Relocate, JoinMethod::Resume, JoinMethod::Adopt, JoinMethod::Afresh])
    }
}

impl<'a> Change<'a> {
    pub fn carry_out(mut self, builder: &mut PlanBuilder<'a>) -> Result<(), Refusal> {
        self.removals.retain(Removal::has_work);
        let methods = JoinMethods(self.voters.iter().map(|&target| (method(builder, target), target)).collect());
        let converts = self.gateways.iter().filter(|target| target.host_status.entry.is_some()).map(EtcdHost::name);
        let leaving: Vec<&str> =
            self.removals.iter().map(Removal::label).chain(converts.map(|name| name as &str)).collect();
        if !methods.changing().is_empty() || !leaving.is_empty() {
            if !self.is_prepared {
                self.check(builder, &methods)?;
                prepare::backup(builder, &leaving)?;
                self.prepare(builder, &methods)?;
            }
            self.change_members(builder, &methods, &leaving)?;
        }
        gateway::provide(builder, &self.gateways, &leaving)?;
        builder.stage_at_once("Clean up");
        methods.by(&[JoinMethod::Stay]).into_iter().try_for_each(|target| tidy(builder, target))?;
        discovery::follow_change(builder);
        advice::stale_lists(builder);
        if builder.quorum_status().voters > MOST_VOTERS.max(builder.plan.before.voters) {
            builder.plan.warnings.push(format!(
                "{} voters slow every write, and etcd advises {MOST_VOTERS} at most; `quorate add --as gateway` gives a host a local endpoint without a vote",
                builder.quorum_status().voters
            ));
        }
        Ok(())
    }

    /// The inspected members that stay, and are not among the hosts being changed.
    fn peers(&self, builder: &PlanBuilder<'a>, changing: &[EtcdHost]) -> Vec<EtcdHost<'a>> {
        let stays = |target: &EtcdHost| {
            !self.removals.iter().any(|removal| removal.label() == target.name()) && !target.is_among(changing)
        };
        builder.targets().filter(|target| target.host_status.data_dir == DataDirState::Current).filter(stays).collect()
    }

    fn check(&self, builder: &mut PlanBuilder<'a>, methods: &JoinMethods<'a>) -> Result<(), Refusal> {
        let arriving = methods.by(&[JoinMethod::Relocate, JoinMethod::Adopt, JoinMethod::Afresh]);
        let peers = self.peers(builder, &arriving);
        for target in methods.by(&[JoinMethod::Restart, JoinMethod::Resume]) {
            checks::startable(target)?;
            // A restart cannot fix a firewall or a certificate.
            certificates::in_date(builder, target)?;
            for &peer in peers.iter().filter(|peer| peer.name() != target.name() && builder.is_running(target)) {
                checks::reachable(target, peer).and(checks::reachable(peer, target))?;
            }
        }
        for &target in &arriving {
            checks::version(builder.status, target)?;
            peers.iter().try_for_each(|&peer| certificates::check(builder, target, peer))?;
        }
        checks::new_members(builder, &arriving, &peers)?;
        methods.by(&[JoinMethod::Afresh]).into_iter().try_for_each(|target| checks::room_to_join(builder, target))?;
        methods
            .by(&[JoinMethod::Relocate])
            .into_iter()
            .try_for_each(|target| restart_stopped::check_move(builder, target, &self.gone))?;
        methods
            .by(&[JoinMethod::Adopt, JoinMethod::Afresh])
            .into_iter()
            .try_for_each(|target| checks::has_no_unique_keys(builder, target))?;
        // Whatever manages those containers keeps its own copy of the member list.
        let contained =
            peers.iter().filter(|peer| matches!(peer.facts.service.supervisor, Supervisor::Container { .. }));
        contained.copied().try_for_each(checks::manageable)
    }

    fn prepare(&self, builder: &mut PlanBuilder<'a>, methods: &JoinMethods<'a>) -> Result<(), Refusal> {
        let (changing, joining) =
            (methods.changing(), methods.by(&[JoinMethod::Resume, JoinMethod::Adopt, JoinMethod::Afresh]));
        let peers = self.peers(builder, &changing);
        let everyone = [peers.as_slice(), &changing].concat();
        builder.stage_at_once("Prepare the hosts");
        changing
            .iter()
            .filter(|target| target.facts.service.is_on_bare_host())
            .for_each(|&target| builder.install(target));
        if !changing.is_empty() {
            prepare::peer_names(builder, &everyone)?;
        }
        let departures = self.removals.iter().filter_map(Removal::note).collect_vec();
        for target in everyone.into_iter().chain(self.removals.iter().filter_map(|removal| removal.target)) {
            let inherited = if target.is_among(&joining) {
                [builder.shared_notes(), vec![Note::Joining]].concat()
            } else {
                Vec::new()
            };
            builder.write_notes(target, departures.iter().cloned().chain(inherited));
        }
        match methods.by(&[JoinMethod::Adopt, JoinMethod::Afresh]).as_slice() {
            // etcd makes the second join wait five seconds, so installing the guards during that wait costs no time.
            all @ [first, _, ..] if all.len() == changing.len() && builder.quorum_status().has_quorum() => {
                builder.fix_start_script(*first)?
            }
            _ => self.guard(builder, methods)?,
        }
        if let Some(&model) = peers.first() {
            methods
                .by(&[JoinMethod::Adopt, JoinMethod::Afresh])
                .into_iter()
                .try_for_each(|target| certificates::provide(builder, target, model))?;
        }
        Ok(())
    }

    fn guard(&self, builder: &mut PlanBuilder<'a>, methods: &JoinMethods<'a>) -> Result<(), Refusal> {
        let changing = methods.changing();
        let mut unguarded = self.peers(builder, &changing).into_iter().filter(|peer| {
            peer.facts.service.picks_cluster_state().is_some() && peer.facts.system.has_room_for_settings()
        });
        unguarded.try_for_each(|peer| builder.guard(peer))?;
        changing.into_iter().try_for_each(|target| builder.guard_early(target))
    }

    fn change_members(
        &self,
        builder: &mut PlanBuilder<'a>,
        methods: &JoinMethods<'a>,
        leaving: &[&str],
    ) -> Result<(), Refusal> {
        let (mut adopted, afresh) = (methods.by(&[JoinMethod::Adopt]), methods.by(&[JoinMethod::Afresh]));
        // This comes first, so that no host with a different raft log can vote when the members come back.
        builder.stage_at_once("Stop the hosts that are to join");
        for &target in adopted.iter().chain(&afresh) {
            join::stop_unless_serving(builder, target);
            builder.edit(target, "be a member, not a gateway", Service::become_member)?;
            builder.drop_notes(target, |note| *note == Note::Gateway);
        }
        let mut restarted = methods.by(&[JoinMethod::Restart]);
        if !builder.quorum_status().has_quorum() {
            restarted.extend(adopted.extract_if(.., |target| !target.host_status.is_learner()));
            if restarted.iter().any(|&target| !builder.is_running(target)) {
                // These run, and only wait for the others, as a sole member does once a second voter has been added.
                let mut waiting = self.peers(builder, &methods.changing());
                waiting.retain(|&peer| {
                    method(builder, peer) == JoinMethod::Restart
                        && builder.is_running(peer)
                        && !peer.host_status.is_unasked()
                });
                restarted.extend(waiting);
            }
        }
        restart_stopped::start_all(builder, &restarted)?;
        builder.require_quorum()?;
        if !leaving.is_empty() || methods.changing().len() > restarted.len() {
            prepare::backup(builder, leaving)?;
        }

        // Members that are down are removed first, since each such removal makes the quorum safer.
        let (live, dead): (Vec<_>, Vec<_>) = self.removals.iter().partition(|removal| removal.is_up());
        let (serving, stale): (Vec<EtcdHost>, Vec<EtcdHost>) =
            afresh.iter().partition(|target| builder.is_serving(**target));
        dead.into_iter().try_for_each(|removal| remove::remove(builder, removal, leaving))?;
        builder.stage("Remove stale member entries");
        stale.into_iter().try_for_each(|target| remove::clear_entry(builder, target))?;
        restart_stopped::relocate(builder, &methods.by(&[JoinMethod::Relocate]))?;
        builder.stage("Remove members with damaged or diverged data");
        serving.into_iter().try_for_each(|target| remove::clear_entry(builder, target))?;
        // The only voter cannot be removed before another has joined.
        let (early, late) = if self.leave_first && builder.quorum_status().voters > 1 {
            (live, Vec::new())
        } else {
            (Vec::new(), live)
        };
        early.into_iter().try_for_each(|removal| remove::remove(builder, removal, leaving))?;

        let resumed = methods.by(&[JoinMethod::Resume]);
        if !adopted.is_empty() || !afresh.is_empty() {
            checks::all_up(builder, &[adopted.as_slice(), &resumed].concat())?;
            checks::all_where_listed(builder)?;
        }
        resumed.into_iter().try_for_each(|target| join::resume(builder, target))?;
        for target in adopted.into_iter().chain(afresh) {
            join::join(builder, target, self.keeps_join_note)?;
            builder.stage_at_once("Guard the other hosts");
            self.guard(builder, methods)?;
        }
        late.into_iter().try_for_each(|removal| remove::remove(builder, removal, leaving))
    }
}

/// On a working member, finishes what an interrupted run left undone, and fixes what would break its next start.
fn tidy(builder: &mut PlanBuilder, target: EtcdHost) -> Result<(), Refusal> {
    let (facts, service) = (target.facts, &target.facts.service);
    if checks::manageable(target).is_err()
        || builder.has_step(target.name(), |action| matches!(action, Action::Finish { .. }))
    {
        return Ok(());
    }
    if is_forced(service) {
        builder.edit(target, "drop force-new-cluster", |service| service.configure(&[("force-new-cluster", None)]))?;
    }
    let is_unfinished = facts.has_note(&Note::Joining) || facts.paused().is_some();
    if is_unfinished {
        builder.verify(target);
        builder.guard(target)?;
    }
    if is_unfinished || service.needs_enabling() || (facts.system.misowned.is_some() && service.user != "root") {
        builder.finish_host(target);
    }
    Ok(())
}
