//! Flags that say how hosts are reached.

#[derive(clap::Args)]
pub struct Connection {}
