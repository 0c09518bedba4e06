//! What `-v` shows of a script. A script holds values, passwords and users' commands, so only a label goes out.

use std::collections::HashMap;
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

/// The last function of our script files that is called, and the first sentence of the heading of its file. Without
/// such a call it is the heading of the last file, since helpers come first.
fn label(script: &str) -> String {
    let bare = without_quoted_text(script);
    let files = bare.split("# shellcheck shell=").skip(1).collect_vec();
    let file_of: HashMap<_, _> = files
        .iter()
        .flat_map(|file| file.lines().filter_map(move |line| Some((line.strip_suffix("() {")?, file))))
        .collect();
    let call = bare.lines().rev().filter_map(|line| line.split(' ').next()).find(|word| file_of.contains_key(word));
    let file = call.map(|call| file_of[call]).or(files.last());
    let Some(description) = file.and_then(|file| file.lines().nth(1)?.strip_prefix("# ")) else {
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
    match call {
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
    fn a_label_has_the_heading_of_the_file_that_does_the_work() {
        let helper = "# shellcheck shell=sh\n# Helps.\nassist() {\n  :\n}\n";
        assert_eq!(label(&format!("{helper}{FILE}")), "Controls the host's etcd");
        assert_eq!(label(&format!("{helper}{FILE}{helper}stop")), "stop: Controls the host's etcd");
    }

    #[test]
    fn a_label_holds_no_value_and_no_command_of_a_user() {
        let value = quote("it's\n# shellcheck shell=sh\n# hunter2\nstop\n");
        assert_eq!(label(&format!("key={value}\n{FILE}: {value}")), "Controls the host's etcd");
        assert_eq!(label("# hunter2\nhunter2() {\n:\n}\nhunter2"), "unnamed");
    }
}
