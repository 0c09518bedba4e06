//! Playbook files and their plays.

use std::path::Path;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_modules::FREE_FORM;
use quorate_modules::values;
use quorate_template as template;

use super::arguments::add_arguments;
use super::builder::Builder;
use super::fields::{self, Field, Fields};
use super::keywords::Holder;
use super::loader::Loader;
use super::names::{builtin_name, normalize};
use crate::model::{
    Arguments, Context, Handlers, Keyword, Play, Prompt, SourceLocation, Task, collection_of, tasks_of,
};

/// What the chain of `import_playbook` that led to a file gives its plays.
#[derive(Clone, Default)]
pub(super) struct Import {
    vars: Vars,
    context: Context,
    trail: Vec<Arc<Path>>,
}

impl Loader {
    pub(super) fn plays(&self, path: &Path, import: &Import) -> Result<Vec<Arc<Play>>> {
        let path: Arc<Path> = normalize(path).into();
        let folder = path.parent().unwrap_or(Path::new("/"));
        self.add_library(folder);
        let node = self.read(&path)?;
        let nodes = fields::items(&node, &path, "a playbook")?;
        if nodes.is_empty() {
            return Err(Error::input("the playbook has no plays").within(path.display()));
        }
        let mut plays = Vec::new();
        for node in nodes {
            let mut fields = Fields::of(node, &path, "a play")?;
            let mut builder = Builder::new(self, folder);
            match fields.take_where(|key| matches!(builtin_name(key), "import_playbook" | "include")) {
                Some(field) => plays.extend(builder.import_playbook(&field, fields, import.clone())?),
                None => plays.push(Arc::new(builder.play(fields, import)?)),
            }
        }
        Ok(plays)
    }
}

impl Builder<'_> {
    fn import_playbook(
        &mut self,
        field: &Field<'_>,
        mut fields: Fields<'_>,
        mut import: Import,
    ) -> Result<Vec<Arc<Play>>> {
        let mut arguments = Arguments::default();
        add_arguments(&mut arguments, &field.name, None, &field.value()).map_err(|error| field.locate(error))?;
        let mut named = arguments.named;
        let file = named.shift_remove(FREE_FORM).ok_or_else(|| field.locate(Error::input("no file is named")))?;
        import.context.tags.extend(named.shift_remove("tags").iter().flat_map(values::names));
        import.vars.extend(self.vars(&mut fields)?);
        import.vars.extend(named);
        self.play_vars.push(Arc::new(import.vars.clone()));
        import.context.legacy |= field.name == "include";
        import.context.when.extend(fields.list("when"));
        if let Some(tags) = fields.take("tags") {
            let resolved = self.resolve(&tags.value(), &import.context).map_err(|error| tags.locate(error))?;
            import.context.tags.extend(values::names(&resolved));
        }
        fields.take("name");
        fields.finish("an imported playbook")?;

        let file = self.resolve(&file, &import.context).map_err(|error| field.locate(error))?;
        let (name, path) = (template::text(&file), normalize(&self.folder.join(template::text(&file))));
        let path = if path.is_file() { path } else { self.loader.collection_playbook(&name).unwrap_or(path) };
        if !path.is_file() {
            return Err(field.place.error(format!("cannot find the playbook {}", path.display())));
        }
        import.trail.push(field.place.path.clone());
        if import.trail.iter().any(|importer| **importer == *path) {
            return Err(field.place.error(format!("{} imports itself", path.display())));
        }
        self.loader.plays(&path, &import)
    }

    pub(super) fn play(&mut self, mut fields: Fields<'_>, import: &Import) -> Result<Play> {
        let place = fields.place.clone();
        let mut vars = self.vars(&mut fields)?;
        vars.extend(import.vars.clone());
        let vars = Arc::new(vars);
        self.play_vars.push(vars.clone());
        let vars_files: Vec<_> = fields.list("vars_files").iter().map(values::list).collect();
        for names in &vars_files {
            let scope = self.scope(&import.context);
            match self.loader.vars_file(names, self.folder, &scope) {
                Ok(read) => self.play_vars.extend(read),
                // A host's own variables may lead to another file.
                Err(_) if names.iter().any(values::is_templated) => {}
                Err(error) => return Err(place.locate(error)),
            }
        }
        let mut context = self.inherit(&import.context, &mut fields, Holder::Play)?;
        context.collections.extend(collection_of(&place.path));
        context.keywords.extend(fields.value("user").map(|user| (Keyword::RemoteUser, user)));
        let setup = Arc::new(self.setup(&mut fields, &context));
        let [roles, handlers, pre_tasks, tasks, post_tasks] =
            ["roles", "handlers", "pre_tasks", "tasks", "post_tasks"].map(|name| fields.take(name));
        let hosts = fields.value("hosts").filter(Value::is_true);
        let mut play = Play {
            name: fields.text("name").filter(|name| !name.is_empty()),
            folder: self.folder.to_owned(),
            hosts: hosts.clone().unwrap_or_default(),
            order: fields.value("order"),
            serial: fields.value("serial"),
            strategy: fields.value("strategy"),
            max_fail_percentage: fields.value("max_fail_percentage"),
            force_handlers: fields.checked("force_handlers", values::boolean)?,
            gather_facts: fields.checked("gather_facts", values::boolean)?,
            prompts: fields.take("vars_prompt").map_or(Ok(Vec::new()), |field| prompts(&field))?,
            static_vars: self.play_vars.clone(),
            tags: context.tags.clone(),
            sections: Default::default(),
            additions: Default::default(),
            place,
            vars,
            vars_files,
            setup,
        };
        fields.finish("a play")?;
        if hosts.is_none() {
            return Err(play.place.error("a play needs `hosts`"));
        }

        // Every role's variables are read before any task, since an import's name may use them.
        let mut found = Vec::new();
        if let Some(field) = roles {
            for node in field.items()? {
                found.push(self.listed_role(node, &field.place.path, &context)?);
            }
        }
        let mut main = Vec::new();
        for role in found {
            main.extend(self.role_steps(role)?);
        }
        let handler_context = Context { when: Vec::new(), ..context.clone() };
        let handlers = self.handlers(|builder| builder.section(handlers, &handler_context))?;
        let pre_tasks = self.section(pre_tasks, &context)?;
        main.extend(self.section(tasks, &context)?);
        play.sections = [pre_tasks, main, self.section(post_tasks, &context)?];
        self.additions
            .handlers
            .push(Handlers { role: None, tasks: tasks_of(&handlers).into_iter().cloned().collect() });
        play.additions = std::mem::take(&mut self.additions);
        Ok(play)
    }

    fn setup(&self, fields: &mut Fields<'_>, context: &Context) -> Task {
        let mut task = self.loader.builtin_task("setup", fields.place.clone(), context.clone());
        task.name = Some("Gathering Facts".into());
        task.action_name = "gather_facts".into();
        task.context.keywords.push((Keyword::RunOnce, Value::from(false)));
        if task.context.tags.is_empty() {
            task.context.tags.push("always".into());
        }
        for name in ["gather_subset", "gather_timeout", "fact_path"] {
            task.arguments.named.extend(fields.value(name).map(|value| (name.into(), value)));
        }
        task
    }
}

