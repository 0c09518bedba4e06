//! The Ansible that the operator has installed, which is read at run time and never needed for a native module.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde::Deserialize;

pub struct Installation {
    /// The directory of the Python package `ansible`.
    pub package: PathBuf,
    pub version: String,
}

impl Installation {
    /// The one whose `ansible` is on `PATH`.
    pub fn find() -> Option<Self> {
        let path = std::env::var_os("PATH")?;
        let program =
            std::env::split_paths(&path).map(|directory| directory.join("ansible")).find(|it| it.is_file())?;
        let beside = packages_beside(&program);
        // Asking takes half a second, and Ansible 1.9 does not say.
        let package = if beside.len() == 1 { None } else { ask(&program) }.or_else(|| beside.into_iter().next())?;
        let sources = ["release.py", "__init__.py"].map(|name| std::fs::read_to_string(package.join(name)));
        let mut lines = sources.iter().flatten().flat_map(|source| source.lines());
        let version = lines.find_map(|line| line.strip_prefix("__version__ = "))?.trim_matches(['\'', '"']).to_owned();
        Some(Self { package, version })
    }

    /// Ansible 1 pastes its helpers into a module's text, where later releases send them as a package.
    pub fn pastes_helpers(&self) -> bool {
        self.version.starts_with("1.")
    }
}

fn packages_beside(program: &Path) -> Vec<PathBuf> {
    let program = program.canonicalize().unwrap_or_default();
    let Some(prefix) = program.ancestors().nth(2).and_then(Path::to_str) else { return Vec::new() };
    let found = glob::glob(&format!("{}/lib*/python*/*-packages/ansible/module_utils", glob::Pattern::escape(prefix)));
    found.into_iter().flatten().flatten().filter_map(|helpers| helpers.parent()?.canonicalize().ok()).unique().collect()
}

fn ask(program: &Path) -> Option<PathBuf> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    let printed = String::from_utf8(output.stdout).ok()?;
    printed.lines().find_map(|line| line.trim().strip_prefix("ansible python module location = ")).map(PathBuf::from)
}

/// The modules that have moved, by their old names, from the routing file of Ansible or of a collection.
pub fn redirections(routing_file: &Path) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct File {
        plugin_routing: Routing,
    }
    #[derive(Deserialize)]
    struct Routing {
        modules: HashMap<String, Route>,
    }
    #[derive(Deserialize)]
    struct Route {
        redirect: Option<String>,
    }
    let file = std::fs::read(routing_file).ok().and_then(|text| serde_yaml::from_slice::<File>(&text).ok());
    let routes = file.into_iter().flat_map(|file| file.plugin_routing.modules);
    routes.filter_map(|(name, route)| Some((name, route.redirect?))).collect()
}

/// The modules in one of the `action_groups` of a collection's routing file.
pub fn action_group(routing_file: &Path, name: &str) -> Vec<String> {
    let file =
        std::fs::read(routing_file).ok().and_then(|text| serde_yaml::from_slice::<serde_yaml::Value>(&text).ok());
    let members = file.as_ref().and_then(|file| file["action_groups"][name].as_sequence());
    members.into_iter().flatten().filter_map(|member| Some(member.as_str()?.to_owned())).collect()
}
