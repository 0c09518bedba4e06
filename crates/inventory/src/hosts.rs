//! Hosts, and the graph of groups that they belong to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};

use super::value::HashBehaviour;
use super::vars_directory::VarsDirectory;
use super::{Value, Vars, Vault};

pub const MAX_HOSTS: usize = 1_000_000;
const MAX_GROUP_DEPTH: usize = 100;

/// Positions in [`Inventory::hosts`] and [`Inventory::groups`], from which nothing is ever removed.
pub type HostId = usize;
pub type GroupId = usize;

pub const ALL: GroupId = 0;
pub const UNGROUPED: GroupId = 1;

/// Orders groups of the same depth. It is read only from a source, where it is not a variable.
pub const PRIORITY: &str = "ansible_group_priority";
pub const DEFAULT_PRIORITY: i64 = 1;

/// The hosts and groups of all sources, with their variables.
#[derive(Clone)]
pub struct Inventory {
    pub(super) hosts: IndexMap<Arc<str>, Host>,
    pub(super) groups: IndexMap<Arc<str>, Group>,
    pub(super) sources: Vec<PathBuf>,
    pub(super) directories: Vec<Arc<VarsDirectory>>,
    pub(super) playbook_directory: Option<Arc<VarsDirectory>>,
    pub(super) limit: Option<Limit>,
    pub(super) overlap: HashBehaviour,
    pub(super) vault: Vault,
    pub(super) ask: Arc<dyn Ask>,
    members: OnceLock<Value>,
}

#[derive(Clone, Default)]
pub struct Host {
    /// The groups that list the host directly, without their ancestors.
    pub groups: Vec<GroupId>,
    pub vars: Vars,
    /// The absolute path of the source that named it first.
    pub source: Option<Arc<Path>>,
}

#[derive(Clone, Default)]
pub struct Group {
    pub hosts: IndexSet<HostId>,
    pub children: IndexSet<GroupId>,
    pub parents: Vec<GroupId>,
    pub vars: Vars,
    /// The longest way down from `all`.
    pub depth: usize,
    pub priority: i64,
}

/// `--limit`
#[derive(Clone)]
pub struct Limit {
    pub terms: Vec<String>,
    /// Its hosts when it was set. A playbook can add more, so `select` works the terms out again.
    pub hosts: Arc<HashSet<Arc<str>>>,
}

impl Group {
    fn at_depth(depth: usize) -> Self {
        Self { depth, priority: DEFAULT_PRIORITY, ..Self::default() }
    }
}

impl Inventory {
    pub(super) fn new(overlap: HashBehaviour, vault: Vault, ask: Arc<dyn Ask>) -> Self {
        let mut inventory = Self {
            hosts: IndexMap::new(),
            groups: IndexMap::from([("all".into(), Group::at_depth(0))]),
            sources: Vec::new(),
            directories: Vec::new(),
            playbook_directory: None,
            limit: None,
            overlap,
            vault,
            ask,
            members: OnceLock::new(),
        };
        inventory.declare_group("ungrouped");
        inventory.attach_to_all(UNGROUPED);
        inventory
    }

    /// Every host, whatever `--limit` says, in the order of Ansible's `groups['all']`.
    pub fn hosts(&self) -> Vec<Arc<str>> {
        self.names(self.members(ALL))
    }

    /// False for the implicit `localhost`.
    pub fn contains(&self, host: &str) -> bool {
        self.hosts.contains_key(host)
    }

    /// The hosts of a group and of the groups under it, whatever `--limit` says.
    pub fn group(&self, name: &str) -> Option<Vec<Arc<str>>> {
        Some(self.names(self.members(self.groups.get_index_of(name)?)))
    }

    /// Whether the host is in the group, or in one under it.
    pub fn is_member(&self, host: &str, group: &str) -> bool {
        let both = self.hosts.get(host).zip(self.groups.get_index_of(group));
        both.is_some_and(|(host, group)| group == ALL || self.ancestry(host).contains(&group))
    }

    /// The `groups` variable. Built once, and cheap afterwards.
    pub fn groups(&self) -> Value {
        let members = |group| self.names(self.members(group)).into_iter().collect::<Value>();
        let build = || Value::from_pairs(self.groups.keys().enumerate().map(|(id, name)| (name, members(id))));
        self.members.get_or_init(build).clone()
    }

    /// What the `add_host` module does: creates the host if need be, and sets these variables on it.
    pub fn add_host(&mut self, name: &str, vars: &Vars) -> Result<()> {
        let host = self.declare_host(name, None)?;
        self.overlap.extend(&mut self.hosts[host].vars, vars);
        if self.hosts[host].groups.is_empty() {
            self.join(host, UNGROUPED);
        }
        Ok(())
    }

    /// Creates the host and the group if need be.
    pub fn add_to_group(&mut self, host: &str, group: &str) -> Result<()> {
        let (host, group) = (self.declare_host(host, None)?, self.declare_group(group));
        self.join(host, group);
        self.attach_to_all(group);
        if self.update_ungrouped(host) {
            self.groups[UNGROUPED].hosts.shift_remove(&host);
        }
        Ok(())
    }

    /// Creates both groups if need be, as for the `parents` of `group_by`.
    pub fn add_child_group(&mut self, parent: &str, child: &str) -> Result<()> {
        let (parent, child) = (self.declare_group(parent), self.declare_group(child));
        self.attach_to_all(parent);
        self.nest(parent, child)
    }

