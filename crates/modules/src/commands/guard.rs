//! `chdir`, `creates` and `removes`, which are settled in the same round trip as the command.

use quorate_base::error::{Error, Result};
use quorate_remote::Output;

use crate::ModuleContext;
use crate::call::{lossy, with_arguments};

pub enum Verdict {
    Ran(Output),
    /// `creates` matched.
    Exists,
    /// `removes` did not match.
    Absent,
    NoProgram,
    NotExecutable,
}

/// A script that goes on to `command` only if it should run.
pub fn guarded(call: &ModuleContext, program: &str, command: &str) -> String {
    let [chdir, creates, removes] =
        ["chdir", "creates", "removes"].map(|name| call.parameters.text(name).unwrap_or(""));
    with_arguments(include_str!("guard.sh"), &[chdir, creates, removes, program]) + command
}

pub fn is_conditional(call: &ModuleContext) -> bool {
    ["creates", "removes"].iter().any(|name| call.parameters.text(name).is_some_and(|path| !path.is_empty()))
}

/// Reads the answer to a [`guarded`] script.
pub fn verdict(mut output: Output) -> Result<Verdict> {
    let end = memchr::memchr(b'\n', &output.stdout).map_or(0, |newline| newline + 1);
    let line: Vec<u8> = output.stdout.drain(..end).collect();
    let complaint = || lossy(&output.stderr).trim().to_owned();
    match &line[..] {
        b"run\n" => Ok(Verdict::Ran(output)),
        b"creates\n" => Ok(Verdict::Exists),
        b"removes\n" => Ok(Verdict::Absent),
        b"missing\n" => Ok(Verdict::NoProgram),
        b"denied\n" => Ok(Verdict::NotExecutable),
        b"chdir\n" => Err(Error::failed(format!("Unable to change directory before execution: {}", complaint()))),
        _ => Err(Error::failed(format!("could not start the command: {}", complaint()))),
    }
}
