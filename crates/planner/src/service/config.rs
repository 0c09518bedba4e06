//! Resolves etcd's settings by etcd's own precedence: a configuration file hides everything else, and a flag beats a
//! variable.

use std::collections::{BTreeMap, BTreeSet};

use quorate_base::error::{Error, Result};

use super::command_line::{CommandLine, Walk};
use super::container::Container;
use super::host::{Host, Unit, absolute};
use super::inspected::Inspected;
use super::syntax::spanned::{Span, Spanned};
use super::syntax::{Variable, Word, yaml};
use super::{Overrides, manifest};

/// How a host starts etcd, and with which settings.
#[derive(Clone, Debug, Default)]
pub struct EtcdConfig {
    /// `None` if no command that runs etcd was found.
    pub command_line: Option<CommandLine>,
    pub flags: Vec<Flag>,
    /// Its path on the host.
    pub config_file: Option<String>,
    /// Its path as etcd is given it.
    pub config_file_argument: Option<String>,
    /// By flag name. An empty value is no value.
    pub settings: BTreeMap<String, String>,
    /// Settings that a script works out at each start, and where.
    pub computed: BTreeMap<String, Option<Span>>,
    /// Arguments or variables that a script works out at each start, which could hold any setting.
    pub opaque: Option<Span>,
    pub env_files: Vec<String>,
    pub exec_start: Option<Span>,
    pub unread: BTreeSet<String>,
}

/// One flag on etcd's command line.
#[derive(Clone, Debug)]
pub struct Flag {
    pub key: String,
    pub value: Spanned,
    /// The flag with its value and quotes.
    pub written: Option<Span>,
}

impl EtcdConfig {
    pub fn read(host: &Host, unit: Option<&Unit>, overrides: &Overrides) -> Result<Self> {
        let mut walk = Walk::new(host, overrides);
        walk.start(unit);
        Self::of_walk(walk)
    }

    pub fn of_manifest(host: &Host, path: &str) -> Result<Self> {
        let overrides = Overrides::default();
        let mut walk = Walk::new(host, &overrides);
        walk.pod(&manifest::parse(path, host.text(path).unwrap_or_default())?);
        Self::of_walk(walk)
    }

    pub fn of_inspected(host: &Host, engine: &str, inspected: &Inspected) -> Result<Self> {
        let overrides = Overrides::default();
        let mut walk = Walk::new(host, &overrides);
        walk.inspected(engine, inspected);
        Self::of_walk(walk)
    }

    pub fn of_walk(mut walk: Walk) -> Result<Self> {
        let mut config = Self::default();
        for command_line in std::mem::take(&mut walk.command_lines) {
            let other =
                std::mem::replace(&mut config, Self::of(command_line, walk.overrides.config_file.clone(), &mut walk)?);
            config.mark_differences_computed(other);
        }
        Ok(Self { env_files: walk.env_files, exec_start: walk.exec_start, unread: walk.unread, ..config })
    }

    /// The settings of a command line that is already known, such as that of a live process.
    pub fn of_command_line(command_line: CommandLine, host: &Host) -> Result<Self> {
        let overrides = Overrides::default();
        let mut walk = Walk::new(host, &overrides);
        let config = Self::of(command_line, None, &mut walk)?;
        Ok(Self { unread: walk.unread, ..config })
    }

    fn of(command_line: CommandLine, config_file: Option<String>, walk: &mut Walk) -> Result<Self> {
        let mut config = Self { opaque: command_line.context.opaque.clone(), ..Self::default() };
        for (name, variable) in &command_line.context.variables {
            if let (true, Some(key)) = (variable.exported, key_of(name)) {
                config.set(&key, &variable.value, &variable.written);
                config.computed.extend(variable.doubt.clone().map(|span| (key, Some(span))));
            }
        }
        let flags = config.parse_flags(&command_line.arguments);
        for flag in &flags {
            config.set(&flag.key, &flag.value, &flag.written);
        }
        config.flags = flags;
        let on_host = |path: &String| {
            let path = absolute(&command_line.context.directory, path);
            let Some(container) = &command_line.container else { return path };
            container.locate(&path)
        };
        let given = config_file.map(|path| absolute(&command_line.context.directory, &path));
        if let Some(path) = given.or_else(|| config.settings.get("config-file").map(on_host)) {
            config.config_file_argument = config.settings.get("config-file").cloned();
            let file = walk.read(&path).unwrap_or_default();
            config.settings = yaml::read(file.text()).map_err(|error| Error::input(error).within(&path))?;
            config.computed.retain(|key, _| key == "config-file");
            config.config_file = Some(path);
        }
        Ok(Self { command_line: Some(command_line), ..config })
    }

