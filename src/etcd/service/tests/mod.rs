//! Hosts made of text, for these tests and for the planner's.

use std::collections::BTreeSet;

use super::host::{File, Process, Unit};
use super::recognise::Recogniser;
use super::report::Report;
use super::setup::variable_name;
use super::{Overrides, Service};
use crate::error::Result;
use crate::etcd::version::Version;

const VENDOR_UNIT: &str = "/usr/lib/systemd/system/etcd.service";
const DEBIAN_FILE: &str = "/etc/default/etcd";
const MANTL_FILE: &str = "/etc/etcd/etcd.conf";
const MANTL_SCRIPT: &str = "/usr/local/bin/etcd-service-start.sh";

/// Decides as Mantl's launcher does.
const GUESSING_SCRIPT: &str = r#"#!/bin/sh
export GOMAXPROCS=$(nproc)
if [ ! -d /var/lib/etcd/member ]; then
  ETCD_INITIAL_CLUSTER_STATE=new
else
  unset ETCD_INITIAL_CLUSTER
  unset ETCD_INITIAL_ADVERTISE_PEER_URLS
  ETCD_INITIAL_CLUSTER_STATE=existing
fi
export ETCD_INITIAL_CLUSTER_STATE
exec /usr/bin/etcd "$@"
"#;

struct Sample {
    report: Report,
    overrides: Overrides,
}

impl Sample {
    /// A host with the etcd binary and nothing else.
    fn bare(version: Version) -> Self {
        let mut report = Report { login: "root".to_owned(), ..Report::default() };
        report.host.name = "node1".to_owned();
        report.host.systemd = 252;
        report.host.etcd_on_path = Some("/usr/bin/etcd".to_owned());
        report.host.files.insert("/usr/bin/etcd".to_owned(), File::Program(Some(version)));
        Self { report, overrides: Overrides::default() }
    }

    fn unit(mut self, path: &str, service: &str) -> Self {
        let name = super::host::file_name(path).to_owned();
        let properties = format!("Names={name}\nUnitFileState=enabled\nUser=etcd\nActiveState=inactive\nMainPID=0\n");
        let group = "etcd".to_owned();
        self.report.units.push(Unit { name, fragment: path.to_owned(), properties, group, ..Unit::default() });
        self.file(path, &format!("[Service]\n{service}\n"))
    }

    fn drop_in(mut self, path: &str, service: &str) -> Self {
        self.report.units[0].drop_ins.push(path.to_owned());
        self.file(path, &format!("[Service]\n{service}\n"))
    }

    fn file(mut self, path: &str, text: &str) -> Self {
        self.report.host.write(path, Some(text));
        self
    }

    fn debian(version: Version, settings: &str) -> Self {
        let service = "EnvironmentFile=-/etc/default/%p\nExecStart=/usr/bin/etcd $DAEMON_ARGS";
        Self::bare(version).unit(VENDOR_UNIT, service).file(DEBIAN_FILE, settings)
    }

    fn mantl(version: Version, settings: &str, script: &str) -> Self {
        Self::bare(version)
            .unit(VENDOR_UNIT, &format!("EnvironmentFile=-{MANTL_FILE}\nExecStart=/usr/bin/etcd"))
            .drop_in("/etc/systemd/system/etcd.service.d/local.conf", &format!("ExecStart=\nExecStart={MANTL_SCRIPT}"))
            .file(MANTL_FILE, settings)
            .file(MANTL_SCRIPT, script)
    }

    fn recognise(&self) -> Result<Option<Service>> {
        Recogniser { report: &self.report, overrides: &self.overrides, unread: BTreeSet::new() }.recognise()
    }

    fn service(&self) -> Service {
        self.recognise().unwrap().unwrap()
    }
}

fn variables(settings: &[(&str, &str)]) -> String {
    settings.iter().map(|(key, value)| format!("{}={value}\n", variable_name(key))).collect()
}

impl Service {
    /// A stopped and enabled service in Debian's layout.
    pub fn sample(version: Version, settings: &[(&str, &str)]) -> Self {
        Sample::debian(version, &variables(settings)).service()
    }

    /// The same in Mantl's layout, whose start script guesses the cluster state.
    pub fn sample_guessing(version: Version, settings: &[(&str, &str)]) -> Self {
        Sample::mantl(version, &variables(settings), GUESSING_SCRIPT).service()
    }
}
