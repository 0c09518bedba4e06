//! A run as ansible-playbook prints it, so that eyes and scripts used to that can read it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use console::{Color, Term, style};
use itertools::Itertools;
use quorate_base::error::Result;
use quorate_inventory::{Config, Value, Vault};
use quorate_modules::values;
use quorate_playbook::event::{Callback, CustomStats, Event, HostStats, Status, TaskInfo, TaskResult};

use super::{diff, masked, printable};
use crate::report;

/// How a task's return values are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultFormat {
    Json,
    Yaml,
}

pub struct Text {
    vault: Vault,
    format: ResultFormat,
    verbosity: u8,
    shows_ok: bool,
    shows_skipped: bool,
    shows_custom_stats: bool,
    width: usize,
    /// The serial number of the task whose banner was printed last.
    last_task: AtomicUsize,
}

impl Text {
    pub fn new(vault: &Vault, config: &Config, format: ResultFormat, verbosity: u8) -> Result<Self> {
        let shows = |key, variable| config.flag("defaults", key, &[variable]).map(|set| set.unwrap_or(true));
        Ok(Self {
            vault: vault.clone(),
            format,
            verbosity,
            shows_custom_stats: config.flag("defaults", "show_custom_stats", &["ANSIBLE_SHOW_CUSTOM_STATS"])?
                == Some(true),
            shows_ok: shows("display_ok_hosts", "ANSIBLE_DISPLAY_OK_HOSTS")?,
            shows_skipped: shows("display_skipped_hosts", "ANSIBLE_DISPLAY_SKIPPED_HOSTS")?,
            width: Term::stdout()
                .size_checked()
                .map_or(0, |(_, columns)| usize::from(columns).saturating_sub(1))
                .max(80),
            last_task: AtomicUsize::new(usize::MAX),
        })
    }

    fn safe(&self, text: &str) -> String {
        printable(text, &self.vault)
    }

    fn say(&self, colour: Color, text: &str) {
        report::result(style(self.safe(text)).fg(colour));
    }

    fn banner(&self, text: &str) {
        let text = self.safe(text);
        let stars = "*".repeat(self.width.saturating_sub(text.chars().count() + 1).max(3));
        report::result(format_args!("\n{text} {stars}"));
    }

    /// Under the free strategy, results of several tasks alternate, and each needs its banner again.
    fn announce(&self, task: &TaskInfo) {
        if self.last_task.swap(task.serial_number, Relaxed) == task.serial_number {
            return;
        }
        self.banner(&format!("{} [{}]", if task.is_handler { "RUNNING HANDLER" } else { "TASK" }, task.title.trim()));
        if self.verbosity >= 2 {
            report::result(style(format_args!("task path: {}", task.place)).dim());
        }
    }

    fn result(&self, task: &TaskInfo, host: &str, label: Option<&Value>, result: &TaskResult) {
        match result.status {
            Status::Ok if !self.shows_ok => return,
            Status::Skipped if !self.shows_skipped => return,
            _ => self.announce(task),
        }
        if result.status == Status::Changed {
            for unified in result.diffs.iter().map(diff::unified).filter(|unified| !unified.is_empty()) {
                report::result(diff::coloured(&self.safe(&unified)));
            }
        }
        let who = result.delegate.as_ref().map_or_else(|| host.to_owned(), |delegate| format!("{host} -> {delegate}"));
        let item = label.map(|label| format!("(item={})", quorate_template::text(&masked(label, &self.vault))));
        let (colour, line) = match (result.status, item) {
            (Status::Failed | Status::Unreachable, Some(item)) => (Color::Red, format!("failed: [{who}] {item}")),
            (Status::Failed, None) => (Color::Red, format!("fatal: [{who}]: FAILED!")),
            (Status::Unreachable, None) => (Color::Red, format!("fatal: [{who}]: UNREACHABLE!")),
            (status, item) => {
                let (colour, word) = match status {
                    Status::Changed => (Color::Yellow, "changed"),
                    Status::Skipped => (Color::Cyan, "skipping"),
                    _ => (Color::Green, "ok"),
                };
                (colour, format!("{word}: [{who}]{}", item.map(|item| format!(" => {item}")).unwrap_or_default()))
            }
        };
        let in_full = colour == Color::Red || result.shown || self.verbosity > 0;
        match in_full && task.action != "gather_facts" || colour == Color::Red || self.verbosity > 2 {
            true => self.say(colour, &format!("{line} =>{}", self.details(task, result))),
            false => self.say(colour, &line),
        }
    }

    fn details(&self, task: &TaskInfo, result: &TaskResult) -> String {
        let mut shown = result.values.clone();
        shown.retain(|name, _| !matches!(&**name, "failed" | "skipped" | "warnings"));
        if task.action == "debug" && !result.no_log {
            let has_message = shown.contains_key("msg");
            shown.retain(|name, _| if has_message { matches!(&**name, "msg" | "hint") } else { &**name != "changed" });
        }
        let shown = masked(&values::from_vars(&shown), &self.vault);
        match self.format {
            ResultFormat::Json => format!(" {}", json(&shown, (result.shown || self.verbosity > 2).then_some(4))),
            ResultFormat::Yaml => yaml(shown),
        }
    }

