//! YAML and JSON inventories: groups with `hosts`, `vars` and `children`.

use std::sync::Arc;

use quorate_base::error::{Error, Result};

use super::{CONVERT, Reader};
use crate::Value;
use crate::hosts::GroupId;
use crate::yaml::Node;

pub(super) fn read(reader: &mut Reader, root: &Node) -> Result<()> {
    let path = reader.path;
    if let Some((plugin, name)) = root.get("plugin").and_then(|node| Some((node, node.as_str()?))) {
        let error = Error::input(format!("the inventory plugin `{name}` is not supported"));
        return Err(error.at(path, plugin.line).hint(CONVERT));
    }
    root.entries("groups", path)?.iter().try_for_each(|(key, body)| group(reader, key, body).map(drop))
}

fn group(reader: &mut Reader, key: &Node, body: &Node) -> Result<GroupId> {
    let path = reader.path;
    let id = reader.inventory.declare_group(&name(reader, key)?);
    for (section, content) in body.entries("`hosts`, `vars` and `children`", path)? {
        let at_section = |error: Error| error.at(path, section.line);
        match section.as_str() {
            Some("vars") => reader.set_group_vars(id, content.to_vars(path)?).map_err(at_section)?,
            Some("hosts") => each(reader, content, "hosts", |reader, key, body| {
                let (pattern, vars) = (name(reader, key)?, body.to_vars(path)?);
                reader.hosts(&pattern, id, &vars).map_err(|error| error.at(path, key.line))
            })?,
            Some("children") => each(reader, content, "groups", |reader, key, body| {
                let child = group(reader, key, body)?;
                reader.inventory.nest(id, child).map_err(|error| error.at(path, key.line))
            })?,
            // Ansible skips it with a warning, and a slip of indentation then drops hosts from a cluster.
            _ => {
                let message = format!("a group has `hosts`, `vars` and `children`, not `{}`", section.to_value());
                return Err(at_section(Error::input(message)).hint("check the spelling and the indentation"));
            }
        }
    }
    Ok(id)
}

/// Visits the entries of a mapping, for which one bare name can stand.
fn each(
    reader: &mut Reader,
    node: &Node,
    what: &str,
    visit: impl Fn(&mut Reader, &Node, &Node) -> Result<()>,
) -> Result<()> {
    if node.as_str().is_some() {
        return visit(reader, node, &Node::null(node.line));
    }
    node.entries(what, reader.path)?.iter().try_for_each(|(key, body)| visit(reader, key, body))
}

fn name(reader: &Reader, key: &Node) -> Result<Arc<str>> {
    key.as_scalar().and_then(Value::to_str).filter(|name| !name.is_empty()).ok_or_else(|| {
        let error = Error::input(format!("expected a name, found {}", key.describe()));
        error.at(reader.path, key.line).hint("put the name in quotes")
    })
}
