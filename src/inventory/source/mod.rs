//! Tells what kind each source is, and reads it into the inventory.

pub mod address;
mod ini;
pub mod literal;
pub mod script;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hosts::{GroupId, HostId};
use super::precedence::VarsDirectory;
use super::{Config, Inventory, Value, Vars, text};
use crate::error::{Error, Result};

pub const MAX_DIRECTORY_DEPTH: usize = 32;

const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

pub fn read_all(inventory: &mut Inventory, sources: &[PathBuf], config: &Config) -> Result<()> {
    let ignored = Ignored::new(config)?;
    for source in sources {
        if let Some(list) = source.to_str().filter(|text| text.contains(',') && !source.exists()) {
            read_list(inventory, list).map_err(|error| error.within("--inventory"))?;
            continue;
        }
        read_path(inventory, source, &ignored, 0)?;
        let base = if source.is_dir() { source } else { source.parent().unwrap_or(source) };
        inventory.directories.push(VarsDirectory::list(base)?);
    }
    inventory.complete();
    Ok(())
}

fn read_list(inventory: &mut Inventory, list: &str) -> Result<()> {
    for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        Reader { inventory, path: Path::new(list), source: None }.hosts(item, super::hosts::UNGROUPED, &Vars::new())?;
    }
    Ok(())
}

fn read_path(inventory: &mut Inventory, path: &Path, ignored: &Ignored, depth: usize) -> Result<()> {
    if !path.is_dir() {
        let source = std::path::absolute(path).ok().map(Arc::from);
        return Reader { inventory, path, source }.read();
    }
    if depth == MAX_DIRECTORY_DEPTH {
        return Err(too_deep(path));
    }
    let entries = text::list(path)?;
    let mut wanted = entries.iter().filter(|entry| !ignored.covers(entry));
    wanted.try_for_each(|entry| read_path(inventory, entry, ignored, depth + 1))
}

pub fn too_deep(path: &Path) -> Error {
    Error::input(format!("directories nest deeper than the limit of {MAX_DIRECTORY_DEPTH}")).within(path.display())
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
            || matches!(&*name, "group_vars" | "host_vars" | "vars_plugins")
            || self.endings.iter().any(|ending| name.ends_with(ending))
            || self.patterns.is_match(&name)
    }
}

/// One file on its way into the inventory.
struct Reader<'a> {
    inventory: &'a mut Inventory,
    /// As the operator wrote it, for errors.
    path: &'a Path,
    source: Option<Arc<Path>>,
}

impl Reader<'_> {
    fn read(&mut self) -> Result<()> {
        if script::is_program(self.path) {
            return script::read(self);
        }
        let extension = self.path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        if extension == "toml" {
            return Err(Error::input("TOML inventories are not supported").within(self.path.display()).hint(CONVERT));
        }
        let vault = self.inventory.vault.clone();
        let file = vault.read_text(self.path)?;
        if is_yaml(&file.text, extension) {
            yaml::read(self, &super::yaml::parse(&file.text, self.path, &vault)?, file.encrypted)
        } else {
            ini::read(self, &file.text, file.encrypted)
        }
    }

    /// Adds the hosts of a name that may have ranges and a port.
    fn hosts(&mut self, pattern: &str, group: GroupId, vars: &Vars) -> Result<()> {
        let (names, port) = address::parse(pattern).unwrap_or((pattern, None));
        let port = port.map(address::port).transpose()?;
        for name in address::expand(names)? {
            // As in Ansible, only the line that first names a host can give it a port this way.
            let port = port.filter(|_| !self.inventory.contains(&name));
            let host = self.host(&name)?;
            self.inventory.join(host, group);
            self.set_vars(host, port.map(|port| ("ansible_port".into(), Value::from(port))));
            self.set_vars(host, vars.iter().map(|(name, value)| (name.clone(), value.clone())));
        }
        Ok(())
    }

    fn host(&mut self, name: &str) -> Result<HostId> {
        self.inventory.declare_host(name, self.source.as_ref())
    }

    fn set_vars(&mut self, host: HostId, vars: impl IntoIterator<Item = (Arc<str>, Value)>) {
        vars.into_iter().for_each(|(name, value)| self.inventory.set_host_var(host, name, value));
    }
}

const CONVERT: &str = "convert it: ansible-inventory -i SOURCE --list --export --yaml > hosts.yml";

/// Ansible tries each format in turn. Deciding by the first line instead gives one error, from the right parser.
fn is_yaml(text: &str, extension: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let Some(first) = lines.next() else { return false };
    let word = first.split_whitespace().next().unwrap_or_default();
    if word == "---" || word == "-" || word.ends_with(':') || word.starts_with(['{', '%']) {
        return true;
    }
    matches!(extension, "yml" | "yaml" | "json") && !word.starts_with('[') && !first.contains('=')
}
