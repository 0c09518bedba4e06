//! Variable precedence, and the magic variables.

use std::sync::Arc;

use itertools::Itertools;

use super::Request;
use super::hosts::{Host, HostState, HostVariables};
use super::play::Batch;
use crate::error::Result;
use crate::inventory::value::Overlap;
use crate::inventory::{Project, Value, Vars};
use crate::playbook::model::{Context, Keyword, Role, Task};
use crate::playbook::{lock, values};
use crate::template::{self, Scope};

/// The release whose behaviour we follow. Playbooks test `ansible_version` against it.
const ANSIBLE_VERSION: [u32; 3] = [2, 19, 0];

/// Stacks variables, weakest first.
pub enum Layers {
    Shared(Scope),
    /// `hash_behaviour = merge` has to look inside every layer, so it pays for a copy.
    Merged(Vars),
}

impl Layers {
    pub fn new(overlap: Overlap) -> Self {
        match overlap {
            Overlap::Replace => Self::Shared(Scope::default()),
            Overlap::Merge => Self::Merged(Vars::new()),
        }
    }

    pub fn templates<'a>(&mut self, layers: impl IntoIterator<Item = &'a Arc<Vars>>) {
        for layer in layers {
            match self {
                Self::Shared(scope) => *scope = scope.with_templates(layer.clone()),
                Self::Merged(merged) => Overlap::Merge.extend(merged, layer),
            }
        }
    }

    pub fn values(&mut self, layer: &Arc<Vars>) {
        match self {
            Self::Shared(scope) => *scope = scope.with_values(layer.clone()),
            Self::Merged(merged) => {
                for (name, value) in layer.iter() {
                    Overlap::Merge.set(merged, name.clone(), template::literal(value.clone()));
                }
            }
        }
    }

    pub fn scope(&self) -> Scope {
        match self {
            Self::Shared(scope) => scope.clone(),
            Self::Merged(merged) => Scope::default().with_templates(Arc::new(merged.clone())),
        }
    }
}

/// The part of a task's variables that is the same for all its hosts.
pub struct TaskVariables<'a> {
    context: &'a Context,
    /// The play's roles, then those that led to the task's own, which comes last.
    play_roles: Vec<Arc<Role>>,
    own_roles: Vec<&'a Role>,
    /// What keywords and flags say, as variables that anything may override.
    stand_ins: Arc<Vars>,
    magic: Arc<Vars>,
    search_path: Arc<[std::path::PathBuf]>,
}

pub fn run_magic(project: &Project, request: &Request, forks: Option<usize>) -> Vars {
    let [major, minor, revision] = ANSIBLE_VERSION;
    let full = Value::from(format!("{major}.{minor}.{revision}"));
    let numbers = [("major", major), ("minor", minor), ("revision", revision)].map(|(name, n)| (name, Value::from(n)));
    let version = Value::from_pairs([("string", full.clone()), ("full", full)].into_iter().chain(numbers));
    let run_tags = match request.tags.only.as_slice() {
        [] => Value::from_iter(["all"]),
        only => only.iter().collect(),
    };
    let mut magic = values::vars([
        ("ansible_version", version),
        ("ansible_check_mode", request.check.into()),
        ("ansible_diff_mode", request.diff.into()),
        ("ansible_verbosity", request.verbosity.into()),
        ("ansible_forks", forks.unwrap_or_else(|| project.inventory.hosts().len().max(1)).into()),
        ("ansible_run_tags", run_tags),
        ("ansible_skip_tags", request.tags.skip.iter().collect()),
        ("ansible_inventory_sources", request.inventory_sources.iter().collect()),
        ("ansible_config_file", project.config.file().map(values::from_path).into()),
    ]);
    magic.extend(request.limit.as_ref().map(|limit| ("ansible_limit".into(), Value::from(limit))));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let python = std::env::split_paths(&path).map(|folder| folder.join("python3")).find(|path| path.is_file());
    magic.extend(python.map(|python| ("ansible_playbook_python".into(), values::from_path(&python))));
    magic
}

