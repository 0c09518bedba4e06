//! The two output streams and the operator's keyboard.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use console::style;
use indicatif::MultiProgress;
use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use serde::Serialize;
use zeroize::Zeroizing;

use super::secrets::{self, mask};

static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static HAS_FAILED_WRITE: AtomicBool = AtomicBool::new(false);
static OUTPUT_ERROR: OnceLock<Error> = OnceLock::new();

/// Bars added here are lifted while a line is printed, and hidden when stderr is no terminal. Their text does not
/// pass through this module, so the caller must [`mask`] it.
pub fn progress() -> &'static MultiProgress {
    &PROGRESS
}

/// The first failure to write to stdout or stderr, if there has been one. A change should not start after it, since
/// its plan may not have been shown.
pub fn output_error() -> Option<Error> {
    OUTPUT_ERROR.get().cloned()
}

/// Keeps a failed write for [`output_error`]. Printing never fails at once, which would stop a change half-way, and a
/// reader that went away, such as `head`, is no error.
pub fn check_written(stream: &str, outcome: io::Result<()>) {
    HAS_FAILED_WRITE.fetch_or(outcome.is_err(), Ordering::Relaxed);
    if let Some(cause) = outcome.err().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
        OUTPUT_ERROR.get_or_init(|| Error::failed(format!("cannot write to {stream}: {cause}")));
    }
}

/// Whether everything that was printed so far has reached a reader.
pub fn is_read() -> bool {
    !HAS_FAILED_WRITE.load(Ordering::Relaxed)
}

/// Prints a line to stdout.
pub fn result(text: impl Display) {
    line(io::stdout(), "stdout", &secrets::mask_result(&text.to_string()));
}

/// Prints exactly these bytes to stdout, with nothing masked.
pub fn verbatim(bytes: &[u8]) {
    check_written("stdout", io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()));
}

pub fn json(value: &impl Serialize) {
    match secrets::masked_json(value) {
        Ok(text) => line(io::stdout(), "stdout", &text),
        Err(cause) => check_written("stdout", Err(io::Error::other(cause))),
    }
}

/// Prints a line to stderr.
pub fn note(text: impl Display) {
    line(io::stderr(), "stderr", &mask(&text.to_string()));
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

fn line(mut stream: impl Write, name: &str, text: &str) {
    let text = format!("{text}\n");
    check_written(name, PROGRESS.suspend(|| stream.write_all(text.as_bytes()).and_then(|()| stream.flush())));
    check_written("log_path", super::log_file::append(&text));
}

pub struct Terminal;

impl Ask for Terminal {
    fn confirm(&self, question: &str) -> Option<bool> {
        if !io::stdin().is_terminal() {
            return None;
        }
        PROGRESS.suspend(|| {
            write!(io::stderr(), "{} [y/N] ", mask(question)).ok()?;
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
