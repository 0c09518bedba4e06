//! Steps as they run: a line for each, and on a terminal a spinner that says what it is waiting for.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::etcd::pipeline::Event;
use crate::etcd::words::bytes;
use crate::report::{self, note, warning};

#[derive(Default)]
pub struct Progress {
    /// By step number, with the step's host. Number 0 is the look before a plan.
    under_way: Mutex<BTreeMap<usize, (String, ProgressBar)>>,
}

impl Progress {
    pub fn show(&self, event: Event) {
        let mut under_way = self.under_way.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Began { number, total, step } => {
                note(format_args!("[{number}/{total}] {}: {} {}", step.host, step.action.name(), step.action.detail()));
                under_way
                    .insert(number, (step.host.clone(), spinner(format!("{}: {}", step.host, step.action.name()))));
            }
            Event::Waiting { number, what } => match under_way.get(&number) {
                Some((host, bar)) if bar.is_hidden() => note(format_args!("    {host}: waiting for {what}")),
                Some((_, bar)) => bar.set_message(format!("waiting for {}", report::mask(what))),
                None => {}
            },
            Event::Transferred { number, done, total } => {
                if let Some((_, bar)) = under_way.get(&number).filter(|(_, bar)| !bar.is_hidden()) {
                    bar.set_message(format!("{} of {}", bytes(done), bytes(total)));
                }
            }
            Event::Ended { number, step, outcome } => {
                end(under_way.remove(&number));
                if let Some(outcome) = outcome {
                    note(format_args!("    {}: {outcome}", step.host));
                }
            }
            Event::Observing => drop(under_way.insert(0, (String::new(), spinner("looking at the hosts".to_owned())))),
            Event::Observed => end(under_way.remove(&0)),
            Event::Stopped(_) => {}
            Event::RollingBack { cause } => {
                warning(format_args!("rolling back: {}", cause.message.lines().next().unwrap_or_default()))
            }
        }
    }
}

fn end(entry: Option<(String, ProgressBar)>) {
    if let Some((_, bar)) = entry {
        bar.finish_and_clear();
        report::progress().remove(&bar);
    }
}

fn spinner(prefix: String) -> ProgressBar {
    let style = ProgressStyle::with_template("  {spinner} {prefix} {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = report::progress()
        .add(ProgressBar::new_spinner().with_style(style).with_prefix(report::mask(&prefix).into_owned()));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}
