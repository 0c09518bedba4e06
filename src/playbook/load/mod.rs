//! Reads playbooks, roles and included files into the model. Nothing here reaches a host.

mod built_in;
mod check;
mod fields;
mod include;
mod keywords;
mod pairs;
mod play;
mod role;
mod task;

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc};

pub use check::check;
use parking_lot::Mutex;
use itertools::Itertools;

use super::model::{Action, Additions, Context, Play, Playbook, SourceLocation, Step, Task};
use super::modules::{FREE_FORM, Library, Module};
use super::{actions, values};
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::inventory::text::expand_path;
use crate::inventory::yaml::{self, Node};
use crate::inventory::{Value, Vars, Vault};
use crate::template::{self, Scope, Templar};

/// Reads playbooks before a run, and the files that they include during it.
pub struct Loader {
    pub templar: Templar,
    fleet: Fleet,
    vault: Vault,
    pub extra_vars: Arc<Vars>,
    roles_path: Vec<PathBuf>,
    collections_path: Vec<PathBuf>,
    library: Library,
    /// Once a playbook or role is loaded, every later task can use the modules in its `library/`.
    library_folders: Mutex<Vec<PathBuf>>,
    faulty_variables: Mutex<Vec<Error>>,
    vars_files: Mutex<HashMap<PathBuf, Arc<Vars>>>,
}

impl Loader {
    /// `hook_modules` are those that the runner's task hook carries out.
    pub fn new(fleet: &Fleet, module_path: Vec<PathBuf>, hook_modules: &[&'static Module]) -> Self {
        let project = fleet.project();
        let config = &project.config;
        let folders = |key, variable, usual: &[&str]| {
            let set = config.paths("defaults", key, &[variable]);
            set.unwrap_or_else(|| usual.iter().map(|folder| expand_path(folder)).collect())
        };
        let usual_roles = ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];
        let usual_collections = ["~/.ansible/collections", "/usr/share/ansible/collections"];
        Self {
            templar: fleet.templar().clone(),
            fleet: fleet.clone(),
            vault: project.vault.clone(),
            extra_vars: Arc::new(project.extra_vars.clone()),
            roles_path: folders("roles_path", "ANSIBLE_ROLES_PATH", &usual_roles),
            collections_path: folders("collections_path", "ANSIBLE_COLLECTIONS_PATH", &usual_collections),
            library: Library::new(config, actions::MODULES.iter().chain(hook_modules).copied()),
            library_folders: Mutex::new(module_path),
            faulty_variables: Mutex::default(),
            vars_files: Mutex::default(),
        }
    }

    pub fn playbook(&self, path: &Path) -> Result<Playbook> {
        Ok(Playbook { path: path.to_owned(), plays: self.plays(path, &play::Import::default())? })
    }

    /// One play that runs one module and gathers no facts. `arguments` are what a task could have, or a JSON object.
    pub fn ad_hoc(&self, pattern: &str, module: &str, arguments: &str) -> Result<Playbook> {
        let object = serde_json::from_str(arguments).ok().filter(serde_json::Value::is_object);
        let task = serde_json::json!({module: object.unwrap_or_else(|| arguments.into())});
        let play = serde_json::json!({"hosts": pattern, "gather_facts": false, "tasks": [task]});
        self.playbook_of(&serde_json::json!([play]).to_string(), Path::new("-a"))
    }

    /// Loads what an include names, given its templated arguments and the variables of its loop.
    pub fn included(
        &self,
        play: &Play,
        task: &Task,
        named: &Vars,
        item: Option<Arc<Vars>>,
        in_handlers: bool,
    ) -> Result<(Vec<Step>, Additions)> {
        let (Action::IncludeTasks(inner) | Action::IncludeRole(inner)) = &task.action else {
            return Ok(Default::default());
        };
        let mut context = Context::clone(inner);
        context.parameters.extend(item);
        let mut builder = Builder { in_handlers, ..Builder::new(self, &play.folder) };
        builder.play_vars.clone_from(&play.static_vars);
        builder.visible_roles = &play.additions.roles;
        let steps = if let Action::IncludeRole(_) = task.action {
            let asked = role::RoleUse::included(named, false).map_err(|error| task.place.locate(error))?;
            builder.role(&asked, &task.place, &context)?
        } else {
            builder.tasks_file(&self.included_path(play, task, named, in_handlers)?, &task.place, context)?
        };
        Ok((steps, builder.additions))
    }

