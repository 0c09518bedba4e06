//! The Python process that runs plugins. Each message to it and from it is one line of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use minijinja::Value;

use crate::blocking::blocking;
use crate::error::{Outcome, TemplateError, fail};
use crate::python::json::to_json;

pub struct Worker {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

/// The Python of the Ansible that is on `PATH`, which has its libraries, or else any.
pub fn python() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let find = |name| std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    let ansibles = find("ansible").and_then(|program| Some(program.canonicalize().ok()?.with_file_name("python3")));
    ansibles.filter(|program| program.is_file()).or_else(|| find("python3"))
}

impl Worker {
    pub fn start() -> Outcome<Self> {
        let python = python().ok_or_else(|| TemplateError::new("it needs python3 on this machine"))?;
        let mut command = Command::new(&python);
        // Python would otherwise import from the current directory.
        command.args([
            "-B",
            "-c",
            concat!("import sys; sys.path[:] = filter(None, sys.path)\n", include_str!("worker.py")),
        ]);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut process = started.map_err(|cause| TemplateError::new(cause).within(python.display()))?;
        match (process.stdin.take(), process.stdout.take()) {
            (Some(input), Some(output)) => Ok(Self { process, input, output: BufReader::new(output) }),
            _ => fail("Python started without its pipes"),
        }
    }

    pub fn send(&mut self, message: &Value) -> Outcome {
        let mut reply = String::new();
        let exchange = || -> io::Result<usize> {
            self.input.write_all((to_json(message, None, false) + "\n").as_bytes())?;
            self.output.read_line(&mut reply)
        };
        match blocking(exchange) {
            Ok(1..) => serde_json::from_str(&reply).map_err(TemplateError::new),
            _ => fail("Python ended without an answer"),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
