//! `command` and `shell`.

use itertools::Itertools;
use jiff::Timestamp;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_remote::{Output, quote};

use super::guard::{self, Verdict};
use super::job;
use super::result::{finished, not_run};
use crate::call::{expanding_word, words};
use crate::{Behaviour, FREE_FORM, Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("cmd"),
    Parameter::list("argv"),
    Parameter::path("chdir"),
    Parameter::path("creates"),
    Parameter::path("removes"),
    Parameter::text("executable"),
    Parameter::text("stdin"),
    Parameter::flag("stdin_add_newline").default("yes"),
    Parameter::flag("strip_empty_ends").default("yes"),
    Parameter::flag("expand_argument_vars").default("yes"),
    // Before Ansible 2.14 this silenced advice to use a module instead, which we never give.
    Parameter::flag("warn"),
];
const FORMS: &[&[&str]] = &[&[FREE_FORM, "cmd", "argv"]];

const fn runs_commands(module: Module) -> Module {
    module
        .behaving(Behaviour { runs_one_script: true, ..Behaviour::USUAL })
        .free_form()
        .with_jobs()
        .one_of(FORMS)
        .exclusive(FORMS)
}

pub static COMMAND: Module = runs_commands(Module::new("command", PARAMETERS, |call| Box::pin(command(call))));
pub static SHELL: Module = runs_commands(Module::new("shell", PARAMETERS, |call| Box::pin(shell(call))));

struct Invocation {
    /// The return value `cmd`.
    shown: Value,
    /// Empty if it is only known once the host has expanded it.
    program: String,
    /// As shell words.
    line: String,
}

fn text(call: &ModuleContext) -> Option<&str> {
    call.parameters.text(FREE_FORM).or(call.parameters.text("cmd"))
}

async fn command(call: &ModuleContext) -> Result<ModuleResult> {
    let arguments = text(call).map_or_else(|| Ok(call.parameters.texts("argv")), words)?;
    let Some(program) = arguments.first() else { return Ok(no_command()) };
    let expands = call.parameters.flag("expand_argument_vars");
    let expanded = |argument: &str| expanding_word(argument).filter(|_| expands);
    let invocation = Invocation {
        shown: arguments.iter().collect(),
        program: if expanded(program).is_some() { String::new() } else { program.clone() },
        line: arguments.iter().map(|argument| expanded(argument).unwrap_or_else(|| quote(argument))).join(" "),
    };
    let mut outcome = run(call, invocation).await?;
    if call.parameters.has("executable") {
        outcome.warnings.push("`executable` has no effect on the command module; use shell".to_owned());
    }
    Ok(outcome)
}

async fn shell(call: &ModuleContext) -> Result<ModuleResult> {
    let arguments = call.parameters.texts("argv");
    let (shown, script) = match text(call) {
        Some(text) => (Value::from(text), text.to_owned()),
        None => (arguments.iter().collect(), arguments.iter().map(|argument| quote(argument)).join(" ")),
    };
    if script.trim().is_empty() {
        return Ok(no_command());
    }
    let configured = call.templar.variable("ansible_shell_executable", &call.scope)?;
    let setting = call.templar.config().get("defaults", "executable", &["ANSIBLE_EXECUTABLE"]);
    let program =
        call.parameters.text("executable").or(configured.as_ref().and_then(Value::as_str)).or(setting.as_deref());
    let program = program.filter(|program| !program.is_empty()).unwrap_or("/bin/sh").to_owned();
    run(call, Invocation { shown, line: format!("{} -c {}", quote(&program), quote(&script)), program }).await
}

fn no_command() -> ModuleResult {
    ModuleResult::failure("no command given").with("rc", 256)
}

async fn run(call: &ModuleContext, invocation: Invocation) -> Result<ModuleResult> {
    let Invocation { shown, program, line } = invocation;
    let strip = call.parameters.flag("strip_empty_ends");
    let input = match call.parameters.text("stdin").filter(|input| !input.is_empty()) {
        Some(input) if call.parameters.flag("stdin_add_newline") => format!("{input}\n"),
        input => input.unwrap_or_default().to_owned(),
    };
    let detached = call.job.filter(|job| job.detached && !call.check).map(|job| job::Detached::new(job, &shown, strip));
    let script = match (&detached, call.job) {
        // An earlier task might have installed the program.
        _ if call.check => guard::guarded(call, "", ""),
        (Some(detached), _) => guard::guarded(call, &program, &detached.script(&line)),
        (None, Some(job)) => guard::guarded(call, &program, &format!("exec {} {line}", job::limited(job.limit))),
        (None, None) => guard::guarded(call, &program, &format!("{}quorate_run {line}", include_str!("signal.sh"))),
    };

    let start = Timestamp::now();
    let output = match input.as_bytes() {
        [] => call.run_alone(&script).await?,
        input => call.run_with(&script, input).await?,
    };
    let verdict = guard::verdict(output);
    let end = Timestamp::now();
    let idle = not_run(shown.clone());
    let cannot_start = |number: i32, cause: &str| {
        idle.clone().with("rc", number).fail(format!("Error executing command: [Errno {number}] {cause}: '{program}'"))
    };
    let outcome = match verdict {
        Err(Error { message, .. }) => idle.with("rc", ()).fail(message),
        Ok(Verdict::NoProgram) => cannot_start(2, "No such file or directory"),
        Ok(Verdict::NotExecutable) => cannot_start(13, "Permission denied"),
        Ok(Verdict::Exists) => not_needed(call, idle, "creates", "exists"),
        Ok(Verdict::Absent) => not_needed(call, idle, "removes", "does not exist"),
        Ok(Verdict::Ran(_)) if call.check => {
            let changed = guard::is_conditional(call);
            ModuleResult { changed, skipped: !changed, ..idle }
                .with("msg", "Command would have run if not in check mode")
        }
        Ok(Verdict::Ran(output)) => match &detached {
            Some(detached) => return detached.started(output),
            None => finished(shown, &with_signal(output), strip, (start, end), call.job.map(|job| job.limit)),
        },
    };
    match detached {
        Some(detached) => detached.settled(call, &outcome).await,
        None => Ok(outcome),
    }
}

/// As in Python, a command that a signal ended has that signal's number, negated.
fn with_signal(output: Output) -> Output {
    match output.stderr.strip_suffix(b"\0signal") {
        Some(stderr) => Output { status: 128 - output.status, stderr: stderr.to_vec(), stdout: output.stdout },
        None => output,
    }
}

fn not_needed(call: &ModuleContext, idle: ModuleResult, parameter: &str, reason: &str) -> ModuleResult {
    let path = call.parameters.text(parameter).unwrap_or_default();
    let verb = if call.check { "Would" } else { "Did" };
    idle.with("msg", format!("{verb} not run command since '{path}' {reason}"))
        .with("stdout", format!("skipped, since {path} {reason}"))
}
