//! The operator's side of a change: the plan, the question, the progress and the end.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Instant;

use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Kind};
use quorate_base::words::list;
use quorate_planner::pipeline::{ChangeResult, Event, Reporter};
use quorate_planner::plan::Plan;
use serde_json::json;

use super::progress::Progress;
use super::{error_json, plan, quorum_text};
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

    pub fn conclude(&self, result: &ChangeResult) {
        if self.as_json {
            let outcome = match &result.error {
                Some(error) if error.kind == Kind::Failed => "failed",
                Some(_) => "refused",
                None if result.changed => "done",
                None if result.plans.iter().all(Plan::is_empty) => "unchanged",
                None => "planned",
            };
            let mut plans = result.plans.iter().map(plan::json);
            return report::json(&json!({
                "outcome": outcome, "changed": result.changed, "plan": plans.next(), "later_plans": plans.collect_vec(),
                "left_stopped": result.left_stopped, "refusal": result.refusal, "error": result.error.as_ref().map(error_json),
            }));
        }
        if let Some(last) = result.plans.last().filter(|_| result.changed && result.error.is_none()) {
            report::result(format_args!(
                "Done in {:.1} s: {}",
                self.began.elapsed().as_secs_f32(),
                quorum_text(last.after())
            ));
            result
                .plans
                .iter()
                .flat_map(|plan| &plan.advice)
                .unique()
                .for_each(|advice| report::result(format_args!("Next: {advice}")));
        }
    }
}

impl Reporter for Console {
    fn event(&self, event: Event) {
        if let Event::Stopped(hosts) = event {
            self.stopped.lock().clone_from(hosts);
        }
        self.progress.show(event);
    }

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

    fn will_retry(&self, error: &Error) {
        report::warning(format_args!("{error}\nlooking again for another way"));
    }
}
