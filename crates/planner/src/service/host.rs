//! Holds the files, units and processes that the probe found on a host, before any of them is interpreted.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::syntax::spanned::Span;
use crate::version::Version;

/// The probed host: its name, its systemd version and the files that were fetched.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: String,
    pub machine_id: String,
    /// The release of systemd, or 0.
    pub systemd: u32,
    /// Where root's `PATH` finds etcd.
    pub etcd_on_path: Option<String>,
    /// Every path that was asked for, whether or not it exists.
    pub files: BTreeMap<String, File>,
}

/// What the probe found at a path.
#[derive(Clone, Debug)]
pub enum File {
    Missing,
    Text(Arc<str>),
    /// A compiled program, with its version if it is etcd.
    Program(Option<Version>),
    Directory {
        user: String,
        group: String,
    },
}

impl Host {
    pub fn text(&self, path: &str) -> Option<&str> {
        match self.files.get(path)? {
            File::Text(text) => Some(text),
            File::Missing | File::Program(_) | File::Directory { .. } => None,
        }
    }

    pub fn write(&mut self, path: &str, text: Option<&str>) {
        self.files.insert(path.to_owned(), text.map_or(File::Missing, |text| File::Text(text.into())));
    }

    /// Formats a span as `file:line`.
    pub fn describe(&self, span: &Span) -> String {
        match self.text(&span.file).and_then(|text| text.get(..span.range.start)) {
            Some(before) => format!("{}:{}", span.file, before.matches('\n').count() + 1),
            None => span.file.to_string(),
        }
    }
}

/// A systemd unit: its files and its properties.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    pub fragment: String,
    /// The drop-ins on disk. Of those with one name, the first hides the rest.
    pub drop_ins: Vec<String>,
    /// As `systemctl show` prints them.
    pub properties: String,
    pub group: String,
    pub dependents: Vec<String>,
}

/// Sorts before `override.conf`, so that `systemctl edit` still takes precedence.
pub const SETTINGS_DROP_IN: &str = "50-quorate.conf";
/// These two sort last, since a later drop-in could reset their commands.
pub const GATEWAY_DROP_IN: &str = "zz-quorate-gateway.conf";
pub const GUARD_DROP_IN: &str = "zz-quorate-guard.conf";
/// systemd ignores these, and they come and go with the drop-ins that run them.
pub const GATEWAY_SCRIPT: &str = "quorate-gateway.sh";
pub const GUARD_SCRIPT: &str = "quorate-guard.sh";

impl Unit {
    pub fn property(&self, name: &str) -> &str {
        property(&self.properties, name)
    }

    /// The path of one of quorate's own files in the unit's drop-in directory.
    pub fn own_file(&self, name: &str) -> String {
        format!("/etc/systemd/system/{}.d/{name}", self.name)
    }

    /// The files that describe the unit as a member, in the order in which systemd applies them.
    pub fn files(&self, host: &Host) -> Vec<String> {
        let own = self.own_file(SETTINGS_DROP_IN);
        let mut by_name = BTreeMap::new();
        for path in std::iter::once(&own).chain(&self.drop_ins).filter(|path| host.text(path).is_some()) {
            by_name.entry(file_name(path)).or_insert(path);
        }
        by_name.remove(GATEWAY_DROP_IN);
        by_name.remove(GUARD_DROP_IN);
        std::iter::once(&self.fragment).chain(by_name.into_values()).cloned().collect()
    }

    /// The Quadlet file that podman generated the unit from, and then its drop-ins. Empty for any other unit.
    pub fn quadlet_files(&self, host: &Host) -> Vec<String> {
        let source = self.property("SourcePath");
        let is_its =
            |path: &&String| path.strip_prefix(source).is_some_and(|rest| rest.is_empty() || rest.starts_with(".d/"));
        host.files.keys().filter(|path| source.ends_with(".container") && is_its(path)).cloned().collect()
    }

    /// Any other `.service` file that holds a setting was read through `.include`.
    pub fn has_file(&self, path: &str) -> bool {
        path == self.fragment
            || path.ends_with(".service")
            || path.ends_with(".container")
            || path.contains(".container.d/")
            || path.ends_with(SETTINGS_DROP_IN)
            || self.drop_ins.iter().any(|known| known == path)
    }

    pub fn is_masked(&self) -> bool {
        self.property("LoadState") == "masked"
    }

    /// Whether systemd counts it as started, whether or not it has a process.
    pub fn is_supervising(&self) -> bool {
        !matches!(self.property("ActiveState"), "inactive" | "failed")
    }

    /// Whether it is neither running nor set to start at boot.
    pub fn is_idle(&self) -> bool {
        self.property("UnitFileState") == "disabled" && !self.is_supervising()
    }

    /// Whether the file must not be edited: a package or a generator would undo that, or other instances share it.
    pub fn is_vendor_file(&self, path: &str) -> bool {
        self.has_file(path) && (!path.starts_with("/etc/") || path.contains("@.service"))
    }
}

/// The value of `name` in lines of `name=value`.
pub fn property<'a>(lines: &'a str, name: &str) -> &'a str {
    lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

/// A live etcd.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub arguments: Vec<String>,
    pub environment: Vec<String>,
    pub binary: String,
    pub directory: String,
    pub user: String,
    pub group: String,
    pub cgroup: String,
    /// Whether it has a root directory of its own.
    pub is_contained: bool,
    /// Its address, if it has a network of its own.
    pub address: Option<IpAddr>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` as seen from `directory`, without `.` or spare slashes.
pub fn absolute(directory: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { directory };
    let parts: Vec<&str> = base.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")).collect();
    format!("/{}", parts.join("/"))
}
