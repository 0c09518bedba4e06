//! What is known while the tasks of one play or include are loaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_template::Scope;

use super::loader::Loader;
use crate::model::{Additions, Context, Role, SourceLocation};

/// Loads the tasks of one play, or of one include within it.
pub struct Builder<'a> {
    pub loader: &'a Loader,
    pub folder: &'a Path,
    pub play_vars: Vec<Arc<Vars>>,
    /// The roles that the play had before this include.
    pub visible_roles: &'a [Arc<Role>],
    pub additions: Additions,
    /// The files being read, to catch one that leads back to itself.
    pub trail: Vec<PathBuf>,
    pub in_handlers: bool,
    pub in_private_role: bool,
}

impl<'a> Builder<'a> {
    pub fn new(loader: &'a Loader, folder: &'a Path) -> Self {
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
    pub fn scope(&self, context: &Context) -> Scope {
        let own = || context.role.iter().flat_map(|role| role.lineage().collect_vec().into_iter().rev());
        let roles = || {
            self.visible_roles
                .iter()
                .chain(&self.additions.roles)
                .map(|role| &**role)
                .filter(|role| role.exports_vars)
                .chain(own())
        };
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

    pub fn resolve(&self, value: &Value, context: &Context) -> Result<Value> {
        self.loader.templar.value(value, &self.scope(context))
    }

    pub fn nested<T>(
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

    pub fn handlers<T>(&mut self, load: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.in_handlers, true);
        let loaded = load(self);
        self.in_handlers = before;
        loaded
    }
}
