//! Wildcards by the rules of Python's `fnmatch`, which Ansible uses for hosts, files, tasks and packages.

use std::fmt::Write;

/// Whether the whole name matches. `*` and `?` match any character, even `/` and a leading dot.
pub fn fnmatch(pattern: &str, name: &str) -> bool {
    regex::Regex::new(&format!("^{}$", to_regex(pattern))).is_ok_and(|regex| regex.is_match(name))
}

/// The pattern as a regular expression with no anchors, for matching many names.
pub fn to_regex(pattern: &str) -> String {
    let mut expression = String::new();
    let mut rest = pattern;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let members = rest.strip_prefix('!').unwrap_or(rest);
        match character {
            '*' => expression.push_str("(?s:.*)"),
            '?' => expression.push_str("(?s:.)"),
            // A closing bracket that comes first is a member.
            '[' if let Some((end, _)) = members.char_indices().skip(1).find(|&(_, member)| member == ']') => {
                expression.push_str(&class(&members[..end], rest.starts_with('!')));
                rest = &members[end + 1..];
            }
            _ => expression.push_str(&escape(character)),
        }
    }
    expression
}

/// A range that runs backwards holds nothing, where a regular expression would refuse it.
fn class(members: &str, is_negated: bool) -> String {
    let members: Vec<char> = members.chars().collect();
    let (mut rest, mut ranges) = (members.as_slice(), String::new());
    while let [first, '-', last, later @ ..] | [first @ last, later @ ..] = rest {
        if first <= last {
            let _ = write!(ranges, "{}-{}", escape(*first), escape(*last));
        }
        rest = later;
    }
    match (ranges.is_empty(), is_negated) {
        (true, true) => r"[\s\S]".to_owned(),
        (true, false) => r"[^\s\S]".to_owned(),
        (false, true) => format!("[^{ranges}]"),
        (false, false) => format!("[{ranges}]"),
    }
}

fn escape(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_python() {
        for (pattern, matched, unmatched) in [
            ("*.log", "a/.b\n.log", "a.log.1"),
            ("a[0-9]?", "a1é", "a1"),
            ("a[!0-9]", "ab", "a1"),
            ("[]]", "]", "[]]"),
            ("[!]]", "a", "]"),
            ("a[", "a[", "a"),
            ("[!]", "[!]", "!"),
            ("[a-]", "-", "b"),
            ("[z-ab]", "b", "z"),
            (r"[\^&&]", "^", "a"),
        ] {
            assert!(fnmatch(pattern, matched) && !fnmatch(pattern, unmatched), "{pattern}");
        }
        assert!(!fnmatch("[z-a]", "z") && fnmatch("[!z-a]", "z"));
    }
}
