//! Finds the files in `group_vars` and `host_vars`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use quorate_base::error::{Error, Result};
use quorate_base::text;

use crate::Vars;

pub const MAX_DIRECTORY_DEPTH: usize = 32;

/// For one name, the first of these that exists is read, and no other.
const EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

/// The `group_vars` and `host_vars` beside an inventory or a playbook.
pub struct VarsDirectory {
    pub real_path: Option<PathBuf>,
    pub groups: Listing,
    pub hosts: Listing,
}

/// Listed once, so that a host with no file costs no system call.
pub type Listing = HashMap<String, Entry>;

pub struct Entry {
    pub path: PathBuf,
    /// Read on first use: another environment's files may need a vault password that this operator lacks.
    pub vars: OnceLock<Result<Vars>>,
}

impl VarsDirectory {
    pub fn list(base: &Path) -> Result<Arc<Self>> {
        let (groups, hosts) = (listing(&base.join("group_vars"))?, listing(&base.join("host_vars"))?);
        Ok(Arc::new(Self { real_path: real_path(base), groups, hosts }))
    }
}

pub fn real_path(directory: &Path) -> Option<PathBuf> {
    Path::new(".").join(directory).canonicalize().ok()
}

fn listing(directory: &Path) -> Result<Listing> {
    let paths = if directory.is_dir() { text::list(directory)? } else { Vec::new() };
    let mut listing = Listing::new();
    for extension in EXTENSIONS {
        for path in &paths {
            if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(extension)) {
                listing.entry(name.to_owned()).or_insert_with(|| Entry { path: path.clone(), vars: OnceLock::new() });
            }
        }
    }
    Ok(listing)
}

pub fn holds_vars(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension = name.rfind('.').map_or("", |dot| &name[dot..]);
    let readable = if path.is_dir() { extension.is_empty() } else { EXTENSIONS.contains(&extension) };
    readable && !name.starts_with('.') && !name.ends_with('~')
}

pub fn too_deep(path: &Path) -> Error {
    Error::input(format!("directories nest deeper than the limit of {MAX_DIRECTORY_DEPTH}")).within(path.display())
}
