//! Variable precedence, and the magic variables of a task.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_template::Scope;

use super::layers::Layers;
use super::play::PlayContext;
use super::roster::HostLists;
use super::store::{Host, HostVariables};
use crate::model::{Keyword, Role, Task};

/// The part of a task's variables that is the same for all its hosts, as it was when the task started.
pub struct TaskVariables {
    pub play: Arc<PlayContext>,
    pub task: Arc<Task>,
    play_roles: Vec<Arc<Role>>,
    /// The roles that led to the task's own, which comes last.
    own_roles: Vec<Arc<Role>>,
    /// What keywords and flags say, as variables that anything may override.
    stand_ins: Arc<Vars>,
    host_lists: HostLists,
    magic: Arc<Vars>,
    search_path: Arc<[PathBuf]>,
}

impl TaskVariables {
    pub fn new(play: &Arc<PlayContext>, task: &Arc<Task>, play_roles: Vec<Arc<Role>>, host_lists: HostLists) -> Self {
        let context = &task.context;
        let search_path = task.search_path(&play.play.folder);
        let names = |dependencies: bool| -> Value {
            play_roles.iter().filter(|role| role.is_dependency == dependencies).map(|role| &role.name).collect()
        };
        let mut magic = context.role.as_ref().map(|role| role.magic_variables()).unwrap_or_default();
        magic.extend(values::vars([
            ("ansible_play_name", Value::from(&play.name)),
            ("ansible_search_path", search_path.iter().map(|folder| values::from_path(folder)).collect()),
            ("role_names", names(false)),
            ("ansible_play_role_names", names(false)),
            ("ansible_dependent_role_names", names(true)),
            ("ansible_role_names", play_roles.iter().map(|role| &role.name).unique().collect()),
        ]));
        let fleet = &play.run.fleet;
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
        let mut own_roles = std::iter::successors(context.role.clone(), |role| role.parent.clone()).collect_vec();
        own_roles.reverse();
        Self {
            play: play.clone(),
            task: task.clone(),
            play_roles,
            own_roles,
            stand_ins: Arc::new(stand_ins),
            host_lists,
            magic: Arc::new(magic),
            search_path,
        }
    }

    /// The variables that a later task of the same play would have now.
    pub fn for_task(&self, task: &Arc<Task>) -> Self {
        Self::new(&self.play, task, self.play_roles.clone(), self.host_lists.clone())
    }

    /// The innermost value of a keyword that does not come to `omit`.
    pub fn keyword<T>(&self, wanted: Keyword, scope: &Scope, read: impl Fn(&Value) -> Result<T>) -> Result<Option<T>> {
        let given = self.task.context.keywords.iter().rev().filter(|(keyword, _)| *keyword == wanted);
        given.map(|(_, value)| self.play.run.resolve(Some(value), scope, &read)).find_map(Result::transpose).transpose()
    }

    /// The variables of a task on a host, or on none, as for the keywords of a play. An error names its own file.
    pub fn scope(&self, host: Option<&Host>) -> Result<Scope> {
        self.stack(host, true)
    }

    /// The variables that say how to reach a host. They lack the stand-ins that templates get for unset ones.
    pub fn connection_scope(&self, host: &Host) -> Result<Scope> {
        self.stack(Some(host), false)
    }

    /// In a delegated task, the connection variables that the task's own host does not set are the delegate's.
    pub fn with_delegate(&self, scope: &Scope, host: &Host, delegate: &Host) -> Result<Scope> {
        const NAMES: [&str; 7] = [
            "ansible_connection",
            "ansible_host",
            "ansible_ssh_host",
            "ansible_user",
            "ansible_ssh_user",
            "ansible_port",
            "ansible_ssh_port",
        ];
        let (own, theirs) = (self.connection_scope(host)?, self.scope(Some(delegate))?);
        let read = |name: &str| Some((name.into(), self.play.run.loader.templar.variable(name, &theirs).ok()??));
        Ok(scope.with_values(Arc::new(NAMES.into_iter().filter(|name| !own.contains(name)).filter_map(read).collect())))
    }

    fn stack(&self, host: Option<&Host>, with_stand_ins: bool) -> Result<Scope> {
        let (hosts, play) = (&self.play.run.hosts, &self.play.play);
        let own = host.map_or_else(|| Ok(HostVariables::default()), |host| hosts.variables(host))?;
        let own_roles = || self.own_roles.iter();
        let roles = || self.play_roles.iter().filter(|role| role.exports_vars).chain(own_roles());
        let finish = |layers: &Layers| {
            let scope = self.host_lists.add_to(&layers.scope().with_values(hosts.magic()));
            let scope = scope.with_values(self.magic.clone()).with_values(own.identity.clone());
            scope.with_hosts(hosts.clone()).with_search_path(self.search_path.clone())
        };
        let mut layers = Layers::new(hosts.overlap);
        if with_stand_ins {
            layers.templates([&self.stand_ins, &own.synonyms]);
        }
        layers.templates(roles().flat_map(|role| &role.defaults));
        layers.templates([&own.inventory]);
        layers.values(&own.facts);
        layers.templates([&play.vars, &self.play.answers]);
        for names in &play.vars_files {
            let so_far = match names.iter().any(values::is_templated) {
                true => finish(&layers).with_templates(hosts.extra_vars.clone()),
                false => Scope::default(),
            };
            match self.play.run.loader.vars_file(names, &play.folder, &so_far) {
                Ok(read) => layers.templates(&read),
                Err(error) if host.is_none_or(|host| self.play.hosts.contains(host)) => {
                    return Err(play.place.locate(error));
                }
                // A delegate need not have the files that are named after the play's hosts.
                Err(_) => {}
            }
        }
        layers.templates(roles().flat_map(|role| &role.vars));
        layers.templates(own_roles().map(|role| &role.private_vars));
        layers.templates(&self.task.context.vars);
        layers.templates([&own.included]);
        layers.values(&own.assigned);
        layers.templates(own_roles().map(|role| &role.parameters));
        layers.templates(&self.task.context.parameters);
        layers.templates([&hosts.extra_vars]);
        Ok(finish(&layers))
    }
}
