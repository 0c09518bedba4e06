//! What a module did, or would do under `--check`.

use std::fmt::Display;
use std::sync::Arc;

use quorate_inventory::{Value, Vars};
use quorate_remote::Output;

/// Ansible's default `max_diff_size`.
pub const LARGEST_DIFF: usize = 104_448;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Diff {
    Text {
        before_header: String,
        after_header: String,
        before: String,
        after: String,
    },
    /// Shown as it is.
    Note(String),
}

impl Diff {
    pub fn of_content(path: &str, before: &[u8], after: &[u8]) -> Self {
        if before.len().max(after.len()) > LARGEST_DIFF {
            return Self::too_large(path);
        }
        if before.contains(&0) || after.contains(&0) {
            return Self::Note(format!("diff skipped: {path} appears to be binary"));
        }
        Self::text(path, String::from_utf8_lossy(before).into(), String::from_utf8_lossy(after).into())
    }

    pub fn text(header: &str, before: String, after: String) -> Self {
        Self::Text { before_header: header.to_owned(), after_header: header.to_owned(), before, after }
    }

    pub fn too_large(path: &str) -> Self {
        Self::Note(format!("diff skipped: {path} is larger than {LARGEST_DIFF} bytes"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModuleResult {
    pub changed: bool,
    pub failed: bool,
    pub skipped: bool,
    /// The module's return values.
    pub values: Vars,
    /// Under the names that Ansible's modules give them, such as `ansible_hostname`.
    pub facts: Vars,
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
}

impl ModuleResult {
    pub fn new(changed: bool) -> Self {
        Self { changed, ..Self::default() }
    }

    /// A failure that can carry return values, which a plain error cannot.
    pub fn failure(message: impl Display) -> Self {
        Self::default().fail(message)
    }

    pub fn skip(message: impl Display) -> Self {
        Self { skipped: true, ..Self::default() }.with("msg", message.to_string())
    }

    pub fn fail(self, message: impl Display) -> Self {
        Self { failed: true, ..self }.with("msg", message.to_string())
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.values.insert(Arc::from(name), value.into());
        self
    }

    pub fn with_output(self, output: &Output) -> Self {
        self.with("rc", output.status)
            .with("stdout", String::from_utf8_lossy(&output.stdout))
            .with("stderr", String::from_utf8_lossy(&output.stderr))
    }

    /// Takes in the outcome of one step, whose values count only if it failed. Returns whether to go on.
    pub fn absorb(&mut self, step: Self) -> bool {
        self.changed |= step.changed;
        self.diffs.extend(step.diffs);
        self.warnings.extend(step.warnings);
        if step.failed {
            self.failed = true;
            self.values.extend(step.values);
        }
        !self.failed
    }

    /// The result as `register` stores it.
    pub fn registered(&self) -> Vars {
        let mut result = self.values.clone();
        result.insert("changed".into(), self.changed.into());
        result.insert("failed".into(), self.failed.into());
        if self.skipped {
            result.insert("skipped".into(), true.into());
        }
        for (stream, lines) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
            if let Some(text) = self.values.get(stream).and_then(Value::to_str) {
                result.entry(lines.into()).or_insert_with(|| quorate_template::lines(text));
            }
        }
        if !self.facts.is_empty() {
            result.insert("ansible_facts".into(), Value::from_pairs(self.facts.clone()));
        }
        if !self.warnings.is_empty() {
            result.insert("warnings".into(), self.warnings.iter().collect());
        }
        result
    }
}
