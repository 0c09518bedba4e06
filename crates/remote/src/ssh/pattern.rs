//! OpenSSH's patterns, as in ssh_config and known_hosts.

use wildmatch::WildMatch;

/// Whether some pattern matches, and no negated one does.
pub fn matches<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if matches_one(negated, name) => return false,
            Some(_) => {}
            None => found = found || matches_one(pattern, name),
        }
    }
    found
}

fn matches_one(pattern: &str, name: &str) -> bool {
    if pattern.contains(['*', '?']) { WildMatch::new(pattern).matches(name) } else { pattern == name }
}
