//! Flags that say how hosts are reached.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_base::error::Result;
use quorate_fleet::{ConnectionManager, Flags};
use quorate_inventory::{Project, Request};

use super::Options;
use crate::report::{self, Terminal};

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Log in as this user
    #[arg(short, long, global = true)]
    user: Option<String>,
    /// Log in with this key
    #[arg(long, alias = "key-file", global = true, value_name = "FILE")]
    private_key: Option<PathBuf>,
    /// Ask for the login password
    #[arg(short = 'k', long, global = true)]
    ask_pass: bool,
    /// A file that holds the login password, or a script that prints it
    #[arg(long, alias = "conn-pass-file", global = true, value_name = "FILE")]
    connection_password_file: Option<PathBuf>,
    /// ssh or local [default: ssh]
    #[arg(short, long, global = true, value_name = "TYPE")]
    connection: Option<String>,
    /// Give up on a host that has not let us in after this long [default: 10]
    #[arg(short = 'T', long, global = true, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
    /// Log in to, and run tasks on, at most this many hosts at once [default: all]
    #[arg(short, long, global = true, value_name = "HOSTS")]
    forks: Option<NonZeroUsize>,
    /// Options as for ssh, such as '-o ProxyJump=bastion'
    #[arg(long, global = true, value_name = "OPTIONS", allow_hyphen_values = true)]
    ssh_common_args: Option<String>,
    /// More options as for ssh
    #[arg(long, global = true, value_name = "OPTIONS", allow_hyphen_values = true)]
    ssh_extra_args: Option<String>,
    /// Run tasks as another user; the etcd commands become root without it
    #[arg(short = 'b', long = "become", global = true)]
    escalate: bool,
    /// The user that tasks become [default: root]
    #[arg(long, global = true, value_name = "USER")]
    become_user: Option<String>,
    /// sudo or su [default: sudo]
    #[arg(long, global = true, value_name = "METHOD")]
    become_method: Option<String>,
    /// Ask for the become password
    #[arg(short = 'K', long, alias = "ask-sudo-pass", global = true)]
    ask_become_pass: bool,
    /// A file that holds the become password, or a script that prints it
    #[arg(long, alias = "become-pass-file", global = true, value_name = "FILE")]
    become_password_file: Option<PathBuf>,
}

/// Loads the project and asks for passwords, so call it once.
pub fn fleet(options: &Options) -> Result<ConnectionManager> {
    fleet_of(options, options.project()?, false)
}

/// For `playbook` and `run`. The `group_vars` beside `playbook_directory` count, or else those in the current one.
pub fn fleet_for_tasks(options: &Options, playbook_directory: Option<&Path>) -> Result<ConnectionManager> {
    let project = Project::load(&Request { playbook_directory, ..options.sources.request() }, Arc::new(Terminal))?;
    if let Some(path) = project.config.path("defaults", "log_path", &["ANSIBLE_LOG_PATH"])
        && !path.as_os_str().is_empty()
        && let Err(cause) = report::copy_output_to(&path)
    {
        report::warning(format_args!("log_path: cannot write to {}: {cause}", path.display()));
    }
    project.config.unsupported_settings().iter().for_each(report::warning);
    fleet_of(options, project, true)
}

fn fleet_of(options: &Options, project: Project, sends_environment: bool) -> Result<ConnectionManager> {
    report::hide_secrets_of(&project.vault);
    let given = options.connection.clone();
    let flags = Flags {
        connection: given.connection,
        user: given.user,
        private_key: given.private_key,
        forks: given.forks,
        timeout: given.timeout,
        common_arguments: given.ssh_common_args,
        extra_arguments: given.ssh_extra_args,
        ask_password: given.ask_pass,
        password_file: given.connection_password_file,
        escalate: given.escalate,
        become_user: given.become_user,
        become_method: given.become_method,
        ask_become_password: given.ask_become_pass,
        become_password_file: given.become_password_file,
        sends_environment,
    };
    ConnectionManager::new(project, flags, Arc::new(Terminal))
}
