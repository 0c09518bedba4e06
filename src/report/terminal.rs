//! The two output streams and the operator's keyboard.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use console::style;
use indicatif::MultiProgress;
use serde::Serialize;
use zeroize::Zeroizing;

use crate::ask::Ask;
use crate::error::{Error, Result};

static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Bars added here are lifted while a line is printed, and hidden when stderr is no terminal.
pub fn progress() -> &'static MultiProgress {
    &PROGRESS
}

/// Prints a line to stdout.
pub fn result(text: impl Display) {
    line(io::stdout(), text);
}

pub fn json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(text) => result(text),
        Err(cause) => error(&Error::failed(cause).within("cannot write JSON")),
    }
}

/// Prints a line to stderr.
pub fn note(text: impl Display) {
    line(io::stderr(), text);
}

pub fn warning(text: impl Display) {
    note(format_args!("{} {text}", style("warning:").yellow().bold().for_stderr()));
}

pub fn error(error: &Error) {
    note(format_args!("{} {error}", style("error:").red().bold().for_stderr()));
    if let Some(hint) = &error.hint {
        note(format_args!("{} {hint}", style("hint:").cyan().bold().for_stderr()));
    }
}

fn line(mut stream: impl Write, text: impl Display) {
    let text = format!("{text}\n");
    // A reader that went away, such as `head`, must not stop a change half-way.
    let _ = PROGRESS.suspend(|| stream.write_all(text.as_bytes()));
}

pub struct Terminal;

impl Ask for Terminal {
    fn confirm(&self, question: &str) -> Option<bool> {
        if !io::stdin().is_terminal() {
            return None;
        }
        PROGRESS.suspend(|| {
            write!(io::stderr(), "{question} [y/N] ").ok()?;
            let mut answer = String::new();
            io::stdin().read_line(&mut answer).ok()?;
            Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
        })
    }

    fn secret(&self, prompt: &str) -> Result<Zeroizing<String>> {
        let typed = PROGRESS.suspend(|| rpassword::prompt_password(prompt));
        let what = prompt.trim_end_matches([':', ' ']);
        typed.map(Zeroizing::new).map_err(|cause| Error::input(format!("cannot ask for \"{what}\": {cause}")))
    }

    fn warn(&self, message: &str) {
        warning(message);
    }
}
