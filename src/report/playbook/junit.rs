//! A run as a JUnit XML file, with a test case for each task on each host, as Ansible's `junit` callback writes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event as Xml};
use quorate_base::error::Result;
use quorate_base::path::expand_home;
use quorate_inventory::{Config, Vault};
use quorate_modules::values;
use quorate_playbook::event::{Callback, Event, Status, TaskInfo, TaskResult};

use super::{masked, printable};
use crate::report;

/// Ansible takes these settings from the environment alone.
const SECTION: &str = "callback_junit";

pub struct Junit {
    vault: Vault,
    folder: PathBuf,
    /// Task paths are given from here.
    base: Option<PathBuf>,
    /// Only the tasks whose names have this are reported, unless they fail.
    prefix: String,
    /// The class is the task's file alone, without extension or line.
    has_file_as_class: bool,
    fails_on_change: bool,
    fails_on_ignore: bool,
    includes_setup: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    play: String,
    started: HashMap<usize, Instant>,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    class: String,
    time: Duration,
    outcome: Outcome,
    message: String,
    output: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Passed,
    Skipped,
    Failed,
    /// The host was unreachable.
    Error,
}

impl Junit {
    pub fn new(vault: &Vault, config: &Config) -> Result<Self> {
        let flag = |variable| config.flag(SECTION, "", &[variable]);
        let path = |variable| config.path(SECTION, "", &[variable]);
        Ok(Self {
            vault: vault.clone(),
            folder: path("JUNIT_OUTPUT_DIR").unwrap_or_else(|| expand_home("~/.ansible.log")),
            base: path("JUNIT_TASK_RELATIVE_PATH").and_then(|base| std::path::absolute(base).ok()),
            prefix: config.get(SECTION, "", &["JUNIT_TEST_CASE_PREFIX"]).unwrap_or_default(),
            has_file_as_class: flag("JUNIT_TASK_CLASS")? == Some(true),
            fails_on_change: flag("JUNIT_FAIL_ON_CHANGE")? == Some(true),
            fails_on_ignore: flag("JUNIT_FAIL_ON_IGNORE")? == Some(true),
            includes_setup: flag("JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT")? != Some(false),
            state: Mutex::default(),
        })
    }

    /// A task's name can say that it should fail.
    fn outcome(&self, task: &TaskInfo, result: &TaskResult) -> Outcome {
        let has_failed = match result.status {
            Status::Skipped => return Outcome::Skipped,
            Status::Unreachable => return Outcome::Error,
            Status::Failed => !result.ignored || self.fails_on_ignore,
            Status::Changed => self.fails_on_change,
            Status::Ok => false,
        };
        let should_fail =
            task.title.contains("TOGGLE RESULT") || (has_failed && task.title.contains("EXPECTED FAILURE"));
        if has_failed == should_fail { Outcome::Passed } else { Outcome::Failed }
    }

    fn enter(&self, state: &mut State, task: &TaskInfo, host: &str, result: &TaskResult) {
        let outcome = self.outcome(task, result);
        let is_setup = matches!(task.action.as_str(), "setup" | "gather_facts");
        let is_wanted = task.title.contains(&self.prefix) && (self.includes_setup || !is_setup);
        if !is_wanted && matches!(outcome, Outcome::Passed | Outcome::Skipped) {
            return;
        }
        let path =
            self.base.as_ref().and_then(|base| task.place.path.strip_prefix(base).ok()).unwrap_or(&task.place.path);
        let class = match self.has_file_as_class {
            true => path.with_extension("").display().to_string(),
            false => format!("{}:{}", path.display(), task.place.line),
        };
        let shown = masked(&values::from_vars(&result.values), &self.vault);
        let said = ["msg", "skip_reason"].iter().find_map(|key| shown.get_attr(key).ok().filter(|text| text.is_true()));
        let [name, class, message] = [
            format!("[{host}] {}: {}", state.play, task.title.trim()),
            class,
            said.map(|text| quorate_template::text(&text)).unwrap_or_default(),
        ]
        .map(|text| printable(&text, &self.vault));
        let time = state.started.get(&task.serial_number).map(Instant::elapsed).unwrap_or_default();
        let output = quorate_template::to_json(&shown, Some(4), true);
        state.cases.push(Case { name, class, time, outcome, message, output });
    }

    fn save(&self, playbook: &Path, cases: &[Case]) -> io::Result<()> {
        let name = playbook.file_stem().unwrap_or_default().to_string_lossy();
        let now = jiff::Timestamp::now().strftime("%s%.6f");
        fs::create_dir_all(&self.folder)?;
        fs::write(self.folder.join(format!("{name}-{now}.xml")), document(&name, cases)?)
    }
}

fn document(suite: &str, cases: &[Case]) -> io::Result<Vec<u8>> {
    let count = |outcome| cases.iter().filter(|case| case.outcome == outcome).count().to_string();
    let totals = [
        ("tests", cases.len().to_string()),
        ("failures", count(Outcome::Failed)),
        ("errors", count(Outcome::Error)),
        ("time", seconds(cases.iter().map(|case| case.time).sum())),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let mut writer = Writer::new_with_indent(Vec::new(), '\t', 1);
    writer.write_event(Xml::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").with_attributes(totals()).write_inner_content(|writer| {
        let element = writer.create_element("testsuite").with_attribute(("name", suite)).with_attributes(totals());
        let element = element.with_attribute(("skipped", count(Outcome::Skipped).as_str()));
        element.write_inner_content(|writer| cases.iter().try_for_each(|case| write_case(writer, case))).map(drop)
    })?;
    Ok(writer.into_inner())
}

fn write_case(writer: &mut Writer<Vec<u8>>, case: &Case) -> io::Result<()> {
    let attributes = [("classname", &*case.class), ("name", &case.name), ("time", &seconds(case.time))];
    let content = |writer: &mut Writer<Vec<u8>>| {
        let (tag, text) = match case.outcome {
            Outcome::Passed => ("system-out", &case.output),
            Outcome::Skipped => ("skipped", &case.message),
            Outcome::Failed => ("failure", &case.output),
            Outcome::Error => ("error", &case.output),
        };
        let message = matches!(case.outcome, Outcome::Failed | Outcome::Error).then_some(("message", &*case.message));
        writer.create_element(tag).with_attributes(message).write_text_content(BytesText::new(text)).map(drop)
    };
    writer.create_element("testcase").with_attributes(attributes).write_inner_content(content).map(drop)
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}

impl Callback for Junit {
    fn notify(&self, event: Event<'_>) {
        let state = &mut *self.state.lock();
        match event {
            Event::PlayStarted { name, .. } => state.play = name.trim().to_owned(),
            Event::TaskStarted(task) => drop(state.started.insert(task.serial_number, Instant::now())),
            Event::TaskFinished { task, host, result } => self.enter(state, task, host, result),
            Event::Recap { playbook, .. } => {
                let saved = self.save(playbook, &std::mem::take(state).cases);
                report::check_written(&self.folder.display().to_string(), saved);
            }
            _ => {}
        }
    }
}
