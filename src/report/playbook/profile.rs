//! How long each task took, as Ansible's `profile_tasks` callback shows it.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Config, Vault};
use quorate_playbook::event::{Callback, Event};

use super::printable;
use crate::report;

const SECTION: &str = "callback_profile_tasks";
const WIDTH: usize = 79;

pub struct Profile {
    vault: Vault,
    most_tasks: usize,
    order: String,
    is_summary_only: bool,
    began: Instant,
    times: Mutex<Times>,
}

#[derive(Default)]
struct Times {
    /// By the task's place and title, so that the batches of `serial` add up.
    spent: IndexMap<(String, String), Duration>,
    /// The position in `spent` of the task that started last, and when.
    current: Option<(usize, Instant)>,
}

impl Profile {
    pub fn new(vault: &Vault, config: &Config) -> Result<Self> {
        let limit = ("task_output_limit", ["PROFILE_TASKS_TASK_OUTPUT_LIMIT"]);
        let most_tasks = match config.get(SECTION, limit.0, &limit.1).as_deref() {
            Some("all") => usize::MAX,
            _ => config.number(SECTION, limit.0, &limit.1)?.unwrap_or(20),
        };
        let order = config.get(SECTION, "sort_order", &["PROFILE_TASKS_SORT_ORDER"]).unwrap_or("descending".into());
        if !matches!(order.as_str(), "descending" | "ascending" | "none") {
            return Err(Error::input(format!("sort_order must be descending, ascending or none, not `{order}`")));
        }
        let is_summary_only = config.flag(SECTION, "summary_only", &["PROFILE_TASKS_SUMMARY_ONLY"])? == Some(true);
        Ok(Self {
            vault: vault.clone(),
            most_tasks,
            order,
            is_summary_only,
            began: Instant::now(),
            times: Mutex::default(),
        })
    }

    /// Ends the current task, and gives the line with the time of day, that task's time and the run's.
    fn end_task(&self, times: &mut Times) -> String {
        let last = times.current.take().map_or(Duration::ZERO, |(position, started)| {
            times.spent[position] += started.elapsed();
            started.elapsed()
        });
        let now = jiff::ZonedDateTime::now().strftime("%A %d %B %Y  %H:%M:%S %z");
        format!("{:*<WIDTH$}", format!("{now} ({})       {} ", clock(last), clock(self.began.elapsed())))
    }

    fn summary(&self, times: &Times) -> impl Iterator<Item = String> {
        let mut spent = times.spent.iter().map(|((_, title), time)| (format!("{title} "), *time)).collect_vec();
        match self.order.as_str() {
            "descending" => spent.sort_by_key(|(_, time)| std::cmp::Reverse(*time)),
            "ascending" => spent.sort_by_key(|(_, time)| *time),
            _ => {}
        }
        let line =
            |(title, time): (String, Duration)| format!("{title:-<70}{:->9}", format!(" {:.2}s", time.as_secs_f64()));
        spent.into_iter().take(self.most_tasks).map(line)
    }
}

fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    format!("{}:{:02}:{:02}.{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, time.subsec_millis())
}

impl Callback for Profile {
    fn notify(&self, event: Event<'_>) {
        let times = &mut *self.times.lock();
        match event {
            Event::TaskStarted(task) => {
                let line = self.end_task(times);
                if !self.is_summary_only {
                    report::result(line);
                }
                let entry = times.spent.entry((task.place.to_string(), printable(task.title.trim(), &self.vault)));
                times.current = Some((entry.index(), Instant::now()));
                entry.or_default();
            }
            Event::Recap { .. } => {
                let heading = [format!("\n{:*<80}", "TASKS RECAP "), self.end_task(times), "=".repeat(WIDTH)];
                heading.into_iter().chain(self.summary(times)).for_each(report::result);
                times.spent.clear();
            }
            _ => {}
        }
    }
}
