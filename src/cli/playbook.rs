//! `quorate playbook`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use quorate_base::error::{Error, Kind, Result};
use quorate_fleet::ConnectionManager;
use quorate_playbook as playbook;
use quorate_playbook::event::Callback;
use quorate_playbook::{Loader, Playbook, Request, RunStatus, Runner, Tags};

use super::options::{Options, connection};
use crate::etcd_tasks::{self, EtcdHook};
use crate::report;
use crate::report::playbook::{Callbacks, Json, Listing};

/// Ansible's exit codes, besides those of a [`RunStatus`].
const ERROR: u8 = 1;
const BAD_PLAYBOOK: u8 = 4;
const INTERRUPTED: u8 = 99;

/// A file at one of these paths is used in its place.
const BUILT_IN: [(&str, &str); 3] = [
    ("playbooks/add-workers.yml", include_str!("../../playbooks/add-workers.yml")),
    ("playbooks/remove-workers.yml", include_str!("../../playbooks/remove-workers.yml")),
    ("playbooks/set-etcd-option.yml", include_str!("../../playbooks/set-etcd-option.yml")),
];

#[derive(clap::Args)]
#[command(infer_long_args = true)]
pub struct Arguments {
    /// Files, NAMESPACE.COLLECTION.NAME, or built-in playbooks such as playbooks/add-workers.yml
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<PathBuf>,
    /// Change nothing, and say what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Show how files change
    #[arg(short = 'D', long)]
    diff: bool,
    /// Run only the tasks with these tags; may be repeated
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Leave out the tasks with these tags; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Start at the first task with this name, in which * and ? are wildcards
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Ask before each task
    #[arg(long)]
    step: bool,
    /// Run handlers even on hosts that have failed
    #[arg(long)]
    force_handlers: bool,
    /// Where a task would start etcd on a host outside the cluster, add the host as `quorate add` does
    #[arg(long)]
    join: bool,
    /// Directories of modules, with colons between them; may be repeated
    #[arg(short = 'M', long, value_delimiter = ':', value_name = "PATH")]
    module_path: Vec<PathBuf>,
    /// Empty the fact cache first
    #[arg(long)]
    flush_cache: bool,
    /// Only check the playbooks, their modules, parameters and filters
    #[arg(long)]
    syntax_check: bool,
    /// Only list each play's hosts
    #[arg(long)]
    list_hosts: bool,
    /// Only list the tasks that would run
    #[arg(long)]
    list_tasks: bool,
    /// Only list the tags
    #[arg(long)]
    list_tags: bool,
    /// Print one JSON document at the end
    #[arg(long)]
    json: bool,
}

/// Errors and the exit code that they give.
struct Stop(u8, Vec<Error>);

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(ERROR, vec![error])
    }
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let fleet = connection::fleet_for_tasks(options, arguments.playbooks.first().and_then(|path| path.parent()));
    let vault = fleet.as_ref().map(|fleet| fleet.project().vault.clone()).unwrap_or_default();
    let prepared = fleet.and_then(|fleet| {
        let callbacks = Callbacks::new(fleet.project(), arguments.json, options.verbose)?;
        Ok((fleet, Arc::new(callbacks)))
    });
    let conclude = {
        let json = match &prepared {
            Ok((_, callbacks)) => callbacks.json.clone(),
            Err(_) => arguments.json.then(|| Arc::new(Json::new(&vault))),
        };
        let only_looks = arguments.only_looks();
        move |Stop(code, errors)| {
            errors.iter().for_each(|error| report::playbook::error(error, &vault));
            if let Some(json) = json.filter(|_| !(only_looks && errors.is_empty())) {
                json.print(errors.first());
            }
            code
        }
    };
    // In a task of its own, since the run may be blocked at a prompt or in a lookup.
    let interrupted = conclude.clone();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            std::process::exit(interrupted(Stop(INTERRUPTED, vec![Error::failed("interrupted")])).into());
        }
    });
    let outcome = match prepared {
        Ok((fleet, callbacks)) => perform(options, &arguments, &fleet, callbacks).await,
        Err(error) => Err(error.into()),
    };
    Ok(conclude(outcome.map_or_else(|stop| stop, |verdict| Stop(verdict.exit_code(), Vec::new()))).into())
}

