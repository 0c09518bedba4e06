//! quorate: an agentless fleet tool over SSH that changes etcd membership safely.

mod ask;
mod cli;
mod error;
mod etcd;
mod fleet;
mod inventory;
mod playbook;
mod remote;
mod report;
mod template;

use std::process::ExitCode;

use cli::{Cli, Command};

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { options, command } = Cli::from_arguments();
    let outcome = match command {
        Command::Etcd(command) => cli::etcd::run(&options, command).await,
        Command::Inventory(arguments) => cli::inventory::run(&options, arguments).await,
        Command::Playbook(arguments) => cli::playbook::run(&options, *arguments).await,
        Command::Run(arguments) => cli::run::run(&options, *arguments).await,
        Command::Completions { shell } => cli::manual::completions(shell),
        Command::ManPages { directory } => cli::manual::man_pages(&directory),
    };
    outcome.unwrap_or_else(|error| {
        report::error(&error);
        cli::exit_code(error.kind)
    })
}
