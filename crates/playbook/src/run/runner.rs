//! Runs playbooks play by play, and each play batch by batch.

use std::ops::ControlFlow;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_template::Scope;

use super::batch::Batch;
use super::context::{Request, RunContext};
use super::play::PlayContext;
use super::play_keywords::{PlayKeywords, PlayListing};
use super::roster::Roster;
use super::start::StartPoint;
use super::store::{Host, HostState};
use super::strategy::Strategy;
use super::{interpreters, prompts};
use crate::event::{Callback, Event};
use crate::hook::TaskHook;
use crate::load::{ExternalTasks, Loader};
use crate::model::{Play, Playbook};

/// How a run ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Succeeded,
    HostsFailed,
    HostsUnreachable,
}

impl RunStatus {
    /// As Ansible's.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::HostsFailed => 2,
            Self::HostsUnreachable => 4,
        }
    }
}

/// Runs playbooks on a fleet's hosts, and reports to a [`Callback`].
pub struct Runner {
    run: Arc<RunContext>,
    start: StartPoint,
}

impl Runner {
    pub fn new(
        fleet: &ConnectionManager,
        loader: Arc<Loader>,
        request: Request,
        callback: Arc<dyn Callback>,
        hook: Arc<dyn TaskHook>,
    ) -> Result<Self> {
        let start = StartPoint::new(&request);
        Ok(Self { run: Arc::new(RunContext::new(fleet, loader, request, callback, hook)?), start })
    }

    /// Finds the faults in a play's own keywords that can be found before it starts.
    pub fn check(&self, play: &Play) -> Result<()> {
        PlayKeywords { run: &self.run, play, scope: Scope::default() }.check()
    }

    /// What `--list-hosts`, `--list-tasks` and `--list-tags` show. Nothing is asked, and no host is touched.
    pub fn listing(&self, play: &Arc<Play>) -> Result<PlayListing> {
        self.run.hosts.enter_folder(&play.folder)?;
        let scope = Batch::play_scope(&self.run, play, &prompts::default_answers(play))?;
        PlayKeywords { run: &self.run, play, scope }.listing()
    }

    /// Asks the hosts of these tasks for the interpreters that their modules need, and warns of each that is missing.
    pub async fn check_interpreters(&self, tasks: &ExternalTasks) {
        interpreters::warn_of_missing(&self.run, tasks).await;
    }

    /// Stops after the first playbook in which a host failed. An error is one that no single host is to blame for.
    pub async fn run(&self, playbooks: &[Playbook]) -> Result<RunStatus> {
        let run = &self.run;
        if let Some(cache) = &run.fact_cache {
            cache.load(&run.hosts, run.request.flush_cache, &run.notifier);
        }
        for playbook in playbooks {
            let ended = self.plays(&playbook.plays).await;
            run.background.finish().await;
            let custom = &run.custom_stats.lock().clone();
            run.notifier.notify(Event::Recap { playbook: &playbook.path, hosts: &run.hosts.stats(), custom });
            ended?;
            if run.hosts.any(HostState::Unreachable) {
                return Ok(RunStatus::HostsUnreachable);
            } else if run.hosts.any(HostState::Failed) {
                return Ok(RunStatus::HostsFailed);
            }
        }
        match &run.request.start_at_task {
            Some(name) if !self.start.is_reached() => {
                Err(Error::failed(format!("--start-at-task: no task that was reached is named `{name}`"))
                    .hint("--list-tasks shows the names; tasks inside an include cannot be started at"))
            }
            _ => Ok(RunStatus::Succeeded),
        }
    }

    async fn plays(&self, plays: &[Arc<Play>]) -> Result<()> {
        for play in plays {
            if self.play(play).await?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Breaks when the rest of the playbook must not run.
    async fn play(&self, play: &Arc<Play>) -> Result<ControlFlow<()>> {
        let run = &self.run;
        run.hosts.enter_folder(&play.folder)?;
        let answers = prompts::answers(run, play)?;
        let keywords = PlayKeywords { run, play, scope: Batch::play_scope(run, play, &answers)? };
        let selection = keywords.selection()?;
        let (options, batches) = (keywords.options()?, keywords.batches(&selection.ordered)?);
        let started = Event::PlayStarted { name: &selection.name, place: &play.place };
        if batches.is_empty() {
            run.notifier.notify(started);
            run.notifier.notify(Event::NoHostsMatched);
        }
        let roster = Arc::new(Roster::new(selection.matched.clone()));
        let batch = |members: &[Host]| {
            Batch::new(PlayContext {
                name: selection.name.clone(),
                options,
                roster: roster.clone(),
                hosts: members.iter().cloned().collect(),
                ..PlayContext::without_hosts(run, play, &answers)
            })
        };
        if self.start.is_reached() && !run.request.step {
            batch(&selection.ordered).connect_early(batches.first().map_or(0, |first| first.len()));
        }
        for members in batches {
            run.notifier.notify(started);
            let count_ok = || members.iter().filter(|host| run.hosts.state(host) == HostState::Ok).count();
            let all_were_ok = count_ok() == members.len();
            let batch = batch(members);
            Strategy::new(&batch, &self.start).run().await?;
            if batch.is_aborted() || (all_were_ok && count_ok() == 0) {
                return Ok(ControlFlow::Break(()));
            } else if batch.has_play_ended() {
                break;
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
