//! Finds the module that a task names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;
use quorate_base::suggest::suggest;
use quorate_inventory::Config;
use walkdir::WalkDir;

use super::external::{External, Helpers, Installation, action_group, redirections};
use super::{archive, commands, control, editing, files, network, setup, system};
use crate::Module;

/// Short names of Ansible's own modules that are in common use. A playbook that has one still loads where no Ansible
/// is installed to vouch for it, since the task may never run.
const WELL_KNOWN: &str = include_str!("well_known.txt");

/// The collections that the built-in modules stand in for.
const COLLECTIONS: [&str; 5] =
    ["ansible.builtin.", "ansible.legacy.", "ansible.posix.", "community.crypto.", "community.general."];

const MOST_REDIRECTIONS: usize = 8;

type Index = HashMap<String, PathBuf>;

/// The built-in modules, those in `library/` folders, and those of an installed Ansible and its collections.
pub struct Library {
    built_in: Vec<&'static Module>,
    directories: Vec<PathBuf>,
    helper_directories: Vec<PathBuf>,
    collection_paths: Vec<PathBuf>,
    installation: OnceLock<Option<Arc<Installation>>>,
    routes: Mutex<HashMap<PathBuf, HashMap<String, String>>>,
    indexes: Mutex<HashMap<PathBuf, Index>>,
    /// By file. They live as long as the process, like the native modules.
    loaded: Mutex<HashMap<PathBuf, &'static Module>>,
}

impl Library {
    /// `extra` are built-in modules that other crates define.
    pub fn new(config: &Config, extra: impl IntoIterator<Item = &'static Module>) -> Self {
        let paths = |key, variables, usual: &str| {
            let usual = || ["~/.ansible", "/usr/share/ansible"].map(|base| expand_home(base).join(usual)).to_vec();
            config.paths("defaults", key, variables).unwrap_or_else(usual)
        };
        let older_key = config.paths("defaults", "collections_paths", &["ANSIBLE_COLLECTIONS_PATHS"]);
        Self {
            built_in: native().chain(extra).collect(),
            directories: paths("library", &["ANSIBLE_LIBRARY"], "plugins/modules"),
            helper_directories: paths("module_utils", &["ANSIBLE_MODULE_UTILS"], "plugins/module_utils"),
            collection_paths: older_key
                .unwrap_or_else(|| paths("collections_path", &["ANSIBLE_COLLECTIONS_PATH"], "collections")),
            installation: OnceLock::new(),
            routes: Mutex::default(),
            indexes: Mutex::default(),
            loaded: Mutex::default(),
        }
    }

