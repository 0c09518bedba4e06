//! The operator's side of a change: the plan, the question, the progress and the end.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Instant;

use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Kind};
use quorate_base::words::list;
use quorate_planner::pipeline::{Account, Audience, Event, Watcher};
use quorate_planner::plan::Plan;
use serde_json::json;

use super::progress::Progress;
use super::{error_json, plan, tally_text};
use crate::report::{self, Terminal};

pub struct Console {
    /// Whether stdout is kept for one JSON document, so that the plan's text goes to stderr.
    as_json: bool,
    is_verbose: bool,
    progress: Progress,
    began: Instant,
    stopped: Mutex<BTreeSet<String>>,
}

impl Console {
    pub fn new(as_json: bool, is_verbose: bool) -> Self {
        Self {
            as_json,
            progress: Progress::new(is_verbose),
            is_verbose,
            began: Instant::now(),
            stopped: Mutex::default(),
        }
    }

    /// For a change inside a playbook, whose own results have stdout.
    pub fn on_stderr() -> Self {
        Self::new(true, false)
    }

    /// Says what an interrupted run leaves behind. A question may be holding the terminal, so this does not wait for it.
    pub fn interrupted(&self) {
        let state = match &*self.stopped.lock() {
            hosts if hosts.is_empty() => "this run has left no etcd stopped".to_owned(),
            hosts => format!("etcd was left stopped on {}", list(hosts)),
        };
        let state = report::mask(&state);
        let _ =
            writeln!(std::io::stderr(), "\nerror: interrupted; {state}\nhint: run the same command again to finish");
    }

    pub fn conclude(&self, account: &Account) {
        if self.as_json {
            let outcome = match &account.error {
                Some(error) if error.kind == Kind::Failed => "failed",
                Some(_) => "refused",
                None if account.changed => "done",
                None if account.plans.iter().all(Plan::is_empty) => "unchanged",
                None => "planned",
            };
            let mut plans = account.plans.iter().map(plan::json);
            return report::json(&json!({
                "outcome": outcome, "changed": account.changed, "plan": plans.next(), "later_plans": plans.collect_vec(),
                "left_stopped": account.left_stopped, "refusal": account.refusal, "error": account.error.as_ref().map(error_json),
            }));
        }
        if let Some(last) = account.plans.last().filter(|_| account.changed && account.error.is_none()) {
            report::result(format_args!(
                "Done in {:.1} s: {}",
                self.began.elapsed().as_secs_f32(),
                tally_text(last.after())
            ));
            account
                .plans
                .iter()
                .flat_map(|plan| &plan.advice)
                .unique()
                .for_each(|advice| report::result(format_args!("Next: {advice}")));
        }
    }
}

impl Watcher for Console {
    fn event(&self, event: Event) {
        if let Event::Stopped(hosts) = event {
            self.stopped.lock().clone_from(hosts);
        }
        self.progress.show(event);
    }
}

impl Audience for Console {
    fn show(&self, plan: &Plan) -> Result<(), Error> {
        if self.as_json {
            report::note(plan::text(plan, self.is_verbose))
        } else {
            report::result(plan::text(plan, self.is_verbose))
        }
        report::output_error().map_or(Ok(()), Err)
    }

    fn confirm(&self, question: &str) -> Option<bool> {
        Terminal.confirm(question)
    }

    fn setback(&self, error: &Error) {
        report::warning(format_args!("{error}\nlooking again for another way"));
    }
}
