//! The keywords of one YAML mapping. Each is taken once, and whatever is left over is an error.

use std::path::Path;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_base::suggest::suggest;
use quorate_inventory::yaml::Node;
use quorate_inventory::{Value, Vars};
use quorate_modules::values;
use quorate_template as template;

use crate::model::SourceLocation;

pub struct Fields<'a> {
    pub place: SourceLocation,
    left: Vec<Field<'a>>,
    /// Every keyword that was looked for, to suggest one for a typo.
    known: Vec<&'static str>,
}

pub struct Field<'a> {
    pub name: String,
    pub place: SourceLocation,
    pub node: &'a Node,
}

impl<'a> Fields<'a> {
    pub fn of(node: &'a Node, path: &Arc<Path>, what: &str) -> Result<Self> {
        let at = |node: &Node| SourceLocation { path: path.clone(), line: node.line };
        let entries = node.as_mapping().ok_or_else(|| at(node).error(format!("{what} must be a mapping")))?;
        let left =
            entries.iter().map(|(key, node)| Field { name: template::text(&key.to_value()), place: at(key), node });
        Ok(Self { place: at(node), left: left.collect(), known: Vec::new() })
    }

    pub fn empty(place: SourceLocation) -> Self {
        Self { place, left: Vec::new(), known: Vec::new() }
    }

    pub fn left(&self) -> &[Field<'a>] {
        &self.left
    }

    pub fn has(&self, name: &str) -> bool {
        self.left.iter().any(|field| field.name == name)
    }

    pub fn take_where(&mut self, wanted: impl Fn(&str) -> bool) -> Option<Field<'a>> {
        let index = self.left.iter().position(|field| wanted(&field.name))?;
        Some(self.left.remove(index))
    }

    /// A keyword set to null counts as absent.
    pub fn take(&mut self, name: &'static str) -> Option<Field<'a>> {
        self.known.push(name);
        self.take_where(|found| found == name).filter(|field| !field.node.is_null())
    }

    pub fn value(&mut self, name: &'static str) -> Option<Value> {
        self.take(name).map(|field| field.value())
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.value(name).map(|value| template::text(&value))
    }

    pub fn list(&mut self, name: &'static str) -> Vec<Value> {
        self.value(name).map(|value| values::list(&value)).unwrap_or_default()
    }

    /// A value that is read when the task runs. Unless it is a template, `read` must accept it now.
    pub fn checked<T>(&mut self, name: &'static str, read: fn(&Value) -> Result<T>) -> Result<Option<Value>> {
        let Some(field) = self.take(name) else { return Ok(None) };
        let value = field.value();
        if !values::is_templated(&value) {
            read(&value).map_err(|error| field.locate(error))?;
        }
        Ok(Some(value))
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.take(name).map(|field| values::boolean(&field.value()).map_err(|error| field.locate(error))).transpose()
    }

    /// What is left, for the places where any other key is a variable.
    pub fn rest(&mut self) -> Vars {
        self.left.drain(..).map(|field| (field.name.as_str().into(), field.value())).collect()
    }

    pub fn finish(self, what: &str) -> Result<()> {
        self.left.first().map_or(Ok(()), |field| Err(self.unknown(field, what)))
    }

    pub fn unknown(&self, field: &Field<'_>, what: &str) -> Error {
        let error = field.place.error(format!("`{}` is not a keyword that {what} can have", field.name));
        match suggest(&field.name, self.known.iter().copied()) {
            Some(nearest) => error.hint(format!("did you mean `{nearest}`?")),
            None => error,
        }
    }
}

impl<'a> Field<'a> {
    pub fn value(&self) -> Value {
        self.node.to_value()
    }

    pub fn items(&self) -> Result<&'a [Node]> {
        items(self.node, &self.place.path, &format!("`{}`", self.name))
    }

    pub fn fields(&self) -> Result<Fields<'a>> {
        Fields::of(self.node, &self.place.path, &format!("`{}`", self.name))
    }

    pub fn locate(&self, error: Error) -> Error {
        self.place.locate(error.within(&self.name))
    }
}

/// An empty document is an empty list.
pub fn items<'a>(node: &'a Node, path: &Path, what: &str) -> Result<&'a [Node]> {
    match node.as_sequence() {
        Some(items) => Ok(items),
        None if node.is_null() => Ok(&[]),
        None => Err(Error::input(format!("{what} must be a list")).at(path, node.line)),
    }
}
