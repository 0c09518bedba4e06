//! Roles: where they are, what they depend on, and their variables, tasks and handlers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::yaml::Node;
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_template as template;

use super::builder::Builder;
use super::fields::Fields;
use super::keywords::Holder;
use super::names::{included_name, normalize};
use crate::model::{Context, Handlers, Role, SourceLocation, Step, collection_of, tasks_of};

const PARTS: [&str; 4] = ["tasks", "handlers", "defaults", "vars"];
const INCLUDE_PARAMETERS: &[&str] = &[
    "name",
    "role",
    "tasks_from",
    "handlers_from",
    "defaults_from",
    "vars_from",
    "allow_duplicates",
    "public",
    "rolespec_validate",
];

/// How a play, another role or an include asks for a role.
#[derive(Default)]
pub(super) struct RoleUse {
    name: String,
    /// The file to read in place of `main`, for each of `PARTS`.
    entries: [Option<String>; 4],
    parameters: Vars,
    vars: Vars,
    /// Its own `when` and `tags`, which set it apart from other uses.
    conditions: String,
    allow_duplicates: Option<bool>,
    is_private: bool,
    /// It says `public: true`, which wins over `private_role_vars`.
    is_declared_public: bool,
    is_dependency: bool,
    skips_validation: bool,
}

impl RoleUse {
    pub fn check_names(named: &Vars) -> Result<()> {
        if let Some(key) = named.keys().find(|key| !INCLUDE_PARAMETERS.contains(&&***key)) {
            return Err(Error::input(format!("`{key}` is not a parameter")).hint("put variables under `vars`"));
        }
        if !named.contains_key("name") && !named.contains_key("role") {
            return Err(Error::input("`name` is missing"));
        }
        Ok(())
    }

    pub fn included(named: &Vars, public_by_default: bool) -> Result<Self> {
        Self::check_names(named)?;
        let flag = |name: &str, default| named.get(name).map_or(Ok(default), values::boolean);
        Ok(Self {
            name: included_name(named),
            entries: PARTS.map(|part| named.get(format!("{part}_from").as_str()).map(template::text)),
            conditions: "included".into(),
            allow_duplicates: Some(flag("allow_duplicates", true)?),
            is_private: !flag("public", public_by_default)?,
            is_declared_public: flag("public", false)?,
            skips_validation: !flag("rolespec_validate", true)?,
            ..Self::default()
        })
    }
}

/// A role whose variables are read, and whose tasks are not yet.
pub(super) struct Found {
    role: Arc<Role>,
    context: Context,
    place: SourceLocation,
    entries: [Option<String>; 4],
    dependencies: Vec<Found>,
    skips_validation: bool,
}

