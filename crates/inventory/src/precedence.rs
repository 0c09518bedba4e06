//! A host's variables: its groups', its own, and those in `group_vars` and `host_vars`, in Ansible's order.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::suggest::suggest;
use quorate_base::text;

use super::hosts::{ALL, DEFAULT_PRIORITY, GroupId, Host, PRIORITY, UNGROUPED, check_host_name, is_localhost};
use super::vars_directory::{Listing, MAX_DIRECTORY_DEPTH, VarsDirectory, holds_vars, real_path, too_deep};
use super::{Inventory, Value, Vars, yaml};

impl Inventory {
    /// Adds the `group_vars` and `host_vars` beside a playbook, in place of the previous playbook's.
    pub fn set_playbook_directory(&mut self, directory: &Path) -> Result<()> {
        let real_path = real_path(directory);
        let listed = self.vars_directories().find(|listed| listed.real_path == real_path).cloned();
        self.playbook_directory = Some(listed.map_or_else(|| VarsDirectory::list(directory), Ok)?);
        Ok(())
    }

    /// Untemplated, with `inventory_hostname`, `inventory_hostname_short`, `group_names`, `inventory_file` and
    /// `inventory_dir`. Merged anew on each call. The implicit `localhost` has `ansible_connection: local`.
    pub fn host_vars(&self, name: &str) -> Result<Vars> {
        Ok(self.with_identity(self.declared_vars(name)?, name, self.hosts.get(name)))
    }

    /// The variables of a name that no source lists, such as a delegate's. Like any host, it belongs to `all`.
    pub fn unlisted_host_vars(&self, name: &str) -> Result<Vars> {
        check_host_name(name)?;
        let host = Host { groups: vec![UNGROUPED], ..Host::default() };
        Ok(self.with_identity(self.merge(self.layers(name, &host)?), name, Some(&host)))
    }

    fn with_identity(&self, mut vars: Vars, name: &str, host: Option<&Host>) -> Vars {
        let groups = host.map(|host| self.ancestry(host)).unwrap_or_default();
        let short = if name.parse::<IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) };
        vars.insert("inventory_hostname".into(), name.into());
        vars.insert("inventory_hostname_short".into(), short.into());
        vars.insert("group_names".into(), groups.into_iter().map(|group| self.group_name(group)).sorted().collect());
        let source = host.and_then(|host| host.source.as_deref());
        for (variable, path) in [("inventory_file", source), ("inventory_dir", source.and_then(Path::parent))] {
            vars.extend(path.map(|path| (variable.into(), Value::from(path.to_string_lossy()))));
        }
        vars
    }

    /// Only what the sources and variable files set.
    pub fn declared_vars(&self, name: &str) -> Result<Vars> {
        let implicit;
        let host = match self.hosts.get(name) {
            Some(host) => host,
            None if is_localhost(name) => {
                implicit =
                    Host { vars: Vars::from([("ansible_connection".into(), "local".into())]), ..Host::default() };
                &implicit
            }
            None => return Err(self.unknown_host(name)),
        };
        Ok(self.merge(self.layers(name, host)?))
    }

    /// What is set on the host itself, and not on its groups.
    pub fn own_host_vars(&self, name: &str) -> Result<Vars> {
        let inline = self.hosts.get(name).map(|host| &host.vars);
        Ok(self.merge(inline.into_iter().chain(self.files(name, |directory| &directory.hosts)?)))
    }

    pub(super) fn own_group_vars(&self, id: GroupId) -> Result<Vars> {
        let group = &self.groups[id];
        let files = self.files(self.group_name(id), |directory| &directory.groups)?;
        let mut vars = self.merge([&group.vars].into_iter().chain(files));
        vars.extend((group.priority != DEFAULT_PRIORITY).then(|| (PRIORITY.into(), group.priority.into())));
        Ok(vars)
    }

    fn merge<'a>(&self, layers: impl IntoIterator<Item = &'a Vars>) -> Vars {
        let mut vars = Vars::new();
        layers.into_iter().for_each(|layer| self.overlap.extend(&mut vars, layer));
        vars
    }

    /// Reads the files of the hosts within `--limit`, so that a broken one stops a run before it starts.
    pub(super) fn check_vars_files(&self) -> Result<()> {
        if self.vars_directories().all(|directory| directory.groups.is_empty() && directory.hosts.is_empty()) {
            return Ok(());
        }
        let mut hosts = self.hosts.iter().filter(|(name, _)| self.within_limit(name));
        hosts.try_for_each(|(name, host)| self.layers(name, host).map(drop))
    }

    /// Weakest first. Any file beats any group variable in a source, even `group_vars/all`.
    fn layers<'a>(&'a self, name: &str, host: &'a Host) -> Result<Vec<&'a Vars>> {
        let groups = self.ancestry(host);
        let mut layers: Vec<&Vars> = [ALL].iter().chain(&groups).map(|&group| &self.groups[group].vars).collect();
        for tier in [&[ALL], groups.as_slice()] {
            for directory in self.vars_directories() {
                for &group in tier {
                    layers.extend(self.read(&directory.groups, self.group_name(group))?);
                }
            }
        }
        layers.push(&host.vars);
        layers.extend(self.files(name, |directory| &directory.hosts)?);
        Ok(layers)
    }

    fn files(&self, name: &str, listing: fn(&VarsDirectory) -> &Listing) -> Result<Vec<&Vars>> {
        self.vars_directories().filter_map(|directory| self.read(listing(directory), name).transpose()).collect()
    }

    fn vars_directories(&self) -> impl Iterator<Item = &Arc<VarsDirectory>> {
        self.directories.iter().chain(&self.playbook_directory)
    }

    fn read<'a>(&self, listing: &'a Listing, name: &str) -> Result<Option<&'a Vars>> {
        let Some(entry) = listing.get(name) else { return Ok(None) };
        let vars = entry.vars.get_or_init(|| {
            let mut vars = Vars::new();
            self.read_into(&mut vars, &entry.path, 0).map(|()| vars)
        });
        vars.as_ref().map(Some).map_err(Error::clone)
    }

    fn read_into(&self, vars: &mut Vars, path: &Path, depth: usize) -> Result<()> {
        if !path.is_dir() {
            self.overlap.extend(vars, &yaml::load_vars(path, &self.vault)?);
            return Ok(());
        }
        if depth == MAX_DIRECTORY_DEPTH {
            return Err(too_deep(path));
        }
        let wanted = text::list(path)?.into_iter().filter(|path| holds_vars(path));
        wanted.into_iter().try_for_each(|path| self.read_into(vars, &path, depth + 1))
    }

    pub fn unknown_host(&self, name: &str) -> Error {
        let error = Error::input(format!("the inventory has no host `{name}`"));
        match suggest(name, self.hosts.keys().map(|host| &**host)) {
            Some(host) => error.hint(format!("did you mean `{host}`?")),
            None => error.hint("`quorate inventory --graph` lists the hosts"),
        }
    }
}
