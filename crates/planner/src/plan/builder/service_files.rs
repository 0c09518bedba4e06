//! The steps that write a host's unit, manifest and settings, and what those files hold after the steps so far.

use quorate_base::error::Error;

use super::{EtcdHost, PlanBuilder};
use crate::note::Note;
use crate::plan::{Action, Installation, Refusal, install};
use crate::service::{FileEdit, Service, Supervisor};

impl PlanBuilder<'_> {
    pub fn service<'s>(&'s self, target: EtcdHost<'s>) -> &'s Service {
        self.services.get(target.name()).unwrap_or(&target.facts.service)
    }

    /// For a rollback, whose edits put the files back as `service` has them.
    pub fn assume_service(&mut self, target: EtcdHost, service: Service) {
        self.services.insert(target.name().to_owned(), service);
    }

    /// Adds the steps that give a new host what it lacks of etcd, unless the plan has them.
    pub fn install(&mut self, target: EtcdHost) {
        if self.service(target).is_installed() {
            return;
        }
        let mut service = target.facts.service.clone();
        let mut purpose = "make its manifest from a member's";
        if service.is_on_bare_host() {
            let release = match &self.plan_options.install {
                Some(Installation::Release(release)) => Some(release),
                _ => None,
            };
            self.plan.inputs.extend(release.iter().flat_map(|release| release.checksums()));
            self.step(target.name(), install::programs(self.status, release, &service));
            purpose = "write its unit and settings";
        }
        let edits = service.install();
        self.services.insert(target.name().to_owned(), service);
        self.step(target.name(), Action::Edit { purpose, edits });
    }

    /// Applies a change to the planned state of the host's files, and returns the edits without adding a step for
    /// them. A new host's settings are first written as they are.
    pub fn change(
        &mut self,
        target: EtcdHost,
        change: impl FnOnce(&mut Service) -> Result<Vec<FileEdit>, Error>,
    ) -> Result<Vec<FileEdit>, Refusal> {
        self.install(target);
        let service = self.services.entry(target.name().to_owned()).or_insert_with(|| target.facts.service.clone());
        change(service).map_err(|error| Refusal::unchangeable(target.name(), error))
    }

    /// As [`Self::change`], and adds a step unless there is nothing to edit. Where the edit would restart etcd, the step
    /// comes after the next stop.
    pub fn edit(
        &mut self,
        target: EtcdHost,
        purpose: &'static str,
        change: impl FnOnce(&mut Service) -> Result<Vec<FileEdit>, Error>,
    ) -> Result<Vec<FileEdit>, Refusal> {
        let edits = self.change(target, change)?;
        let action = Action::Edit { purpose, edits: edits.clone() };
        match edits.is_empty() {
            true => {}
            false if self.would_restart(target) => {
                self.deferred.entry(target.name().to_owned()).or_default().push(action)
            }
            false => self.step(target.name(), action),
        }
        Ok(edits)
    }

    pub(super) fn would_restart(&self, target: EtcdHost) -> bool {
        target.facts.service.restarts_on_edit() && self.supervised.contains(target.name())
    }

    /// Whether an edit is waiting for etcd to be stopped on this host.
    pub fn needs_restart(&self, target: EtcdHost) -> bool {
        self.deferred.contains_key(target.name())
    }

    pub fn undo(&mut self, target: EtcdHost, edits: &[FileEdit]) {
        if !edits.is_empty() {
            self.step(target.name(), Action::undoing(edits));
        }
    }

    /// Installs the guard, which keeps etcd from starting on a host that has lost its data. With systemd that is a
    /// drop-in; without, it narrows the peer list.
    pub fn guard(&mut self, target: EtcdHost) -> Result<(), Refusal> {
        self.guard_edits(target).map(drop)
    }

    pub fn guard_edits(&mut self, target: EtcdHost) -> Result<Vec<FileEdit>, Refusal> {
        let is_wanted = !self.has_note(target, |note| *note == Note::Unguarded);
        let fix_and_guard = |service: &mut Service| {
            Ok([service.fix_start_script()?, if is_wanted { service.guard()? } else { Vec::new() }].concat())
        };
        self.edit(target, "never start on an empty data directory", fix_and_guard)
    }

    /// Installs as much of the guard as can be in place while the host still has to start with a full peer list.
    pub fn guard_early(&mut self, target: EtcdHost) -> Result<(), Refusal> {
        match target.facts.service.supervisor {
            Supervisor::Systemd { .. } => self.guard(target),
            _ => self.fix_start_script(target),
        }
    }

    pub fn fix_start_script(&mut self, target: EtcdHost) -> Result<(), Refusal> {
        self.edit(target, "take the cluster state from the settings", Service::fix_start_script).map(drop)
    }
}
