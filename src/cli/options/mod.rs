//! Flags that every command takes, before or after its name.

pub mod connection;
pub mod sources;

use std::ffi::OsString;
use std::sync::Arc;

use clap::{ArgAction, Args, Command, Parser};
use quorate_base::error::Result;
use quorate_inventory::Project;

use crate::report::{self, Terminal};

#[derive(Args)]
pub struct Options {
    /// Say more; repeat for more still. The etcd commands show each login, script and request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub sources: sources::Sources,
    #[command(flatten)]
    pub connection: connection::Connection,
}

impl Options {
    /// Reads the settings, the inventory and the extra variables. It may prompt and run scripts, so call it once.
    pub fn project(&self) -> Result<Project> {
        Project::load(&self.sources.request(), Arc::new(Terminal))
    }
}

pub fn parse<T: Parser>(command: Command) -> T {
    // As in Ansible, a flag that takes one value may be repeated, and the last wins.
    let mut command = command.args_override_self(true);
    let arguments = commands_first(&command, std::env::args_os().collect());
    let mut matches = command.try_get_matches_from_mut(arguments).unwrap_or_else(|error| exit(&error));
    T::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

/// clap's own `exit` would give 0 for a `--help` or `--version` that could not be written.
fn exit(error: &clap::Error) -> ! {
    if error.use_stderr() {
        error.exit();
    }
    report::check_written("stdout", error.print());
    std::process::exit(report::output_error().inspect(report::error).map_or(0, |_| 1))
}

/// Moves the names of the command ahead of the global flags, keeping the flags in order.
/// Otherwise clap lets an `-e` after the command replace every `-e` before it.
fn commands_first(root: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut command, mut start) = (root, 1);
    let mut globals = Command::new("globals")
        .no_binary_name(true)
        .disable_help_flag(true)
        .args_override_self(true)
        .allow_external_subcommands(true);
    while command.has_subcommands() && start < arguments.len() {
        globals = globals.args(command.get_arguments().filter(|flag| flag.is_global_set()));
        let Ok(matches) = globals.clone().try_get_matches_from(&arguments[start..]) else { break };
        let Some((name, rest)) = matches.subcommand() else { break };
        let Some(subcommand) = command.find_subcommand(name) else { break };
        let end = arguments.len() - rest.get_raw("").map_or(0, Iterator::count);
        arguments[start..end].rotate_right(1);
        (command, start) = (subcommand, start + 1);
    }
    arguments
}
