//! Builds a script for a POSIX shell, in which values stay text whatever they hold.

use std::fmt::{self, Display};

use crate::quote::{printf_format, quote};

/// Each method adds whole lines. Only values and arguments are quoted, so names and code must be our own.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script(String);

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    /// `name=value`
    pub fn set(self, name: &str, value: impl AsRef<str>) -> Self {
        self.code(&format!("{name}={}", quote(value.as_ref())))
    }

    pub fn set_all(self, values: &[(&str, &str)]) -> Self {
        values.iter().fold(self, |script, (name, value)| script.set(name, value))
    }

    /// Sets `$1`, `$2` and so on.
    pub fn arguments(self, arguments: &[impl AsRef<str>]) -> Self {
        self.call("set --", arguments)
    }

    /// Shell code as it is, usually from `include_str!`.
    pub fn code(mut self, code: &str) -> Self {
        self.0.extend([code, if code.ends_with('\n') { "" } else { "\n" }]);
        self
    }

    /// Runs a function or a program.
    pub fn call(self, command: &str, arguments: &[impl AsRef<str>]) -> Self {
        let line = arguments.iter().fold(command.to_owned(), |line, argument| line + " " + &quote(argument.as_ref()));
        self.code(&line)
    }

    /// Runs a function or a program with exactly these bytes on its stdin.
    pub fn feed(self, input: &[u8], command: &str, arguments: &[impl AsRef<str>]) -> Self {
        self.call(&format!("printf {} | {command}", printf_format(input)), arguments)
    }

    /// Runs `command` if the line before fails.
    pub fn or_else(mut self, command: &str) -> Self {
        self.0.pop();
        self.code(&format!(" || {command}"))
    }

    pub fn finish(self) -> String {
        self.0
    }
}

impl Display for Script {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_every_value_back_as_it_was() {
        let (value, bytes) = ("it's $(id) `id` \"\\\n*", b"-n %s\0\xff'\\\n");
        let script = Script::new()
            .set("value", value)
            .arguments(&["", value])
            .code(r#"show() { printf '<%s>' "$@"; }; show "$value" "$@""#)
            .call("show", &[value])
            .feed(bytes, "cat", &["-"])
            .call("false", &[value])
            .or_else("show failed");
        let output = std::process::Command::new("sh").args(["-c", &script.finish()]).output().unwrap();
        assert_eq!(output.stdout, [format!("<{value}><><{value}><{value}>").as_bytes(), bytes, b"<failed>"].concat());
    }
}
