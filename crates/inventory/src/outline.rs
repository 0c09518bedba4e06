//! The groups as they were declared, for showing them.

use std::sync::Arc;

use quorate_base::error::{Error, Result};

use super::hosts::{ALL, GroupId};
use super::{Inventory, Vars};

#[derive(Clone, Copy)]
pub struct Outline<'a> {
    inventory: &'a Inventory,
    id: GroupId,
}

impl Inventory {
    pub fn outline(&self, group: &str) -> Result<Outline<'_>> {
        let id = self.groups.get_index_of(group);
        let id = id.ok_or_else(|| Error::input(format!("the inventory has no group `{group}`")))?;
        Ok(Outline { inventory: self, id })
    }

    pub fn outlines(&self) -> impl Iterator<Item = Outline<'_>> {
        (0..self.groups.len()).map(|id| Outline { inventory: self, id })
    }
}

impl<'a> Outline<'a> {
    pub fn name(self) -> &'a str {
        self.inventory.group_name(self.id)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.inventory.groups[self.id].children.iter().map(move |&id| Self { id, ..self })
    }

    /// Its own hosts. Those of `all` show under their other groups.
    pub fn hosts(self) -> impl Iterator<Item = &'a Arc<str>> {
        let hosts = self.inventory.groups[self.id].hosts.iter().filter(move |_| self.id != ALL);
        hosts.map(move |&host| self.inventory.host_name(host))
    }

    /// What is set on this group itself.
    pub fn vars(self) -> Result<Vars> {
        self.inventory.own_group_vars(self.id)
    }
}
