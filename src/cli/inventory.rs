//! `quorate inventory`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::ArgGroup;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Inventory, Project};

use super::options::Options;
use crate::report::inventory::View;
use crate::report::{self, Terminal};

#[derive(clap::Args)]
#[command(infer_long_args = true, group = ArgGroup::new("action").required(true).args(["list", "host", "graph"]))]
pub struct Arguments {
    /// Print every group, and every host's variables, as JSON
    #[arg(long)]
    list: bool,
    /// Print one host's variables as JSON
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// Print the groups and their hosts as a tree
    #[arg(long)]
    graph: bool,
    /// The group that --graph starts from
    #[arg(default_value = "all", conflicts_with_all = ["list", "host"])]
    group: String,
    /// Print YAML instead of JSON
    #[arg(short, long)]
    yaml: bool,
    /// Show variables in --graph
    #[arg(long)]
    vars: bool,
    /// Leave each variable on the group that sets it, instead of merging it into the hosts
    #[arg(long)]
    export: bool,
    /// Also read the group_vars and host_vars here [default: the current directory]
    #[arg(long, value_name = "DIRECTORY")]
    playbook_dir: Option<PathBuf>,
    /// Print the variables from encrypted files, which are otherwise masked
    #[arg(long)]
    show_secrets: bool,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let mut request = options.sources.request();
    request.playbook_directory = arguments.playbook_dir.as_deref();
    request.passwords.conceal = !arguments.show_secrets;
    let project = Project::load(&request, Arc::new(Terminal))?;
    if project.inventory.hosts().is_empty() {
        report::warning("the inventory has no hosts; -i names one");
    }
    let view = View { project: &project, export: arguments.export, yaml: arguments.yaml };
    match &arguments.host {
        Some(pattern) => view.host(&one_host(&project.inventory, pattern)?)?,
        None if arguments.graph => view.graph(&arguments.group, arguments.vars)?,
        None => view.list()?,
    }
    if project.vault.has_concealed() && (arguments.vars || !arguments.graph) {
        report::warning("variables from encrypted files are masked; --show-secrets prints them");
    }
    Ok(ExitCode::SUCCESS)
}

fn one_host(inventory: &Inventory, pattern: &str) -> Result<Arc<str>> {
    match inventory.matching(pattern)?.as_slice() {
        [] => Err(inventory.unknown_host(pattern)),
        [host] => Ok(host.clone()),
        hosts => Err(Error::input(format!("--host takes one host, and `{pattern}` matches {}", hosts.len()))),
    }
}
