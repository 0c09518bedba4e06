//! Reads connection settings out of a host's variables.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::ValueKind;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Project, Value, Vars, Vault, value};
use quorate_remote::Secret;
use quorate_template::{self as template, Hosts, Scope};

/// Gives a variable's templated value.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<Value>>;

/// Each getter takes the spellings of one setting, the strongest first. Null and empty count as not set.
pub struct Variables<'a> {
    lookup: Lookup<'a>,
    vault: &'a Vault,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: Lookup<'a>, vault: &'a Vault) -> Self {
        Self { lookup, vault }
    }

    pub fn text(&self, names: &[&str]) -> Result<Option<String>> {
        self.parsed(names, "text", |text| Some(text.to_owned()))
    }

    pub fn switch(&self, names: &[&str]) -> Result<Option<bool>> {
        self.parsed(names, "true or false", value::boolean)
    }

    pub fn words(&self, names: &[&str]) -> Result<Option<Vec<String>>> {
        self.parsed(names, "arguments whose quotes are closed", shlex::split)
    }

    pub fn secret(&self, names: &[&str]) -> Result<Option<Secret>> {
        // A vaulted value made with `echo` ends in a newline, which no password prompt could take.
        Ok(self.text(names)?.map(|text| Secret::new(text.trim_end_matches(['\r', '\n']).to_owned())))
    }

    pub fn parsed<T>(&self, names: &[&str], expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        for name in names {
            let Some(found) = (self.lookup)(name)?.filter(|it| !it.is_none() && !template::is_omit(it)) else {
                continue;
            };
            let text = match value::text(&found)? {
                Some(text) => text.to_string(),
                None if matches!(found.kind(), ValueKind::Number | ValueKind::Bool) => template::text(&found),
                None => return Err(Error::input(format!("{name} must be {expected}, not a list or mapping"))),
            };
            if !text.is_empty() {
                let invalid = || Error::input(format!("{name} must be {expected}, not {:?}", self.vault.mask(&text)));
                return parse(&text).map(Some).ok_or_else(invalid);
            }
        }
        Ok(None)
    }
}

/// What a host's variables can see outside a playbook.
pub struct InventoryScopes {
    project: Arc<Project>,
    extra_vars: Arc<Vars>,
    merged: Mutex<HashMap<String, Arc<Vars>>>,
}

impl InventoryScopes {
    pub fn new(project: Arc<Project>) -> Self {
        Self { extra_vars: Arc::new(project.extra_vars.clone()), project, merged: Mutex::default() }
    }

    pub fn scope_of(self: &Arc<Self>, host: &str) -> Result<Scope> {
        Ok(self.own_scope(host)?.with_hosts(self.clone()))
    }

    fn own_scope(&self, host: &str) -> Result<Scope> {
        let mut merged = self.merged.lock();
        let variables = match merged.get(host) {
            Some(variables) => variables.clone(),
            None => merged.entry(host.to_owned()).or_insert(Arc::new(self.project.inventory.host_vars(host)?)).clone(),
        };
        let here = std::env::current_dir().unwrap_or_default();
        Ok(Scope::default()
            .with_templates(variables)
            .with_value("inventory_hostname", Value::from(host))
            .with_value("groups", self.project.inventory.groups())
            .with_value("playbook_dir", Value::from(here.to_string_lossy()))
            .with_templates(self.extra_vars.clone())
            .with_search_path(Arc::new([here])))
    }
}

impl Hosts for InventoryScopes {
    fn names(&self) -> Vec<Arc<str>> {
        self.project.inventory.hosts()
    }

    fn scope(&self, host: &str) -> Option<Scope> {
        self.own_scope(host).ok()
    }
}
