//! The etcd commands.

mod certs;
mod clean;
mod config;
mod discover;
mod flags;
mod history;
mod kubernetes;
mod maintenance;
mod membership;
mod render;
mod snapshot;
mod status;
mod values;

use std::process::ExitCode;

use clap::Subcommand;
use quorate_base::error::Result;

use super::options::Options;

/// The etcd subcommands.
#[derive(Subcommand)]
pub enum Command {
    /// Show each host's member, and how many more failures the cluster survives
    Status(status::Status),
    /// Find what is wrong, with the evidence and the command that fixes it
    Doctor(status::Doctor),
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
    Plan(membership::Plan),
    /// Add or remove a StatefulSet's members one at a time, together with their pods
    Scale(membership::Scale),
    /// Keep hosts with an empty data directory from starting a new cluster; restarts nothing
    FixStartScript(maintenance::FixStartScript),
    /// Print a host's etcd settings as a join would write them
    Render(render::Render),
    /// Keep a v2 discovery entry up to date
    #[command(subcommand)]
    Discovery(maintenance::Discovery),
    /// Save, schedule, list, verify and restore snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    /// List and renew certificates, replace the CA, or turn TLS on
    #[command(subcommand)]
    Certs(certs::Certs),
    /// Show, compare and change etcd's settings
    #[command(subcommand)]
    Config(config::Config),
    /// Restart members one at a time, the leader last
    Restart(maintenance::Restart),
    /// Reboot the members' hosts one at a time, after a command if you give one
    Reboot(maintenance::Reboot),
    /// Make a member the leader
    MoveLeader(maintenance::MoveLeader),
    /// Move the members to a newer version of etcd, one at a time
    Upgrade(maintenance::Upgrade),
    /// Move the members to an older version of etcd, where etcd supports that
    Downgrade(maintenance::Upgrade),
    /// Give free space back, one member at a time; also clears a NOSPACE alarm
    Defrag(maintenance::Defrag),
    /// List and delete the backups and old data that quorate has left on the hosts
    Clean(clean::Clean),
    /// Show who changed what and when
    History(history::History),
}

pub async fn run(options: &Options, command: Command) -> Result<ExitCode> {
    match command {
        Command::Status(command) => command.run(options).await,
        Command::Doctor(command) => command.run(options).await,
        Command::Bootstrap(command) => command.run(options).await,
        Command::Add(command) => command.run(options).await,
        Command::Remove(command) => command.run(options).await,
        Command::Replace(command) => command.run(options).await,
        Command::RecoverCluster(command) => command.run(options).await,
        Command::Apply(command) => command.run(options).await,
        Command::Plan(command) => command.run(options).await,
        Command::Scale(command) => command.run(options).await,
        Command::FixStartScript(command) => command.run(options).await,
        Command::Render(command) => command.run(options).await,
        Command::Discovery(command) => command.run(options).await,
        Command::Snapshot(command) => command.run(options).await,
        Command::Restart(command) => command.run(options).await,
        Command::Certs(command) => command.run(options).await,
        Command::Config(command) => command.run(options).await,
        Command::Reboot(command) => command.run(options).await,
        Command::MoveLeader(command) => command.run(options).await,
        Command::Upgrade(command) => command.upgrade(options).await,
        Command::Downgrade(command) => command.downgrade(options).await,
        Command::Clean(command) => command.run(options).await,
        Command::Defrag(command) => command.run(options).await,
        Command::History(command) => command.run(options).await,
    }
}
