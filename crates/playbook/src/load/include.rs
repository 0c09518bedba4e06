//! Imports, which are expanded here, and includes, which stay tasks until they run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_modules::FREE_FORM;
use quorate_modules::values;
use quorate_template as template;

use super::arguments::{add_arguments, extra_arguments};
use super::builder::Builder;
use super::fields::{self, Field, Fields};
use super::keywords::Holder;
use super::names::{builtin_name, included_name, normalize};
use super::role::RoleUse;
use crate::model::{Action, Context, SourceLocation, Step};

pub fn is_include(key: &str) -> bool {
    matches!(builtin_name(key), "include" | "include_tasks" | "import_tasks" | "include_role" | "import_role")
}

impl Builder<'_> {
    pub(super) fn include(&mut self, field: &Field<'_>, mut fields: Fields<'_>, outer: &Context) -> Result<Vec<Step>> {
        let kind = builtin_name(&field.name);
        let apply = match kind {
            "include_tasks" | "include_role" => {
                let mut places = [field].into_iter().chain(fields.left().iter().filter(|other| other.name == "args"));
                places.find_map(|place| place.fields().ok()?.take("apply"))
            }
            _ => None,
        };
        let mut arguments = extra_arguments(&mut fields)?;
        add_arguments(&mut arguments, kind, None, &field.value()).map_err(|error| field.locate(error))?;
        let mut named = arguments.named;
        if let Some(spread) = arguments.spread.first() {
            return Err(field.place.error(format!("the arguments of `{kind}` cannot come from `{spread}`")));
        }
        if kind.ends_with("_role") {
            if self.in_handlers {
                return Err(field.place.error(format!("a handler cannot be an `{kind}`")));
            }
        } else {
            let file = named.shift_remove(FREE_FORM).or_else(|| named.shift_remove("file"));
            named.insert(FREE_FORM.into(), file.ok_or_else(|| field.locate(Error::input("no file is named")))?);
        }
        match kind {
            "include" => self.legacy_include(field, named, fields, outer),
            "import_tasks" | "import_role" => self.import(field, named, fields, outer),
            _ => self.dynamic_include(field, named, apply, fields, outer).map(|step| vec![step]),
        }
    }

    fn import(&mut self, field: &Field<'_>, named: Vars, mut fields: Fields<'_>, outer: &Context) -> Result<Vec<Step>> {
        let kind = builtin_name(&field.name);
        if let Some(looping) = fields.take_where(is_loop) {
            let instead = kind.replace("import", "include");
            return Err(looping.place.error(format!("`{kind}` cannot loop")).hint(format!("use `{instead}`")));
        }
        // Ansible takes these on an import, and does not pass them on to its tasks.
        for keyword in ["name", "async", "poll", "register", "until", "retries", "delay", "changed_when", "failed_when"]
        {
            fields.take(keyword);
        }
        let context = self.inherit(outer, &mut fields, Holder::Task)?;
        fields.finish("an import")?;
        let named = self.resolve(&values::from_vars(&named), &context).map_err(|error| {
            field.locate(error).hint("an import is read before any host is, so it cannot use their variables")
        })?;
        let named = values::mapping(&named).unwrap_or_default();
        if kind == "import_role" {
            let role = RoleUse::included(&named, true).map_err(|error| field.locate(error))?;
            return self.role(&role, &field.place, &context);
        }
        only_a_file(&named, field)?;
        self.tasks_file(&self.find_tasks(&included_name(&named), &field.place, &context)?, &field.place, context)
    }

    fn dynamic_include(
        &self,
        field: &Field<'_>,
        mut named: Vars,
        apply: Option<Field<'_>>,
        mut fields: Fields<'_>,
        outer: &Context,
    ) -> Result<Step> {
        let mut inner = outer.clone();
        inner.parameters.push(Arc::new(self.vars(&mut fields)?));
        let context = self.inherit(&inner, &mut fields, Holder::Include)?;
        let mut task = self.common(&mut fields, context)?;
        fields.finish("an include").map_err(|error| match error.hint {
            Some(_) => error,
            None => error.hint("keywords for the included tasks go under `apply`"),
        })?;
        inner.collections.clone_from(&task.context.collections);
        if let Some(apply) = apply {
            let mut fields = apply.fields()?;
            fields.take("name");
            if task.looping.is_some() {
                inner.pending_tags.extend(fields.value("tags"));
            }
            inner = self.inherit(&inner, &mut fields, Holder::Task)?;
            fields.finish("`apply`")?;
            named.shift_remove("apply");
        }
        task.action = if builtin_name(&field.name) == "include_role" {
            RoleUse::check_names(&named).map_err(|error| field.locate(error))?;
            Action::IncludeRole(Box::new(inner))
        } else {
            only_a_file(&named, field)?;
            Action::IncludeTasks(Box::new(inner))
        };
        task.action_name.clone_from(&field.name);
        task.arguments.named = named;
        Ok(Step::Task(Arc::new(task)))
    }

    /// `include:` hands every keyword down. It is expanded now unless it loops or its file depends on the host.
    fn legacy_include(
        &mut self,
        field: &Field<'_>,
        mut named: Vars,
        mut fields: Fields<'_>,
        outer: &Context,
    ) -> Result<Vec<Step>> {
        let file = named.shift_remove(FREE_FORM).unwrap_or_default();
        let tags = named.shift_remove("tags");
        named.extend(self.vars(&mut fields)?);
        let is_static = fields.flag("static")?;
        let mut context = self.inherit(outer, &mut fields, Holder::Task)?;
        context.tags.extend(tags.iter().flat_map(values::names));
        context.legacy = true;
        let mut task = self.common(&mut fields, context)?;
        named.extend(fields.rest());
        task.context.parameters.push(Arc::new(named));

        let name = self.resolve(&file, &task.context).ok();
        if let Some(name) = name.filter(|_| task.looping.is_none() && is_static != Some(false)) {
            let path = self.find_tasks(&template::text(&name), &field.place, &task.context)?;
            return self.tasks_file(&path, &field.place, task.context);
        }
        let inner = Context { when: outer.when.clone(), ..task.context.clone() };
        task.action = Action::IncludeTasks(Box::new(inner));
        task.action_name.clone_from(&field.name);
        task.arguments.named.insert(FREE_FORM.into(), file);
        Ok(vec![Step::Task(Arc::new(task))])
    }

    pub(super) fn find_tasks(&self, name: &str, from: &SourceLocation, context: &Context) -> Result<PathBuf> {
        let mut folders = vec![from.folder().to_owned()];
        folders.extend(context.includers.iter().rev().cloned());
        if let Some(role) = &context.role {
            folders
                .extend([role.path.join(if self.in_handlers { "handlers" } else { "tasks" }), role.path.join("tasks")]);
            folders.push(role.path.clone());
        }
        folders.extend([self.folder.to_owned(), self.folder.join("tasks")]);
        let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        found.map(|path| normalize(&path)).ok_or_else(|| {
            from.error(format!("cannot find the tasks file `{name}`"))
                .hint(format!("it was looked for first in {}", from.folder().display()))
        })
    }

    pub(super) fn tasks_file(&mut self, path: &Path, from: &SourceLocation, mut context: Context) -> Result<Vec<Step>> {
        if !context.includers.iter().any(|folder| folder == from.folder()) {
            context.includers.push(from.folder().to_owned());
        }
        self.nested(path, from, |builder| {
            let node = builder.loader.read(path)?;
            builder.steps(fields::items(&node, path, "a file of tasks")?, &path.into(), &context)
        })
    }
}

fn is_loop(key: &str) -> bool {
    key == "loop" || key.starts_with("with_")
}

fn only_a_file(named: &Vars, field: &Field<'_>) -> Result<()> {
    match named.keys().find(|key| &***key != FREE_FORM) {
        Some(key) => {
            Err(field.locate(Error::input(format!("`{key}` is not a parameter")).hint("put variables under `vars`")))
        }
        None if named.get(FREE_FORM).is_some_and(Value::is_true) => Ok(()),
        None => Err(field.locate(Error::input("no file is named"))),
    }
}
