//! Builds sample hosts from the text of their files, for these tests and for the planner's.

mod configure;
mod containers;
mod files;
mod formats;
mod hostile;
mod lab;
mod old_systemd;
mod reading;
mod roles;
mod scripts;

use std::collections::BTreeSet;

use quorate_base::error::Result;

use super::config::variable_name;
use super::detect::Detector;
use super::host::{File, Process, Unit};
use super::probe_output::ProbeOutput;
use super::{FileEdit, Overrides, Service};
use crate::version::Version;

const V3_3: Version = Version::new(3, 3, 15);
const V3_5: Version = Version::new(3, 5, 16);

const SITE_UNIT: &str = "/etc/systemd/system/etcd.service";
const VENDOR_UNIT: &str = "/usr/lib/systemd/system/etcd.service";
const DEBIAN_FILE: &str = "/etc/default/etcd";
const MANTL_FILE: &str = "/etc/etcd/etcd.conf";
const MANTL_SCRIPT: &str = "/usr/local/bin/etcd-service-start.sh";

/// Picks the cluster state from the data directory, as Mantl's launcher does.
const STATE_PICKING_SCRIPT: &str = r#"#!/bin/sh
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

const CENTOS_SERVICE: &str = r#"WorkingDirectory=/var/lib/etcd/
EnvironmentFile=-/etc/etcd/etcd.conf
ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /usr/bin/etcd --name=\"${ETCD_NAME}\" --data-dir=\"${ETCD_DATA_DIR}\""
"#;

struct Sample {
    probed: ProbeOutput,
    overrides: Overrides,
}

impl Sample {
    /// A host with the etcd binary and nothing else.
    fn bare(version: Version) -> Self {
        let mut probed = ProbeOutput { login: "root".to_owned(), ..ProbeOutput::default() };
        probed.host.name = "node1".to_owned();
        probed.host.systemd = 252;
        probed.host.etcd_on_path = Some("/usr/bin/etcd".to_owned());
        probed.host.files.insert("/usr/bin/etcd".to_owned(), File::Program(Some(version)));
        Self { probed, overrides: Overrides::default() }
    }

    fn unit(mut self, path: &str, service: &str) -> Self {
        let name = super::host::file_name(path).to_owned();
        let properties = format!("Names={name}\nUnitFileState=enabled\nUser=etcd\nActiveState=inactive\nMainPID=0\n");
        let group = "etcd".to_owned();
        self.probed.units.push(Unit { name, fragment: path.to_owned(), properties, group, ..Unit::default() });
        self.file(path, &format!("[Service]\n{service}\n"))
    }

    fn drop_in(mut self, path: &str, service: &str) -> Self {
        self.probed.units[0].drop_ins.push(path.to_owned());
        self.file(path, &format!("[Service]\n{service}\n"))
    }

    fn file(mut self, path: &str, text: &str) -> Self {
        self.probed.host.write(path, Some(text));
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

    /// The unit that CentOS 7 ships repeats some variables as flags, inside a shell command.
    fn centos(version: Version, settings: &str) -> Self {
        let mut sample = Self::bare(version).unit(VENDOR_UNIT, CENTOS_SERVICE).file(MANTL_FILE, settings);
        sample.probed.host.systemd = 219;
        sample
    }

    fn process(mut self, pid: u32, command: &str, cgroup: &str) -> Self {
        self.probed.host.files.insert(format!("/proc/{pid}/exe"), File::Program(Some(V3_5)));
        let (environment, arguments) =
            command.split(' ').map(str::to_owned).partition(|word| word.starts_with("ETCD_"));
        let [binary, directory, user, group, cgroup] =
            ["/usr/bin/etcd", "/", "etcd", "etcd", cgroup].map(str::to_owned);
        self.probed.processes.push(Process {
            pid,
            arguments,
            environment,
            binary,
            directory,
            user,
            group,
            cgroup,
            ..Process::default()
        });
        self
    }

    /// Makes a process the first unit's main one.
    fn running(mut self, command: &str) -> Self {
        self.probed.units[0].properties.insert_str(0, "ActiveState=active\nMainPID=7\n");
        self.process(7, command, "0::/system.slice/etcd.service")
    }

    fn detect(&self) -> Result<Option<Service>> {
        Detector { probed: &self.probed, overrides: &self.overrides, unread: BTreeSet::new(), scripts: Vec::new() }
            .detect()
    }

    fn service(&self) -> Service {
        self.detect().unwrap().unwrap()
    }
}

fn variables(settings: &[(&str, &str)]) -> String {
    settings.iter().map(|(key, value)| format!("{}={value}\n", variable_name(key))).collect()
}

/// The lines that the edits add and remove, after the name of each file.
fn changed_lines(edits: &[FileEdit]) -> String {
    let lines = |edit: &FileEdit| {
        let diff = edit.diff();
        let changed = diff.lines().skip(2).filter(|line| line.starts_with(['+', '-']) && !line.starts_with("+#"));
        let lines: String = changed.map(|line| format!("{line}\n")).collect();
        format!("{}\n{lines}", super::host::file_name(&edit.path))
    };
    edits.iter().map(lines).collect()
}

/// `key=value` sets and a bare `key` unsets.
fn configure(service: &mut Service, changes: &[&str]) -> Result<Vec<FileEdit>> {
    let parse =
        |change| str::split_once(change, '=').map_or((change, None), |(key, value)| (key, Some(value.to_owned())));
    service.configure(&changes.iter().copied().map(parse).collect::<Vec<_>>())
}

impl Service {
    /// A stopped and enabled service in Debian's layout.
    pub fn sample(version: Version, settings: &[(&str, &str)]) -> Self {
        Sample::debian(version, &variables(settings)).service()
    }
}
