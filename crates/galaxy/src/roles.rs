//! Installs roles, each followed by those that it depends on.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use quorate_base::error::{Error, Result};
use quorate_inventory::Vault;
use quorate_inventory::yaml::{self, Content, Node};
use walkdir::WalkDir;

use crate::requirements::{self, Requirements, Role, Source, field};
use crate::tree::{Staging, check_links, failed_at};
use crate::{Event, Installer};

/// Where ansible-galaxy notes the version of a role that it has installed.
const INSTALL_INFO: &str = "meta/.galaxy_install_info";

impl Installer<'_> {
    pub fn install_roles(&self, wanted: &Requirements, destination: &Path) -> Result<()> {
        let mut pending: VecDeque<_> = wanted.roles.iter().map(|role| (role.clone(), true)).collect();
        let mut seen = HashSet::new();
        while let Some((role, is_named)) = pending.pop_front() {
            if !seen.insert(role.name.clone()) {
                continue;
            }
            let (name, folder) = (role.name.as_str(), destination.join(&role.name));
            if self.replace.is_forced(is_named) || !folder.exists() {
                self.install_role(&role, destination).map_err(|error| error.within(name))?;
            } else {
                let installed = installed_version(&folder);
                let version = installed.as_deref();
                (self.report)(match role.version.as_deref().filter(|wanted| version != Some(wanted)) {
                    Some(wanted) => Event::KeptOther { name, version, wanted },
                    None => Event::Kept { name, version },
                });
            }
            // Those of a role that was kept count too, so that a rerun finishes an installation that was cut short.
            if self.with_dependencies {
                pending.extend(dependencies(&folder)?.into_iter().map(|role| (role, false)));
            }
        }
        Ok(())
    }

    fn install_role(&self, role: &Role, destination: &Path) -> Result<()> {
        (self.report)(Event::Fetching { name: &role.name });
        let (staging, mut version) = (Staging::beside(destination)?, role.version.clone());
        match &role.source {
            Source::Galaxy(name) => {
                let mut answers =
                    self.servers.iter().map(|server| Ok(server.role(name, version.as_deref())?.map(|it| (server, it))));
                let found = answers.find_map(Result::<_>::transpose).transpose()?;
                let (server, (chosen, url)) = found.ok_or_else(|| Error::failed("no Galaxy server has this role"))?;
                staging.fill(&Source::Url(url.clone()), None, &server.settings_for(&url))?;
                version = Some(chosen);
            }
            source => staging.fill(source, version.as_deref(), &Vec::new())?,
        }
        let (root, folder) = (role_root(&staging.files())?, destination.join(&role.name));
        check_links(&root)?;
        let info = format!("version: {}\n", serde_json::Value::from(version.clone().unwrap_or_default()));
        let noted = fs::create_dir_all(root.join("meta")).and_then(|()| fs::write(root.join(INSTALL_INFO), info));
        noted.map_err(failed_at(&folder))?;
        staging.install(&root, &folder)?;
        (self.report)(Event::Installed { name: &role.name, version: version.as_deref(), folder: &folder });
        Ok(())
    }
}

/// An archive usually holds the role in a folder of its own.
fn role_root(files: &Path) -> Result<PathBuf> {
    let is_role = |folder: &Path| ["meta", "tasks"].iter().any(|part| main_file(&folder.join(part)).is_some());
    let walk = WalkDir::new(files).max_depth(2).sort_by_file_name().into_iter().flatten();
    let roots = walk.filter(|entry| entry.file_type().is_dir() && is_role(entry.path()));
    let root = roots.min_by_key(walkdir::DirEntry::depth).map(walkdir::DirEntry::into_path);
    root.ok_or_else(|| Error::input("this is not a role: it has neither meta/main.yml nor tasks/main.yml"))
}

fn main_file(folder: &Path) -> Option<PathBuf> {
    ["main.yml", "main.yaml"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

fn installed_version(folder: &Path) -> Option<String> {
    field(&yaml::load(&folder.join(INSTALL_INFO), &Vault::default()).ok()?, "version").ok()?
}

/// Leaves out those that no one could fetch: the project's own roles, and those in collections.
fn dependencies(folder: &Path) -> Result<Vec<Role>> {
    let mut found = Vec::new();
    if let Some(path) = main_file(&folder.join("meta")) {
        let meta = yaml::load(&path, &Vault::default())?;
        let listed = meta.get("dependencies").and_then(Node::as_sequence).unwrap_or_default();
        let is_fetched = |node: &&Node| {
            let name = node.as_str().or_else(|| node.get("role").or(node.get("name"))?.as_str()).unwrap_or_default();
            let is_in_galaxy =
                name.split(',').next().is_some_and(|name| name.matches('.').count() == 1 && !name.contains(['/', '{']));
            node.get("src").is_some() || is_in_galaxy || name.contains("://") || name.starts_with("git@")
        };
        let list =
            Node { line: meta.line, content: Content::Sequence(listed.iter().filter(is_fetched).cloned().collect()) };
        found = requirements::roles(&list, &path, 0)?;
    }
    let more = folder.join("meta/requirements.yml");
    if more.is_file() {
        found.extend(Requirements::read(&more)?.roles);
    }
    Ok(found)
}
