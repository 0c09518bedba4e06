//! A plan being written, with the cluster as it will stand after the steps so far.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use quorate_base::error::Error;
use quorate_base::words::list;

use super::step::tally;
use super::{Action, Plan, Refusal, Seat, Stage, Step, Terms, checks};
use crate::diagnose::{Holds, Picture, Place, Tally};
use crate::endpoints::Contact;
use crate::note::Note;
use crate::observation::Node;
use crate::service::{FileEdit, Manager, RunState, Service};

#[derive(Clone)]
pub struct Draft<'a> {
    pub picture: &'a Picture<'a>,
    pub terms: &'a Terms,
    pub plan: Plan,
    pub seats: Vec<Seat>,
    pub has_backup: bool,
    /// Each service whose files the plan has touched, as it will then be.
    services: BTreeMap<String, Service>,
    running: BTreeSet<String>,
    notes: BTreeMap<String, Vec<Note>>,
}

/// A host that was seen, and has etcd.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub place: &'a Place<'a>,
    pub node: &'a Node,
}

impl<'a> Target<'a> {
    pub fn of(place: &'a Place<'a>) -> Option<Self> {
        Some(Self { place, node: place.host.node()? })
    }

    pub fn name(&self) -> &'a str {
        &self.place.host.name
    }

    /// What it is called once it has started as a new member.
    pub fn member_name(&self) -> String {
        let configured = Some(self.node.service.name()).filter(|name| !name.is_empty() && name != "default");
        self.place.host.member_name.clone().or(configured).unwrap_or_else(|| self.name().to_owned())
    }

    /// Units that stop with etcd here, now or at an earlier run's stop.
    pub fn dependents(&self) -> Vec<String> {
        self.node.service.dependents.iter().chain(self.node.paused().unwrap_or_default()).unique().cloned().collect()
    }

    pub fn is_among(&self, others: &[Target]) -> bool {
        others.iter().any(|other| other.name() == self.name())
    }
}

impl<'a> Draft<'a> {
    pub fn new(picture: &'a Picture<'a>, terms: &'a Terms) -> Self {
        let seats = picture.members.iter().map(|member| {
            let place = picture.place_of(member.id);
            Seat {
                id: Some(member.id),
                name: if member.has_started() && place.is_some() { member.name.clone() } else { picture.label(member) },
                urls: member.peer_urls.clone(),
                is_learner: member.is_learner,
                host: place.map(|place| place.name().to_owned()),
                is_up: place.is_some_and(|place| place.serves),
            }
        });
        let running = picture.seen().filter(|(_, node)| node.service.state.is_up());
        let seats = seats.sorted_by(|one, other| one.label().cmp(other.label())).collect_vec();
        let mut plan = Plan { cluster: picture.cluster(), before: tally(&seats), ..Plan::default() };
        if let members @ [_, ..] = checks::not_inspected(picture).as_slice() {
            plan.reasons.push(format!(
                "{} may be up, but could not be inspected, so this plan does not count on that.",
                list(members)
            ));
        }
        Self {
            picture,
            terms,
            plan,
            seats,
            has_backup: false,
            services: BTreeMap::new(),
            running: running.map(|(place, _)| place.name().to_owned()).collect(),
            notes: picture.seen().map(|(place, node)| (place.name().to_owned(), node.machine.notes.clone())).collect(),
        }
    }

    pub fn finish(mut self, title: impl Into<String>) -> Plan {
        self.plan.title = title.into();
        // A backup is for the change that follows it.
        let changes = self.plan.steps().any(|step| !matches!(step.action, Action::Backup));
        self.plan.stages.retain(|stage| changes && !stage.steps.is_empty());
        self.plan
    }

    pub fn targets(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        self.picture.places.iter().filter_map(Target::of)
    }

