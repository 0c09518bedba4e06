//! `quorate galaxy`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use quorate_base::error::Result;
use quorate_base::path::expand_home;
use quorate_galaxy::{Installer, Replace, Requirements, Server};
use quorate_inventory::Config;

use crate::report::{self, Terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Install the roles and collections of a requirements file, or the roles that are named
    Install(Arguments),
    /// Install roles alone
    #[command(subcommand)]
    Role(Install),
    /// Install collections alone
    #[command(subcommand)]
    Collection(Install),
}

#[derive(Subcommand)]
pub enum Install {
    /// Install those of a requirements file, or those that are named
    Install(Arguments),
}

#[derive(clap::Args)]
#[command(infer_long_args = true)]
pub struct Arguments {
    /// A role as OWNER.NAME[,VERSION], a collection as NAMESPACE.NAME[:RANGE], git+URL[,REVISION], or an archive
    #[arg(required_unless_present = "requirements_file", conflicts_with = "requirements_file", value_name = "NAME")]
    names: Vec<String>,
    /// A requirements.yml
    #[arg(short, long, alias = "role-file", value_name = "FILE")]
    requirements_file: Option<PathBuf>,
    /// Install into this folder [default: the first of roles_path, or of collections_path]
    #[arg(short, long, aliases = ["roles-path", "collections-path"], value_name = "FOLDER")]
    path: Option<PathBuf>,
    /// Ask only this Galaxy server: a URL, or a name in server_list
    #[arg(short, long)]
    server: Option<String>,
    /// Do not check the Galaxy server's certificate
    #[arg(long)]
    ignore_certs: bool,
    /// Leave out dependencies
    #[arg(short, long, conflicts_with = "force_with_deps")]
    no_deps: bool,
    /// Replace what is named, even if it is installed
    #[arg(long)]
    force: bool,
    /// Replace its dependencies too
    #[arg(long)]
    force_with_deps: bool,
    /// Take the newest version of each collection that is allowed
    #[arg(short = 'U', long)]
    upgrade: bool,
    /// Allow a collection's pre-releases
    #[arg(long)]
    pre: bool,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let (arguments, takes_roles, takes_collections) = match command {
        Command::Install(arguments) => (arguments, true, true),
        Command::Role(Install::Install(arguments)) => (arguments, true, false),
        Command::Collection(Install::Install(arguments)) => (arguments, false, true),
    };
    let wanted = match &arguments.requirements_file {
        Some(file) => Requirements::read(file)?,
        None if takes_roles => Requirements::of_roles(&arguments.names)?,
        None => Requirements::of_collections(&arguments.names)?,
    };
    let config = Config::find(&Terminal)?;
    let installer = Installer {
        servers: Server::configured(&config, arguments.server.as_deref(), arguments.ignore_certs)?,
        replace: arguments.replace(),
        with_dependencies: !arguments.no_deps,
        allows_prereleases: arguments.pre,
        report: &report::galaxy::event,
    };
    let first = |key, variable| config.paths("defaults", key, &[variable])?.into_iter().next();
    if takes_roles {
        let folder = arguments.path.clone().or_else(|| first("roles_path", "ANSIBLE_ROLES_PATH"));
        installer.install_roles(&wanted, &folder.unwrap_or_else(|| expand_home("~/.ansible/roles")))?;
    } else if !wanted.roles.is_empty() {
        report::warning("the file's roles are left out; `quorate galaxy install` takes both kinds");
    }
    if takes_collections {
        // Where both kinds are installed, --path is that of the roles.
        let folder = arguments.path.filter(|_| !takes_roles).or_else(|| {
            first("collections_paths", "ANSIBLE_COLLECTIONS_PATHS")
                .or(first("collections_path", "ANSIBLE_COLLECTIONS_PATH"))
        });
        installer.install_collections(&wanted, &folder.unwrap_or_else(|| expand_home("~/.ansible/collections")))?;
    } else if !wanted.collections.is_empty() {
        report::warning("the file's collections are left out; `quorate galaxy install` takes both kinds");
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn replace(&self) -> Replace {
        match self {
            Self { force_with_deps: true, .. } => Replace::All,
            Self { force: true, .. } => Replace::Named,
            Self { upgrade: true, .. } => Replace::Older,
            _ => Replace::Nothing,
        }
    }
}