    fn custom_stats(&self, stats: &CustomStats) {
        let of_run = Some(("RUN", &stats.of_run)).filter(|(_, vars)| !vars.is_empty());
        let all = stats.by_host.iter().map(|(host, vars)| (host.as_str(), vars)).chain(of_run).collect_vec();
        if self.shows_custom_stats && !all.is_empty() {
            self.banner("CUSTOM STATS:");
            for (name, vars) in all {
                let shown = json(&masked(&values::from_vars(vars), &self.vault), None);
                report::result(self.safe(&format!("\t{name}: {shown}")));
            }
        }
    }

    fn recap(&self, tallies: &[(String, HostStats)]) {
        self.banner("PLAY RECAP");
        for (host, tally) in tallies {
            let counts = [
                ("ok", tally.ok, Color::Green),
                ("changed", tally.changed, Color::Yellow),
                ("unreachable", tally.unreachable, Color::Red),
                ("failed", tally.failures, Color::Red),
                ("skipped", tally.skipped, Color::Cyan),
                ("rescued", tally.rescued, Color::Green),
                ("ignored", tally.ignored, Color::Magenta),
            ];
            let paint = |&(name, count, colour): &(&str, usize, Color)| match style(format!("{name}={count:<4}")) {
                plain if count == 0 => plain,
                plain => plain.fg(colour),
            };
            let colour = match tally {
                HostStats { failures: 0, unreachable: 0, changed: 0, .. } => Color::Green,
                HostStats { failures: 0, unreachable: 0, .. } => Color::Yellow,
                _ => Color::Red,
            };
            report::result(format_args!(
                "{:<26} : {}",
                style(self.safe(host)).fg(colour),
                counts.iter().map(paint).join(" ")
            ));
        }
        report::result("");
    }
}

/// A block on lines of its own. The `_lines` lists are left out, since YAML shows the text itself line by line.
fn yaml(shown: Value) -> String {
    let mut fields = values::mapping(&shown).unwrap_or_default();
    fields.retain(|name, _| !matches!(&**name, "stdout_lines" | "stderr_lines"));
    fields.sort_keys();
    let text = serde_yaml::to_string(&fields).unwrap_or_else(|_| json(&shown, None));
    text.lines().flat_map(|line| ["\n    ", line]).collect()
}

/// JSON with letters beyond ASCII as themselves.
fn json(value: &Value, indent: Option<usize>) -> String {
    let json = quorate_template::to_json(value, indent, true);
    let mut text = String::with_capacity(json.len());
    let mut rest = json.as_str();
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let decode = |length| {
            serde_json::from_str::<char>(&format!("\"{}\"", escape.get(..length)?)).ok().map(|it| (it, length))
        };
        text.push_str(before);
        rest = match decode(6).or_else(|| decode(12)).filter(|(letter, _)| !letter.is_ascii() && !letter.is_control()) {
            Some((letter, length)) => {
                text.push(letter);
                &escape[length..]
            }
            None => {
                text.push_str(escape.get(..2).unwrap_or(escape));
                escape.get(2..).unwrap_or_default()
            }
        };
    }
    text + rest
}

impl Callback for Text {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(message) => report::warning(self.safe(message)),
            Event::Note(message) => report::note(self.safe(message)),
            Event::PlayStarted { name, .. } => self.banner(&format!("PLAY [{}]", name.trim())),
            Event::NoHostsMatched => self.say(Color::Cyan, "skipping: no hosts matched"),
            Event::NoHostsLeft => self.banner("NO MORE HOSTS LEFT"),
            Event::TaskStarted(task) if self.shows_ok && self.shows_skipped && task.in_lockstep => self.announce(task),
            Event::TaskStarted(_) => {}
            Event::Retrying { task, host, retries_left } => {
                self.announce(task);
                let line = format!("FAILED - RETRYING: [{host}]: {} ({retries_left} retries left).", task.title);
                report::result(style(self.safe(&line)).dim());
            }
            Event::ItemFinished { task, host, label, result } => self.result(task, host, Some(label), result),
            Event::TaskFinished { task, host, result } => {
                if !result.sums_items || matches!(result.status, Status::Skipped | Status::Unreachable) {
                    self.result(task, host, None, result);
                }
                if result.ignored {
                    self.say(Color::Cyan, "...ignoring");
                }
            }
            Event::Included { task, what, hosts, label } => {
                self.announce(task);
                let item =
                    label.map(|label| format!(" => (item={})", quorate_template::text(&masked(label, &self.vault))));
                self.say(
                    Color::Cyan,
                    &format!("included: {what} for {}{}", hosts.join(", "), item.unwrap_or_default()),
                );
            }
            Event::Recap { hosts, custom, .. } => {
                self.recap(hosts);
                self.custom_stats(custom);
            }
        }
    }

    fn prompt(&self, question: &str, echo: bool) -> Result<Option<String>> {
        super::prompt(&self.safe(question), echo)
    }
}
