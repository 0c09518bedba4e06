//! Orders any membership change so that no step costs the quorum. Every membership command comes through here.

use itertools::Itertools;

use super::draft::{Draft, Target};
use super::leave::{self, Leaver};
use super::{Action, Refusal, aftermath, certificates, checks, gateway, join, prepare, revive};
use crate::diagnose::setup::is_forced;
use crate::diagnose::{Holds, MOST_VOTERS};
use crate::note::Note;
use crate::service::{Manager, Service};

#[derive(Clone, Default)]
pub struct Change<'a> {
    /// Hosts that are to end as working voters, whatever they are now.
    pub voters: Vec<Target<'a>>,
    pub gateways: Vec<Target<'a>>,
    pub leavers: Vec<Leaver<'a>>,
    /// Hosts that the operator says are powered off.
    pub gone: Vec<String>,
    /// Whether members that are up leave before the joins, and not after.
    pub leave_first: bool,
    /// Whether a failed join stays noted, for the next run to try again.
    pub keeps_trying: bool,
    /// Whether the hosts have been checked, and their names and start scripts seen to.
    pub is_prepared: bool,
}

/// How a host becomes a working voter, from the gentlest way down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It is one.
    Stay,
    Restart,
    Relocate,
    /// It has its member's log, but its join is not finished.
    Resume,
    /// An entry was made for it, and never started.
    Adopt,
    Afresh,
}

pub fn way(draft: &Draft, target: Target) -> Way {
    let place = target.place;
    let Some((seat, entry)) = draft.seat(target.name()).zip(place.entry.as_ref()) else { return Way::Afresh };
    match place.holds {
        Holds::History if seat.is_up && !seat.is_learner && seat.urls == place.urls => Way::Stay,
        _ if draft.terms.tried.contains(target.name()) => Way::Afresh,
        // Updating a learner's URL promotes it in most versions.
        Holds::History if place.has_moved() && seat.is_learner => Way::Afresh,
        Holds::History if place.has_moved() => Way::Relocate,
        Holds::History if seat.is_learner || (!entry.has_started() && draft.picture.has_quorum()) => Way::Resume,
        Holds::History => Way::Restart,
        Holds::Nothing | Holds::OtherCluster | Holds::Removed
            if !entry.has_started() && entry.peer_urls == place.urls =>
        {
            Way::Adopt
        }
        _ => Way::Afresh,
    }
}

struct Ways<'a>(Vec<(Way, Target<'a>)>);

impl<'a> Ways<'a> {
    fn by(&self, ways: &[Way]) -> Vec<Target<'a>> {
        ways.iter()
            .flat_map(|wanted| self.0.iter().filter(move |(way, _)| way == wanted))
            .map(|(_, target)| *target)
            .collect()
    }

    fn changing(&self) -> Vec<Target<'a>> {
        self.by(&[Way::Restart, Way::Relocate, Way::Resume, Way::Adopt, Way::Afresh])
    }
}

impl<'a> Change<'a> {
    pub fn carry_out(mut self, draft: &mut Draft<'a>) -> Result<(), Refusal> {
        self.leavers.retain(Leaver::has_work);
        let ways = Ways(self.voters.iter().map(|&target| (way(draft, target), target)).collect());
        let converts = self.gateways.iter().filter(|target| target.place.entry.is_some()).map(Target::name);
        let leaving: Vec<&str> =
            self.leavers.iter().map(Leaver::label).chain(converts.map(|name| name as &str)).collect();
        if !ways.changing().is_empty() || !leaving.is_empty() {
            if !self.is_prepared {
                self.check(draft, &ways)?;
                prepare::backup(draft, &leaving)?;
                self.prepare(draft, &ways)?;
            }
            self.reorder(draft, &ways, &leaving)?;
        }
        gateway::provide(draft, &self.gateways, &leaving)?;
        draft.stage_at_once("Tidy up");
        ways.by(&[Way::Stay]).into_iter().try_for_each(|target| tidy(draft, target))?;
        aftermath::discovery(draft);
        aftermath::advice(draft);
        if draft.tally().voters > MOST_VOTERS.max(draft.plan.before.voters) {
            draft.plan.warnings.push(format!(
                "{} voters slow every write, and etcd advises {MOST_VOTERS} at most; `quorate add --as gateway` gives a host a local endpoint without a vote",
                draft.tally().voters
            ));
        }
        Ok(())
    }

