//! A task's arguments, in each of the forms that they can be written in.

use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_modules::values;
use quorate_modules::{FREE_FORM, Module};
use quorate_template as template;

use super::fields::Fields;
use super::names::builtin_name;
use super::pairs;
use crate::model::Arguments;

pub fn extra_arguments(fields: &mut Fields<'_>) -> Result<Arguments> {
    let Some(field) = fields.take("args") else { return Ok(Arguments::default()) };
    let value = field.value();
    match values::mapping(&value) {
        Some(named) => Ok(Arguments { named, spread: Vec::new() }),
        None if values::is_templated(&value) => Ok(Arguments { spread: vec![value], ..Arguments::default() }),
        None => Err(field.place.error("`args` must be a mapping, or a template that gives one")),
    }
}

/// Text is split before it is templated, so that no variable's value can add an argument.
pub fn add_arguments(arguments: &mut Arguments, name: &str, module: Option<&Module>, given: &Value) -> Result<()> {
    if let Some(named) = values::mapping(given) {
        arguments.named.extend(named);
        return Ok(());
    }
    if given.is_none() {
        return Ok(());
    }
    if values::is_list(given) {
        return Err(Error::input(format!("the arguments of `{name}` must be a mapping or text, not a list")));
    }
    let is_command = matches!(builtin_name(name), "command" | "shell" | "raw" | "script");
    if given.as_str().is_none() && given.as_object().is_some() {
        // Vaulted or `!unsafe` text, which splitting would lay open.
        arguments.named.insert(FREE_FORM.into(), given.clone());
        return Ok(());
    }
    let text = template::text(given);
    let parsed = if is_command { pairs::parse_command(&text) } else { pairs::parse(&text)? };
    arguments.named.extend(parsed.named.into_iter().map(|(key, value)| (key.into(), Value::from(value))));
    let rest = if is_command { &parsed.rest } else { parsed.rest.trim() };
    if rest.trim().is_empty() {
        return Ok(());
    }
    if module.is_none_or(Module::is_free_form) {
        arguments.named.insert(FREE_FORM.into(), Value::from(rest));
    } else if template::is_template(rest) {
        arguments.spread.push(Value::from(rest));
    } else {
        return Err(Error::input(format!("`{name}` takes key=value arguments, and `{rest}` is not one"))
            .hint("quote a value that has spaces in it"));
    }
    Ok(())
}