    /// Where the file or role that an include names is.
    pub fn included_path(&self, play: &Play, task: &Task, named: &Vars, in_handlers: bool) -> Result<PathBuf> {
        let builder = Builder { in_handlers, ..Builder::new(self, &play.folder) };
        match task.action {
            Action::IncludeRole(_) => builder.role_path(&included_name(named), &task.place, &task.context),
            _ => builder.find_tasks(&included_name(named), &task.place, &task.context),
        }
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

    fn vars(&self, path: &Path) -> Result<Arc<Vars>> {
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
    fn note_faults(&self, node: &Node, path: &Path) {
        for (name, value) in node.as_mapping().unwrap_or_default() {
            if let Err(error) = self.templar.check(&value.to_value()) {
                self.faulty_variables.lock().push(error.within(name.to_value()).at(path, name.line));
            }
        }
    }

    fn read(&self, path: &Path) -> Result<Node> {
        yaml::load(path, &self.vault)
    }

    fn add_library(&self, beside: &Path) {
        let (folder, mut folders) = (beside.join("library"), self.library_folders.lock());
        if !folders.contains(&folder) && folder.is_dir() {
            folders.push(folder);
        }
    }

    /// The folders where the role `namespace.collection.role` may be.
    fn collection_role(&self, name: &str, playbook_folder: &Path) -> Vec<PathBuf> {
        let Some((namespace, collection, role)) = name.split('.').collect_tuple() else { return Vec::new() };
        let within: PathBuf = ["ansible_collections", namespace, collection, "roles", role].iter().collect();
        let beside_playbook = playbook_folder.join("collections");
        [&beside_playbook].into_iter().chain(&self.collections_path).map(|root| root.join(&within)).collect()
    }

    fn builtin_task(&self, name: &str, place: SourceLocation, context: Context) -> Task {
        let action = Action::Module(self.module(&format!("ansible.builtin.{name}"), &Context::default()));
        Task { action, action_name: name.to_owned(), ..task::blank_task(place, context) }
    }
}

/// Loads the tasks of one play, or of one include within it.
struct Builder<'a> {
    loader: &'a Loader,
    folder: &'a Path,
    play_vars: Vec<Arc<Vars>>,
    /// The roles that the play had before this include.
    visible_roles: &'a [Arc<super::model::Role>],
    additions: Additions,
    /// The files being read, to catch one that leads back to itself.
    trail: Vec<PathBuf>,
    in_handlers: bool,
    in_private_role: bool,
}

impl<'a> Builder<'a> {
    fn new(loader: &'a Loader, folder: &'a Path) -> Self {
        Self {
            loader,
            folder,
            play_vars: Vec::new(),
            visible_roles: &[],
            additions: Additions::default(),
            trail: Vec::new(),
            in_handlers: false,
            in_private_role: false,
        }
    }

    /// The variables that are known without a host.
    fn scope(&self, context: &Context) -> Scope {
        let own = || context.role.iter().flat_map(|role| role.lineage().collect_vec().into_iter().rev());
        let roles = || self.visible_roles.iter().chain(&self.additions.roles).map(|role| &**role).chain(own());
        let layers = (roles().flat_map(|role| &role.defaults))
            .chain(&self.play_vars)
            .chain(roles().flat_map(|role| &role.vars))
            .chain(own().map(|role| &role.private_vars))
            .chain(&context.vars)
            .chain(own().map(|role| &role.parameters))
            .chain(&context.parameters)
            .chain([&self.loader.extra_vars]);
        let scope = layers.fold(Scope::default(), |scope, layer| scope.with_templates(layer.clone()));
        let mut magic = context.role.as_ref().map(|role| role.magic_variables()).unwrap_or_default();
        magic.insert("playbook_dir".into(), values::from_path(self.folder));
        scope.with_values(Arc::new(magic)).with_search_path([self.folder.to_owned()].into())
    }

    fn resolve(&self, value: &Value, context: &Context) -> Result<Value> {
        self.loader.templar.value(value, &self.scope(context))
    }

    fn nested<T>(
        &mut self,
        path: &Path,
        from: &SourceLocation,
        load: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.trail.iter().any(|open| open == path) {
            return Err(from.error(format!("{} leads back to itself", path.display())));
        }
        self.trail.push(path.to_owned());
        let loaded = load(self);
        self.trail.pop();
        loaded
    }

    fn handlers<T>(&mut self, load: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.in_handlers, true);
        let loaded = load(self);
        self.in_handlers = before;
        loaded
    }
}

/// The file or role among an include's arguments.
pub fn included_name(named: &Vars) -> String {
    [FREE_FORM, "name", "role"].iter().find_map(|key| named.get(*key)).map(template::text).unwrap_or_default()
}

fn builtin_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// An absolute path without `.` and `..`. Links stay, as in Ansible, unless a `..` climbs out of one.
pub fn normalize(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part != Component::ParentDir {
            clean.push(part);
            continue;
        }
        if clean.is_symlink() {
            clean = clean.canonicalize().unwrap_or(clean);
        }
        clean.pop();
    }
    clean
}