    /// The seen members that stay, and are not among the hosts being changed.
    fn fellows(&self, draft: &Draft<'a>, changing: &[Target]) -> Vec<Target<'a>> {
        let stays = |target: &Target| {
            !self.leavers.iter().any(|leaver| leaver.label() == target.name()) && !target.is_among(changing)
        };
        draft.targets().filter(|target| target.place.holds == Holds::History).filter(stays).collect()
    }

    fn check(&self, draft: &mut Draft<'a>, ways: &Ways<'a>) -> Result<(), Refusal> {
        let arriving = ways.by(&[Way::Relocate, Way::Adopt, Way::Afresh]);
        let fellows = self.fellows(draft, &arriving);
        for target in ways.by(&[Way::Restart, Way::Resume]) {
            checks::startable(target)?;
            // No restart cures a firewall or a certificate.
            certificates::in_date(draft, target)?;
            for &fellow in fellows.iter().filter(|fellow| fellow.name() != target.name() && draft.is_running(target)) {
                checks::reachable(target, fellow).and(checks::reachable(fellow, target))?;
            }
        }
        for &target in &arriving {
            checks::version(draft.picture, target)?;
            fellows.iter().try_for_each(|&fellow| certificates::check(draft, target, fellow))?;
        }
        checks::newcomers(draft, &arriving, &fellows)?;
        ways.by(&[Way::Afresh]).into_iter().try_for_each(|target| checks::room_to_join(draft, target))?;
        ways.by(&[Way::Relocate]).into_iter().try_for_each(|target| revive::check_move(draft, target, &self.gone))?;
        ways.by(&[Way::Adopt, Way::Afresh]).into_iter().try_for_each(|target| checks::dispensable(draft, target))?;
        // Whatever runs those containers has its own idea of the member list.
        let contained =
            fellows.iter().filter(|fellow| matches!(fellow.node.service.manager, Manager::Container { .. }));
        contained.copied().try_for_each(checks::manageable)
    }

    fn prepare(&self, draft: &mut Draft<'a>, ways: &Ways<'a>) -> Result<(), Refusal> {
        let (changing, joining) = (ways.changing(), ways.by(&[Way::Resume, Way::Adopt, Way::Afresh]));
        let fellows = self.fellows(draft, &changing);
        let everyone = [fellows.as_slice(), &changing].concat();
        draft.stage_at_once("Prepare the hosts");
        if !changing.is_empty() {
            prepare::peer_names(draft, &everyone)?;
        }
        let departures = self.leavers.iter().filter_map(Leaver::note).collect_vec();
        for target in everyone.into_iter().chain(self.leavers.iter().filter_map(|leaver| leaver.target)) {
            let inherited = if target.is_among(&joining) {
                [draft.shared_notes(), vec![Note::Joining]].concat()
            } else {
                Vec::new()
            };
            draft.remember(target, departures.iter().cloned().chain(inherited));
        }
        match ways.by(&[Way::Adopt, Way::Afresh]).as_slice() {
            // etcd makes the second join wait for five seconds, in which the guards cost no time.
            all @ [first, _, ..] if all.len() == changing.len() && draft.tally().has_quorum() => draft.mend(*first)?,
            _ => self.guard(draft, ways)?,
        }
        if let Some(&model) = fellows.first() {
            ways.by(&[Way::Adopt, Way::Afresh])
                .into_iter()
                .try_for_each(|target| certificates::provide(draft, target, model))?;
        }
        Ok(())
    }

    fn guard(&self, draft: &mut Draft<'a>, ways: &Ways<'a>) -> Result<(), Refusal> {
        let changing = ways.changing();
        let mut guessing = self
            .fellows(draft, &changing)
            .into_iter()
            .filter(|fellow| fellow.node.service.guesses().is_some() && fellow.node.machine.has_room_for_settings());
        guessing.try_for_each(|fellow| draft.guard(fellow))?;
        changing.into_iter().try_for_each(|target| draft.guard_early(target))
    }

    fn reorder(&self, draft: &mut Draft<'a>, ways: &Ways<'a>, leaving: &[&str]) -> Result<(), Refusal> {
        let (mut adopted, afresh) = (ways.by(&[Way::Adopt]), ways.by(&[Way::Afresh]));
        // First, so that no host with another history has a say when the members come back.
        draft.stage_at_once("Stop the hosts that are to join");
        for &target in adopted.iter().chain(&afresh) {
            join::halt(draft, target);
            draft.edit(target, "be a member, not a gateway", Service::become_member)?;
            draft.forget(target, |note| *note == Note::Gateway);
        }
        let mut restarted = ways.by(&[Way::Restart]);
        if !draft.tally().has_quorum() {
            restarted.extend(adopted.extract_if(.., |target| !target.place.is_learner()));
            if restarted.iter().any(|&target| !draft.is_running(target)) {
                // These run, and only wait for the others, as a sole member does once a second voter has been added.
                let mut waiting = self.fellows(draft, &ways.changing());
                waiting.retain(|&fellow| {
                    way(draft, fellow) == Way::Restart && draft.is_running(fellow) && !fellow.place.is_unasked()
                });
                restarted.extend(waiting);
            }
        }
        revive::start_all(draft, &restarted)?;
        draft.require_quorum()?;
        if !leaving.is_empty() || ways.changing().len() > restarted.len() {
            prepare::backup(draft, leaving)?;
        }

        // Members that are down leave first: each one that goes makes the quorum safer for the rest.
        let (live, dead): (Vec<_>, Vec<_>) = self.leavers.iter().partition(|leaver| leaver.is_up());
        let (unsound, stale): (Vec<Target>, Vec<Target>) = afresh.iter().partition(|target| draft.is_serving(**target));
        dead.into_iter().try_for_each(|leaver| leave::leave(draft, leaver, leaving))?;
        draft.stage("Remove stale entries");
        stale.into_iter().try_for_each(|target| leave::clear_entry(draft, target))?;
        revive::relocate(draft, &ways.by(&[Way::Relocate]))?;
        draft.stage("Remove unsound members");
        unsound.into_iter().try_for_each(|target| leave::clear_entry(draft, target))?;
        // A sole voter cannot leave first.
        let (early, late) =
            if self.leave_first && draft.tally().voters > 1 { (live, Vec::new()) } else { (Vec::new(), live) };
        early.into_iter().try_for_each(|leaver| leave::leave(draft, leaver, leaving))?;

        let resumed = ways.by(&[Way::Resume]);
        if !adopted.is_empty() || !afresh.is_empty() {
            checks::all_up(draft, &[adopted.as_slice(), &resumed].concat())?;
            checks::all_where_listed(draft)?;
        }
        resumed.into_iter().try_for_each(|target| join::resume(draft, target))?;
        for target in adopted.into_iter().chain(afresh) {
            join::join(draft, target, self.keeps_trying)?;
            draft.stage_at_once("Guard the other hosts");
            self.guard(draft, ways)?;
        }
        late.into_iter().try_for_each(|leaver| leave::leave(draft, leaver, leaving))
    }
}

/// Does for a working member what a cut-short run left undone, or what its next start would trip on.
fn tidy(draft: &mut Draft, target: Target) -> Result<(), Refusal> {
    let (node, service) = (target.node, &target.node.service);
    if checks::manageable(target).is_err()
        || draft.has_step(target.name(), |action| matches!(action, Action::Finish { .. }))
    {
        return Ok(());
    }
    if is_forced(service) {
        draft.edit(target, "drop force-new-cluster", |service| service.configure(&[("force-new-cluster", None)]))?;
    }
    let is_unfinished = node.has_note(&Note::Joining) || node.paused().is_some();
    if is_unfinished {
        draft.verify(target);
        draft.guard(target)?;
    }
    let is_disabled = !service.enabled && matches!(service.manager, Manager::Systemd { .. });
    if is_unfinished || is_disabled || (node.machine.misowned.is_some() && service.user != "root") {
        draft.finish_host(target);
    }
    Ok(())
}
