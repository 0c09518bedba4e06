//! Flags that say where hosts, variables and secrets come from.

#[derive(clap::Args)]
pub struct Sources {}