impl Builder<'_> {
    pub(super) fn role(&mut self, asked: &RoleUse, place: &SourceLocation, outer: &Context) -> Result<Vec<Step>> {
        let found = self.find_role(asked, place, outer)?;
        self.role_steps(found)
    }

    /// An entry of `roles:` or of `dependencies:`.
    pub(super) fn listed_role(&mut self, node: &Node, path: &Arc<Path>, outer: &Context) -> Result<Found> {
        let place = SourceLocation { path: path.clone(), line: node.line };
        let (name, mut fields) = if node.as_mapping().is_some() {
            let mut fields = Fields::of(node, path, "a role")?;
            let (role, name, source) = (fields.value("role"), fields.value("name"), fields.value("src"));
            (role.or(name).or(source).ok_or_else(|| place.error("`role` is missing"))?, fields)
        } else {
            (node.to_value(), Fields::empty(place.clone()))
        };
        let vars = self.vars(&mut fields)?;
        let context = self.inherit(outer, &mut fields, Holder::Role)?;
        let asked = RoleUse {
            name: template::text(&self.resolve(&name, &context).map_err(|error| place.locate(error))?),
            parameters: fields.rest(),
            vars,
            conditions: format!("{:?} {:?}", &context.when[outer.when.len()..], &context.tags[outer.tags.len()..]),
            is_dependency: outer.role.is_some(),
            is_private: self.in_private_role,
            ..RoleUse::default()
        };
        self.find_role(&asked, &place, &context)
    }

    fn find_role(&mut self, asked: &RoleUse, place: &SourceLocation, outer: &Context) -> Result<Found> {
        let path = self.role_path(&asked.name, place, outer)?;
        self.loader.add_library(&path);
        let read = |part: usize| self.role_vars(&path, PARTS[part], asked.entries[part].as_deref(), place);
        let (defaults, vars) = (read(2)?, read(3)?);
        let meta_path: Option<Arc<Path>> = entry_file(&path.join("meta"), "main").map(Into::into);
        let meta = meta_path.as_ref().map(|path| self.loader.read(path)).transpose()?;
        let mut fields = match (&meta, &meta_path) {
            (Some(node), Some(path)) if !node.is_null() => Fields::of(node, path, "a role's meta file")?,
            _ => Fields::empty(place.clone()),
        };
        let allow_duplicates = fields.flag("allow_duplicates")?.unwrap_or(false);
        let dependencies = fields.take("dependencies");
        let mut context = outer.clone();
        context.collections.extend(collection_of(&path));
        context.collections.extend(fields.value("collections").iter().flat_map(values::names));
        context.includers.clear();
        fields.take("galaxy_info");
        fields.take("argument_specs");
        fields.finish("a role's meta file")?;

        let sorted = |vars: &Vars| format!("{:?}", vars.iter().sorted_by_key(|(name, _)| *name).collect_vec());
        let RoleUse { entries, conditions, .. } = asked;
        let full_name = collection_of(&path)
            .zip(path.file_name())
            .map(|(collection, role)| format!("{collection}.{}", role.display()));
        let name = full_name.unwrap_or_else(|| asked.name.clone());
        let exports_vars = asked.is_declared_public || !self.loader.has_private_roles;
        let describe = |defaults, vars| Role {
            name: name.clone(),
            identity: format!(
                "{path:?} {entries:?} {conditions} {} {}",
                sorted(&asked.parameters),
                sorted(&asked.vars)
            ),
            path: path.clone(),
            allow_duplicates: asked.allow_duplicates.unwrap_or(allow_duplicates),
            is_dependency: asked.is_dependency,
            exports_vars,
            parent: outer.role.clone(),
            defaults,
            vars,
            private_vars: Arc::new(asked.vars.clone()),
            parameters: Arc::new(asked.parameters.clone()),
        };

        // Dependencies see this role's own variables, and it sees theirs beneath its own.
        context.role = Some(Arc::new(describe(defaults.clone(), vars.clone())));
        let was_private = std::mem::replace(&mut self.in_private_role, asked.is_private);
        let dependencies = self.nested(&path.join("meta"), place, |builder| match &dependencies {
            Some(field) => {
                field.items()?.iter().map(|node| builder.listed_role(node, &field.place.path, &context)).collect()
            }
            None => Ok(Vec::new()),
        });
        self.in_private_role = was_private;
        let dependencies = dependencies?;
        let beneath = |part: fn(&Role) -> &Vec<Arc<Vars>>, own: Vec<Arc<Vars>>| {
            dependencies.iter().flat_map(|found| part(&found.role).clone()).chain(own).collect()
        };
        let role = Arc::new(describe(beneath(|role| &role.defaults, defaults), beneath(|role| &role.vars, vars)));
        context.role = Some(role.clone());
        if !asked.is_private {
            self.additions.roles.push(role.clone());
        }
        let (place, entries) = (place.clone(), entries.clone());
        Ok(Found { role, context, place, entries, dependencies, skips_validation: asked.skips_validation })
    }

    pub(super) fn role_steps(&mut self, found: Found) -> Result<Vec<Step>> {
        let Found { role, context, place, entries, dependencies, skips_validation } = found;
        let mut steps = Vec::new();
        for dependency in dependencies {
            steps.extend(self.role_steps(dependency)?);
        }
        let [tasks, handlers] = [0, 1].map(|part| role_file(&role.path, PARTS[part], entries[part].as_deref(), &place));

        // A handler answers to its name alone: it has none of the conditions under which its role was used.
        if let Some(path) = handlers? {
            let context = Context { when: Vec::new(), ..context.clone() };
            let loaded = self.handlers(|builder| builder.role_tasks(&path, &place, &context))?;
            let tasks = tasks_of(&loaded).into_iter().cloned().collect();
            self.additions.handlers.push(Handlers { role: Some(role.clone()), tasks });
        }
        let mut own = Vec::new();
        if !skips_validation {
            own.extend(self.validation(&role, entries[0].as_deref().unwrap_or("main"), &context)?);
        }
        if let Some(path) = tasks? {
            own.extend(self.role_tasks(&path, &place, &context)?);
        }
        steps.push(Step::Role(role, own));
        Ok(steps)
    }

    fn role_tasks(&mut self, path: &Path, from: &SourceLocation, context: &Context) -> Result<Vec<Step>> {
        self.nested(path, from, |builder| {
            let node = builder.loader.read(path)?;
            builder.steps(super::fields::items(&node, path, "a file of tasks")?, &path.into(), context)
        })
    }

    /// The task that checks a role's variables against its `argument_specs`, if it has any for this entry point.
    fn validation(&self, role: &Role, entry: &str, context: &Context) -> Result<Option<Step>> {
        let meta = role.path.join("meta");
        let Some(path) = entry_file(&meta, "argument_specs").or_else(|| entry_file(&meta, "main")) else {
            return Ok(None);
        };
        let get = |value: &Value, key: &str| value.get_attr(key).ok().filter(Value::is_true);
        let node = self.loader.read(&path)?;
        let Some(spec) = get(&node.to_value(), "argument_specs").and_then(|specs| get(&specs, entry)) else {
            return Ok(None);
        };
        let options = get(&spec, "options").unwrap_or_else(|| values::from_vars(&Vars::default()));
        let place = SourceLocation { path: path.into(), line: node.line };
        let mut task = self.loader.builtin_task("validate_argument_spec", place, context.clone());
        let summary = get(&spec, "short_description").map(|summary| format!(" - {summary}")).unwrap_or_default();
        task.name = Some(format!("Validating arguments against arg spec '{entry}'{summary}"));
        task.arguments.named.insert("argument_spec".into(), options);
        task.context.tags.push("always".into());
        Ok(Some(Step::Task(Arc::new(task))))
    }

    pub(super) fn role_path(&self, name: &str, place: &SourceLocation, context: &Context) -> Result<PathBuf> {
        let mut folders = vec![self.folder.join("roles")];
        folders.extend(self.loader.roles_path.iter().cloned());
        folders.extend(context.role.iter().filter_map(|role| role.path.parent()).map(Path::to_owned));
        folders.extend([self.folder.to_owned(), PathBuf::from(".")]);
        let in_collections = context.collections.iter().map(|collection| format!("{collection}.{name}"));
        let collected = in_collections.chain([name.to_owned()]).filter_map(|name| self.loader.collection_role(&name));
        let found = collected.chain(folders.iter().map(|folder| folder.join(name))).find(|path| path.is_dir());
        found.filter(|_| !name.is_empty()).map(|path| normalize(&path)).ok_or_else(|| {
            let searched = folders.iter().map(|folder| folder.display()).join(", ");
            place.error(format!("cannot find the role `{name}`")).hint(format!("it was looked for in {searched}"))
        })
    }

    /// `defaults/main.yml`, or every file under `defaults/main/`.
    fn role_vars(
        &self,
        role: &Path,
        part: &str,
        entry: Option<&str>,
        place: &SourceLocation,
    ) -> Result<Vec<Arc<Vars>>> {
        let folder = role.join(part).join(entry.unwrap_or("main"));
        if !folder.is_dir() {
            return role_file(role, part, entry, place)?.iter().map(|path| self.loader.vars(path)).collect();
        }
        let is_vars =
            |path: &Path| path.extension().is_none_or(|end| ["yml", "yaml", "json"].iter().any(|e| end == *e));
        let walk = walkdir::WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
        let mut layers = Vec::new();
        for file in walk.filter_entry(|file| !file.file_name().as_encoded_bytes().starts_with(b".")) {
            let file = file.map_err(|cause| place.error(cause))?;
            if file.file_type().is_file() && is_vars(file.path()) {
                layers.push(self.loader.vars(file.path())?);
            }
        }
        Ok(layers)
    }
}

/// A role need not have `main`, but must have a file that is asked for by name.
fn role_file(role: &Path, part: &str, entry: Option<&str>, place: &SourceLocation) -> Result<Option<PathBuf>> {
    let folder = role.join(part);
    match (entry_file(&folder, entry.unwrap_or("main")), entry) {
        (None, Some(name)) => Err(place.error(format!("there is no `{name}` in {}", folder.display()))),
        (found, _) => Ok(found),
    }
}

fn entry_file(folder: &Path, name: &str) -> Option<PathBuf> {
    [".yml", ".yaml", ".json", ""].iter().map(|end| folder.join(format!("{name}{end}"))).find(|path| path.is_file())
}
