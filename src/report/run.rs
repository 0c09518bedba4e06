//! The results of `run`.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use console::{Style, Term, style};
use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars, Vault};
use quorate_modules::values;
use quorate_playbook::event::{Callback, Event, Status, TaskResult};
use serde::Serialize;

use super::playbook::{self, diff, masked};

/// These differ between hosts that did the same thing.
const TIMINGS: &[&str] = &["start", "end", "delta", "elapsed"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Folded,
    OneLine,
    Json,
}

pub fn list(hosts: &[Arc<str>], as_json: bool) {
    if as_json {
        return super::json(&serde_json::json!({ "hosts": hosts }));
    }
    super::result(format_args!("  hosts ({}):", hosts.len()));
    hosts.iter().for_each(|host| super::result(format_args!("    {host}")));
}

pub struct Results {
    /// In the inventory's order. `None` until the host has finished.
    hosts: Mutex<IndexMap<Arc<str>, Option<TaskResult>>>,
    vault: Vault,
    format: Format,
    verbose: bool,
    bar: ProgressBar,
}

/// What is printed for a host. Hosts whose answers are equal are printed together.
#[derive(PartialEq, Eq, Hash)]
struct Answer {
    kind: Kind,
    exit_status: Option<String>,
    text: String,
    diff: String,
}

/// In the order printed, so that trouble is what stays on the screen.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
    /// The run was interrupted first.
    Unfinished,
}

#[derive(Serialize)]
struct JsonHost {
    status: Kind,
    result: Value,
    #[serde(skip_serializing_if = "String::is_empty")]
    diff: String,
}

impl Results {
    pub fn new(hosts: Vec<Arc<str>>, vault: &Vault, format: Format, verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}");
        let bar = super::progress().add(ProgressBar::new(hosts.len() as u64));
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        let hosts = Mutex::new(hosts.into_iter().map(|host| (host, None)).collect());
        Self { hosts, vault: vault.clone(), format, verbose, bar }
    }

    pub fn print(&self) {
        self.bar.finish_and_clear();
        let hosts = self.hosts.lock();
        match self.format {
            Format::OneLine => {}
            Format::Folded => self.print_folded(&hosts),
            Format::Json => {
                let entries: IndexMap<_, _> =
                    hosts.iter().map(|(host, it)| (host, self.as_json(it.as_ref()))).collect();
                super::json(&IndexMap::from([("hosts", entries)]));
            }
        }
        let hints = hosts.values().flatten().filter_map(|result| result.values.get("hint")).map(quorate_template::text);
        for hint in hints.unique() {
            super::note(format_args!("{} {}", style("hint:").cyan().bold().for_stderr(), self.vault.mask(&hint)));
        }
    }

    pub fn write_tree(&self, directory: &Path) -> Result<()> {
        let write = || {
            std::fs::create_dir_all(directory)?;
            self.hosts.lock().iter().filter(|(_, result)| result.is_some()).try_for_each(|(host, result)| {
                let text = quorate_template::to_json(&self.as_json(result.as_ref()).result, None, true);
                std::fs::write(directory.join(host.replace('/', "_")), text)
            })
        };
        write().map_err(|cause| Error::failed(cause).within(directory.display()))
    }

    fn print_folded(&self, hosts: &IndexMap<Arc<str>, Option<TaskResult>>) {
        let mut groups = IndexMap::<Answer, Vec<&str>>::new();
        for (host, result) in hosts {
            groups.entry(self.answer(result.as_ref())).or_default().push(host);
        }
        groups.sort_by_key(|answer, hosts| (answer.kind, Reverse(hosts.len())));
        for (index, (answer, hosts)) in groups.iter().enumerate() {
            let count = if hosts.len() > 1 { format!(" ({} hosts)", hosts.len()) } else { String::new() };
            let heading = wrapped(&format!("{}{count} | {}", hosts.join(", "), answer.verdict()));
            let parts =
                [answer.kind.style().apply_to(heading).to_string(), diff::coloured(&answer.diff), answer.text.clone()];
            let block = parts.iter().map(|part| part.trim_end_matches('\n')).filter(|part| !part.is_empty()).join("\n");
            super::result(format_args!("{}{block}", if index == 0 { "" } else { "\n" }));
        }
    }

    fn answer(&self, result: Option<&TaskResult>) -> Answer {
        let kind = Kind::of(result);
        let Some(result) = result else {
            return Answer { kind, exit_status: None, text: String::new(), diff: String::new() };
        };
        let field = |name: &str| result.values.get(name).filter(|value| !value.is_none()).map(quorate_template::text);
        let is_command = field("rc").is_some() && field("stdout").is_some();
        let has_only_message =
            matches!(kind, Kind::Failed | Kind::Unreachable | Kind::Skipped) && field("msg").is_some();
        let text = if self.verbose || !(is_command || has_only_message) {
            self.values_text(&result.values)
        } else {
            let message = field("msg").filter(|message| message != "non-zero return code");
            let parts = [field("stdout"), field("stderr"), message].into_iter().flatten();
            parts.map(|part| part.trim_end_matches(['\r', '\n']).to_owned()).filter(|part| !part.is_empty()).join("\n")
        };
        let exit_status = field("rc").filter(|_| is_command);
        Answer { kind, exit_status, text: printable(&self.vault.mask(&text)), diff: printable(&self.diff(result)) }
    }

    fn values_text(&self, all: &Vars) -> String {
        let mut shown = all.clone();
        shown.retain(|name, _| self.verbose || !TIMINGS.contains(&name.as_ref()));
        let indent = (self.format == Format::Folded).then_some(4);
        quorate_template::to_json(&masked(&values::from_vars(&shown), &self.vault), indent, true)
    }

    fn diff(&self, result: &TaskResult) -> String {
        self.vault.mask(&result.diffs.iter().map(diff::unified).collect::<String>()).into_owned()
    }

    fn as_json(&self, result: Option<&TaskResult>) -> JsonHost {
        let values = values::from_vars(result.map_or(&Vars::new(), |result| &result.values));
        let diff = result.map(|result| self.diff(result)).unwrap_or_default();
        JsonHost { status: Kind::of(result), result: masked(&values, &self.vault), diff }
    }

    fn record(&self, host: &str, result: &TaskResult) {
        if self.format == Format::OneLine {
            let answer = self.answer(Some(result));
            let heading = answer.kind.style().apply_to(format!("{host} | {}", answer.verdict()));
            super::result(format_args!("{heading} | {}", answer.text.lines().join("\\n")));
        }
        self.hosts.lock().insert(host.into(), Some(result.clone()));
        self.bar.inc(1);
        self.show_who_is_awaited();
    }

    fn show_who_is_awaited(&self) {
        if !self.bar.is_hidden() {
            let hosts = self.hosts.lock();
            let awaited = hosts.iter().filter(|(_, result)| result.is_none()).map(|(host, _)| host).take(20).join(", ");
            self.bar.set_message(format!("waiting for {awaited}"));
        }
    }
}

