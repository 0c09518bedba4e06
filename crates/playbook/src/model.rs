//! A playbook as loaded: imports and roles are expanded, and every task carries what it inherits.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_modules::{Behaviour, Module};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    pub path: Arc<Path>,
    pub line: usize,
}

impl SourceLocation {
    pub fn error(&self, message: impl Display) -> Error {
        self.locate(Error::input(message))
    }

    pub fn locate(&self, error: Error) -> Error {
        error.at(&self.path, self.line)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

impl Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.path.display(), self.line)
    }
}

pub struct Playbook {
    pub path: PathBuf,
    pub plays: Vec<Arc<Play>>,
}

/// A play as written. Its keywords are templated when it starts.
pub struct Play {
    pub name: Option<String>,
    pub place: SourceLocation,
    /// The absolute folder of the file that holds the play.
    pub folder: PathBuf,
    pub hosts: Value,
    pub order: Option<Value>,
    pub serial: Option<Value>,
    pub strategy: Option<Value>,
    pub max_fail_percentage: Option<Value>,
    pub force_handlers: Option<Value>,
    pub gather_facts: Option<Value>,
    pub vars: Arc<Vars>,
    /// Each entry lists alternatives, of which the first that exists is read.
    pub vars_files: Vec<Vec<Value>>,
    /// `vars`, then the files among `vars_files` whose names need no host.
    pub static_vars: Vec<Arc<Vars>>,
    pub prompts: Vec<Prompt>,
    pub tags: Vec<String>,
    /// The task that gathers facts, if they are wanted.
    pub setup: Arc<Task>,
    /// `pre_tasks`, then roles and `tasks`, then `post_tasks`. Handlers run after each.
    pub sections: [Vec<Step>; 3],
    pub additions: Additions,
}

/// What loading some tasks adds to their play, besides the tasks.
#[derive(Clone, Default)]
pub struct Additions {
    /// One list for each role, and one for the play's own.
    pub handlers: Vec<Handlers>,
    /// The roles whose defaults and variables the whole play sees.
    pub roles: Vec<Arc<Role>>,
}

#[derive(Clone)]
pub struct Handlers {
    pub role: Option<Arc<Role>>,
    pub tasks: Vec<Arc<Task>>,
}

pub struct Prompt {
    pub name: Arc<str>,
    pub question: Value,
    pub default: Option<Value>,
    pub private: bool,
    pub confirm: bool,
    /// The expression that hashes `answer`.
    pub hash: Option<String>,
    pub is_unsafe: bool,
}

pub enum Step {
    Task(Arc<Task>),
    Block(Block),
    /// A role's own tasks. Its dependencies come before it, as steps of their own.
    Role(Arc<Role>, Vec<Step>),
}

pub struct Block {
    pub body: Vec<Step>,
    pub rescue: Vec<Step>,
    pub always: Vec<Step>,
}

/// Every task among these steps, in the order written.
pub fn tasks_of(steps: &[Step]) -> Vec<&Arc<Task>> {
    steps
        .iter()
        .flat_map(|step| match step {
            Step::Task(task) => vec![task],
            Step::Role(_, steps) => tasks_of(steps),
            Step::Block(block) => [&block.body, &block.rescue, &block.always].map(|part| tasks_of(part)).concat(),
        })
        .collect()
}

/// One use of a role. Each list of variables goes from weakest to strongest.
pub struct Role {
    pub name: String,
    pub path: PathBuf,
    /// Equal for uses that Ansible counts as the same, and so runs once.
    pub identity: String,
    pub allow_duplicates: bool,
    pub is_dependency: bool,
    /// Whether the rest of its play sees its defaults and variables.
    pub exports_vars: bool,
    /// The role that depends on this one, or includes it.
    pub parent: Option<Arc<Role>>,
    /// Those of its dependencies, then its own.
    pub defaults: Vec<Arc<Vars>>,
    pub vars: Vec<Arc<Vars>>,
    /// The `vars` keyword where it is used, which other roles do not see.
    pub private_vars: Arc<Vars>,
    pub parameters: Arc<Vars>,
}

impl Role {
    /// This role, then the roles that led to it, nearest first.
    pub fn lineage(&self) -> impl Iterator<Item = &Role> {
        std::iter::successors(Some(self), |role| role.parent.as_deref())
    }

    pub fn magic_variables(&self) -> Vars {
        let mut magic = values::vars([
            ("role_name", Value::from(&self.name)),
            ("ansible_role_name", Value::from(&self.name)),
            ("role_path", values::from_path(&self.path)),
        ]);
        if let Some(collection) = collection_of(&self.path) {
            let name = self.path.file_name().unwrap_or_default().to_string_lossy();
            magic.extend(values::vars([("ansible_collection_name", collection.into()), ("role_name", name.into())]));
        }
        if self.parent.is_some() && !self.is_dependency {
            let parents = || self.lineage().skip(1);
            magic.extend(values::vars([
                ("ansible_parent_role_names", parents().map(|role| &role.name).collect()),
                ("ansible_parent_role_paths", parents().map(|role| values::from_path(&role.path)).collect()),
            ]));
        }
        magic
    }
}

/// The collection that a role's folder or a playbook's file is in.
pub fn collection_of(path: &Path) -> Option<String> {
    let (_, _, name, namespace, root) = path.iter().rev().collect_vec().into_iter().next_tuple()?;
    (root == "ansible_collections").then(|| format!("{}.{}", namespace.display(), name.display()))
}

