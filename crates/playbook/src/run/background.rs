//! `async` for modules that run here and only send scripts to the host. Commands keep their jobs on the host.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_base::error::{Error, Result};
use quorate_modules::{AsyncOptions, Module, ModuleContext, ModuleResult};
use quorate_remote::with_time_limit;
use tokio::task::JoinSet;

#[derive(Default)]
pub struct Background {
    running: Mutex<JoinSet<()>>,
    outcomes: Mutex<HashMap<String, Arc<OnceLock<ModuleResult>>>>,
}

impl Background {
    pub async fn run(&self, module: &'static Module, call: ModuleContext) -> Result<ModuleResult> {
        let Some(job) = call.job.filter(|_| !module.runs_jobs() && module.needs_host()) else {
            return module.run(call).await;
        };
        if call.check {
            return Err(Error::input("check mode and async cannot be used on same task."));
        }
        let id = format!("j{}.{}", rand::random::<u32>(), std::process::id());
        if !job.detached {
            return Ok(progress(within_limit(module, call, job).await, &id, true));
        }
        let outcome = self.outcomes.lock().entry(id.clone()).or_default().clone();
        self.running.lock().spawn(async move {
            let finished = within_limit(module, call, job).await;
            outcome.get_or_init(|| finished);
        });
        Ok(progress(ModuleResult::new(true), &id, false))
    }

    /// Answers an `async_status` that asks after one of these jobs.
    pub fn status(&self, module: &Module, call: &ModuleContext) -> Option<ModuleResult> {
        let id = call.parameters.text("jid").filter(|_| module.behaviour().polls_job)?;
        let outcome = self.outcomes.lock().get(id)?.clone();
        if call.parameters.text("mode") == Some("cleanup") {
            self.outcomes.lock().remove(id);
            return Some(ModuleResult::new(false).with("ansible_job_id", id).with("erased", id));
        }
        Some(progress(outcome.get().cloned().unwrap_or_default(), id, outcome.get().is_some()))
    }

    /// These jobs would die with this process, so it waits for them.
    pub async fn finish(&self) {
        let mut running = std::mem::take(&mut *self.running.lock());
        while running.join_next().await.is_some() {}
    }
}

async fn within_limit(module: &Module, call: ModuleContext, job: AsyncOptions) -> ModuleResult {
    match with_time_limit(job.limit, module.run(call)).await {
        Some(outcome) => outcome.unwrap_or_else(ModuleResult::failure),
        None => ModuleResult::failure(format!(
            "async task did not complete within the requested time - {}s",
            job.limit.as_secs()
        )),
    }
}

fn progress(outcome: ModuleResult, id: &str, finished: bool) -> ModuleResult {
    outcome.with("ansible_job_id", id).with("started", true).with("finished", finished)
}
