//! Steps as they run: a line for each, and on a terminal a spinner that says what it is waiting for.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_base::words::bytes;
use quorate_planner::pipeline::Event;

use super::Wait;
use super::plan::is_shown;
use crate::report::{note, warning};

pub struct Progress {
    is_verbose: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The numbers of the steps that get a line. Their places here are the numbers that the plan shows.
    shown: Vec<usize>,
    /// By step number, with the step's host.
    under_way: BTreeMap<usize, (String, Wait)>,
    between_steps: Option<Wait>,
}

impl Progress {
    pub fn new(is_verbose: bool) -> Self {
        Self { is_verbose, state: Mutex::default() }
    }

    pub fn show(&self, event: Event) {
        let state = &mut *self.state.lock();
        match event {
            Event::Busy(activity) => state.between_steps = activity.map(Wait::begin),
            Event::Steps(steps) => {
                let numbered = steps.iter().zip(1..).filter(|(step, _)| is_shown(step, self.is_verbose));
                state.shown = numbered.map(|(_, number)| number).collect();
            }
            Event::Began { number, step } => {
                let (host, name) = (&step.host, step.action.name());
                if let Ok(index) = state.shown.binary_search(&number) {
                    note(format_args!(
                        "[{}/{}] {host}: {name}: {}",
                        index + 1,
                        state.shown.len(),
                        step.action.detail()
                    ));
                }
                state.under_way.insert(number, (host.clone(), Wait::spinner(&format!("{host}: {name}"))));
            }
            Event::Waiting { number, activity } => match state.under_way.get(&number) {
                Some((host, wait)) if !wait.say(activity) => note(format_args!("    {host}: {activity}")),
                _ => {}
            },
            Event::Transferred { number, done, total } => {
                if let Some((_, wait)) = state.under_way.get(&number) {
                    wait.say(&format!("{} of {}", bytes(done), bytes(total)));
                }
            }
            Event::Ended { number, step, outcome } => {
                state.under_way.remove(&number);
                if let Some(outcome) = outcome {
                    note(format_args!("    {}: {outcome}", step.host));
                }
            }
            Event::Stopped(_) => {}
            Event::RollingBack { cause } => {
                warning(format_args!("rolling back: {}", cause.message.lines().next().unwrap_or_default()))
            }
        }
    }
}
