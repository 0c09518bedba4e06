//! YAML and JSON inventories: groups with `hosts`, `vars` and `children`.

use super::{CONVERT, Reader};
use crate::error::{Error, Result};
use crate::inventory::hosts::GroupId;
use crate::inventory::yaml::Node;
use crate::inventory::{Value, Vars, value};

struct Parser<'a, 'b> {
    reader: &'a mut Reader<'b>,
    encrypted: bool,
}

pub(super) fn read(reader: &mut Reader, root: &Node, encrypted: bool) -> Result<()> {
    let path = reader.path;
    if let Some((plugin, name)) = root.get("plugin").and_then(|node| Some((node, node.as_str()?))) {
        let error = Error::input(format!("the inventory plugin `{name}` is not supported"));
        return Err(error.at(path, plugin.line).hint(CONVERT));
    }
    let mut parser = Parser { reader, encrypted };
    root.entries("groups", path)?.iter().try_for_each(|(name, body)| parser.group(name, body).map(drop))
}

impl Parser<'_, '_> {
    fn group(&mut self, name: &Node, body: &Node) -> Result<GroupId> {
        let path = self.reader.path;
        let group = self.reader.inventory.declare_group(&self.name(name)?);
        for (key, content) in body.entries("`hosts`, `vars` and `children`", path)? {
            let at_key = |error: Error| error.at(path, key.line);
            match key.as_str() {
                Some("vars") => {
                    for (name, value) in self.vars(content)? {
                        self.reader.inventory.set_group_var(group, name, value).map_err(at_key)?;
                    }
                }
                Some("hosts") => self.each(content, "hosts", |parser, name, body| {
                    let (pattern, vars) = (parser.name(name)?, parser.vars(body)?);
                    parser.reader.hosts(&pattern, group, &vars).map_err(|error| error.at(path, name.line))
                })?,
                Some("children") => self.each(content, "groups", |parser, name, body| {
                    let child = parser.group(name, body)?;
                    parser.reader.inventory.nest(group, child).map_err(|error| error.at(path, name.line))
                })?,
                // Ansible skips it with a warning, and a slip of indentation then drops hosts from a cluster.
                _ => {
                    let message = format!("a group has `hosts`, `vars` and `children`, not `{}`", key.to_value());
                    return Err(at_key(Error::input(message)).hint("check the spelling and the indentation"));
                }
            }
        }
        Ok(group)
    }

    /// Visits the entries of a mapping, for which one bare name can stand.
    fn each(&mut self, node: &Node, what: &str, visit: impl Fn(&mut Self, &Node, &Node) -> Result<()>) -> Result<()> {
        if node.as_str().is_some() {
            return visit(self, node, &Node::null(node.line));
        }
        node.entries(what, self.reader.path)?.iter().try_for_each(|(name, body)| visit(self, name, body))
    }

    fn name(&self, node: &Node) -> Result<std::sync::Arc<str>> {
        node.as_scalar().and_then(Value::to_str).filter(|name| !name.is_empty()).ok_or_else(|| {
            Error::input(format!("expected a name, found {}", node.describe()))
                .at(self.reader.path, node.line)
                .hint(format!("if `{}` is meant as a name, put it in quotes", value::name(&node.to_value())))
        })
    }

    fn vars(&self, node: &Node) -> Result<Vars> {
        let vars = node.to_vars(self.reader.path)?;
        if self.encrypted {
            vars.values().for_each(|value| self.reader.inventory.vault.remember(value));
        }
        Ok(vars)
    }
}
