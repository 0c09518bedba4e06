//! The ways that provisioning tools lay etcd out on a host.

use super::containers::{self, MANIFEST, STOPPED_MANIFEST};
use crate::{Host, Kind};

/// Flag names without their dashes, and values.
pub(super) type Settings = Vec<(String, String)>;

const CONTROL_SCRIPT: &str = "/usr/local/bin/etcd-control";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Names in URLs, an environment file, and a start script that guesses the cluster state.
    Mantl,
    /// The Debian package: /etc/default/etcd, and the name and data directory's defaults in the unit.
    Debian,
    /// Mutual TLS, /etc/etcd.env without quotes, members named `etcd-HOST`, and a service that runs as root.
    Kubespray,
    /// Every setting is a flag on ExecStart.
    Flags,
    /// `--config-file`.
    Yaml,
    /// No unit: the inventory gives start and stop commands. The only layout for loopback hosts.
    Commands,
    /// kubeadm's static pod and certificates, under a kubelet that has no API server.
    Kubeadm,
    /// As kubespray runs docker: a wrapper script, `--env-file`, root, and the host's paths and network.
    Docker,
    /// `podman run` on ExecStart: `-e`, an ordinary user, other paths inside, and published ports.
    Podman,
}

impl Layout {
    /// Those with etcd's programs on the host.
    pub const ALL: [Layout; 6] =
        [Layout::Mantl, Layout::Debian, Layout::Kubespray, Layout::Flags, Layout::Yaml, Layout::Commands];
    /// Where [`Layout::Mantl`] has its start script, and what that holds.
    pub const START_SCRIPT: &str = "/usr/local/bin/etcd-service-start.sh";
    pub const GUESSING_SCRIPT: &str = include_str!("../../hosts/guessing-start.sh");
    /// A comment in every settings file, which no edit may lose.
    pub const SITE_COMMENT: &str = "# Ask the platform team before changing this file.";

    pub fn has_containers(self) -> bool {
        !Layout::ALL.contains(&self)
    }

