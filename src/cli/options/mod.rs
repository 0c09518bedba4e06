//! Flags that every command takes, before or after its name.

pub mod connection;
pub mod sources;

use clap::{ArgAction, Args, Parser};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub sources: sources::Sources,
    #[command(flatten)]
    pub connection: connection::Connection,
    /// Say more; repeat for more still
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

pub fn parse<T: Parser>() -> T {
    T::parse()
}
