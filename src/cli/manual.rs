//! `quorate completions` and `quorate man-pages`, which describe the command line to other programs.

use std::path::Path;
use std::process::ExitCode;

use clap_complete::Shell;
use quorate_base::error::{Error, Result};

use super::Cli;
use crate::report;

pub fn completions(shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::with_examples(), "quorate", &mut script);
    report::result(String::from_utf8_lossy(&script).trim_end());
    Ok(ExitCode::SUCCESS)
}

pub fn man_pages(directory: &Path) -> Result<ExitCode> {
    clap_mangen::generate_to(Cli::with_examples(), directory)
        .map_err(|cause| Error::input(cause).within(directory.display()))?;
    Ok(ExitCode::SUCCESS)
}