    pub fn settings_file(self) -> &'static str {
        match self {
            Layout::Mantl => "/etc/etcd/etcd.conf",
            Layout::Debian => "/etc/default/etcd",
            Layout::Kubespray | Layout::Docker => "/etc/etcd.env",
            Layout::Kubeadm => MANIFEST,
            Layout::Flags | Layout::Podman => self.unit_file(),
            Layout::Yaml => "/etc/etcd/etcd.yml",
            Layout::Commands => "/etc/etcd/etcd.env",
        }
    }

    pub fn unit_file(self) -> &'static str {
        match self {
            Layout::Mantl | Layout::Debian => "/usr/lib/systemd/system/etcd.service",
            _ => "/etc/systemd/system/etcd.service",
        }
    }

    pub fn data_dir(self) -> &'static str {
        if self == Layout::Debian { "/var/lib/etcd/default" } else { "/var/lib/etcd" }
    }

    pub(super) fn user(self, host: &Host) -> String {
        match (host.kind(), self) {
            (Kind::Loopback, _) => crate::loopback::user(),
            (_, Layout::Kubespray | Layout::Kubeadm | Layout::Docker) => "root".to_owned(),
            _ => "etcd".to_owned(),
        }
    }

    /// The command that does `start`, `stop` or `status`. Starting does not wait for a quorum.
    pub(super) fn control(self, host: &Host, verb: &str) -> String {
        match (self, verb) {
            (Layout::Commands, _) => format!("{} {verb}", host.locate(CONTROL_SCRIPT)),
            (Layout::Kubeadm, "start") => format!("[ -e {MANIFEST} ] || mv {STOPPED_MANIFEST} {MANIFEST}"),
            (Layout::Kubeadm, "stop") => format!(
                "mkdir -p /etc/kubernetes/quorate; mv {MANIFEST} {STOPPED_MANIFEST}
                 while grep -qs kubepods /proc/[0-9]*/cgroup; do sleep 0.3; done"
            ),
            (Layout::Kubeadm, _) => "grep -q kubepods /proc/$(pgrep -x etcd)/cgroup".to_owned(),
            (_, "start") => {
                "systemctl reset-failed etcd 2>/dev/null || true; systemctl start --no-block etcd".to_owned()
            }
            (_, "status") => "systemctl is-active etcd".to_owned(),
            _ => format!("systemctl {verb} etcd"),
        }
    }

    pub(super) fn install(self, host: &Host, settings: &Settings) {
        assert!(host.kind() == Kind::Namespaces || self == Layout::Commands, "a loopback host has no systemd");
        let (file, user) = (self.settings_file(), self.user(host));
        let service = match self {
            Layout::Mantl => {
                host.write(file, environment_file(settings, "\""));
                host.write_executable(Layout::START_SCRIPT, Layout::GUESSING_SCRIPT);
                let drop_in = format!("[Service]\nExecStart=\nExecStart={}\n", Layout::START_SCRIPT);
                host.write("/etc/systemd/system/etcd.service.d/local.conf", drop_in);
                format!("WorkingDirectory=/var/lib/etcd/\nEnvironmentFile=-{file}\nExecStart=/usr/bin/etcd")
            }
            Layout::Debian => {
                let defaults = [("name", host.name.as_str()), ("data-dir", self.data_dir())];
                let mut rest = settings.clone();
                rest.retain(|(key, value)| !defaults.contains(&(key, value)));
                host.write(file, environment_file(&rest, "\""));
                "Environment=DAEMON_ARGS=\nEnvironment=ETCD_NAME=%H\nEnvironment=ETCD_DATA_DIR=/var/lib/etcd/default\n\
                 EnvironmentFile=-/etc/default/%p\nPermissionsStartOnly=true\nExecStart=/usr/bin/etcd $DAEMON_ARGS"
                    .to_owned()
            }
            Layout::Kubespray => {
                host.write(file, environment_file(settings, ""));
                host.sh("chmod 640 /etc/etcd.env; ln -sf /usr/bin/etcd /usr/local/bin/etcd");
                format!("EnvironmentFile={file}\nExecStart=/usr/local/bin/etcd\nNotifyAccess=all")
            }
            Layout::Flags => {
                let flags: String = settings.iter().map(|(key, value)| format!(" \\\n  --{key}={value}")).collect();
                format!("{}\nExecStart=/usr/bin/etcd{flags}", Layout::SITE_COMMENT)
            }
            Layout::Yaml => {
                host.write(file, yaml_file(settings));
                format!("ExecStart=/usr/bin/etcd --config-file {file}")
            }
            Layout::Kubeadm => return containers::install_static_pod(host, settings),
            Layout::Docker | Layout::Podman => containers::install_container(host, self, settings),
            Layout::Commands => {
                host.write(file, environment_file(settings, "\""));
                self.install_control_script(host, &user);
                String::new()
            }
        };
        host.sh(&format!("install -d -o {user} -m 700 {}", host.locate("/var/lib/etcd")));
        if self != Layout::Commands {
            host.write(self.unit_file(), self.unit(&user, &service));
            host.sh("systemctl --quiet enable etcd");
        }
    }

    fn unit(self, user: &str, service: &str) -> String {
        let restart = match self {
            Layout::Debian => "Restart=on-abnormal",
            Layout::Kubespray => "Restart=always\nRestartSec=10s",
            Layout::Docker | Layout::Podman => "Restart=always\nRestartSec=2s",
            _ => "Restart=on-failure\nRestartSec=2s",
        };
        let (kind, user) = if self.has_containers() { ("simple", "root") } else { ("notify", user) };
        format!(
            "[Unit]\nDescription=etcd\nAfter=network.target docker.service\n\n\
             [Service]\nType={kind}\nUser={user}\n{service}\n{restart}\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        )
    }

    fn install_control_script(self, host: &Host, user: &str) {
        host.write_executable(CONTROL_SCRIPT, include_str!("../../hosts/etcd-control.sh"));
        host.set_variable("etcd_start_command", &self.control(host, "start"));
        host.set_variable("etcd_stop_command", &self.control(host, "stop"));
        host.set_variable("etcd_env_file", &host.locate(self.settings_file()));
        host.set_variable("etcd_binary", &host.locate("/usr/bin/etcd"));
        host.set_variable("etcd_user", user);
    }
}

pub(super) fn environment_file(settings: &Settings, quote: &str) -> String {
    let line = |(key, value): &(String, String)| {
        format!("ETCD_{}={quote}{value}{quote}\n", key.to_uppercase().replace('-', "_"))
    };
    format!("{}\n{}", Layout::SITE_COMMENT, settings.iter().map(line).collect::<String>())
}

fn yaml_file(settings: &Settings) -> String {
    const SECURITY: [&str; 4] = ["cert-file", "key-file", "trusted-ca-file", "client-cert-auth"];
    let mut text = format!("{}\n", Layout::SITE_COMMENT);
    let (mut client, mut peer) = (String::new(), String::new());
    for (key, value) in settings {
        match key.strip_prefix("peer-") {
            Some(key) if SECURITY.contains(&key) => peer += &format!("  {key}: {value}\n"),
            _ if SECURITY.contains(&key.as_str()) => client += &format!("  {key}: {value}\n"),
            _ => text += &format!("{key}: {value}\n"),
        }
    }
    if !client.is_empty() {
        text += &format!("client-transport-security:\n{client}peer-transport-security:\n{peer}");
    }
    text
}