    pub fn target(&self, host: &str) -> Option<Target<'a>> {
        self.picture.place(host).and_then(Target::of)
    }

    /// The hosts of the members that are up.
    pub fn serving(&self) -> Vec<Target<'a>> {
        self.seats.iter().filter(|seat| seat.is_up).filter_map(|seat| self.target(seat.host.as_deref()?)).collect()
    }

    pub fn down(&self) -> Vec<String> {
        self.seats.iter().filter(|seat| !seat.is_up).map(|seat| seat.label().to_owned()).collect()
    }

    pub fn tally(&self) -> Tally {
        tally(&self.seats)
    }

    pub fn require_quorum(&self) -> Result<(), Refusal> {
        let tally = self.tally();
        match checks::not_inspected(self.picture) {
            _ if tally.has_quorum() => Ok(()),
            members if !members.is_empty() && !self.picture.quorum().is_no() => Err(Refusal::NotInspected { members }),
            _ => Err(Refusal::NoQuorum { voters: tally.voters, up: tally.up, needed: tally.quorum() }),
        }
    }

    pub fn seat(&self, host: &str) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.host.as_deref() == Some(host))
    }

    pub fn is_serving(&self, target: Target) -> bool {
        self.seat(target.name()).is_some_and(|seat| seat.is_up)
    }

    pub fn is_running(&self, target: Target) -> bool {
        self.running.contains(target.name())
    }

    pub fn service<'s>(&'s self, target: Target<'s>) -> &'s Service {
        self.services.get(target.name()).unwrap_or(&target.node.service)
    }

    /// Whether the plan so far does something on `host` that `is_wanted`.
    pub fn has_step(&self, host: &str, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.plan.steps().any(|step| step.host == host && is_wanted(&step.action))
    }

    /// The `initial-cluster` setting that names exactly the present seats.
    pub fn initial_cluster(&self) -> String {
        self.seats.iter().flat_map(|seat| seat.urls.iter().map(move |url| format!("{}={url}", seat.name))).join(",")
    }

    pub fn stage(&mut self, title: impl Into<String>) {
        self.plan.stages.push(Stage { title: title.into(), ..Stage::default() });
    }

    pub fn stage_at_once(&mut self, title: impl Into<String>) {
        self.plan.stages.push(Stage { title: title.into(), at_once: true, ..Stage::default() });
    }

    pub fn allow_fallback(&mut self) {
        if let Some(stage) = self.plan.stages.last_mut() {
            stage.has_fallback = true;
        }
    }

    /// Gives the current stage a rollback: the steps that `write` makes on a copy of the draft.
    pub fn rollback(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let plan = std::mem::take(&mut self.plan);
        let mut copy = self.clone();
        copy.plan.cluster = plan.cluster;
        self.plan = plan;
        copy.stage("");
        write(&mut copy)?;
        if let Some(stage) = self.plan.stages.last_mut() {
            // What a failure left behind is not known, so nothing can be presumed of it.
            stage.rollback = copy.plan.steps().map(|step| Step { needs_premise: false, ..step.clone() }).collect();
        }
        Ok(())
    }

    pub fn step(&mut self, host: &str, action: Action) {
        let seats = self.seats.as_slice().into();
        let is_delicate = match &action {
            Action::Add { .. } | Action::Remove { .. } | Action::Update { .. } | Action::SetAside(_) => true,
            Action::Compact { .. } | Action::Defragment { .. } | Action::SyncDiscovery { .. } => true,
            Action::Stop { .. } | Action::Task(_) => self.seat(host).is_some_and(|seat| seat.is_up),
            _ => false,
        };
        // Steps that run side by side cannot count on one another's outcome.
        let is_in_order = self.plan.stages.last().is_some_and(|stage| !stage.at_once);
        let needs_premise = is_delicate && is_in_order && self.tally().has_quorum();
        self.foresee(host, &action);
        let step = Step { host: host.to_owned(), action, seats, needs_premise, after: self.tally() };
        if let Some(stage) = self.plan.stages.last_mut() {
            stage.steps.push(step);
        }
    }

    fn foresee(&mut self, host: &str, action: &Action) {
        let seat = self.seats.iter_mut().find(|seat| seat.label() == host);
        match (action, seat) {
            (Action::Stop { .. }, seat) => {
                self.running.remove(host);
                seat.into_iter().for_each(|seat| seat.is_up = false);
            }
            (Action::Task(step), seat) if !step.kind.leaves_running() => {
                self.running.remove(host);
                seat.into_iter().for_each(|seat| seat.is_up = false);
            }
            (Action::Start { .. } | Action::Task(_), seat) => {
                self.running.insert(host.to_owned());
                seat.into_iter().for_each(|seat| seat.is_up = true);
            }
            (Action::Verify { promote, .. }, Some(seat)) => {
                (seat.is_up, seat.is_learner) = (true, seat.is_learner && !promote)
            }
            (Action::Update { urls, .. }, Some(seat)) => seat.urls.clone_from(urls),
            (Action::Remove { id }, _) => self.seats.retain(|seat| seat.id != Some(*id)),
            (Action::Withdraw { urls }, _) => self.seats.retain(|seat| seat.urls != *urls),
            (Action::Add { urls, as_learner }, _) => {
                let name = self.target(host).map_or_else(|| host.to_owned(), |target| target.member_name());
                let host = Some(host.to_owned());
                self.seats.push(Seat {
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

    /// Changes the host's files in the draft, and gives the edits for a step.
    pub fn change(
        &mut self,
        target: Target,
        change: impl FnOnce(&mut Service) -> Result<Vec<FileEdit>, Error>,
    ) -> Result<Vec<FileEdit>, Refusal> {
        let service = self.services.entry(target.name().to_owned()).or_insert_with(|| target.node.service.clone());
        change(service).map_err(|error| Refusal::unchangeable(target.name(), error))
    }

    /// Adds a step for the change, unless the files are already so.
    pub fn edit(
        &mut self,
        target: Target,
        purpose: &'static str,
        change: impl FnOnce(&mut Service) -> Result<Vec<FileEdit>, Error>,
    ) -> Result<Vec<FileEdit>, Refusal> {
        let edits = self.change(target, change)?;
        if !edits.is_empty() {
            self.step(target.name(), Action::Edit { purpose, edits: edits.clone() });
        }
        Ok(edits)
    }

    pub fn undo(&mut self, target: Target, edits: &[FileEdit]) {
        if !edits.is_empty() {
            let edits = edits.iter().rev().map(FileEdit::reversed).collect();
            self.step(target.name(), Action::Edit { purpose: "put the settings back", edits });
        }
    }

    fn notes_on(&mut self, target: Target) -> &mut Vec<Note> {
        self.notes.entry(target.name().to_owned()).or_default()
    }

    /// Notes on the host those of `notes` that it lacks. Of two under one name, the first counts.
    pub fn remember(&mut self, target: Target, notes: impl IntoIterator<Item = Note>) {
        let known = self.notes_on(target);
        // The other hosts keep the shared notes too, so one full disk need not block a change.
        let notes = notes.into_iter().filter(|note| !note.is_shared() || target.node.machine.has_room_for_notes());
        let new: Vec<_> = notes.unique_by(Note::file_name).filter(|note| !known.contains(note)).collect();
        known.retain(|old| new.iter().all(|note| note.file_name() != old.file_name()));
        known.extend(new.iter().cloned());
        if !new.is_empty() {
            self.step(target.name(), Action::Remember(new));
        }
    }

    pub fn forget(&mut self, target: Target, is_done: impl Fn(&Note) -> bool) {
        let done: Vec<_> = self.notes_on(target).extract_if(.., |note| is_done(note)).collect();
        if !done.is_empty() {
            self.step(target.name(), Action::Forget(done));
        }
    }

    /// What any host remembers of the cluster's past.
    pub fn shared_notes(&self) -> Vec<Note> {
        self.notes
            .values()
            .flatten()
            .filter(|note| note.is_shared())
            .unique_by(|note| note.file_name())
            .cloned()
            .collect()
    }

    pub fn stop(&mut self, target: Target) {
        let (dependents, leaves_note) = (target.dependents(), target.node.machine.has_room_for_notes());
        if leaves_note {
            let notes = self.notes_on(target);
            notes.retain(|note| !matches!(note, Note::Paused { .. }));
            notes.push(Note::Paused { units: dependents.clone() });
        }
        let service = &target.node.service;
        let is_member = target.place.holds == Holds::History
            && self.seat(target.name()).is_some_and(|seat| seat.id == target.place.member());
        let may_resume = (is_member || service.is_gateway()) && service.state != RunState::Stopped;
        self.step(target.name(), Action::Stop { dependents, leaves_note, may_resume });
    }

    pub fn chown(&mut self, target: Target) {
        self.step(target.name(), Action::Chown { user: target.node.service.user.clone() });
    }

    pub fn start(&mut self, target: Target, with_ticket: bool) {
        let contact = Box::new(Contact::configured(self.service(target)));
        self.step(target.name(), Action::Start { with_ticket, contact });
    }

    pub fn verify(&mut self, target: Target) {
        let promote = self.seat(target.name()).is_some_and(|seat| seat.is_learner);
        self.step(target.name(), Action::Verify { cluster: self.plan.cluster, promote });
    }

    /// The last step on a host that was started.
    pub fn finish_host(&mut self, target: Target) {
        self.notes_on(target).retain(|note| !matches!(note, Note::Joining | Note::Paused { .. }));
        self.step(target.name(), Action::Finish { dependents: target.dependents() });
    }

    /// Keeps an emptied host from starting. With systemd that is a drop-in; without, it narrows the peer list.
    pub fn guard(&mut self, target: Target) -> Result<(), Refusal> {
        let mend_and_guard = |service: &mut Service| Ok([service.mend_start_script()?, service.guard()?].concat());
        self.edit(target, "never start on an empty data directory", mend_and_guard).map(drop)
    }

    /// As much of the guard as can be in place while the host starts with a full peer list.
    pub fn guard_early(&mut self, target: Target) -> Result<(), Refusal> {
        match target.node.service.manager {
            Manager::Systemd { .. } => self.guard(target),
            _ => self.mend(target),
        }
    }

    pub fn mend(&mut self, target: Target) -> Result<(), Refusal> {
        self.edit(target, "take the cluster state from the settings", Service::mend_start_script).map(drop)
    }

    /// Moves leadership off a member that is about to go, which spares the clients an election.
    pub fn hand_over(&mut self, target: Target, preferred: impl Fn(&str) -> bool) {
        let others = self.seats.iter().filter(|seat| seat.is_up && !seat.is_learner && seat.label() != target.name());
        let heirs: Vec<_> = others.map(|seat| seat.label().to_owned()).sorted_by_key(|host| !preferred(host)).collect();
        let votes = self.seat(target.name()).is_some_and(|seat| seat.is_up && !seat.is_learner);
        if votes && !heirs.is_empty() && self.picture.versions().all(|version| version.can_move_leader()) {
            self.step(target.name(), Action::HandOver { heirs });
        }
    }
}
