//! A module's parameters: how they are declared, and how a task's values are read.

use std::sync::Arc;

use minijinja::value::{Serde, ValueKind};
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_template as template;

use super::mode::Mode;

/// The parameter that holds a free-form module's text.
pub const FREE_FORM: &str = "_raw_params";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Text,
    Path,
    Flag,
    Integer,
    List,
    Map,
    Raw,
    Mode,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub(super) name: &'static str,
    pub(super) required: bool,
    pub(super) default: Option<&'static str>,
    aliases: &'static [&'static str],
    choices: &'static [&'static str],
    kind: Type,
}

impl Parameter {
    const fn new(name: &'static str, kind: Type) -> Self {
        Self { name, kind, required: false, default: None, aliases: &[], choices: &[] }
    }

    pub const fn text(name: &'static str) -> Self {
        Self::new(name, Type::Text)
    }

    /// Text in which the host expands `~` and environment variables.
    pub const fn path(name: &'static str) -> Self {
        Self::new(name, Type::Path)
    }

    pub const fn flag(name: &'static str) -> Self {
        Self::new(name, Type::Flag)
    }

    pub const fn integer(name: &'static str) -> Self {
        Self::new(name, Type::Integer)
    }

    /// A list, or text separated by commas.
    pub const fn list(name: &'static str) -> Self {
        Self::new(name, Type::List)
    }

    /// A mapping, or text that is JSON or `key=value` pairs.
    pub const fn map(name: &'static str) -> Self {
        Self::new(name, Type::Map)
    }

    pub const fn raw(name: &'static str) -> Self {
        Self::new(name, Type::Raw)
    }

    /// A file mode, to be read with [`Mode::parse`].
    pub const fn mode(name: &'static str) -> Self {
        Self::new(name, Type::Mode)
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    /// The default is converted like a task's own text.
    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    pub(super) fn is_path(&self) -> bool {
        self.kind == Type::Path
    }

    pub(super) fn convert(&self, value: &Value) -> Result<Value> {
        let wrong = |expected: &str| Error::input(format!("{} must be {expected}, got: {value}", self.name));
        match self.kind {
            Type::Text | Type::Path => self.choose(value),
            Type::Flag => to_flag(value).map(Value::from).ok_or_else(|| wrong("true or false")),
            Type::Integer => to_integer(value).map(Value::from).ok_or_else(|| wrong("an integer")),
            Type::List => {
                let items = to_list(value).ok_or_else(|| wrong("a list"))?;
                match self.choices {
                    [] => Ok(Value::from(items)),
                    _ => items.iter().map(|item| self.choose(item)).collect(),
                }
            }
            Type::Map => to_map(value).ok_or_else(|| wrong("a mapping")),
            Type::Mode => Mode::parse(value).map(|_| value.clone()).map_err(|error| error.within(self.name)),
            Type::Raw => Ok(value.clone()),
        }
    }

    fn choose(&self, value: &Value) -> Result<Value> {
        let text = template::text(value);
        if self.choices.is_empty() || self.choices.contains(&text.as_str()) {
            return Ok(Value::from(text));
        }
        // YAML turns the choice `yes` into a boolean before we see it.
        let same_truth = |choice: &&&str| to_flag(&Value::from(**choice)) == Some(value.is_true());
        match self.choices.iter().find(same_truth).filter(|_| value.kind() == ValueKind::Bool) {
            Some(&choice) => Ok(Value::from(choice)),
            None => {
                let choices = self.choices.join(", ");
                Err(Error::input(format!("value of {} must be one of: {choices}, got: {text}", self.name)))
            }
        }
    }

    /// Speaks up about a legal value that is unlikely to be what was meant.
    pub(super) fn warning(&self, value: &Value) -> Option<String> {
        let number = value.as_i64().filter(|_| self.kind == Type::Mode)?;
        let meant_as_octal = (600..=777).contains(&number) && !number.to_string().contains(['8', '9']);
        meant_as_octal
            .then(|| format!("{}: {number} is decimal, and gives 0{number:o}; write \"0{number}\"", self.name))
    }
}

pub fn to_flag(value: &Value) -> Option<bool> {
    match value.to_string().trim().to_ascii_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "1.0" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "0.0" | "false" | "f" => Some(false),
        _ => None,
    }
}

fn to_integer(value: &Value) -> Option<i64> {
    let text = value.to_string();
    text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse().ok()
}

fn to_list(value: &Value) -> Option<Vec<Value>> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => Some(value.try_iter().ok()?.collect()),
        ValueKind::Map => None,
        _ => Some(template::text(value).split(',').map(Value::from).collect()),
    }
}

fn to_map(value: &Value) -> Option<Value> {
    if value.kind() == ValueKind::Map {
        return Some(value.clone());
    }
    let text = value.as_str()?;
    if text.starts_with('{') {
        // YAML's flow style covers both JSON and Python's dictionaries.
        return serde_yaml::from_str::<serde_json::Value>(text).ok().map(|parsed| Value::from(Serde(parsed)));
    }
    let words = shlex::split(&text.replace(", ", " "))?;
    let pairs: Option<Vec<_>> = words.iter().map(|word| word.split_once('=')).collect();
    pairs.map(Value::from_pairs)
}

/// A task's parameters under their main names, converted to their declared types.
#[derive(Clone, Default)]
pub struct Parameters(Vars);

impl Parameters {
    pub(super) fn new(values: Vars) -> Self {
        Self(values)
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(Arc::from(name), value.into());
    }

    pub fn all(&self) -> &Vars {
        &self.0
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.value(name)?.as_str()
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| Error::input(format!("missing required arguments: {name}")))
    }

    pub fn optional_flag(&self, name: &str) -> Option<bool> {
        self.value(name).map(Value::is_true)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.optional_flag(name) == Some(true)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.value(name)?.as_i64()
    }

    pub fn list(&self, name: &str) -> Vec<Value> {
        self.value(name).and_then(|list| list.try_iter().ok()).into_iter().flatten().collect()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.list(name).iter().map(template::text).collect()
    }

    pub fn map(&self, name: &str) -> Vec<(String, Value)> {
        let Some(map) = self.value(name) else { return Vec::new() };
        self.list(name).iter().map(|key| (template::text(key), map.get_item(key).unwrap_or_default())).collect()
    }
}
