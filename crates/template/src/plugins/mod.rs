//! Filters, tests and lookups that a project or a collection has written in Python. They run on this machine.

mod worker;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use minijinja::Value;
use parking_lot::Mutex;
use quorate_base::effects::{self, Effect};
use quorate_base::path::expand_home;
use quorate_inventory::Config;

use crate::call::Arguments;
use crate::context::Context;
use crate::data::{dictionary, field, finish, list};
use crate::error::{Outcome, TemplateError, fail, if_defined};
use crate::program::Kind;
use crate::python::text;
use worker::Worker;

pub struct Plugins {
    config: Config,
    /// The folders of playbooks and roles, in which `filter_plugins/` and the like may be.
    projects: Mutex<Vec<PathBuf>>,
    /// There is only ever a second one if a lookup reads a variable that needs a plugin.
    idle: Mutex<Vec<Worker>>,
    known: Mutex<HashMap<(Kind, String), Outcome<bool>>>,
}

impl Plugins {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), projects: Mutex::default(), idle: Mutex::default(), known: Mutex::default() }
    }

    pub fn add_project(&self, folder: &Path) {
        let mut projects = self.projects.lock();
        if !projects.iter().any(|known| known == folder) {
            projects.push(folder.to_owned());
            self.known.lock().retain(|_, found| matches!(found, Ok(true)));
        }
    }

    /// Python is started only if there is a folder of such plugins, or the name is in a collection.
    pub fn has(&self, kind: Kind, name: &str) -> Outcome<bool> {
        let key = (kind, name.to_owned());
        if let Some(found) = self.known.lock().get(&key) {
            return found.clone();
        }
        effects::permit()?;
        let may_exist = match name.strip_prefix("ansible.legacy.").unwrap_or(name).contains('.') {
            true => worker::python().is_some(),
            false => !self.folders(kind).is_empty(),
        };
        let ask = || self.exchange(kind, name, Value::from(()), |_| Ok(None)).map(|found| found.is_true());
        let found = if may_exist { ask() } else { Ok(false) };
        self.known.lock().insert(key, found.clone());
        found
    }

    /// A lookup's subject is the list of its terms.
    pub fn call(&self, context: &Context, kind: Kind, name: &str, subject: &Value, arguments: &Arguments) -> Outcome {
        let call = dictionary([
            ("arguments", list([subject].into_iter().chain(&arguments.positional).cloned())),
            ("keywords", dictionary(arguments.keywords.clone())),
            ("variables", list(if kind == Kind::Lookup { context.scope.names() } else { Vec::new() })),
        ]);
        context.taint();
        let variable = |name: &str| if_defined(context.variable(name, &[]).and_then(|value| finish(&value)));
        self.exchange(kind, name, finish(&call)?, variable)
    }

    fn exchange(
        &self,
        kind: Kind,
        name: &str,
        call: Value,
        variable: impl Fn(&str) -> Outcome<Option<Value>>,
    ) -> Outcome {
        effects::permit()?;
        let _effect = Effect::begin();
        let paths = |folders: Vec<PathBuf>| list(folders.iter().map(|folder| folder.to_string_lossy()));
        let mut message = dictionary([
            ("kind", kind.name().into()),
            ("name", name.into()),
            ("folders", paths(self.folders(kind))),
            ("collections", paths(self.search_path("collections", "collections_path", "collections"))),
            ("call", call),
        ]);
        let within = |error: TemplateError| error.within(format_args!("the {} plugin '{name}'", kind.name()));
        let idle = self.idle.lock().pop();
        let mut worker = idle.map_or_else(Worker::start, Ok).map_err(within)?;
        let reply = loop {
            let reply = worker.send(&message).map_err(within)?;
            let Some(wanted) = field(&reply, "variable") else { break reply };
            message = dictionary(variable(&text(&wanted))?.map(|value| ("value", value)));
        };
        self.idle.lock().push(worker);
        field(&reply, "value").map_or_else(|| fail(field(&reply, "error").unwrap_or_default()), Ok).map_err(within)
    }

    fn folders(&self, kind: Kind) -> Vec<PathBuf> {
        let folder = format!("{}_plugins", kind.name());
        self.search_path(&folder, &folder, &format!("plugins/{}", kind.name()))
    }

    /// Those that exist of the folders in the projects, and then of the setting `key` or its default.
    fn search_path(&self, in_project: &str, key: &str, in_home: &str) -> Vec<PathBuf> {
        let usual = || ["~/.ansible", "/usr/share/ansible"].map(|home| expand_home(home).join(in_home)).into();
        let set = self.config.paths("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())]);
        let own = self.projects.lock().iter().map(|project| project.join(in_project)).collect_vec();
        own.into_iter().chain(set.unwrap_or_else(usual)).filter(|folder| folder.is_dir()).collect()
    }
}
