//! Commands under `async`, which the host itself stops at their limit, and which may outlive the run.

use std::time::Duration;

use jiff::Timestamp;
use minijinja::value::Serde;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_remote::{Output, quote};
use serde::{Deserialize, Serialize};

use super::result::finished;
use crate::call::with_arguments;
use crate::host::{Fields, switch};
use crate::{AsyncOptions, ModuleContext, ModuleResult};

pub(super) fn limited(limit: Duration) -> String {
    format!("timeout -k 1 {}", limit.as_secs().max(1))
}

/// Kept on the host beside a job's output, so that a later run can report on it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Description {
    Command {
        cmd: serde_json::Value,
        strip_empty_ends: bool,
        limit_seconds: u64,
    },
    /// It never started, as when `creates` matched.
    Settled {
        failed: bool,
        values: serde_json::Map<String, serde_json::Value>,
    },
}

pub(super) struct Detached {
    id: String,
    limit: Duration,
    description: Description,
}

impl Detached {
    pub fn new(job: AsyncOptions, shown: &Value, strip_empty_ends: bool) -> Self {
        let id = format!("j{}.{}", rand::random_range(0..1_000_000_000_000_u64), std::process::id());
        let cmd = serde_json::to_value(shown).unwrap_or_default();
        let description = Description::Command { cmd, strip_empty_ends, limit_seconds: job.limit.as_secs() };
        Self { id, limit: job.limit, description }
    }

    pub fn script(&self, line: &str) -> String {
        let (id, description) = (&self.id, quote(&serde_json::json!(self.description).to_string()));
        format!("set -- {id} {description} {} {line}\n{}", limited(self.limit), include_str!("job_start.sh"))
    }

    pub fn started(&self, output: Output) -> Result<ModuleResult> {
        Ok(identified(ModuleResult::new(true), &self.id, &output.text()?, false))
    }

    /// Records a result that was known at once, for `async_status` to find.
    pub async fn settled(self, call: &ModuleContext, outcome: &ModuleResult) -> Result<ModuleResult> {
        let values = outcome.values.iter().map(|(name, value)| (name.to_string(), serde_json::json!(value))).collect();
        let job = Self { description: Description::Settled { failed: outcome.failed, values }, ..self };
        job.started(call.run(&job.script("true")).await?)
    }
}

fn identified(outcome: ModuleResult, id: &str, directory: &str, finished: bool) -> ModuleResult {
    outcome.with("ansible_job_id", id).with("results_file", directory).with("started", true).with("finished", finished)
}

/// The result of a job that was started with `poll: 0`, or word that it is still running.
pub async fn status(call: &ModuleContext, id: &str) -> Result<ModuleResult> {
    let output = ask(call, id, false).await?;
    let fields = Fields::parse(&output.stdout);
    let directory = fields.line("directory").unwrap_or_default();
    let Some(description) = fields.bytes("description") else { return Ok(not_found(id, &directory)) };
    let damaged = || Error::failed(format!("the record of the job in {directory} is damaged"));
    let outcome = match serde_json::from_slice(description).map_err(|_| damaged())? {
        Description::Settled { failed, values } => {
            let values = values.into_iter().map(|(name, value)| (name.into(), Serde(value).into())).collect();
            ModuleResult { failed, values, ..ModuleResult::default() }
        }
        Description::Command { .. } if !fields.has("end") => {
            let running = ModuleResult::new(false).with("stdout", "").with("stderr", "");
            return Ok(identified(running, id, &directory, false));
        }
        Description::Command { cmd, strip_empty_ends, limit_seconds } => {
            let time = |name| {
                let since_epoch = Duration::try_from_secs_f64(fields.line(name)?.parse().ok()?).ok()?;
                Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok()
            };
            let times = time("start").zip(time("end")).ok_or_else(damaged)?;
            let result = Output {
                status: fields.line("status").and_then(|status| status.parse().ok()).ok_or_else(damaged)?,
                stdout: fields.bytes("content").unwrap_or_default().to_vec(),
                stderr: output.stderr.clone(),
            };
            let limit = Some(Duration::from_secs(limit_seconds));
            finished(Serde(cmd).into(), &result, strip_empty_ends, times, limit)
        }
    };
    Ok(identified(outcome, id, &directory, true))
}

/// Removes a job's record. The job itself is not stopped.
pub async fn clean_up(call: &ModuleContext, id: &str) -> Result<ModuleResult> {
    let output = ask(call, id, true).await?;
    let fields = Fields::parse(&output.stdout);
    let directory = fields.line("directory").unwrap_or_default();
    match fields.has("description") {
        true => Ok(ModuleResult::new(false).with("ansible_job_id", id).with("erased", directory)),
        false => Ok(not_found(id, &directory)),
    }
}

fn not_found(id: &str, directory: &str) -> ModuleResult {
    identified(ModuleResult::failure("could not find job"), id, directory, true)
}

async fn ask(call: &ModuleContext, id: &str, remove: bool) -> Result<Output> {
    if id.contains('/') || id.trim_matches('.').is_empty() {
        return Err(Error::input(format!("`{id}` is not a job ID")));
    }
    call.run(&with_arguments(include_str!("job_status.sh"), &[id, switch(remove)])).await?.checked()
}