impl Batch<'_> {
    pub(super) fn task_variables<'a>(&self, task: &'a Task) -> TaskVariables<'a> {
        let context = &task.context;
        let search_path = task.search_path(&self.play.folder);
        let play_roles = lock(&self.state).additions.roles.clone();
        let names = |dependencies: bool| -> Value {
            play_roles.iter().filter(|role| role.is_dependency == dependencies).map(|role| &role.name).collect()
        };
        let mut magic = context.role.as_ref().map(|role| role.magic_variables()).unwrap_or_default();
        magic.extend(values::vars([
            ("ansible_search_path", search_path.iter().map(|folder| values::from_path(folder)).collect()),
            ("role_names", names(false)),
            ("ansible_play_role_names", names(false)),
            ("ansible_dependent_role_names", names(true)),
            ("ansible_role_names", play_roles.iter().map(|role| &role.name).unique().collect()),
        ]));
        let fleet = self.runner.fleet;
        let mut stand_ins = values::vars([("ansible_connection", fleet.default_connection().unwrap_or("ssh").into())]);
        stand_ins.extend(
            fleet
                .default_user()
                .into_iter()
                .flat_map(|user| ["ansible_user", "ansible_ssh_user"].map(|name| (name.into(), user.into()))),
        );
        let keywords = [
            ("ansible_connection", Keyword::Connection),
            ("ansible_user", Keyword::RemoteUser),
            ("ansible_ssh_user", Keyword::RemoteUser),
            ("ansible_port", Keyword::Port),
        ];
        for (name, setting) in keywords {
            let literal = context.keyword(setting).filter(|value| !values::is_templated(value));
            stand_ins.extend(literal.map(|value| (name.into(), value.clone())));
        }
        if !context.environment.is_empty() {
            stand_ins.insert("environment".into(), context.environment.iter().collect());
        }
        let own_roles = context.role.iter().flat_map(|role| role.lineage()).collect_vec().into_iter().rev().collect();
        TaskVariables {
            context,
            play_roles,
            own_roles,
            stand_ins: Arc::new(stand_ins),
            magic: Arc::new(magic),
            search_path,
        }
    }

    /// The variables of a task on a host, or on none, as for the keywords of a play.
    pub(super) fn scope(&self, task: &TaskVariables<'_>, host: Option<&Host>) -> Result<Scope> {
        self.stack(task, host, true)
    }

    /// The variables that say how to reach a host. They lack the stand-ins that templates get for unset ones.
    pub(super) fn connection_scope(&self, task: &TaskVariables<'_>, host: &Host) -> Result<Scope> {
        self.stack(task, Some(host), false)
    }

    fn stack(&self, task: &TaskVariables<'_>, host: Option<&Host>, with_stand_ins: bool) -> Result<Scope> {
        let hosts = &self.runner.hosts;
        let own = host.map_or_else(|| Ok(HostVariables::default()), |host| hosts.variables(host))?;
        let own_roles = || task.own_roles.iter().copied();
        let roles = || task.play_roles.iter().map(|role| &**role).chain(own_roles());
        let finish = |layers: &Layers| {
            let magic = [hosts.magic(), self.play_magic(), task.magic.clone(), own.identity.clone()];
            let scope = magic.into_iter().fold(layers.scope(), |scope, layer| scope.with_values(layer));
            scope.with_hosts(hosts.clone()).with_search_path(task.search_path.clone())
        };
        let mut layers = Layers::new(hosts.overlap);
        if with_stand_ins {
            layers.templates([&task.stand_ins, &own.synonyms]);
        }
        layers.templates(roles().flat_map(|role| &role.defaults));
        layers.templates([&own.inventory]);
        layers.values(&own.facts);
        layers.templates([&self.play.vars, &self.answers]);
        for names in &self.play.vars_files {
            let so_far = match names.iter().any(values::is_templated) {
                true => finish(&layers).with_templates(hosts.extra_vars.clone()),
                false => Scope::default(),
            };
            match self.runner.loader.vars_file(names, &self.play.folder, &so_far) {
                Ok(read) => layers.templates(&read),
                Err(error) if host.is_none_or(|host| self.hosts.contains(host)) => {
                    return Err(self.play.place.locate(error));
                }
                // A delegate need not have the files that are named after the play's hosts.
                Err(_) => {}
            }
        }
        layers.templates(roles().flat_map(|role| &role.vars));
        layers.templates(own_roles().map(|role| &role.private_vars));
        layers.templates(&task.context.vars);
        layers.templates([&own.included]);
        layers.values(&own.assigned);
        layers.templates(own_roles().map(|role| &role.parameters));
        layers.templates(&task.context.parameters);
        layers.templates([&hosts.extra_vars]);
        Ok(finish(&layers))
    }

    /// Built again only after a host drops out.
    fn play_magic(&self) -> Arc<Vars> {
        let mut state = lock(&self.state);
        if let Some(magic) = &state.magic {
            return magic.clone();
        }
        let is_active = |host: &&Host| self.runner.hosts.state(host) == HostState::Ok && !state.ended.contains(*host);
        let batch: Value = self.hosts.iter().filter(is_active).collect();
        let magic = values::vars([
            ("ansible_play_name", Value::from(&self.name)),
            ("ansible_play_hosts_all", self.play_hosts.iter().collect()),
            ("ansible_play_hosts", self.play_hosts.iter().filter(is_active).collect()),
            ("ansible_play_batch", batch.clone()),
            ("play_hosts", batch),
        ]);
        state.magic.insert(Arc::new(magic)).clone()
    }
}