    fn set(&mut self, key: &str, value: &Spanned, written: &Option<Span>) {
        self.settings.remove(key);
        self.computed.remove(key);
        if value.is_unknown() {
            self.computed.insert(key.to_owned(), written.clone());
        } else if !value.text().is_empty() {
            self.settings.insert(key.to_owned(), value.text().to_owned());
        }
    }

    /// etcd takes no operands, so a word without a dash is the value of the flag before it.
    fn parse_flags(&mut self, arguments: &[Word]) -> Vec<Flag> {
        let mut flags = Vec::new();
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            let body = word.text().trim_start_matches('-');
            let key = body.split('=').next().unwrap_or(body);
            if key.contains('\0') {
                self.opaque = word.written.clone();
            } else if body.len() < word.text().len() && !key.is_empty() {
                let (value, written) = if key.len() < body.len() {
                    (word.value.tail(word.text().len() - body.len() + key.len() + 1), word.written.clone())
                } else if let Some(next) = words.next_if(|next| !next.text().starts_with('-')) {
                    let both = word.written.as_ref().zip(next.written.as_ref());
                    (next.value.clone(), both.and_then(|(flag, value)| flag.through(value)))
                } else {
                    (Spanned::untraced("true"), word.written.clone())
                };
                flags.push(Flag { key: key.to_owned(), value, written });
            }
        }
        flags
    }

    /// Marks the settings that differ between a script's branches as computed, since they are not known beforehand.
    fn mark_differences_computed(&mut self, other: Self) {
        let Some(command_line) = other.command_line else { return };
        for key in self.settings.keys().chain(other.settings.keys()) {
            if self.settings.get(key) != other.settings.get(key) {
                self.computed.insert(key.clone(), command_line.written.clone());
            }
        }
        self.computed.extend(other.computed);
        self.opaque = self.opaque.take().or(other.opaque);
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| flag.key == key)
    }

    pub fn variable(&self, key: &str) -> Option<&Variable> {
        self.command_line.as_ref()?.context.variables.get(&variable_name(key)).filter(|variable| variable.exported)
    }

    /// The settings given both ways, each with whether the two values agree.
    pub fn duplicates(&self) -> BTreeMap<&str, bool> {
        let flags = self.flags.iter().filter(|_| self.config_file.is_none());
        flags
            .filter_map(|flag| {
                let variable = self.variable(&flag.key).map(|variable| variable.value.text())?;
                (!variable.is_empty()).then(|| (flag.key.as_str(), variable == flag.value.text()))
            })
            .collect()
    }

    /// Whether the command is one of etcd's proxies rather than a server.
    pub fn is_proxy(&self) -> bool {
        let first = self.command_line.as_ref().and_then(|command_line| command_line.arguments.first());
        first.is_some_and(|word| matches!(word.text(), "gateway" | "grpc-proxy"))
    }

    pub fn container(&self) -> Option<&Container> {
        self.command_line.as_ref()?.container.as_ref()
    }

    /// The data directory as etcd itself sees it.
    pub fn data_dir(&self) -> String {
        absolute(self.directory(), &super::data_dir(self.get("data-dir"), self.get("name")))
    }

    pub fn directory(&self) -> &str {
        self.command_line.as_ref().map_or("/", |command_line| &command_line.context.directory)
    }
}

/// How the names of etcd's flags begin, from 2.0 to 3.7. Operators keep their own variables, such as `ETCD_OPTS`,
/// beside etcd's.
const FLAG_FAMILIES: &str = "advertise auth auto backend bcrypt bootstrap ca cert cipher client compact compaction \
    config cors corrupt data debug discovery distributed downgrade election enable experimental feature force grpc \
    heartbeat host-whitelist initial key listen log logger max memory metrics name next peer pre proxy quota raft \
    self snapshot socket strict tls trusted unsafe v2 wal warning watch";

/// The flag that a variable stands for.
fn key_of(variable: &str) -> Option<String> {
    static FAMILIES: std::sync::LazyLock<BTreeSet<&str>> =
        std::sync::LazyLock::new(|| FLAG_FAMILIES.split(' ').collect());
    let key = variable.strip_prefix("ETCD_")?.to_ascii_lowercase().replace('_', "-");
    let family = key.split_once('-').map_or(key.as_str(), |(family, _)| family);
    (FAMILIES.contains(family) || FAMILIES.contains(key.as_str())).then_some(key)
}

pub fn variable_name(key: &str) -> String {
    format!("ETCD_{}", key.to_ascii_uppercase().replace('-', "_"))
}