async fn perform(
    options: &Options,
    arguments: &Arguments,
    fleet: &ConnectionManager,
    callback: Arc<dyn Callback>,
) -> Result<RunStatus, Stop> {
    let project = fleet.project();
    let request = arguments.request(options, fleet)?;
    let loader = Arc::new(Loader::new(fleet, arguments.module_path.clone(), etcd_tasks::MODULES)?);
    let playbooks = arguments.playbooks.iter().map(|path| load(&loader, path)).collect::<Result<Vec<_>, _>>()?;
    let hook = Arc::new(EtcdHook::new(Arc::new(report::etcd::Console::on_stderr()), arguments.join));
    let runner = Runner::new(fleet, loader.clone(), request.clone(), callback, hook)?;

    let listing = arguments.listing();
    if arguments.syntax_check || !listing.lists_anything() {
        let mut findings = playbook::check(&loader, &playbooks, &request.tags);
        let plays = playbooks.iter().flat_map(|playbook| &playbook.plays);
        findings.errors.extend(plays.filter_map(|play| runner.check(play).err()));
        if !arguments.syntax_check {
            findings.warnings.retain(|warning| findings.obstacles.iter().all(|obstacle| obstacle.message != *warning));
            findings.errors.append(&mut findings.obstacles);
        }
        findings.warnings.iter().for_each(|warning| report::warning(project.vault.mask(warning)));
        if !findings.errors.is_empty() {
            return Err(Stop(BAD_PLAYBOOK, findings.errors));
        } else if !arguments.only_looks() {
            runner.check_interpreters(&findings.external_tasks).await;
        }
    }
    if arguments.only_looks() {
        let mut listings = Vec::new();
        for Playbook { path, plays } in &playbooks {
            let plays = plays.iter().filter(|_| listing.lists_anything());
            listings.push((path.as_path(), plays.map(|play| runner.listing(play)).collect::<Result<_>>()?));
        }
        report::playbook::list(&listings, listing);
        return Ok(RunStatus::Succeeded);
    }
    let code = |error: &Error| if error.kind == Kind::Input { BAD_PLAYBOOK } else { ERROR };
    runner.run(&playbooks).await.map_err(|error| Stop(code(&error), vec![error]))
}

fn load(loader: &Loader, path: &Path) -> Result<Playbook, Stop> {
    if let Some((_, text)) = BUILT_IN.iter().find(|(name, _)| path == Path::new(name) && !path.exists()) {
        return Ok(loader.playbook_of(text, path)?);
    }
    let in_collection = path.to_str().filter(|_| !path.exists()).and_then(|name| loader.collection_playbook(name));
    let path = in_collection.as_deref().unwrap_or(path);
    if !path.exists() || path.is_dir() {
        return Err(Error::input(format!("there is no playbook at {}", path.display())).into());
    }
    loader.playbook(path).map_err(|error| Stop(BAD_PLAYBOOK, vec![error]))
}

impl Arguments {
    fn listing(&self) -> Listing {
        Listing { hosts: self.list_hosts, tasks: self.list_tasks, tags: self.list_tags, json: self.json }
    }

    fn only_looks(&self) -> bool {
        self.syntax_check || self.listing().lists_anything()
    }

    fn request(&self, options: &Options, fleet: &ConnectionManager) -> Result<Request> {
        let config = &fleet.project().config;
        let tags = |key, variable, given: &[String]| {
            let configured = config.list("tags", key, &[variable]).unwrap_or_default();
            configured.iter().chain(given).map(|tag| tag.trim().to_owned()).collect()
        };
        if self.step && !io::stdin().is_terminal() {
            return Err(Error::input("--step needs a terminal to ask on"));
        }
        let mut only: Vec<_> = tags("run", "ANSIBLE_RUN_TAGS", &self.tags);
        if self.list_tags && only.is_empty() {
            only = vec!["all".into(), "never".into()];
        }
        Ok(Request {
            check: self.check,
            diff: self.diff || config.flag("diff", "always", &["ANSIBLE_DIFF_ALWAYS"])? == Some(true),
            tags: Tags { only, skip: tags("skip", "ANSIBLE_SKIP_TAGS", &self.skip_tags) },
            start_at_task: self.start_at_task.clone(),
            step: self.step,
            force_handlers: self.force_handlers,
            flush_cache: self.flush_cache,
            verbosity: options.verbose,
            limit: options.sources.limit.clone(),
            inventory_sources: options.sources.inventory.clone(),
        })
    }
}
