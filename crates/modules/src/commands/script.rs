//! `raw` and `script`, whose text the host's shell reads as it is.

use quorate_base::error::{Error, Result};
use quorate_remote::{Output, quote};

use super::guard::{self, Verdict};
use crate::call::words;
use crate::host::WORKSPACE;
use crate::source::LocalFile;
use crate::{FREE_FORM, Module, ModuleContext, ModuleResult, Parameter};

/// As in Ansible, all but the first are taken out of the command line and have no effect.
const RAW_PARAMETERS: &[Parameter] = &[
    Parameter::text("executable"),
    Parameter::raw("chdir"),
    Parameter::raw("creates"),
    Parameter::raw("removes"),
    Parameter::raw("warn"),
];

pub static RAW: Module = Module::new("raw", RAW_PARAMETERS, |call| Box::pin(raw(call)))
    .free_form()
    .one_of(&[&[FREE_FORM]])
    .without_check_mode();

const SCRIPT_PARAMETERS: &[Parameter] = &[
    Parameter::text("cmd"),
    Parameter::path("chdir"),
    Parameter::path("creates"),
    Parameter::path("removes"),
    Parameter::text("executable"),
    Parameter::flag("decrypt").default("yes"),
];

pub static SCRIPT: Module = Module::new("script", SCRIPT_PARAMETERS, |call| Box::pin(script(call)))
    .free_form()
    .one_of(&[&[FREE_FORM, "cmd"]])
    .exclusive(&[&[FREE_FORM, "cmd"]]);

async fn raw(call: &ModuleContext) -> Result<ModuleResult> {
    let shell = call.parameters.text("executable").map_or_else(|| "\"${SHELL:-/bin/sh}\"".to_owned(), quote);
    let command = quote(call.parameters.required(FREE_FORM)?);
    let mut outcome = finished(&call.run(&format!("exec {shell} -c {command}")).await?);
    let unused = ["chdir", "creates", "removes"].into_iter().filter(|name| call.parameters.has(name));
    outcome.warnings.extend(unused.map(|name| format!("`{name}` has no effect on the raw module; use shell")));
    Ok(outcome)
}

fn finished(output: &Output) -> ModuleResult {
    let outcome = ModuleResult::new(true).with_output(output);
    if output.success() { outcome } else { outcome.fail("non-zero return code") }
}

async fn script(call: &ModuleContext) -> Result<ModuleResult> {
    let line = call.parameters.text(FREE_FORM).or(call.parameters.text("cmd")).unwrap_or_default();
    let (name, arguments) = split_first_word(line.trim())?;
    let script = LocalFile::find(call, &name)?;
    let file_name = quote(&script.name());
    let interpreter = call.parameters.text("executable").unwrap_or_default();
    // Its own shell reads the arguments, since they may hold redirections and variables.
    let invocation = quote(&format!("{interpreter} \"$0\" {arguments}"));
    let command = format!(
        "{WORKSPACE}cat >\"$quorate_workspace\"/{file_name} && chmod u+x \"$quorate_workspace\"/{file_name} &&\n\
         /bin/sh -c {invocation} \"$quorate_workspace\"/{file_name} </dev/null"
    );
    let output = match call.check {
        true => call.run(&guard::guarded(call, "", "")).await?,
        false => call.run_with(&guard::guarded(call, "", &command), &script.bytes()?).await?,
    };
    let path = |name| call.parameters.text(name).unwrap_or_default();
    Ok(match guard::verdict(output)? {
        Verdict::Exists => ModuleResult::skip(format!("{} exists, matching creates option", path("creates"))),
        Verdict::Absent => ModuleResult::skip(format!("{} does not exist, matching removes option", path("removes"))),
        Verdict::Ran(output) if !call.check => finished(&output),
        _ if guard::is_conditional(call) => ModuleResult::new(true),
        _ => ModuleResult::skip("Check mode is not supported for this task."),
    })
}

/// The first word, unquoted, and the rest of the line as it was written.
fn split_first_word(line: &str) -> Result<(String, &str)> {
    let ends = line.match_indices(char::is_whitespace).map(|(end, _)| end).chain([line.len()]);
    let mut complete = ends.filter_map(|end| Some((words(&line[..end]).ok()?.pop()?, &line[end..])));
    complete.next().ok_or_else(|| Error::input("script needs the name of a file"))
}
