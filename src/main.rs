//! quorate: an agentless fleet tool over SSH that changes etcd membership safely.

mod cli;
mod etcd_tasks;
mod report;

use std::process::ExitCode;

use cli::{Cli, Command};
use quorate_base::error;

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { options, command } = Cli::from_arguments();
    let is_etcd = matches!(command, Command::Etcd(_));
    // As in Ansible, `playbook` and `run` say nothing about connections before -vvv.
    report::show_events(if is_etcd { options.verbose } else { options.verbose.saturating_sub(2) });
    let outcome = match command {
        Command::Etcd(command) => cli::etcd::run(&options, *command).await,
        Command::Inventory(arguments) => cli::inventory::run(&options, arguments).await,
        Command::Playbook(arguments) => cli::playbook::run(&options, *arguments).await,
        Command::Run(arguments) => cli::run::run(&options, *arguments).await,
        Command::Vault(command) => cli::vault::run(&options, command).await,
        Command::Galaxy(command) => cli::galaxy::run(command),
        Command::Completions { shell } => cli::manual::completions(shell),
        Command::ManPages { directory } => cli::manual::man_pages(&directory),
    };
    if is_etcd && report::has_masked_result() {
        report::warning("values from the vault are masked in this output");
    }
    conclude(outcome)
}

/// Prints the error, if any. Output that could not be written turns success into failure, and keeps any other code.
fn conclude(outcome: error::Result<ExitCode>) -> ExitCode {
    let code = outcome.as_ref().copied().unwrap_or_else(|error| {
        report::error(error);
        cli::exit_code(error.kind)
    });
    let Some(unwritten) = report::output_error().filter(|error| outcome.as_ref().err() != Some(error)) else {
        return code;
    };
    report::error(&unwritten);
    if code == ExitCode::SUCCESS { cli::exit_code(unwritten.kind) } else { code }
}
