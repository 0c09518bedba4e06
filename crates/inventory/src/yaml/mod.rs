//! YAML 1.1 as Ansible reads it, with a line for every node.

mod compose;
mod scalar;

use std::path::Path;
use std::sync::Arc;

use quorate_base::error::{Error, Result};

use super::{Value, Vars, Vault, value};

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    Sequence(Arc<[Node]>),
    /// Keys are distinct scalars, and `<<` merges have been applied.
    Mapping(Arc<[(Node, Node)]>),
}

/// Reads a file, which may be encrypted. An empty one gives a null.
pub fn load(path: &Path, vault: &Vault) -> Result<Node> {
    let file = vault.read_text(path)?;
    let node = parse(&file.text, path, vault)?;
    if file.encrypted {
        vault.remember(&node.to_value());
    }
    Ok(node)
}

/// `path` only names the text in errors.
pub fn parse(text: &str, path: &Path, vault: &Vault) -> Result<Node> {
    compose::document(text.trim_start_matches('\u{feff}'), path, vault)
}

/// Reads a file that holds a mapping of variables, or nothing.
pub fn load_vars(path: &Path, vault: &Vault) -> Result<Vars> {
    let file = vault.read_text(path)?;
    let mut vars = parse(&file.text, path, vault)?.to_vars(path)?;
    if file.encrypted {
        vars.values_mut().for_each(|value| *value = vault.protect(value));
    }
    Ok(vars)
}

/// True for simple text that needs no quotes to read back as itself.
pub fn can_be_bare(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || "_-./=".contains(character))
        && (text.starts_with(char::is_alphabetic) || text.parse::<std::net::Ipv4Addr>().is_ok())
        && scalar::resolve(text).as_str().is_some()
}

impl Node {
    pub fn null(line: usize) -> Self {
        Self { line, content: Content::Scalar(Value::from(())) }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Sequence(items) => items.iter().map(Self::to_value).collect(),
            Content::Mapping(entries) => {
                Value::from_pairs(entries.iter().map(|(key, value)| (key.to_value(), value.to_value())))
            }
        }
    }

    /// A null gives no variables. `path` names the file in the error for anything else but a mapping.
    pub fn to_vars(&self, path: &Path) -> Result<Vars> {
        let entries = self.entries("variables", path)?;
        Ok(entries.iter().map(|(key, value)| (value::name(&key.to_value()), value.to_value())).collect())
    }

    /// The entries of a mapping of `what`, and none for a null.
    pub fn entries(&self, what: &str, path: &Path) -> Result<&[(Node, Node)]> {
        self.as_mapping().or(self.is_null().then_some(&[])).ok_or_else(|| {
            Error::input(format!("expected a mapping of {what}, found {}", self.describe())).at(path, self.line)
        })
    }

    pub fn is_null(&self) -> bool {
        self.as_scalar().is_some_and(Value::is_none)
    }

    pub fn as_scalar(&self) -> Option<&Value> {
        if let Content::Scalar(value) = &self.content { Some(value) } else { None }
    }

    /// Plain strings only: see [`value::text`] for unsafe and vaulted ones.
    pub fn as_str(&self) -> Option<&str> {
        self.as_scalar()?.as_str()
    }

    pub fn as_sequence(&self) -> Option<&[Node]> {
        if let Content::Sequence(items) = &self.content { Some(items) } else { None }
    }

    pub fn as_mapping(&self) -> Option<&[(Node, Node)]> {
        if let Content::Mapping(entries) = &self.content { Some(entries) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_mapping()?.iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
    }

    /// What kind of node this is, for errors. Never its content, which may be secret.
    pub fn describe(&self) -> &'static str {
        match &self.content {
            Content::Sequence(_) => "a list",
            Content::Mapping(_) => "a mapping",
            Content::Scalar(value) if value.is_none() => "nothing",
            Content::Scalar(value) if value.is_number() => "a number",
            Content::Scalar(value) if value.kind() == minijinja::value::ValueKind::Bool => "a boolean",
            Content::Scalar(_) => "text",
        }
    }
}
