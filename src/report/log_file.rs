//! The copy of a run's output that Ansible's `log_path` setting asks for.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

static FILE: OnceLock<File> = OnceLock::new();

/// A new file is private, since it will hold what tasks print.
pub fn copy_output_to(path: &Path) -> io::Result<()> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    FILE.get_or_init(|| file);
    Ok(())
}

/// Each entry is one write, so that those of runs which share the file do not mix.
pub(super) fn append(text: &str) -> io::Result<()> {
    let Some(mut file) = FILE.get() else { return Ok(()) };
    let (now, text) = (jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S,%3f"), console::strip_ansi_codes(text));
    let (process, user) = (std::process::id(), std::env::var("USER").unwrap_or_default());
    file.write_all(
        format!(
            "{now} p={process} u={user} n=quorate | {}",
            text.strip_prefix('\n').filter(|rest| !rest.is_empty()).unwrap_or(&text)
        )
        .as_bytes(),
    )
}