fn prompts(field: &Field<'_>) -> Result<Vec<Prompt>> {
    let Some(short) = values::mapping(&field.value()).filter(|entries| !entries.contains_key("name")) else {
        let nodes = field.node.as_sequence().unwrap_or(std::slice::from_ref(field.node));
        return nodes.iter().map(|node| prompt(Fields::of(node, &field.place.path, "a prompt")?)).collect();
    };
    let plain = |(name, question)| Prompt {
        name,
        question,
        default: None,
        private: false,
        confirm: false,
        hash: None,
        is_unsafe: false,
    };
    Ok(short.into_iter().map(plain).collect())
}

fn prompt(mut fields: Fields<'_>) -> Result<Prompt> {
    let place: SourceLocation = fields.place.clone();
    let name = fields.text("name").ok_or_else(|| place.error("a prompt needs a `name`"))?;
    let options = [("hashtype", fields.value("encrypt")), ("salt", fields.value("salt"))];
    let salt_size = fields.value("salt_size").map(|size| format!(", salt_size={size}")).unwrap_or_default();
    let hash = options[0].1.is_some().then(|| {
        let given = options.iter().filter_map(|(key, value)| {
            Some(format!("{key}={}", template::to_json(value.as_ref()?, None, false).replace("_crypt\"", "\"")))
        });
        format!("answer | password_hash({}{salt_size})", given.collect::<Vec<_>>().join(", "))
    });
    let prompt = Prompt {
        question: fields.value("prompt").unwrap_or_else(|| Value::from(&name)),
        name: values::variable_name(&name).map_err(|error| place.locate(error))?,
        default: fields.value("default"),
        private: fields.flag("private")?.unwrap_or(true),
        confirm: fields.flag("confirm")?.unwrap_or(false),
        is_unsafe: fields.flag("unsafe")?.unwrap_or(false),
        hash,
    };
    fields.finish("a prompt")?;
    Ok(prompt)
}
