//! What the hosts that run a task together have in common.

use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_modules::FREE_FORM;
use quorate_modules::values;
use quorate_template::{self as template, Scope, Templar};

use super::context::RunContext;
use super::look_ahead::LookAhead;
use super::play::Position;
use super::result::{HostResult, censor, failure};
use super::store::Host;
use super::variables::TaskVariables;
use crate::event::{Event, Status, TaskInfo, TaskResult};
use crate::forks::Forks;
use crate::hook::HookedTask;
use crate::model::{Keyword, Task};

/// One run of a task on a set of hosts. Nothing in it changes while they run.
pub struct TaskRun {
    pub run: Arc<RunContext>,
    pub task: Arc<Task>,
    pub variables: TaskVariables,
    pub info: TaskInfo,
    pub at: Position,
    pub forks: Forks,
    pub hook: Arc<dyn HookedTask>,
    /// Absent unless the task's probes can be sent with those of other tasks.
    pub look_ahead: Option<LookAhead>,
}

impl TaskRun {
    pub fn templar(&self) -> &Templar {
        &self.run.loader.templar
    }

    pub fn flag(&self, keyword: Keyword, scope: &Scope) -> Result<Option<bool>> {
        self.variables.keyword(keyword, scope, values::boolean)
    }

    /// Templates arguments and their names, and drops those that come to `omit`.
    pub fn templated(&self, named: &Vars, scope: &Scope) -> Result<Vars> {
        let templar = self.templar();
        let mut templated = Vars::with_capacity(named.len());
        for (name, value) in named {
            let within = |error: Error| if &**name == FREE_FORM { error } else { error.within(name) };
            let value = templar.value(value, scope).map_err(within)?;
            let name = if template::is_template(name) { templar.string(name, scope)?.into() } else { name.clone() };
            templated.extend((!template::is_omit(&value)).then_some((name, value)));
        }
        Ok(templated)
    }

    /// The first `when` that is false.
    pub fn unmet_condition(&self, scope: &Scope) -> Result<Option<&Value>> {
        for condition in &self.task.context.when {
            if !self.templar().condition(condition, scope).map_err(|error| error.within("when"))? {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    /// Whether `no_log` is on. One that cannot be read counts as on.
    pub fn is_hidden(&self, scope: &Scope) -> bool {
        self.flag(Keyword::NoLog, scope).map_or(true, |set| set.unwrap_or(self.run.defaults.no_log))
    }

    /// Applies `no_log`, `ignore_errors` and `ignore_unreachable`. A keyword that cannot be read ignores nothing.
    pub fn apply_keywords(&self, result: &mut TaskResult, scope: &Scope) {
        result.no_log = self.is_hidden(scope);
        result.ignored = match result.status {
            Status::Failed => self.flag(Keyword::IgnoreErrors, scope) == Ok(Some(true)),
            Status::Unreachable => self.flag(Keyword::IgnoreUnreachable, scope) == Ok(Some(true)),
            _ => false,
        };
    }

    /// A failure that lies in the task as written, and so names its file and line.
    pub fn own_failure(&self, error: Error) -> TaskResult {
        failure(&self.task.place.locate(error))
    }

    /// Fails the task on a host without running it, and reports that. The error must already name its file.
    pub fn fail(&self, host: &Host, scope: &Scope, error: &Error) -> HostResult {
        let mut done = HostResult::new(host.clone(), failure(error));
        self.apply_keywords(&mut done.result, scope);
        self.report(&done);
        done
    }

    /// An include that went well is reported later, when it has been loaded.
    pub fn report(&self, done: &HostResult) {
        if !done.includes.is_empty() && done.result.status == Status::Ok {
            return;
        }
        let censored = censor(&done.result);
        let result = censored.as_ref().unwrap_or(&done.result);
        self.run.notifier.notify(Event::TaskFinished { task: &self.info, host: &done.host, result });
    }

    pub fn report_item(&self, host: &str, label: &Value, result: &TaskResult) {
        let censored = censor(result);
        let hidden = Value::from("(censored due to no_log)");
        let (label, result) = censored.as_ref().map_or((label, result), |censored| (&hidden, censored));
        self.run.notifier.notify(Event::ItemFinished { task: &self.info, host, label, result });
    }
}
