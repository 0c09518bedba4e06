//! Describes the etcd that `--install` gives a host that has none: a systemd unit with an environment file.

use std::sync::Arc;

use quorate_base::error::Result;

use super::config::EtcdConfig;
use super::host::{Host, Unit};
use super::{FileEdit, Overrides, RunState, Service, Supervisor};
use crate::version::Version;

const SETTINGS: &str = "/etc/etcd/etcd.env";
const BINARY: &str = "/usr/local/bin/etcd";
const DATA_DIR: &str = "/var/lib/etcd";
const USER: &str = "etcd";

impl Service {
    /// The service as it will be once installed. `systemd` is the host's release of that.
    pub fn for_bare_host(version: Version, systemd: u32, overrides: &Overrides) -> Result<Self> {
        let name = format!("{}.service", overrides.unit.as_deref().unwrap_or("etcd").trim_end_matches(".service"));
        let binary = overrides.binary.as_deref().unwrap_or(BINARY);
        let user = overrides.user.as_deref().unwrap_or(USER);
        let settings = overrides.env_file.as_deref().unwrap_or(SETTINGS);
        let unit = Unit {
            fragment: format!("/etc/systemd/system/{name}"),
            properties: format!("Type=notify\nUser={user}\nEnvironmentFiles={settings} (ignore_errors=no)"),
            name: name.clone(),
            ..Unit::default()
        };
        let mut host = Host { systemd, ..Host::default() };
        host.write(settings, Some("# etcd's settings. `quorate config set` changes them on every member.\n"));
        host.write(&unit.fragment, Some(&unit_file(binary, user, settings)));
        let mut service = Self {
            supervisor: Supervisor::Systemd { unit: name },
            state: RunState::Stopped,
            enabled: false,
            binary: binary.to_owned(),
            version,
            is_version_assumed: false,
            user: user.to_owned(),
            group: String::new(),
            guarded: false,
            dependents: Vec::new(),
            config: Arc::new(EtcdConfig::read(&host, Some(&unit), overrides)?),
            // The unit goes last, since a later run takes it as the sign that the rest is there.
            unwritten: vec![settings.to_owned(), unit.fragment.clone()],
            host: Arc::new(host),
            unit: Some(Arc::new(unit)),
            overrides: Arc::new(overrides.clone()),
            live: None,
        };
        service.edit_setting("data-dir", Some(overrides.data_dir.as_deref().unwrap_or(DATA_DIR)))?;
        Ok(service)
    }

    /// Whether the host lacks etcd's programs too, and not only its settings.
    pub fn is_on_bare_host(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Whether the host has etcd's settings. A new host's exist only in the plan until then.
    pub fn is_installed(&self) -> bool {
        !self.is_on_bare_host() && self.static_pod().is_none_or(|pod| pod.is_written)
    }

    /// Writes a new host's unit and settings; or its manifest, where the kubelet does not see it yet.
    pub fn install(&mut self) -> Vec<FileEdit> {
        let new_file = |path: &str, at: String| FileEdit::new(at, None, self.host.text(path).map(str::to_owned));
        let mut edits: Vec<_> = self.unwritten.drain(..).map(|path| new_file(&path, path.clone())).collect();
        if let Supervisor::Kubelet(pod) = &mut self.supervisor
            && !std::mem::replace(&mut pod.is_written, true)
        {
            edits.push(new_file(&pod.manifest, pod.stopped_manifest()));
        }
        edits
    }
}

fn unit_file(binary: &str, user: &str, settings: &str) -> String {
    format!(
        "[Unit]\n\
         Description=etcd\n\
         Wants=network-online.target\n\
         After=network-online.target\n\
         \n\
         [Service]\n\
         Type=notify\n\
         User={user}\n\
         EnvironmentFile={settings}\n\
         ExecStart={}\n\
         # etcd is ready only once it has a quorum, which may take any time.\n\
         TimeoutStartSec=0\n\
         Restart=on-failure\n\
         RestartSec=5\n\
         LimitNOFILE=65536\n\
         \n\
         [Install]\n\
         WantedBy=multi-user.target\n",
        super::quoting::unit_argument(binary)
    )
}
