//! The etcd commands.

mod flags;
mod history;
mod maintenance;
mod membership;
mod render;
mod status;

use std::process::ExitCode;

use clap::Subcommand;
use quorate_base::error::Result;

use super::options::Options;

/// The etcd subcommands.
#[derive(Subcommand)]
pub enum Command {
    /// Show each host's member, and how many more failures the cluster survives
    Status(status::Inspect),
    /// Find what is wrong, with the evidence and the command that fixes it
    Doctor(status::Inspect),
    /// Start a new, empty cluster
    Bootstrap(membership::Bootstrap),
    /// Join hosts one at a time, even if they hold old data or a cluster of their own
    Add(membership::Add),
    /// Take members out, reachable or not
    Remove(membership::Remove),
    /// Put a new host in an old member's place, reusing its data if the new host has it
    Replace(membership::Replace),
    /// Make the least destructive repair that works
    RecoverCluster(membership::Recover),
    /// Bring the membership to the inventory
    Apply(membership::Apply),
    /// Show what apply would do
    Plan(membership::Apply),
    /// Keep hosts with an empty data directory from starting a new cluster; restarts nothing
    FixStartScript(maintenance::FixStartScript),
    /// Print a host's etcd settings as a join would write them
    Render(render::Render),
    /// Keep a v2 discovery entry up to date
    #[command(subcommand)]
    Discovery(maintenance::Discovery),
    /// Save the data to a file, or restore it from one
    #[command(subcommand)]
    Snapshot(maintenance::Snapshot),
    /// Restart the members one at a time, the leader last
    Restart(maintenance::Restart),
    /// Move the members to another version of etcd, one at a time
    Upgrade(maintenance::Upgrade),
    /// Give free space back, one member at a time; also clears a NOSPACE alarm
    Defrag(maintenance::Defrag),
    /// Show who changed what and when
    History(history::History),
}

pub async fn run(options: &Options, command: Command) -> Result<ExitCode> {
    match command {
        Command::Status(command) => command.status(options).await,
        Command::Doctor(command) => command.doctor(options).await,
        Command::Bootstrap(command) => command.run(options).await,
        Command::Add(command) => command.run(options).await,
        Command::Remove(command) => command.run(options).await,
        Command::Replace(command) => command.run(options).await,
        Command::RecoverCluster(command) => command.run(options).await,
        Command::Apply(command) => command.run(options).await,
        Command::Plan(command) => command.dry().run(options).await,
        Command::FixStartScript(command) => command.run(options).await,
        Command::Render(command) => command.run(options).await,
        Command::Discovery(command) => command.run(options).await,
        Command::Snapshot(command) => command.run(options).await,
        Command::Restart(command) => command.run(options).await,
        Command::Upgrade(command) => command.run(options).await,
        Command::Defrag(command) => command.run(options).await,
        Command::History(command) => command.run(options).await,
    }
}
