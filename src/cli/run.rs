//! `quorate run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_playbook as playbook;
use quorate_playbook::{Job, Loader, Request, Runner};

use super::options::{Options, connection};
use crate::etcd_tasks::{self, EtcdHook};
use crate::report;
use crate::report::run::{Format, Results};

/// Ansible's exit codes, besides those of a [`playbook::RunStatus`].
const ERROR: u8 = 1;
const BAD_OPTIONS: u8 = 5;
const INTERRUPTED: u8 = 99;

#[derive(clap::Args)]
#[command(infer_long_args = true)]
pub struct Arguments {
    /// Which hosts, such as `all` or `web:!web3`
    pattern: String,
    /// The command, or the module's parameters as key=value or JSON
    #[arg(short, long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    args: Option<String>,
    /// The module; `shell` has pipes and redirection [default: command]
    #[arg(short, long, value_name = "MODULE")]
    module_name: Option<String>,
    /// Directories of modules, with colons between them; may be repeated
    #[arg(short = 'M', long, value_delimiter = ':', value_name = "PATH")]
    module_path: Vec<PathBuf>,
    /// Change nothing, and say what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Show how files change
    #[arg(short = 'D', long)]
    diff: bool,
    /// Run it as an async job, which is ended after this long
    #[arg(short = 'B', long, value_name = "SECONDS")]
    background: Option<u32>,
    /// With --background, 0 leaves the job running and prints its ID; any other value waits for it
    #[arg(short = 'P', long, value_name = "SECONDS", default_value_t = 15, hide_default_value = true)]
    poll: u32,
    /// Also write each host's result, as JSON, to a file of its name in this directory
    #[arg(short, long, value_name = "DIRECTORY")]
    tree: Option<PathBuf>,
    /// Find group_vars, files, modules and plugins here [default: the current directory]
    #[arg(long, value_name = "DIRECTORY")]
    playbook_dir: Option<PathBuf>,
    /// Only list the hosts
    #[arg(long)]
    list_hosts: bool,
    /// Print one line for each host as it finishes, folding nothing
    #[arg(short, long, conflicts_with = "json")]
    one_line: bool,
    /// Print one JSON document at the end
    #[arg(long)]
    json: bool,
}

/// An error and the exit code that it gives.
struct Stop(u8, Error);

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(ERROR, error)
    }
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let fleet = connection::fleet_for_tasks(options, arguments.playbook_dir.as_deref());
    let outcome = match &fleet {
        Ok(fleet) => perform(options, &arguments, fleet).await,
        Err(error) => Err(error.clone().into()),
    };
    let code = outcome.unwrap_or_else(|Stop(code, mut error)| {
        if let Ok(fleet) = &fleet {
            error.message = fleet.project().vault.mask(&error.message).into();
        }
        report::error(&error);
        code
    });
    Ok(code.into())
}

async fn perform(options: &Options, arguments: &Arguments, fleet: &ConnectionManager) -> Result<u8, Stop> {
    let project = fleet.project();
    let hosts = project.inventory.select(&arguments.pattern)?;
    if arguments.list_hosts {
        report::run::list(&hosts, arguments.json);
        return Ok(0);
    }
    let loader = Arc::new(Loader::new(fleet, arguments.module_path.clone(), etcd_tasks::MODULES)?);
    let playbooks = [arguments.playbook(&loader, fleet).map_err(|error| Stop(BAD_OPTIONS, error))?];
    let request = Request {
        check: arguments.check,
        diff: arguments.diff,
        verbosity: options.verbose,
        limit: options.sources.limit.clone(),
        inventory_sources: options.sources.inventory.clone(),
        ..Request::default()
    };
    let findings = playbook::check(&loader, &playbooks, &request.tags);
    if let Some(error) = findings.errors.into_iter().chain(findings.obstacles).next() {
        return Err(Stop(BAD_OPTIONS, error));
    }
    findings.warnings.iter().for_each(|warning| report::warning(project.vault.mask(warning)));

    let results = Arc::new(Results::new(hosts, &project.vault, arguments.format(), options.verbose > 0));
    let hook = Arc::new(EtcdHook::new(Arc::new(report::etcd::Console::on_stderr()), false));
    let runner = Runner::new(fleet, loader, request, results.clone(), hook)?;
    let outcome = tokio::select! {
        outcome = runner.run(&playbooks) => outcome.map_err(Stop::from),
        Ok(()) = tokio::signal::ctrl_c() => Err(Stop(INTERRUPTED, Error::failed("interrupted"))),
    };
    results.print();
    arguments.tree.iter().try_for_each(|directory| results.write_tree(directory))?;
    Ok(outcome?.exit_code())
}

impl Arguments {
    fn playbook(&self, loader: &Loader, fleet: &ConnectionManager) -> Result<playbook::Playbook> {
        let configured = || fleet.project().config.get("defaults", "module_name", &[]);
        let module = self.module_name.clone().or_else(configured).unwrap_or_else(|| "command".to_owned());
        let parameters = self.args.as_deref().unwrap_or_default();
        if parameters.trim().is_empty() && matches!(module.as_str(), "command" | "shell" | "raw" | "script") {
            return Err(Error::input("there is no command to run").hint("give one with -a, or a module with -m"));
        }
        let job = self.background.map(|seconds| Job { seconds, poll: self.poll });
        loader.ad_hoc(&self.pattern, &module, parameters, job, self.playbook_dir.as_deref().unwrap_or(Path::new(".")))
    }

    fn format(&self) -> Format {
        match (self.json, self.one_line) {
            (true, _) => Format::Json,
            (_, true) => Format::OneLine,
            _ => Format::Folded,
        }
    }
}
