//! Recognises k3s and RKE2, whose servers manage etcd's membership and settings themselves.

use quorate_base::error::Error;

use super::host::property;
use super::{Service, Supervisor};

/// A k3s or RKE2 server that has etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Distribution {
    /// `k3s` or `rke2`.
    pub program: String,
    /// etcd's configuration file, which the server writes again at each start.
    pub config_file: String,
    /// The server's process, if it runs.
    pub pid: Option<u32>,
}

impl Service {
    pub fn distribution(&self) -> Option<&Distribution> {
        if let Supervisor::Distribution(distribution) = &self.supervisor { Some(distribution) } else { None }
    }
}

impl Distribution {
    /// Reads the probe's record.
    pub(super) fn parse(program: &str, record: &str) -> Self {
        let (config_file, pid) = (property(record, "config").to_owned(), property(record, "pid").parse().ok());
        Self { program: program.to_owned(), config_file, pid }
    }

    pub fn name(&self) -> &'static str {
        if self.embeds_etcd() { "k3s" } else { "RKE2" }
    }

    /// k3s runs etcd in its own process, and RKE2 in a pod.
    pub fn embeds_etcd(&self) -> bool {
        self.program == "k3s"
    }

    pub fn unit(&self) -> &'static str {
        if self.embeds_etcd() { "k3s" } else { "rke2-server" }
    }

    pub fn refusal(&self) -> Error {
        Error::refused(format!(
            "{} manages this etcd itself, and would undo or fight a change from outside",
            self.name()
        ))
    }

    pub fn how_to_add(&self) -> String {
        format!(
            "start `{} server --server https://SERVER:{} --token TOKEN` on the new host",
            self.program,
            if self.embeds_etcd() { 6443 } else { 9345 }
        )
    }

    pub fn how_to_remove(&self) -> String {
        format!("stop {} on the old host, and run `kubectl delete node NAME`", self.unit())
    }

    pub fn how_to_recover(&self) -> String {
        format!(
            "run `systemctl start {}` on each server; if most are gone for good, stop it on all, and run \
             `{} server --cluster-reset` on one",
            self.unit(),
            self.program
        )
    }

    pub fn how_to_restore(&self) -> String {
        format!(
            "stop {} on all servers, and run `{} server --cluster-reset --cluster-reset-restore-path=FILE` on one",
            self.unit(),
            self.program
        )
    }

    pub fn how_to_restart(&self) -> String {
        format!("run `systemctl restart {}` on one server at a time", self.unit())
    }

    pub fn how_to_renew(&self) -> String {
        format!("use `{0} certificate rotate` or `{0} certificate rotate-ca`, on one server at a time", self.program)
    }

    pub fn how_to_configure(&self) -> String {
        format!("set etcd-arg in /etc/rancher/{}/config.yaml, then {}", self.program, self.how_to_restart())
    }

    pub fn how_to_schedule(&self) -> String {
        format!("set etcd-snapshot-schedule-cron in /etc/rancher/{}/config.yaml", self.program)
    }

    pub fn how_to_upgrade(&self) -> String {
        format!("upgrade {}, which brings its own etcd", self.name())
    }
}