    pub(super) fn declare_host(&mut self, name: &str, source: Option<&Arc<Path>>) -> Result<HostId> {
        if let Some(host) = self.hosts.get_index_of(name) {
            return Ok(host);
        }
        check_host_name(name)?;
        if self.hosts.len() == MAX_HOSTS {
            return Err(Error::input(format!("the inventory has more than the limit of {MAX_HOSTS} hosts")));
        }
        Ok(self.hosts.insert_full(name.into(), Host { source: source.cloned(), ..Host::default() }).0)
    }

    pub(super) fn declare_group(&mut self, name: &str) -> GroupId {
        self.groups.get_index_of(name).unwrap_or_else(|| {
            self.members.take();
            self.groups.insert_full(name.into(), Group::at_depth(1)).0
        })
    }

    pub(super) fn join(&mut self, host: HostId, group: GroupId) {
        if self.groups[group].hosts.insert(host) {
            self.hosts[host].groups.push(group);
            self.members.take();
        }
    }

    pub(super) fn nest(&mut self, parent: GroupId, child: GroupId) -> Result<()> {
        if child == ALL {
            return Err(Error::input("the group `all` cannot be a child of another"));
        }
        // Depths only grow along a path, so a loop shows as the change coming back to the parent.
        let mut deepened = vec![(child, self.groups[parent].depth + 1)];
        while let Some((id, depth)) = deepened.pop() {
            if id == parent {
                let (parent, child) = (self.group_name(parent), self.group_name(child));
                return Err(Error::input(format!("making `{child}` a child of `{parent}` puts it inside itself")));
            }
            if depth > MAX_GROUP_DEPTH {
                return Err(Error::input(format!("groups nest deeper than the limit of {MAX_GROUP_DEPTH} levels")));
            }
            let group = &mut self.groups[id];
            if group.depth < depth {
                group.depth = depth;
                deepened.extend(group.children.iter().map(|&below| (below, depth + 1)));
            }
        }
        self.link(parent, child);
        Ok(())
    }

    fn link(&mut self, parent: GroupId, child: GroupId) {
        if self.groups[parent].children.insert(child) {
            self.groups[child].parents.push(parent);
            self.members.take();
        }
    }

    pub(super) fn set_host_var(&mut self, host: HostId, name: Arc<str>, value: Value) {
        self.overlap.set(&mut self.hosts[host].vars, name, value);
    }

    pub(super) fn set_group_var(&mut self, group: GroupId, name: Arc<str>, value: Value) {
        self.overlap.set(&mut self.groups[group].vars, name, value);
    }

    /// Once every source is read: top groups go under `all`, and `ungrouped` gets exactly the hosts with no group.
    pub(super) fn complete(&mut self) {
        (0..self.groups.len()).for_each(|group| self.attach_to_all(group));
        for host in 0..self.hosts.len() {
            self.update_ungrouped(host);
        }
        let hosts = &self.hosts;
        self.groups[UNGROUPED].hosts.retain(|&host| hosts[host].groups.contains(&UNGROUPED));
    }

    fn attach_to_all(&mut self, group: GroupId) {
        if group != ALL && self.groups[group].parents.is_empty() {
            self.link(ALL, group);
        }
    }

    /// Gives true if the host has just left `ungrouped`. The caller must then take it off that group's list.
    fn update_ungrouped(&mut self, host: HostId) -> bool {
        let groups = &mut self.hosts[host].groups;
        if groups.iter().any(|&group| group > UNGROUPED) {
            return groups.extract_if(.., |group| *group == UNGROUPED).count() > 0;
        }
        self.join(host, UNGROUPED);
        false
    }

    /// Breadth first, which is the order that Ansible runs hosts in.
    pub(super) fn members(&self, group: GroupId) -> IndexSet<HostId> {
        let below = self.closure([group], |group| group.children.iter());
        below.into_iter().flat_map(|group| &self.groups[group].hosts).copied().collect()
    }

    /// Every group above a host but `all`, weakest first.
    pub(super) fn ancestry(&self, host: &Host) -> Vec<GroupId> {
        let above = self.closure(host.groups.iter().copied(), |group| group.parents.iter());
        let mut groups: Vec<GroupId> = above.into_iter().filter(|&group| group != ALL).collect();
        groups.sort_unstable_by_key(|&id| (self.groups[id].depth, self.groups[id].priority, self.group_name(id)));
        groups
    }

    fn closure<'a, Next: Iterator<Item = &'a GroupId>>(
        &'a self,
        start: impl IntoIterator<Item = GroupId>,
        next: impl Fn(&'a Group) -> Next,
    ) -> IndexSet<GroupId> {
        let mut reached: IndexSet<GroupId> = start.into_iter().collect();
        let mut position = 0;
        while let Some(&group) = reached.get_index(position) {
            reached.extend(next(&self.groups[group]));
            position += 1;
        }
        reached
    }

    pub(super) fn group_name(&self, group: GroupId) -> &Arc<str> {
        self.groups.get_index(group).expect("groups are never removed").0
    }

    pub(super) fn host_name(&self, host: HostId) -> &Arc<str> {
        self.hosts.get_index(host).expect("hosts are never removed").0
    }

    pub(super) fn names(&self, hosts: impl IntoIterator<Item = HostId>) -> Vec<Arc<str>> {
        hosts.into_iter().map(|host| self.host_name(host).clone()).collect()
    }
}

pub fn check_host_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err(Error::input("a host name cannot be empty or hold control characters"));
    }
    Ok(())
}

/// The names that mean this machine even when no source lists them.
pub fn is_localhost(name: &str) -> bool {
    matches!(name, "localhost" | "127.0.0.1" | "::1")
}
