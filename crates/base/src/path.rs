//! Paths on the operator's machine.

use std::path::{Path, PathBuf};

/// Replaces a leading `~` with the home directory. `~user` stays as it is.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) if rest.as_os_str().is_empty() => home,
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_of_its_own_is_expanded() {
        let home = std::env::home_dir().unwrap();
        assert_eq!(expand_home("~").as_os_str(), home);
        assert_eq!(expand_home("~/.ssh"), home.join(".ssh"));
        for path in ["~ops/a", "a/~", "/~"] {
            assert_eq!(expand_home(path), Path::new(path));
        }
    }
}