impl Callback for Results {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(message) => super::warning(self.vault.mask(message)),
            Event::Note(message) => super::note(self.vault.mask(message)),
            Event::NoHostsMatched => super::warning("no hosts matched, so there is nothing to do"),
            Event::TaskStarted(_) => {
                self.show_who_is_awaited();
                self.bar.enable_steady_tick(Duration::from_millis(100));
            }
            Event::TaskFinished { host, result, .. } => self.record(host, result),
            _ => {}
        }
    }

    fn prompt(&self, question: &str, echo: bool) -> Result<Option<String>> {
        self.bar.finish_and_clear();
        playbook::prompt(&self.vault.mask(question), echo)
    }
}

impl Answer {
    fn verdict(&self) -> String {
        let word = match self.kind {
            Kind::Ok => "SUCCESS",
            Kind::Changed => "CHANGED",
            Kind::Skipped => "SKIPPED",
            Kind::Failed => "FAILED",
            Kind::Unreachable => "UNREACHABLE",
            Kind::Unfinished => "UNFINISHED",
        };
        self.exit_status.as_ref().map_or_else(|| word.to_owned(), |status| format!("{word} | rc={status}"))
    }
}

impl Kind {
    fn of(result: Option<&TaskResult>) -> Self {
        result.map_or(Self::Unfinished, |result| match result.status {
            Status::Ok => Self::Ok,
            Status::Changed => Self::Changed,
            Status::Skipped => Self::Skipped,
            Status::Failed => Self::Failed,
            Status::Unreachable => Self::Unreachable,
        })
    }

    fn style(self) -> Style {
        match self {
            Self::Ok => Style::new().green(),
            Self::Changed => Style::new().yellow(),
            Self::Skipped | Self::Unfinished => Style::new().cyan(),
            Self::Failed | Self::Unreachable => Style::new().red(),
        }
        .bold()
    }
}

fn wrapped(heading: &str) -> String {
    let Some((_, columns)) = Term::stdout().size_checked() else { return heading.to_owned() };
    let whole_names = textwrap::Options::new(columns.into())
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(heading, whole_names)
}

/// A host's output must not be able to redraw the terminal, and so hide what another host said.
fn printable(text: &str) -> String {
    let plain = console::strip_ansi_codes(text).replace("\r\n", "\n");
    plain.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}
