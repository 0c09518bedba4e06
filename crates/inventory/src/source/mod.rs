//! Tells what kind each source is, and reads it into the inventory.

mod ini;
pub mod literal;
mod script;
mod terraform;
mod yaml;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_base::text;

use super::hosts::{GroupId, HostId, PRIORITY, UNGROUPED};
use super::vars_directory::{MAX_DIRECTORY_DEPTH, VarsDirectory, too_deep};
use super::{Config, Inventory, Value, Vars};
use super::{address, program};

const MAX_EXPANDED: usize = 10_000_000;

const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

pub fn read_all(inventory: &mut Inventory, sources: Vec<PathBuf>, config: &Config) -> Result<()> {
    let ignored = Ignored::new(config)?;
    for source in &sources {
        if let Some(list) = source.to_str().filter(|text| text.contains(',') && !source.exists()) {
            read_list(inventory, list).map_err(|error| error.within("--inventory"))?;
            continue;
        }
        read_path(inventory, source, &ignored, 0)?;
        let base = if source.is_dir() { source } else { source.parent().unwrap_or(source) };
        inventory.directories.push(VarsDirectory::list(base)?);
    }
    inventory.sources = sources;
    inventory.complete();
    Ok(())
}

fn read_list(inventory: &mut Inventory, list: &str) -> Result<()> {
    let mut reader = Reader::new(inventory, Path::new(list), None);
    let mut items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    items.try_for_each(|item| reader.hosts(item, UNGROUPED, &Vars::new()))
}

fn read_path(inventory: &mut Inventory, path: &Path, ignored: &Ignored, depth: usize) -> Result<()> {
    if !path.is_dir() {
        return Reader::new(inventory, path, absolute(path)).read();
    }
    if depth == MAX_DIRECTORY_DEPTH {
        return Err(too_deep(path));
    }
    let entries = text::list(path)?;
    let mut wanted = entries.iter().filter(|entry| !ignored.covers(entry));
    wanted.try_for_each(|entry| read_path(inventory, entry, ignored, depth + 1))
}

/// Leaves symbolic links as they are, as Ansible does for `inventory_dir`.
fn absolute(path: &Path) -> Option<Arc<Path>> {
    let mut plain = PathBuf::new();
    for component in std::path::absolute(path).ok()?.components() {
        if component != Component::ParentDir || !plain.pop() {
            plain.push(component);
        }
    }
    Some(plain.into())
}

/// The entries of an inventory directory that are not sources.
struct Ignored {
    endings: Vec<String>,
    patterns: regex::RegexSet,
}

impl Ignored {
    fn new(config: &Config) -> Result<Self> {
        let setting = |key: &str, variable| {
            config
                .list("inventory", key, &[variable])
                .or_else(|| config.list("defaults", &format!("inventory_{key}"), &[]))
        };
        let endings = setting("ignore_extensions", "ANSIBLE_INVENTORY_IGNORE");
        let patterns =
            regex::RegexSet::new(setting("ignore_patterns", "ANSIBLE_INVENTORY_IGNORE_REGEX").unwrap_or_default());
        Ok(Self {
            endings: endings.unwrap_or_else(|| IGNORED_ENDINGS.map(str::to_owned).into()),
            patterns: patterns.map_err(|cause| Error::input(cause).within("inventory_ignore_patterns"))?,
        })
    }

    fn covers(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with('.')
            || name.ends_with(".tfstate.backup")
            || matches!(&*name, "group_vars" | "host_vars" | "vars_plugins")
            || self.endings.iter().any(|ending| name.ends_with(ending))
            || self.patterns.is_match(&name)
    }
}

/// Reads one source file into the inventory.
struct Reader<'a> {
    inventory: &'a mut Inventory,
    /// As the operator wrote it, for errors.
    path: &'a Path,
    source: Option<Arc<Path>>,
    encrypted: bool,
    /// Hosts and variables that ranges have produced.
    expanded: usize,
}

impl<'a> Reader<'a> {
    fn new(inventory: &'a mut Inventory, path: &'a Path, source: Option<Arc<Path>>) -> Self {
        Self { inventory, path, source, encrypted: false, expanded: 0 }
    }

    fn read(&mut self) -> Result<()> {
        if terraform::is_mantl_script(self.path) {
            return terraform::read_for_script(self);
        }
        if program::is_program(self.path) {
            return script::read(self);
        }
        let extension = self.path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        if extension == "toml" {
            return Err(Error::input("TOML inventories are not supported").within(self.path.display()).hint(CONVERT));
        }
        let vault = self.inventory.vault.clone();
        let file = vault.read_text(self.path)?;
        self.encrypted = file.encrypted;
        if terraform::is_state(&file.text, extension) {
            terraform::read(self, &file.text)
        } else if is_yaml(&file.text, extension) {
            yaml::read(self, &super::yaml::parse(&file.text, self.path, &vault)?)
        } else {
            ini::read(self, &file.text)
        }
    }

    /// Adds the hosts of a name that may have ranges and a port.
    fn hosts(&mut self, pattern: &str, group: GroupId, vars: &Vars) -> Result<()> {
        let (names, port) = address::parse(pattern).unwrap_or((pattern, None));
        let port = port.map(address::port).transpose()?;
        let names = address::expand(names)?;
        self.expanded += (names.len() - 1) * (1 + vars.len());
        if self.expanded > MAX_EXPANDED {
            let message = format!("ranges expand to more than the limit of {MAX_EXPANDED} hosts and variables");
            return Err(Error::input(message).hint("set the variables on a group instead"));
        }
        for name in names {
            // As in Ansible, only the line that first names a host can give it a port this way.
            let port = port.filter(|_| !self.inventory.contains(&name));
            let host = self.host(&name)?;
            self.inventory.join(host, group);
            self.inventory.hosts[host].vars.extend(port.map(|port| ("ansible_port".into(), Value::from(port))));
            self.set_host_vars(host, vars.iter().map(|(name, value)| (name.clone(), value.clone())));
        }
        Ok(())
    }

    fn host(&mut self, name: &str) -> Result<HostId> {
        self.inventory.declare_host(name, self.source.as_ref())
    }

    fn set_host_vars(&mut self, host: HostId, vars: impl IntoIterator<Item = (Arc<str>, Value)>) {
        for (name, value) in vars {
            self.inventory.set_host_var(host, name, self.protect(value));
        }
    }

    fn set_group_vars(&mut self, group: GroupId, vars: impl IntoIterator<Item = (Arc<str>, Value)>) -> Result<()> {
        for (name, value) in vars {
            if &*name == PRIORITY {
                let priority = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
                let priority = priority.ok_or_else(|| Error::input(format!("{PRIORITY} must be a whole number")))?;
                self.inventory.groups[group].priority = priority;
            } else {
                self.inventory.set_group_var(group, name, self.protect(value));
            }
        }
        Ok(())
    }

    fn protect(&self, value: Value) -> Value {
        if self.encrypted { self.inventory.vault.protect(&value) } else { value }
    }
}

const CONVERT: &str = "convert it: ansible-inventory -i SOURCE --list --export --yaml > hosts.yml";

/// Ansible tries each format in turn. Deciding by the first line instead gives one error, from the right parser.
fn is_yaml(text: &str, extension: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let Some(first) = lines.next() else { return false };
    let word = first.split_whitespace().next().unwrap_or_default();
    let is_key = word.ends_with(':') && !word.ends_with("::");
    if word == "---" || word == "-" || is_key || word.starts_with(['{', '%']) {
        return true;
    }
    matches!(extension, "yml" | "yaml" | "json") && !word.starts_with('[') && !first.contains('=')
}
