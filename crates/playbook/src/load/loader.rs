//! Finds modules, and reads and caches files of variables.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_inventory::text::expand_path;
use quorate_inventory::yaml::{self, Node};
use quorate_inventory::{Value, Vars, Vault};
use quorate_modules::{Library, Module};
use quorate_template::{self as template, Scope, Templar};

use crate::actions;
use crate::model::{Action, Context, SourceLocation, Task};

/// Reads playbooks before a run, and the files that they include during it.
pub struct Loader {
    pub templar: Templar,
    pub(super) fleet: ConnectionManager,
    pub(super) vault: Vault,
    pub extra_vars: Arc<Vars>,
    pub(super) roles_path: Vec<PathBuf>,
    /// The setting `private_role_vars`.
    pub(super) has_private_roles: bool,
    library: Library,
    /// Once a playbook or role is loaded, every later task can use the modules in its `library/`.
    library_folders: Mutex<Vec<PathBuf>>,
    pub(super) faulty_variables: Mutex<Vec<Error>>,
    vars_files: Mutex<HashMap<PathBuf, Arc<Vars>>>,
}

impl Loader {
    /// `hook_modules` are those that the runner's task hook carries out.
    pub fn new(fleet: &ConnectionManager, module_path: Vec<PathBuf>, hook_modules: &[&'static Module]) -> Result<Self> {
        let project = fleet.project();
        let config = &project.config;
        let folders = |key, variable, usual: &[&str]| {
            let set = config.paths("defaults", key, &[variable]);
            set.unwrap_or_else(|| usual.iter().map(|folder| expand_path(folder)).collect())
        };
        let usual_roles = ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];
        Ok(Self {
            templar: fleet.templar().clone(),
            fleet: fleet.clone(),
            vault: project.vault.clone(),
            extra_vars: Arc::new(project.extra_vars.clone()),
            roles_path: folders("roles_path", "ANSIBLE_ROLES_PATH", &usual_roles),
            has_private_roles: config.flag("defaults", "private_role_vars", &["ANSIBLE_PRIVATE_ROLE_VARS"])?
                == Some(true),
            library: Library::new(config, actions::MODULES.iter().chain(hook_modules).copied()),
            library_folders: Mutex::new(module_path),
            faulty_variables: Mutex::default(),
            vars_files: Mutex::default(),
        })
    }

    pub fn module(&self, name: &str, context: &Context) -> Result<&'static Module> {
        let folders = self.library_folders.lock().clone();
        let find = |name: &str| self.library.find(name, &folders);
        let mut qualified = context.collections.iter().map(|collection| format!("{collection}.{name}"));
        qualified.find_map(|name| find(&name).ok()).map_or_else(|| find(name), Ok)
    }

    /// Reads the first of these files that exists. Gives `None` while a name needs a variable that is not there.
    pub fn vars_file(&self, names: &[Value], folder: &Path, scope: &Scope) -> Result<Option<Arc<Vars>>> {
        let mut tried = Vec::new();
        for name in names {
            let Some(name) = self.templar.value_if_defined(name, scope)? else { return Ok(None) };
            let name = expand_path(&template::text(&name));
            let candidates = [folder.join("vars").join(&name), folder.join(&name)];
            if let Some(read) = candidates.iter().find_map(|path| self.vars_files.lock().get(path).cloned()) {
                return Ok(Some(read));
            }
            if let Some(path) = candidates.iter().find(|path| path.is_file()) {
                return self.vars(path).map(Some);
            }
            tried.push(name);
        }
        Err(Error::input(format!("vars_files: cannot find {}", tried.iter().map(|name| name.display()).join(" or "))))
    }

    pub(super) fn vars(&self, path: &Path) -> Result<Arc<Vars>> {
        if let Some(read) = self.vars_files.lock().get(path) {
            return Ok(read.clone());
        }
        let read = Arc::new(yaml::load_vars(path, &self.vault)?);
        if read.values().any(|value| self.templar.check(value).is_err()) {
            self.note_faults(&self.read(path)?, path);
        }
        self.vars_files.lock().insert(path.to_owned(), read.clone());
        Ok(read)
    }

    /// A variable whose template cannot work does no harm until it is used, so it is only noted.
    pub(super) fn note_faults(&self, node: &Node, path: &Path) {
        for (name, value) in node.as_mapping().unwrap_or_default() {
            if let Err(error) = self.templar.check(&value.to_value()) {
                self.faulty_variables.lock().push(error.within(name.to_value()).at(path, name.line));
            }
        }
    }

    pub(super) fn read(&self, path: &Path) -> Result<Node> {
        yaml::load(path, &self.vault)
    }

    /// Makes the modules, plugins and collections in a playbook's or a role's folder available.
    pub(super) fn add_library(&self, beside: &Path) {
        self.templar.add_plugins_from(beside);
        let (folder, mut folders) = (beside.join("library"), self.library_folders.lock());
        if !folders.contains(&folder) && (folder.is_dir() || beside.join("collections").is_dir()) {
            folders.push(folder);
        }
    }

    /// The folder of the role `namespace.collection.role`.
    pub(super) fn collection_role(&self, name: &str) -> Option<PathBuf> {
        let (namespace, collection, role) = name.split('.').collect_tuple()?;
        Some(self.collection(namespace, collection)?.join("roles").join(role))
    }

    /// The file of the playbook `namespace.collection.playbook`.
    pub fn collection_playbook(&self, name: &str) -> Option<PathBuf> {
        let (namespace, collection, playbook) = name.splitn(3, '.').collect_tuple().filter(|_| !name.contains('/'))?;
        let file = self.collection(namespace, collection)?.join("playbooks").join(playbook.replace('.', "/"));
        ["yml", "yaml"].into_iter().map(|extension| file.with_extension(extension)).find(|path| path.is_file())
    }

    fn collection(&self, namespace: &str, name: &str) -> Option<PathBuf> {
        self.library.collection(&format!("{namespace}.{name}"), &self.library_folders.lock().clone())
    }

    /// Ansible's own module, for a task that asks more of a built-in one than it can do.
    pub(super) fn installed_module(&self, name: &str) -> Option<&'static Module> {
        let found = self.library.installed(name, &self.library_folders.lock().clone());
        found.ok().filter(|module| module.obstacle().is_none())
    }

    /// The built-in modules are in no group of `module_defaults`.
    pub fn is_in_action_group(&self, module: &Module, group: &str) -> Result<bool> {
        Ok(!module.is_built_in()
            && self.library.is_in_action_group(module.name, group, &self.library_folders.lock().clone())?)
    }

    pub(super) fn builtin_task(&self, name: &str, place: SourceLocation, context: Context) -> Task {
        let action = Action::Module(self.module(&format!("ansible.builtin.{name}"), &Context::default()));
        Task { action, action_name: name.to_owned(), ..Task::blank(place, context) }
    }
}
