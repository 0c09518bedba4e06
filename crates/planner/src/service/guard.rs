//! Installs and removes the guard, which keeps etcd from starting on an empty data directory unless quorate asked it
//! to.

use std::sync::Arc;

use quorate_base::error::Result;

use super::host::{GUARD_DROP_IN, GUARD_SCRIPT, Unit, absolute};
use super::quoting::unit_argument;
use super::{FileEdit, Service, Supervisor};

/// From this release a command can ask to run as root, outside the unit's sandbox.
const PRIVILEGED_COMMANDS: u32 = 231;

impl Service {
    /// Installs the guard. Without systemd it narrows the peer list instead, so this must follow the first start.
    /// A StatefulSet's template is left as it was deployed.
    pub fn guard(&mut self) -> Result<Vec<FileEdit>> {
        if self.config.is_proxy() || self.pod().is_some() {
            return Ok(Vec::new());
        }
        let was_guarded = self.guarded;
        let mut edits = self.transact(|service| {
            if service.unit.is_some() {
                service.write_guard();
            } else {
                service.change("initial-cluster", Some(&service.lone_peer_list()))?;
                service.change("initial-cluster-state", Some("existing"))?;
            }
            Ok(())
        })?;
        if let (Some(unit), true) = (&self.unit, edits.is_empty() && !was_guarded) {
            // A run died before systemd read the drop-in. An edit that changes nothing still reloads.
            let text = self.guard_drop_in(unit);
            edits.push(FileEdit::new(unit.own_file(GUARD_DROP_IN), Some(text.clone()), Some(text)));
        }
        self.guarded = true;
        Ok(edits)
    }

    /// Removes the guard. A narrowed peer list stays, since etcd ignores it once it has data.
    pub fn unguard(&mut self) -> Result<Vec<FileEdit>> {
        let Some(unit) = self.unit.clone() else { return Ok(Vec::new()) };
        self.transact(|service| {
            let host = Arc::make_mut(&mut service.host);
            host.write(&unit.own_file(GUARD_DROP_IN), None);
            host.write(&unit.own_file(GUARD_SCRIPT), None);
            service.guarded = false;
            Ok(())
        })
    }

    pub(super) fn write_guard(&mut self) {
        let Some(unit) = self.unit.clone() else { return };
        let drop_in = self.guard_drop_in(&unit);
        let host = Arc::make_mut(&mut self.host);
        host.write(&unit.own_file(GUARD_SCRIPT), Some(&self.overrides.templates.guard));
        host.write(&unit.own_file(GUARD_DROP_IN), Some(&drop_in));
    }

    /// Whether the guard is on the host, loaded, and watching the right directory.
    pub(super) fn finds_guard(&self) -> bool {
        let Some(unit) = &self.unit else {
            return matches!(
                self.supervisor,
                Supervisor::Commands { .. } | Supervisor::Kubelet(_) | Supervisor::StatefulSet(_)
            ) && self.get("initial-cluster-state") == Some("existing")
                && self.get("initial-cluster") == Some(&self.lone_peer_list());
        };
        let check = format!(" check {} ", self.watched_directory(unit));
        self.host.text(&unit.own_file(GUARD_DROP_IN)).is_some_and(|drop_in| drop_in.contains(&check))
            && self.host.text(&unit.own_file(GUARD_SCRIPT)).is_some()
            && unit.property("DropInPaths").contains(GUARD_DROP_IN)
    }

    pub(super) fn lone_peer_list(&self) -> String {
        let urls = self.get("initial-advertise-peer-urls").unwrap_or("http://localhost:2380");
        let entries = urls.split(',').filter(|url| !url.is_empty()).map(|url| format!("{}={url}", self.name()));
        entries.collect::<Vec<_>>().join(",")
    }

    fn guard_drop_in(&self, unit: &Unit) -> String {
        let privileged = if self.host.systemd >= PRIVILEGED_COMMANDS { "+" } else { "" };
        let guard = format!("{privileged}/bin/sh {}", unit_argument(&unit.own_file(GUARD_SCRIPT)));
        let arguments = format!("{} {}", self.watched_directory(unit), unit_argument(&self.run_file("ticket")));
        format!(
            "# Written by quorate: etcd starts only with its data, or when quorate joins it.\n\
             # `quorate fix-start-script --undo` removes this.\n\
             [Service]\n\
             ExecStartPre={guard} check {arguments}\n\
             ExecStartPost=-{guard} started {arguments}\n\
             ExecStopPost=-{guard} stopped {arguments}\n"
        )
    }

    /// Names the directory by its variable where systemd sets that, so that the guard follows data that is moved.
    fn watched_directory(&self, unit: &Unit) -> String {
        let wal_dir = self.wal_dir();
        let systemd_reads =
            |file: &str| unit.has_file(file) || unit.properties.contains(&format!("EnvironmentFiles={file} "));
        let variable = self.config.variable("data-dir").filter(|variable| {
            self.config.config_file.is_none()
                && variable.written.as_ref().is_some_and(|span| systemd_reads(&span.file))
                && variable.value.text().starts_with('/')
                && absolute(variable.value.text(), "member/wal") == wal_dir
        });
        variable.map_or_else(|| unit_argument(&wal_dir), |_| "${ETCD_DATA_DIR}/member/wal".to_owned())
    }
}
