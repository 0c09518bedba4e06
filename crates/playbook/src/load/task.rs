//! Tasks and blocks.

use std::path::Path;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_inventory::yaml::Node;
use quorate_modules::values;
use quorate_template as template;

use super::arguments::{add_arguments, extra_arguments};
use super::builder::Builder;
use super::fields::{Field, Fields};
use super::keywords::Holder;
use super::{include, pairs};
use crate::model::{Action, Arguments, Block, Context, Keyword, Loop, Retry, SourceLocation, Step, Task};

impl Builder<'_> {
    pub(super) fn steps(&mut self, nodes: &[Node], path: &Arc<Path>, outer: &Context) -> Result<Vec<Step>> {
        let is_legacy = |node: &Node| ["sudo", "include"].iter().any(|keyword| node.get(keyword).is_some());
        let outer = &Context { legacy: outer.legacy || nodes.iter().any(is_legacy), ..outer.clone() };
        if outer.legacy {
            self.loader.templar.note_legacy_keyword();
        }
        let mut steps = Vec::new();
        for node in nodes.iter().filter(|node| !node.is_null()) {
            let mut fields = Fields::of(node, path, "a task")?;
            if ["block", "rescue", "always"].iter().any(|name| fields.has(name)) {
                steps.push(self.block(fields, outer)?);
            } else if let Some(field) = fields.take_where(include::is_include) {
                steps.extend(self.include(&field, fields, outer)?);
            } else {
                steps.push(Step::Task(Arc::new(self.module_task(fields, outer)?)));
            }
        }
        Ok(steps)
    }

    pub(super) fn section(&mut self, field: Option<Field<'_>>, context: &Context) -> Result<Vec<Step>> {
        field.map_or(Ok(Vec::new()), |field| self.steps(field.items()?, &field.place.path, context))
    }

    fn block(&mut self, mut fields: Fields<'_>, outer: &Context) -> Result<Step> {
        if !fields.has("block") {
            return Err(fields.place.error("`rescue` and `always` need a `block`"));
        }
        fields.take("name");
        let context = self.inherit(outer, &mut fields, Holder::Task)?;
        let [body, rescue, always] = ["block", "rescue", "always"].map(|name| fields.take(name));
        fields.finish("a block")?;
        Ok(Step::Block(Block {
            body: self.section(body, &context)?,
            rescue: self.section(rescue, &context)?,
            always: self.section(always, &context)?,
        }))
    }

    fn module_task(&self, mut fields: Fields<'_>, outer: &Context) -> Result<Task> {
        let context = self.inherit(outer, &mut fields, Holder::Task)?;
        let mut task = self.common(&mut fields, context)?;
        task.retry = Retry {
            until: fields.list("until"),
            retries: fields.checked("retries", values::integer)?,
            delay: fields.checked("delay", values::number)?,
        };
        task.changed_when = fields.list("changed_when");
        task.failed_when = fields.list("failed_when");
        task.async_limit = fields.checked("async", values::integer)?;
        task.poll = fields.checked("poll", values::integer)?;
        task.arguments = extra_arguments(&mut fields)?;
        let first_available = fields.take("first_available_file");

        let (name, given, place) = self.action(&mut fields, &mut task.context)?;
        fields.finish("a task")?;
        let module = (!template::is_template(&name)).then(|| self.loader.module(&name, &task.context));
        let known = module.as_ref().and_then(|module| module.as_ref().ok().copied());
        add_arguments(&mut task.arguments, &name, known, &given).map_err(|error| place.locate(error))?;
        let installed =
            known.filter(|known| known.lacks(&task.arguments.named)).and_then(|_| self.loader.installed_module(&name));
        task.action = installed.map(Ok).or(module).map_or(Action::TemplatedModule, Action::Module);
        task.action_name = name;
        if let Some(field) = first_available {
            task.looping = Some(plain_loop(Some("first_found".into()), field.value()));
            task.arguments.named.insert("src".into(), Value::from("{{ item }}"));
        }
        Ok(task)
    }

    /// Takes the keywords that includes have too.
    pub(super) fn common(&self, fields: &mut Fields<'_>, context: Context) -> Result<Task> {
        let mut task = Task::blank(fields.place.clone(), context);
        task.name = fields.text("name").filter(|name| !name.is_empty());
        task.looping = looping(fields)?;
        if let Some(field) = fields.take("register") {
            let name = values::variable_name(&template::text(&field.value()));
            task.register = Some(name.map_err(|error| field.locate(error))?);
        }
        if self.in_handlers {
            task.listen = fields.list("listen");
        }
        Ok(task)
    }

    /// Finds the module's name and arguments among the keys that no keyword claimed.
    fn action(&self, fields: &mut Fields<'_>, context: &mut Context) -> Result<(String, Value, SourceLocation)> {
        if let Some(field) = fields.take("local_action") {
            context.keywords.push((Keyword::DelegateTo, Value::from("localhost")));
            return spelled_out(&field);
        }
        if let Some(field) = fields.take("action") {
            return spelled_out(&field);
        }
        let modules = match fields.left() {
            [only] => vec![only],
            several => several.iter().filter(|field| self.loader.module(&field.name, context).is_ok()).collect(),
        };
        let name = match (modules.as_slice(), fields.left()) {
            ([one], _) => one.name.clone(),
            ([first, second, ..], _) => {
                let message = format!("a task runs one module, but this names `{}` and `{}`", first.name, second.name);
                return Err(second.place.error(message));
            }
            ([], [.., last]) => return Err(fields.unknown(last, "a task")),
            ([], []) => String::new(),
        };
        let field = fields.take_where(|found| found == name).ok_or_else(|| fields.place.error("no module is named"))?;
        Ok((name, field.value(), field.place))
    }
}

