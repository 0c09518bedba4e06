//! `quorate run`.

use std::process::ExitCode;

use super::options::Options;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_: &Options, _: Arguments) -> Result<ExitCode> {
    Err(Error::input("`run` is not built yet"))
}
