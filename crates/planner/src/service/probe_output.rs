//! Reads the records that `scripts/probe.sh` prints.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use quorate_base::error::{Error, Result};

use super::host::{File, Host, Process, Unit, property};
use super::{Distribution, Kubelet, text};
use crate::version::Version;

/// Everything that the probe has reported about one host so far.
#[derive(Debug, Default)]
pub struct ProbeOutput {
    pub host: Host,
    pub units: Vec<Unit>,
    pub processes: Vec<Process>,
    pub kubelet: Option<Kubelet>,
    pub distribution: Option<Distribution>,
    /// The container engines that are in use.
    pub engines: Vec<String>,
    /// The user that ran the probe.
    pub login: String,
}

impl ProbeOutput {
    pub fn add(&mut self, output: &str) -> Result<()> {
        for record in format!("\n{output}").split("\n@").skip(1) {
            let (heading, body) = record.split_once('\n').unwrap_or((record, ""));
            let (kind, name) = heading.split_once(' ').unwrap_or((heading, ""));
            if body.starts_with('|') {
                let lines = body.lines().filter_map(|line| line.strip_prefix('|'));
                self.add_record(kind, name, &lines.flat_map(|line| [line, "\n"]).collect::<String>());
                continue;
            }
            let bytes = STANDARD
                .decode(body.replace(['\r', '\n'], ""))
                .map_err(|error| Error::failed(format!("the host's report on {heading} is garbled: {error}")))?;
            self.add_record(kind, name, &text::decode(&bytes));
        }
        Ok(())
    }

    fn add_record(&mut self, kind: &str, name: &str, content: &str) {
        let line = || content.trim().to_owned();
        let items = |separator| content.split_terminator(separator).map(str::to_owned).collect();
        let field = |name| property(content, name).to_owned();
        match (kind, self.units.last_mut(), self.processes.last_mut()) {
            ("hostname", ..) => self.host.name = line(),
            ("machine-id", ..) => self.host.machine_id = line(),
            ("login", ..) => self.login = line(),
            ("systemd", ..) => {
                self.host.systemd = content.split_whitespace().find_map(|word| word.parse().ok()).unwrap_or(0)
            }
            ("etcd-on-path", ..) => self.host.etcd_on_path = Some(line()),
            ("file", ..) => self.host.write(name, Some(content)),
            ("missing", ..) => self.host.write(name, None),
            ("directory", ..) => {
                let (user, group) = content.trim().split_once(':').unwrap_or_default();
                self.host.files.insert(name.to_owned(), File::Directory { user: user.into(), group: group.into() });
            }
            ("program", ..) => {
                self.host.files.insert(name.to_owned(), File::Program(Version::reported(content)));
            }
            ("kubelet", ..) => self.kubelet = Some(Kubelet::parse(content, &self.host.name)),
            ("manifest", ..) => self.kubelet.iter_mut().for_each(|kubelet| kubelet.manifests.push(name.to_owned())),
            ("distribution", ..) => self.distribution = Some(Distribution::parse(name, content)),
            ("engine", ..) => self.engines.push(name.to_owned()),
            ("unit", ..) => self.units.push(Unit {
                name: name.to_owned(),
                fragment: field("FragmentPath"),
                properties: content.to_owned(),
                ..Unit::default()
            }),
            ("group", Some(unit), _) => unit.group = line(),
            ("dependents", Some(unit), _) => unit.dependents = items('\n'),
            ("drop-in", Some(unit), _) => unit.drop_ins.push(name.to_owned()),
            ("process", ..) => self.processes.push(Process {
                pid: name.parse().unwrap_or(0),
                binary: field("binary"),
                directory: field("directory"),
                user: field("user"),
                group: field("group"),
                cgroup: field("cgroup"),
                is_contained: !field("contained").is_empty(),
                address: field("address").parse().ok(),
                ..Process::default()
            }),
            ("arguments", _, Some(process)) => process.arguments = items('\0'),
            ("environment", _, Some(process)) => process.environment = items('\0'),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_generations_version() {
        for (printed, expected) in [
            ("etcd version 2.0.13\n", Some(Version::new(2, 0, 13))),
            ("etcd Version: 2.2.5\nGit SHA: bc9ddf2\nGo Version: go1.5.3\n", Some(Version::new(2, 2, 5))),
            ("supervisor 4.2.5\n", None),
        ] {
            let mut probed = ProbeOutput::default();
            probed.add(&format!("@program /bin/x y\n{}\n", STANDARD.encode(printed))).unwrap();
            assert!(
                matches!(probed.host.files["/bin/x y"], File::Program(version) if version == expected),
                "{printed}"
            );
        }
    }
}
