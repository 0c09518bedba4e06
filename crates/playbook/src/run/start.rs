//! Decides which tasks run under `--tags`, `--start-at-task` and `--step`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use quorate_base::error::Result;
use quorate_base::fnmatch::fnmatch;

use super::context::Request;
use super::play::PlayContext;
use crate::event::Callback;
use crate::model::{Task, tasks_of};

pub struct StartPoint {
    /// False until `--start-at-task` finds its task.
    is_reached: AtomicBool,
    /// True under `--step`, until the operator says to continue.
    is_stepping: AtomicBool,
}

impl StartPoint {
    pub fn new(request: &Request) -> Self {
        Self {
            is_reached: AtomicBool::new(request.start_at_task.is_none()),
            is_stepping: AtomicBool::new(request.step),
        }
    }

    pub fn is_reached(&self) -> bool {
        self.is_reached.load(Relaxed)
    }

    pub fn selects(&self, play: &PlayContext, task: &Arc<Task>) -> bool {
        let request = &play.run.request;
        let has_tags = request.tags.selects(&task.context.tags);
        let Some(wanted) = request.start_at_task.as_ref().filter(|_| !self.is_reached()) else { return has_tags };
        if Arc::ptr_eq(task, &play.play.setup) {
            // The plays before the one with the wanted task do not even gather facts.
            let mut tasks = play.play.sections.iter().flat_map(|steps| tasks_of(steps));
            return has_tags && tasks.any(|task| is_named(task, wanted));
        }
        self.is_reached.store(has_tags && is_named(task, wanted), Relaxed);
        self.is_reached()
    }

    /// Under `--step`, asks whether to run the task.
    pub fn operator_agrees(&self, title: &str, callback: &dyn Callback) -> Result<bool> {
        if !self.is_stepping.load(Relaxed) {
            return Ok(true);
        }
        let question = format!("Perform task: {title} (N)o/(y)es/(c)ontinue: ");
        let answer = callback.prompt(&question, true)?.unwrap_or_default().to_lowercase();
        let continues = matches!(answer.trim(), "c" | "continue");
        self.is_stepping.store(!continues, Relaxed);
        Ok(continues || matches!(answer.trim(), "y" | "yes"))
    }
}

fn is_named(task: &Task, wanted: &str) -> bool {
    task.name.iter().chain([&task.title(task.name.as_deref())]).any(|name| name == wanted || fnmatch(wanted, name))
}