/// A task as written, with all that it inherits. Nothing in it is templated yet.
pub struct Task {
    pub name: Option<String>,
    pub place: SourceLocation,
    /// The module or include, as written.
    pub action_name: String,
    pub action: Action,
    pub arguments: Arguments,
    pub context: Context,
    pub looping: Option<Loop>,
    pub register: Option<Arc<str>>,
    pub retry: Retry,
    pub changed_when: Vec<Value>,
    pub failed_when: Vec<Value>,
    pub async_limit: Option<Value>,
    pub poll: Option<Value>,
    pub listen: Vec<Value>,
}

impl Task {
    /// Whether it has a plain `changed_when: false`.
    pub fn is_never_changed(&self) -> bool {
        matches!(&self.changed_when[..], [never] if quorate_modules::values::boolean(never) == Ok(false))
    }

    /// Whether `run_once` is true, or a template that may be.
    pub fn may_run_once(&self) -> bool {
        self.context.keyword(Keyword::RunOnce).is_some_and(|once| quorate_modules::values::boolean(once) != Ok(false))
    }

    /// A task with no module and no keywords of its own.
    pub fn blank(place: SourceLocation, context: Context) -> Self {
        Self {
            name: None,
            place,
            action_name: String::new(),
            action: Action::TemplatedModule,
            arguments: Arguments::default(),
            context,
            looping: None,
            register: None,
            retry: Retry::default(),
            changed_when: Vec::new(),
            failed_when: Vec::new(),
            async_limit: None,
            poll: None,
            listen: Vec::new(),
        }
    }

    /// The module, unless the task is an include, or the module is unknown or named by a template.
    pub fn module(&self) -> Option<&'static Module> {
        match self.action {
            Action::Module(Ok(module)) => Some(module),
            _ => None,
        }
    }

    pub fn behaviour(&self) -> &'static Behaviour {
        self.module().map_or(&Behaviour::USUAL, Module::behaviour)
    }

    /// What the task is called, given its name after templating.
    pub fn title(&self, name: Option<&str>) -> String {
        let name = name.unwrap_or(&self.action_name);
        match &self.context.role {
            Some(role) => format!("{} : {name}", role.name),
            None => name.to_owned(),
        }
    }

    /// The folders in which this task's files and templates are sought, nearest first.
    pub fn search_path(&self, playbook_folder: &Path) -> Arc<[PathBuf]> {
        let roles = self.context.role.iter().flat_map(|role| role.lineage()).map(|role| role.path.as_path());
        // Ansible 1.9 lets a play include a role's tasks file, and still finds the role's files.
        let unnamed_role = self.place.folder().parent().filter(|_| self.context.legacy && self.context.role.is_none());
        let unnamed_role = unnamed_role.filter(|_| self.place.folder().ends_with("tasks"));
        roles
            .chain([self.place.folder()])
            .chain(unnamed_role)
            .chain([playbook_folder])
            .unique()
            .map(Into::into)
            .collect()
    }
}

pub enum Action {
    /// A module that was not found is an error only where the task can be reached.
    Module(Result<&'static Module>),
    /// `action: "{{ manager }} name=git"`
    TemplatedModule,
    /// Carries what the included tasks inherit.
    IncludeTasks(Box<Context>),
    IncludeRole(Box<Context>),
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub named: Vars,
    /// Templates that each give a mapping of further arguments. Named ones win.
    pub spread: Vec<Value>,
}

pub struct Loop {
    /// The lookup of a `with_*` loop.
    pub lookup: Option<String>,
    pub source: Value,
    pub variable: Value,
    pub index_variable: Option<Value>,
    pub label: Option<Value>,
    pub pause: Option<Value>,
    pub extended: Option<Value>,
    pub extended_all_items: Option<Value>,
    pub break_when: Vec<Value>,
}

#[derive(Default)]
pub struct Retry {
    pub until: Vec<Value>,
    pub retries: Option<Value>,
    pub delay: Option<Value>,
}

/// A keyword whose innermost value wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    AnyErrorsFatal,
    Become,
    BecomeExe,
    BecomeFlags,
    BecomeMethod,
    BecomePassword,
    BecomeUser,
    CheckMode,
    Connection,
    DelegateFacts,
    DelegateTo,
    Diff,
    IgnoreErrors,
    IgnoreUnreachable,
    NoLog,
    Notify,
    Port,
    RemoteUser,
    RunOnce,
    Throttle,
    Timeout,
}

/// What a task has from its play, roles, imports and blocks, and from its own keywords. Outermost come first.
#[derive(Clone, Default)]
pub struct Context {
    pub keywords: Vec<(Keyword, Value)>,
    pub when: Vec<Value>,
    pub tags: Vec<String>,
    /// The tags under an include's `apply` that are known only once its loop has an item.
    pub pending_tags: Vec<Value>,
    pub environment: Vec<Value>,
    pub module_defaults: Vec<Vars>,
    pub collections: Vec<String>,
    pub vars: Vec<Arc<Vars>>,
    /// The variables of includes, which outrank facts that tasks set.
    pub parameters: Vec<Arc<Vars>>,
    pub role: Option<Arc<Role>>,
    /// The folders of the files that included this task's file.
    pub includers: Vec<PathBuf>,
    /// Whether a keyword that only Ansible 1.9 knows was used beside this task or on the way to it.
    pub legacy: bool,
}

impl Context {
    pub fn keyword(&self, wanted: Keyword) -> Option<&Value> {
        self.keywords.iter().rev().find(|(setting, _)| *setting == wanted).map(|(_, value)| value)
    }
}
