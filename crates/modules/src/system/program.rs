//! Running the system's own tools.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_remote::{Output, quote};

use crate::call::{lossy, with_arguments};
use crate::{ModuleContext, ModuleResult};

/// Their messages are read, so they must be in English, and a login without root may lack `sbin`.
const PRELUDE: &str = "export LC_ALL=C PATH=\"$PATH:/usr/local/sbin:/usr/sbin:/sbin\"\n";

/// Runs a script whose `$1` and so on are the arguments, and gives what it printed.
pub async fn ask(call: &ModuleContext, script: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    Ok(call.run(&[PRELUDE, &with_arguments(script, arguments)].concat()).await?.checked()?.stdout)
}

/// As [`ask`], for a script that only reads.
pub async fn probe(call: &ModuleContext, script: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    Ok(call.probe(&[PRELUDE, &with_arguments(script, arguments)].concat()).await?.checked()?.stdout)
}

/// Fetches a URL from the host. The URL may hold a password, so it goes over stdin.
pub async fn download(call: &ModuleContext, url: &str, destination: &str) -> Result<String> {
    let curl = Program::new("curl").words(["--silent", "--show-error", "--fail", "--location", "--globoff"]);
    let curl = curl.switch("--insecure", call.parameters.optional_flag("validate_certs") == Some(false));
    let settings = format!("url = {}\n", serde_json::Value::from(url));
    let curl = curl.words(["--connect-timeout", "10", "--output", destination, "--config", "-"]);
    Ok(lossy(&curl.input(settings).run(call).await?.stdout))
}

#[derive(Clone)]
pub struct Program {
    setup: String,
    words: Vec<String>,
    input: Option<String>,
}

impl Program {
    pub fn new(name: &str) -> Self {
        Self { setup: String::new(), words: vec![name.to_owned()], input: None }
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.words.extend(words.into_iter().map_into());
        self
    }

    pub fn switch(self, switch: &str, on: bool) -> Self {
        self.words(on.then_some(switch))
    }

    pub fn option(self, option: &str, value: Option<impl ToString>) -> Self {
        self.words(value.into_iter().flat_map(|value| [option.to_owned(), value.to_string()]))
    }

    /// Shell commands to run first, in the same shell.
    pub fn after(mut self, commands: &str) -> Self {
        self.setup.extend([commands, "\n"]);
        self
    }

    /// For secrets, which must not be among a process's arguments.
    pub fn input(self, input: String) -> Self {
        Self { input: Some(input), ..self }
    }

    pub fn command_line(&self) -> &[String] {
        &self.words
    }

    pub fn has_arguments(&self) -> bool {
        self.words.len() > 1
    }

    /// Leaves out the input.
    pub fn script(&self) -> String {
        [PRELUDE, &self.setup, &self.words.iter().map(|word| quote(word)).join(" ")].concat()
    }

    pub async fn output(&self, call: &ModuleContext) -> Result<Output> {
        match &self.input {
            Some(input) => call.run_with(&self.script(), input.as_bytes()).await,
            None => call.run(&self.script()).await,
        }
    }

    pub async fn run(&self, call: &ModuleContext) -> Result<Output> {
        self.run_accepting(call, Output::success).await
    }

    /// As [`Self::run`], for a program that may exit with another status than 0 without having failed.
    pub async fn run_accepting(&self, call: &ModuleContext, accepts: fn(&Output) -> bool) -> Result<Output> {
        let output = self.output(call).await?;
        if accepts(&output) { Ok(output) } else { Err(Error::failed(self.complaint(&output))) }
    }

    /// Runs it, and gives what it printed without the last line's end.
    pub async fn text(&self, call: &ModuleContext) -> Result<String> {
        Ok(lossy(self.run(call).await?.stdout.trim_ascii_end()))
    }

    /// For a program that exits with 0 for yes and 1 for no. Any other status is a failure.
    pub async fn answer(&self, call: &ModuleContext) -> Result<bool> {
        Ok(self.run_accepting(call, |output| matches!(output.status, 0 | 1)).await?.success())
    }

    /// Runs it, except under `--check`.
    pub async fn change(&self, call: &ModuleContext) -> Result<()> {
        if call.check { Ok(()) } else { self.run(call).await.map(drop) }
    }

    /// A failed task that carries `rc`, `stdout` and `stderr`, for `until` and `failed_when` to read.
    pub fn failure(&self, output: &Output) -> ModuleResult {
        ModuleResult::failure(self.complaint(output)).with_output(output)
    }

    fn complaint(&self, output: &Output) -> String {
        let said = lossy(if output.stderr.trim_ascii().is_empty() { &output.stdout } else { &output.stderr });
        format!("{} exited with status {}: {}", self.words[0], output.status, said.trim())
    }
}
