//! The variables that a template can see.

use std::borrow::Cow;
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::path::expand_home;
use quorate_inventory::{Value, Vars};

/// Supplies `hostvars`. A host's scope is asked for only when a template reads one of its variables.
pub trait Hosts: Send + Sync {
    fn names(&self) -> Vec<Arc<str>>;
    fn scope(&self, host: &str) -> Option<Scope>;

    /// The hosts that an inventory pattern names, whatever `--limit` says.
    fn matching(&self, pattern: &str) -> Result<Vec<Arc<str>>> {
        Err(Error::input(format!("the host pattern '{pattern}' can be looked up only in a playbook")))
    }
}

/// A variable that is costly to build and seldom read.
pub type LazyValue = LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>;

/// Layers of variables, the latest winning. Adding a layer shares those below it and copies nothing.
#[derive(Clone, Default)]
pub struct Scope {
    top: Option<Arc<Layer>>,
    hosts: Option<Arc<dyn Hosts>>,
    search_path: Option<Arc<[PathBuf]>>,
    file_kind: Option<&'static str>,
}

struct Layer {
    content: Content,
    below: Option<Arc<Layer>>,
}

enum Content {
    Templates(Arc<Vars>),
    Values(Arc<Vars>),
    Value(Arc<str>, Value),
    Lazy(Cow<'static, str>, Arc<LazyValue>),
}

pub(super) enum Binding<'a> {
    /// Written by the operator: its strings are templates.
    Template(&'a Value),
    /// Possibly from a host: never templated.
    Final(&'a Value),
}

impl Scope {
    /// Adds variables from the operator's files, whose strings are templated when they are read.
    pub fn with_templates(&self, variables: Arc<Vars>) -> Self {
        if variables.is_empty() { self.clone() } else { self.with(Content::Templates(variables)) }
    }

    /// Adds variables that are never templated: facts, registered results, and whatever was templated already.
    pub fn with_values(&self, variables: Arc<Vars>) -> Self {
        if variables.is_empty() { self.clone() } else { self.with(Content::Values(variables)) }
    }

    /// Adds one variable that is never templated.
    pub fn with_value(&self, name: impl Into<Arc<str>>, value: Value) -> Self {
        self.with(Content::Value(name.into(), value))
    }

    /// Adds one variable that is never templated, and is built when it is first read.
    pub fn with_lazy(&self, name: impl Into<Cow<'static, str>>, value: Arc<LazyValue>) -> Self {
        self.with(Content::Lazy(name.into(), value))
    }

    pub fn with_hosts(&self, hosts: Arc<dyn Hosts>) -> Self {
        Self { hosts: Some(hosts), ..self.clone() }
    }

    /// Sets the directories in which lookups and includes find files, nearest first.
    pub fn with_search_path(&self, directories: Arc<[PathBuf]>) -> Self {
        Self { search_path: Some(directories), ..self.clone() }
    }

    /// Names the task's module, which decides where `first_found` looks.
    pub fn with_action(&self, module: &str) -> Self {
        let kinds = [("template", "templates"), ("var", "vars")];
        Self {
            file_kind: kinds.into_iter().find(|(word, _)| module.contains(word)).map(|(_, kind)| kind),
            ..self.clone()
        }
    }

    pub(super) fn file_kind(&self) -> &'static str {
        self.file_kind.unwrap_or("files")
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Finds a file in `kind` (`files`, `templates` or `vars`) under each directory of the search path, or beside it.
    pub fn find_file(&self, kind: &str, name: impl AsRef<Path>) -> Result<PathBuf> {
        let name = name.as_ref();
        let candidates = self.candidates(kind, name);
        candidates.iter().find(|path| path.exists()).cloned().ok_or_else(|| {
            let tried = candidates.iter().map(|path| path.display()).join(", ");
            Error::input(format!("could not find the file '{}'; tried {tried}", name.display()))
        })
    }

    pub(super) fn candidates(&self, kind: &str, name: &Path) -> Vec<PathBuf> {
        let name = expand_home(name);
        if name.is_absolute() || self.search_path().is_empty() {
            return vec![name];
        }
        let places = |directory: &PathBuf| [directory.join(kind).join(&name), directory.join(&name)];
        self.search_path().iter().flat_map(places).unique().collect()
    }

    pub(super) fn search_path(&self) -> &[PathBuf] {
        self.search_path.as_deref().unwrap_or_default()
    }

    pub(super) fn hosts(&self) -> Option<&Arc<dyn Hosts>> {
        self.hosts.as_ref()
    }

    /// Another host's scope, which can read `hostvars` and find files as this one does.
    pub(super) fn of_host(&self, host: &str) -> Option<Self> {
        let top = self.hosts.as_ref()?.scope(host)?.top;
        Some(Self { top, ..self.clone() })
    }

    pub(super) fn get(&self, name: &str) -> Option<Binding<'_>> {
        self.layers().find_map(|content| match content {
            Content::Templates(variables) => variables.get(name).map(Binding::Template),
            Content::Values(variables) => variables.get(name).map(Binding::Final),
            Content::Value(own, value) => (**own == *name).then_some(Binding::Final(value)),
            Content::Lazy(own, value) => (*own == name).then(|| Binding::Final(LazyLock::force(value))),
        })
    }

    /// Every name once, those of the lowest layer first.
    pub(super) fn names(&self) -> Vec<Arc<str>> {
        let names = |content: &Content| match content {
            Content::Templates(variables) | Content::Values(variables) => variables.keys().cloned().collect(),
            Content::Value(name, _) => vec![name.clone()],
            Content::Lazy(name, _) => vec![Arc::from(&**name)],
        };
        self.layers().collect_vec().into_iter().rev().flat_map(names).unique().collect()
    }

    fn layers(&self) -> impl Iterator<Item = &Content> {
        successors(self.top.as_deref(), |layer| layer.below.as_deref()).map(|layer| &layer.content)
    }

    fn with(&self, content: Content) -> Self {
        Self { top: Some(Arc::new(Layer { content, below: self.top.clone() })), ..self.clone() }
    }
}