    /// `directories` are the `library/` folders of the playbook and its roles. As in Ansible, a module in one of them
    /// takes the place of a built-in one, unless the task says `ansible.builtin`.
    pub fn find(&self, name: &str, directories: &[PathBuf]) -> Result<&'static Module> {
        let own = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        let short = COLLECTIONS.iter().find_map(|collection| name.strip_prefix(collection)).unwrap_or(name);
        let builtin = self.built_in.iter().copied().find(|module| module.names().any(|known| known == short));
        let in_library =
            directories.iter().chain(&self.directories).find_map(|directory| self.in_directory(directory, own));
        match (in_library, builtin) {
            (_, Some(builtin)) if builtin.as_action_plugin().is_some() => Ok(builtin),
            (Some(file), _) => self.load(own, &file, None, directories),
            (None, Some(builtin)) => Ok(builtin),
            (None, None) => self.installed(name, directories),
        }
    }

    /// The module of an installed Ansible or collection, even if a built-in one has its name.
    pub fn installed(&self, name: &str, directories: &[PathBuf]) -> Result<&'static Module> {
        let name = COLLECTIONS[..2].iter().find_map(|collection| name.strip_prefix(collection)).unwrap_or(name);
        let mut current = name.to_owned();
        for _ in 0..MOST_REDIRECTIONS {
            let (collection, short) =
                current.rsplit_once('.').map_or((None, &*current), |(it, short)| (Some(it), short));
            let places = match collection {
                Some(collection) => {
                    self.collection(collection, directories).map(|it| (it.join("plugins"), it.join("meta/runtime.yml")))
                }
                None => self
                    .installation()
                    .map(|it| (it.package.clone(), it.package.join("config/ansible_builtin_runtime.yml"))),
            };
            let Some((plugins, routing_file)) = places else { break };
            if let Some(file) = self.in_directory(&plugins.join("modules"), short) {
                return self.load(short, &file, collection, directories);
            }
            let mut routes = self.routes.lock();
            let routes = routes.entry(routing_file).or_insert_with_key(|file| redirections(file));
            let Some(next) = routes.get(short) else { break };
            current = next.strip_prefix("ansible.builtin.").unwrap_or(next).to_owned();
        }

        let is_real = current != name || WELL_KNOWN.split_whitespace().any(|known| known == name);
        let hint = match current.rsplit_once('.') {
            Some((collection, _)) => {
                format!(
                    "if it is in the collection {collection}, install that with `quorate galaxy collection install`"
                )
            }
            None if is_real => "install Ansible on this machine, and quorate will run its module".to_owned(),
            None => match suggest(name, self.built_in.iter().flat_map(|module| module.names())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "it is not built in, in a library/ directory, or in an installed Ansible".to_owned(),
            },
        };
        match is_real {
            true => {
                Ok(Module::unavailable(name, Error::input("it is not built in, and not installed here").hint(hint)))
            }
            false => Err(Error::input(format!("there is no module named `{name}`")).hint(hint)),
        }
    }

    fn installation(&self) -> Option<&Arc<Installation>> {
        self.installation.get_or_init(|| Installation::find().map(Arc::new)).as_ref()
    }

    fn collection_roots(&self, directories: &[PathBuf]) -> Vec<PathBuf> {
        let site_packages = self.installation().and_then(|it| it.package.parent()).map(Path::to_owned);
        let paths =
            beside(directories, "collections").chain(self.collection_paths.iter().cloned()).chain(site_packages);
        paths
            .map(|path| if path.ends_with("ansible_collections") { path } else { path.join("ansible_collections") })
            .collect()
    }

    /// Whether `group`, such as `community.docker.docker`, has the module of this short name.
    pub fn is_in_action_group(&self, module: &str, group: &str, directories: &[PathBuf]) -> Result<bool> {
        let Some((collection, name)) = group.rsplit_once('.') else {
            return Err(Error::input(format!("module_defaults: `group/{group}` needs the name of its collection")));
        };
        let file = self.collection(collection, directories).map(|folder| folder.join("meta/runtime.yml"));
        Ok(file.is_some_and(|file| {
            action_group(&file, name).iter().any(|member| member.rsplit('.').next() == Some(module))
        }))
    }

    /// The folder of the collection `namespace.name`.
    pub fn collection(&self, name: &str, directories: &[PathBuf]) -> Option<PathBuf> {
        let mut candidates =
            self.collection_roots(directories).into_iter().map(|root| root.join(name.replace('.', "/")));
        candidates.find(|candidate| candidate.is_dir())
    }

    fn in_directory(&self, directory: &Path, name: &str) -> Option<PathBuf> {
        self.indexes.lock().entry(directory.to_owned()).or_insert_with(|| index(directory)).get(name).cloned()
    }

    fn load(
        &self,
        name: &str,
        file: &Path,
        collection: Option<&str>,
        directories: &[PathBuf],
    ) -> Result<&'static Module> {
        if let Some(module) = self.loaded.lock().get(file) {
            return Ok(module);
        }
        let helpers = || {
            Some(Helpers {
                installation: self.installation()?.clone(),
                directories: beside(directories, "module_utils")
                    .chain(self.helper_directories.iter().cloned())
                    .collect(),
                collection_roots: self.collection_roots(directories),
            })
        };
        let module = match action_plugin(name, file) {
            Some(plugin) => {
                let cause = format!("it works through {}, a plugin that only Ansible can run", plugin.display());
                Module::unavailable(name, Error::input(cause))
            }
            None => match External::load(name, collection, file, helpers) {
                Ok(external) => Module::external(name, external),
                Err(error) => Module::unavailable(name, error),
            },
        };
        self.loaded.lock().insert(file.to_owned(), module);
        Ok(module)
    }
}

fn native() -> impl Iterator<Item = &'static Module> {
    [
        archive::MODULES,
        commands::MODULES,
        control::MODULES,
        editing::MODULES,
        files::MODULES,
        network::MODULES,
        setup::MODULES,
        system::MODULES,
    ]
    .into_iter()
    .flatten()
    .copied()
}

fn beside<'a>(directories: &'a [PathBuf], name: &'a str) -> impl Iterator<Item = PathBuf> {
    directories.iter().map(move |directory| directory.with_file_name(name))
}

/// The modules under a directory by name, the shallowest winning.
fn index(directory: &Path) -> Index {
    const NOT_MODULES: [&str; 11] = ["pyc", "pyo", "ps1", "yml", "yaml", "md", "rst", "txt", "bak", "orig", "swp"];
    let walk = WalkDir::new(directory).follow_links(true).sort_by_file_name();
    let mut files: Vec<_> = walk.into_iter().flatten().filter(|entry| entry.file_type().is_file()).collect();
    files.sort_by_key(|file| file.depth());
    let mut index = Index::new();
    for file in &files {
        let name = file.file_name().to_string_lossy();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        if !NOT_MODULES.contains(&extension) && !name.ends_with('~') {
            // A leading underscore marks a module as deprecated.
            index.entry(stem.strip_prefix('_').unwrap_or(stem).to_owned()).or_insert_with(|| file.path().to_owned());
        }
    }
    index
}

/// The half of a module that runs inside Ansible, if it has one.
fn action_plugin(name: &str, file: &Path) -> Option<PathBuf> {
    let home = file.ancestors().find(|directory| directory.ends_with("modules") || directory.ends_with("library"))?;
    let folders = ["action", "action_plugins", "plugins/action", "runner/action_plugins"];
    folders.into_iter().map(|folder| home.with_file_name(folder).join(format!("{name}.py"))).find(|it| it.is_file())
}
