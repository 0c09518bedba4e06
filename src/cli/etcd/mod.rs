//! The etcd commands.

use std::process::ExitCode;

use super::options::Options;
use crate::error::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    Status,
}

pub async fn run(_: &Options, _: Command) -> Result<ExitCode> {
    Err(Error::input("`status` is not built yet"))
}
