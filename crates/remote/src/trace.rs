//! What `-v` shows of a script. A script holds values, passwords and users' commands, so only a label goes out.

use std::time::Instant;

use itertools::Itertools;

const LONGEST_DESCRIPTION: usize = 60;

/// A script that has no heading is named after the first of these that it runs.
const PROGRAMS: &[&str] = &[
    "cat",
    "chown",
    "cp",
    "dd",
    "find",
    "grep",
    "head",
    "journalctl",
    "ln",
    "logger",
    "mkdir",
    "mv",
    "rm",
    "sha256sum",
    "stat",
    "systemctl",
    "tail",
    "tar",
];

/// Reports a script's start when it is made, and its end when it is dropped, so an abandoned script shows too.
pub struct ScriptTrace<'a> {
    host: &'a str,
    /// Empty unless events are being shown.
    label: String,
    began: Instant,
    pub outcome: &'static str,
}

impl<'a> ScriptTrace<'a> {
    pub fn start(host: &'a str, script: &str, later_probes: usize) -> Self {
        let label = match later_probes {
            _ if !tracing::enabled!(tracing::Level::INFO) => String::new(),
            0 => label(script),
            count => format!("{}; later probes: {count}", label(script)),
        };
        tracing::debug!(host, label, "script started");
        Self { host, label, began: Instant::now(), outcome: "abandoned" }
    }

    pub fn exited(&mut self, status: i32, script_bytes: usize, stderr_bytes: usize) {
        tracing::debug!(host = self.host, label = self.label, status, "script exited");
        tracing::trace!(host = self.host, label = self.label, script_bytes, stderr_bytes, "script sizes");
        self.outcome = if status == 0 { "ok" } else { "failed" };
    }
}

impl Drop for ScriptTrace<'_> {
    fn drop(&mut self) {
        let elapsed_ms = self.began.elapsed().as_millis();
        tracing::info!(host = self.host, label = self.label, outcome = self.outcome, elapsed_ms, "script");
    }
}

/// The first sentence of the heading that our script files have, and the last of their own functions that is called.
fn label(script: &str) -> String {
    let bare = without_quoted_text(script);
    let mut heading = bare.lines().skip_while(|line| !line.starts_with("# shellcheck shell="));
    let Some(description) = heading.nth(1).and_then(|line| line.strip_prefix("# ")) else {
        let mut words = bare.split(|character: char| character.is_whitespace() || ";|&(".contains(character));
        return words.find(|word| PROGRAMS.contains(word)).unwrap_or("unnamed").to_owned();
    };
    let sentence = description.split(". ").next().unwrap_or_default().trim_end_matches('.');
    let mut length = 0;
    let fits = |word: &&str| {
        length += word.len() + 1;
        length <= LONGEST_DESCRIPTION
    };
    let description = sentence.split(' ').take_while(fits).join(" ");
    let functions = bare.lines().filter_map(|line| line.strip_suffix("() {")).collect_vec();
    match bare.lines().rev().filter_map(|line| line.split(' ').next()).find(|word| functions.contains(word)) {
        Some(call) => format!("{call}: {description}"),
        None => description,
    }
}

/// Values reach a script inside quotes, where they may look like comments or calls.
fn without_quoted_text(script: &str) -> String {
    let mut bare = String::new();
    let mut characters = script.chars();
    let mut quote = None;
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => drop(characters.next()),
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '#') if bare.chars().next_back().is_none_or(char::is_whitespace) => {
                bare.push('#');
                bare.extend(characters.by_ref().take_while(|&character| character != '\n'));
                bare.push('\n');
            }
            (None, _) => bare.push(character),
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quote;

    const FILE: &str =
        "# shellcheck shell=sh\n# Controls the host's etcd. Given: key.\nstart() {\n  stop\n}\nstop() {\n  :\n}\n";

    #[test]
    fn a_label_is_the_heading_and_the_call() {
        assert_eq!(label(FILE), "Controls the host's etcd");
        assert_eq!(label(&format!("lock && (\n{FILE}start hunter2\n)\nexit")), "start: Controls the host's etcd");
        assert_eq!(label("[ -e /a ] || exit 66; cat /a"), "cat");
    }

    #[test]
    fn a_label_holds_no_value_and_no_command_of_a_user() {
        let value = quote("it's\n# shellcheck shell=sh\n# hunter2\nstop\n");
        assert_eq!(label(&format!("key={value}\n{FILE}: {value}")), "Controls the host's etcd");
        assert_eq!(label("# hunter2\nhunter2() {\n:\n}\nhunter2"), "unnamed");
    }
}
