//! Terraform state as an inventory, in place of Mantl's `terraform.py`, which fails on Python 3 and on version 4.

mod clouds;
mod floating;
mod state;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::text;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Reader;
use crate::program;
use crate::vars_directory::MAX_DIRECTORY_DEPTH;
use crate::{Unsafe, Value};

/// By content too, for `-i <(terraform state pull)`.
pub fn is_state(text: &str, extension: &str) -> bool {
    #[derive(Deserialize)]
    struct Marks {
        version: u32,
    }
    // Its keys may be in any order. No group of an inventory is a number.
    let start = text[..text.floor_char_boundary(200)].split_whitespace().join("");
    let version = start.strip_prefix("{\"version\":");
    extension == "tfstate"
        || version.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
        || (start.starts_with('{') && serde_json::from_str::<Marks>(text).is_ok_and(|marks| marks.version > 0))
}

/// Kubespray's script descends from Mantl's, but makes other groups, and works.
pub fn is_mantl_script(path: &Path) -> bool {
    (path.extension().is_some_and(|extension| extension == "py") || program::is_program(path))
        && text::read(path).is_ok_and(|text| text.contains("def calculate_mantl_vars") && !text.contains("kubespray"))
}

/// Reads every state file that the script would have found.
pub(super) fn read_for_script(reader: &mut Reader) -> Result<()> {
    let checkout = reader.source.as_deref().and_then(|script| script.ancestors().nth(3)).unwrap_or(Path::new("/"));
    let root = std::env::var_os("TERRAFORM_STATE_ROOT").map_or_else(|| checkout.to_owned(), PathBuf::from);
    let paths = find_states(&root)?;
    if paths.is_empty() {
        let (script, root) = (reader.path.display(), root.display());
        reader.inventory.ask.warn(&format!("{script} gives no hosts, because there is no *.tfstate file under {root}"));
    }
    let mut seen = Seen::new();
    for path in paths {
        let file = reader.inventory.vault.read_text(&path)?;
        reader.encrypted = file.encrypted;
        read_state(reader, &file.text, &path, &mut seen)?;
    }
    Ok(())
}

fn find_states(root: &Path) -> Result<Vec<PathBuf>> {
    // `.terraform` itself can hold the cached copy of a remote state; below it is downloaded code.
    let is_searched = |entry: &walkdir::DirEntry| {
        let is_download =
            entry.file_type().is_dir() && entry.path().parent().is_some_and(|up| up.ends_with(".terraform"));
        entry.depth() == 0 || !(is_download || entry.file_name() == ".git")
    };
    let mut paths = Vec::new();
    let walk = walkdir::WalkDir::new(root).max_depth(MAX_DIRECTORY_DEPTH).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_searched) {
        let entry = entry.map_err(|cause| Error::input(cause).within("cannot look for Terraform state"))?;
        if entry.path().extension().is_some_and(|extension| extension == "tfstate") && !entry.file_type().is_dir() {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

pub(super) fn read(reader: &mut Reader, text: &str) -> Result<()> {
    read_state(reader, text, reader.path, &mut Seen::new())
}

/// For each host name, its machine's ID and where that was found.
type Seen = HashMap<String, (String, String)>;

fn read_state(reader: &mut Reader, text: &str, path: &Path, seen: &mut Seen) -> Result<()> {
    let resources = state::resources(text, path)?;
    for kind in clouds::UNSUPPORTED.into_iter().filter(|kind| resources.iter().any(|found| found.kind == *kind)) {
        reader.inventory.ask.warn(&format!("{}: leaving out its {kind} machines: not supported", path.display()));
    }
    let floating = floating::addresses(&resources);
    for resource in &resources {
        let Some(machine) = clouds::machine(resource, &floating) else { continue };
        let (id, place) = (machine.text("/id"), format!("{}: {}", path.display(), resource.address));
        let (first_id, first_place) = seen.entry(machine.name.clone()).or_insert_with(|| (id.clone(), place.clone()));
        if *first_id != id {
            return Err(Error::input(format!("another machine is also named `{}` ({first_place})", machine.name))
                .within(place)
                .hint("give each machine its own name, or pick one state file with -i"));
        }
        let host = reader.host(&machine.name).map_err(|error| error.within(place))?;
        for name in &machine.groups {
            let group = reader.inventory.declare_group(name);
            reader.inventory.join(host, group);
        }
        reader.set_host_vars(host, machine.vars.iter().map(|(name, json)| (name.as_str().into(), value(json))));
    }
    Ok(())
}

/// Whoever can edit a tag in the cloud must not thereby run a template on the operator's machine.
fn value(json: &Json) -> Value {
    match json {
        Json::String(text) if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) => Unsafe::value(&**text),
        Json::Object(entries) => Value::from_pairs(entries.iter().map(|(key, item)| (key, value(item)))),
        Json::Array(items) => items.iter().map(value).collect(),
        scalar => Value::from(minijinja::value::Serde(scalar)),
    }
}
