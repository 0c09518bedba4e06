//! Finds start scripts that pick the cluster state from the data directory, and edits them to take it from the
//! settings.

use std::ops::Range;

use quorate_base::error::{Error, Result};

use super::script::assigned_name;
use super::syntax::shell::{self, Item};
use super::syntax::spanned::Span;
use super::{FileEdit, Service, text};

const STATE: &str = "initial-cluster-state";
const STATE_VARIABLE: &str = "ETCD_INITIAL_CLUSTER_STATE";
/// Such scripts drop these once `member/` exists, which it also does after a first start that failed.
const JOIN_VARIABLES: &[&str] = &[STATE_VARIABLE, "ETCD_INITIAL_CLUSTER", "ETCD_INITIAL_ADVERTISE_PEER_URLS"];

impl Service {
    /// The path of a start script that decides the cluster state itself.
    pub fn picks_cluster_state(&self) -> Option<&str> {
        self.picked_state().map(|span| &*span.file)
    }

    fn picked_state(&self) -> Option<&Span> {
        let mentions_state = |span: &&Span| self.host.text(&span.file).is_some_and(|text| text.contains(STATE));
        let computed = self.config.computed.get(STATE).and_then(Option::as_ref);
        // A pod's script is no file that could be fixed.
        computed.or(self.config.opaque.as_ref().filter(mentions_state)).filter(|_| self.pod().is_none())
    }

    /// Makes the start script take the cluster state from the settings.
    pub fn fix_start_script(&mut self) -> Result<Vec<FileEdit>> {
        let Some(span) = self.picked_state().cloned() else { return Ok(Vec::new()) };
        self.transact(|service| {
            *service = service.fixed(&span.file).ok_or_else(|| {
                let error = Error::refused("this decides the cluster state in a way that quorate cannot safely change");
                service
                    .locate(error, Some(&span))
                    .hint(format!("remove the decision by hand, so that etcd takes {STATE_VARIABLE} from its settings"))
            })?;
            Ok(())
        })
    }

    fn fixed(&self, path: &str) -> Option<Self> {
        let script = self.host.text(path).filter(|_| !self.unit.as_ref().is_some_and(|unit| unit.has_file(path)))?;
        let fixed = self.with_file(path, &fix(script)).ok()?;
        let is_other = |setting: &(&String, &String)| setting.0 != STATE;
        let keeps_the_rest =
            self.config.settings.iter().filter(is_other).all(|(key, value)| fixed.get(key) == Some(value));
        (keeps_the_rest && fixed.config.command_line.is_some() && fixed.picked_state().is_none()).then_some(fixed)
    }
}

fn fix(script: &str) -> String {
    let mut fixed = script.to_owned();
    // From the end, so that earlier positions hold.
    for item in shell::parse(script).into_iter().rev() {
        let Item::Command(ranges) = item else { continue };
        let words: Vec<&str> = ranges.iter().map(|range| &script[range.clone()]).collect();
        let is_builtin = matches!(words[0], "export" | "unset" | "readonly" | "local");
        let decides = |index: &usize| match words[0] {
            "unset" => JOIN_VARIABLES.contains(&words[*index]),
            "echo" | "printf" | "logger" => false,
            _ => is_state_word(words[*index]) || words[..*index].last().is_some_and(|flag| is_bare_state_flag(flag)),
        };
        let doomed: Vec<usize> = (0..words.len()).filter(decides).collect();
        if !doomed.is_empty() && doomed.len() + usize::from(is_builtin) == words.len() {
            fixed = disable(&fixed, ranges[0].start..ranges[ranges.len() - 1].end);
        } else {
            fixed = doomed.iter().rev().fold(fixed, |text, index| text::remove_word(&text, ranges[*index].clone()));
        }
    }
    fixed
}

fn is_bare_state_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-') == STATE
}

fn is_state_word(word: &str) -> bool {
    let word = word.trim_start_matches(['"', '\'']);
    assigned_name(word) == Some(STATE_VARIABLE) || word.split('=').next().is_some_and(is_bare_state_flag)
}

/// Replaces a command with `:`, since a branch may not be empty, and says what it was where a comment can go.
fn disable(script: &str, command: Range<usize>) -> String {
    let old = &script[command.clone()];
    let ends_line = script[command.end..text::next_line(script, command.end)].trim().is_empty() && !old.contains('\n');
    let replacement =
        if ends_line { format!(": # quorate leaves this to the settings: {old}") } else { ":".to_owned() };
    text::splice(script, command, &replacement)
}