/// `action: copy src=a dest=b`, or a mapping with a `module` key.
fn spelled_out(field: &Field<'_>) -> Result<(String, Value, SourceLocation)> {
    let Some(mut named) = values::mapping(&field.value()) else {
        let text = template::text(&field.value());
        let (name, rest) = pairs::first_word(&text);
        return Ok((name.to_owned(), Value::from(rest), field.place.clone()));
    };
    let line = named.shift_remove("module").ok_or_else(|| field.locate(Error::input("`module` is missing")))?;
    let line = template::text(&line);
    let (name, rest) = pairs::first_word(&line);
    let mut arguments = Arguments::default();
    add_arguments(&mut arguments, name, None, &Value::from(rest)).map_err(|error| field.locate(error))?;
    named.extend(named.clone().get("args").and_then(values::mapping).into_iter().flatten());
    named.shift_remove("args");
    named.extend(arguments.named);
    Ok((name.to_owned(), values::from_vars(&named), field.place.clone()))
}

fn plain_loop(lookup: Option<String>, source: Value) -> Loop {
    Loop {
        lookup,
        source,
        variable: Value::from("item"),
        index_variable: None,
        label: None,
        pause: None,
        extended: None,
        extended_all_items: None,
        break_when: Vec::new(),
    }
}

fn looping(fields: &mut Fields<'_>) -> Result<Option<Loop>> {
    let control = fields.take("loop_control");
    let is_lookup = |name: &str| name.starts_with("with_");
    let mut looping = match (fields.take("loop"), fields.take_where(is_lookup), fields.take_where(is_lookup)) {
        (None, None, _) => None,
        (Some(field), None, _) => Some(plain_loop(None, field.value())),
        (None, Some(field), None) if field.node.is_null() => return Err(field.locate(Error::input("has no value"))),
        (None, Some(field), None) => Some(plain_loop(field.name.strip_prefix("with_").map(Into::into), field.value())),
        (_, Some(field), _) => return Err(field.place.error("a task can have only one loop")),
    };
    let Some(control) = control else { return Ok(looping) };
    let mut control = control.fields()?;
    let mut unused = plain_loop(None, Value::from(()));
    let target = looping.as_mut().unwrap_or(&mut unused);
    if let Some(variable) = control.value("loop_var") {
        target.variable = variable;
    }
    target.index_variable = control.value("index_var");
    target.label = control.value("label");
    target.pause = control.checked("pause", values::number)?;
    target.extended = control.checked("extended", values::boolean)?;
    target.extended_all_items = control.checked("extended_allitems", values::boolean)?;
    target.break_when = control.list("break_when");
    control.finish("`loop_control`")?;
    Ok(looping)
}
