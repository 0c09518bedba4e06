//! Start scripts that decide the cluster state by looking at the disk, and taking that decision away from them.

use std::ops::Range;

use quorate_base::error::{Error, Result};

use super::script::assigned_name;
use super::syntax::shell::{self, Item};
use super::syntax::traced::Place;
use super::{FileEdit, Service, text};

const STATE: &str = "initial-cluster-state";
const STATE_VARIABLE: &str = "ETCD_INITIAL_CLUSTER_STATE";
/// Such scripts drop these once `member/` exists, which it also does after a first start that failed.
const JOIN_VARIABLES: &[&str] = &[STATE_VARIABLE, "ETCD_INITIAL_CLUSTER", "ETCD_INITIAL_ADVERTISE_PEER_URLS"];

impl Service {
    /// The path of a start script that decides the cluster state itself.
    pub fn guesses(&self) -> Option<&str> {
        self.guess().map(|place| &*place.file)
    }

    fn guess(&self) -> Option<&Place> {
        let mentions_state = |place: &&Place| self.host.text(&place.file).is_some_and(|text| text.contains(STATE));
        self.setup.computed.get(STATE).and_then(Option::as_ref).or(self.setup.opaque.as_ref().filter(mentions_state))
    }

    /// Makes the start script take the cluster state from the settings.
    pub fn mend_start_script(&mut self) -> Result<Vec<FileEdit>> {
        let Some(place) = self.guess().cloned() else { return Ok(Vec::new()) };
        self.transact(|service| {
            *service = service.mended(&place.file).ok_or_else(|| {
                let error = Error::refused("this decides the cluster state in a way that quorate cannot safely change");
                service
                    .locate(error, Some(&place))
                    .hint(format!("remove the decision by hand, so that etcd takes {STATE_VARIABLE} from its settings"))
            })?;
            Ok(())
        })
    }

    fn mended(&self, path: &str) -> Option<Self> {
        let script = self.host.text(path).filter(|_| !self.unit.as_ref().is_some_and(|unit| unit.has_file(path)))?;
        let mended = self.with_file(path, &mend(script)).ok()?;
        let is_other = |setting: &(&String, &String)| setting.0 != STATE;
        let keeps_the_rest =
            self.setup.settings.iter().filter(is_other).all(|(key, value)| mended.get(key) == Some(value));
        (keeps_the_rest && mended.setup.launch.is_some() && mended.guess().is_none()).then_some(mended)
    }
}

fn mend(script: &str) -> String {
    let mut mended = script.to_owned();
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
            mended = disable(&mended, ranges[0].start..ranges[ranges.len() - 1].end);
        } else {
            mended = doomed.iter().rev().fold(mended, |text, index| text::remove_word(&text, ranges[*index].clone()));
        }
    }
    mended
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
