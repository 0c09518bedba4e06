//! The names of modules, included files and paths.

use std::path::{Component, Path, PathBuf};

use quorate_inventory::Vars;
use quorate_modules::FREE_FORM;
use quorate_template as template;

/// The file or role among an include's arguments.
pub fn included_name(named: &Vars) -> String {
    [FREE_FORM, "name", "role"].iter().find_map(|key| named.get(*key)).map(template::text).unwrap_or_default()
}

pub fn builtin_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// An absolute path without `.` and `..`. Links stay, as in Ansible, unless a `..` climbs out of one.
pub fn normalize(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part != Component::ParentDir {
            clean.push(part);
            continue;
        }
        if clean.is_symlink() {
            clean = clean.canonicalize().unwrap_or(clean);
        }
        clean.pop();
    }
    clean
}
