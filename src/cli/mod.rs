//! The command line: flags in, a typed request out.

pub mod etcd;
mod examples;
pub mod galaxy;
mod groups;
pub mod inventory;
pub mod manual;
pub mod options;
pub mod playbook;
pub mod run;
#[cfg(test)]
mod tests;
pub mod vault;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use quorate_base::error::Kind;

use options::Options;

/// Changes etcd membership safely and runs Ansible playbooks, over SSH alone
#[derive(Parser)]
#[command(name = "quorate", version)]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Etcd(Box<etcd::Command>),
    /// Show the inventory, as ansible-inventory does
    Inventory(inventory::Arguments),
    /// Run playbooks, as ansible-playbook does
    Playbook(Box<playbook::Arguments>),
    /// Run one command or module on many hosts, as ansible does
    Run(Box<run::Arguments>),
    /// Encrypt, decrypt and edit secrets, as ansible-vault does
    #[command(subcommand)]
    Vault(vault::Command),
    /// Install roles and collections, as ansible-galaxy does
    #[command(subcommand)]
    Galaxy(galaxy::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a directory
    ManPages { directory: PathBuf },
}

impl Cli {
    pub fn from_arguments() -> Self {
        options::parse(groups::add(Self::with_examples()))
    }

    pub fn with_examples() -> clap::Command {
        examples::add(Self::command())
    }
}

pub fn exit_code(kind: Kind) -> ExitCode {
    ExitCode::from(match kind {
        Kind::Failed => 1,
        Kind::Input => 2,
        Kind::Refused => 3,
    })
}
