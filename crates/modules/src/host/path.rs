//! Paths on a host, which are text and never touch the operator's file system.

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None => ".",
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `name` as seen from `directory`.
pub fn join(directory: &str, name: &str) -> String {
    match name.starts_with('/') {
        true => name.to_owned(),
        false => format!("{}/{name}", directory.trim_end_matches('/')),
    }
}

/// The path and the directories that lead to it, outermost first.
pub fn lineage(path: &str) -> Vec<&str> {
    let path = path.trim_end_matches('/');
    let ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
    ends.map(|end| &path[..end]).filter(|step| !step.is_empty() && !step.ends_with('/')).collect()
}
