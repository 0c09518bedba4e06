//! Keeps tasks from breaking an etcd cluster: restarts are rolled, and an empty host is joined or not started.

mod effect;
mod member;
mod queue;
mod survey;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;

use super::invoke::Invocation;
use super::turn::Turn;
use crate::error::{Error, Result};
use crate::etcd::conduct::{Request, conduct};
use crate::etcd::diagnose::stake::{self, Outside, Outsider, Rank};
use crate::etcd::execute::Cue;
use crate::etcd::plan::{Intent, TaskChange, Terms};
use crate::etcd::words::list;
use crate::playbook::event::Event;
use crate::playbook::link::{Link, Trouble};
use crate::playbook::modules::Outcome;
use crate::playbook::values;
use crate::remote::quote;
use effect::Effect;
use queue::Queue;
use survey::Survey;

/// Variables that turn each of the two off.
const ROLLS: &str = "etcd_rolling_restart";
const GUARDS: &str = "etcd_guard_start";

/// What a run remembers. Its lock is held throughout each change, so that a run makes one at a time.
#[derive(Default)]
pub struct Memory {
    /// Members that did not come back from a restart.
    fallen: BTreeSet<String>,
    has_backup: bool,
}

/// What the jobs of one task share.
pub struct Company {
    pub queue: Queue,
    /// By unit. Each is taken before the task has started that unit anywhere.
    surveys: Mutex<HashMap<String, Arc<Survey>>>,
    has_announced: AtomicBool,
}

impl Default for Company {
    fn default() -> Self {
        Self { queue: Queue::new(), surveys: Mutex::default(), has_announced: AtomicBool::new(false) }
    }
}

/// A call that concerns etcd.
struct Concern<'a> {
    invocation: &'a Invocation,
    host: &'a str,
    effect: Effect,
    /// False for a unit that only has a name like etcd's, as `etcd-events` and `etcd-exporter` both have.
    is_certain: bool,
}

impl Turn<'_> {
    /// Runs `call`, unless that would harm a cluster, and at the moment when it is safe.
    pub(super) async fn mind_etcd(
        &self,
        invocation: &Invocation,
        link: Option<&Link<'_>>,
        call: impl Future<Output = Result<Outcome, Trouble>>,
    ) -> Result<Outcome, Trouble> {
        match self.concern(invocation).zip(link) {
            Some((concern, link)) => Box::pin(self.attend(&concern, link, call)).await,
            None => call.await,
        }
    }

    fn concern<'a>(&self, invocation: &'a Invocation) -> Option<Concern<'a>> {
        let mut effects = effect::effects(invocation.module.name, &invocation.parameters);
        if effects.is_empty() {
            return None;
        }
        let named = self.text_variable(invocation, "etcd_unit").unwrap_or_default();
        let is_certain =
            |unit: &str| unit == "etcd" || named.as_deref().map(|name| name.trim_end_matches(".service")) == Some(unit);
        effects.retain(|effect| {
            is_certain(&effect.unit) || (effect.unit.starts_with("etcd") && !effect.unit.contains('.'))
        });
        let host = invocation.delegate.as_ref().unwrap_or(&invocation.host);
        let gravest = effects.into_iter().max_by_key(|effect| (is_certain(&effect.unit), effect.restarts));
        gravest.map(|effect| Concern { invocation, host, is_certain: is_certain(&effect.unit), effect })
    }

    async fn attend(
        &self,
        concern: &Concern<'_>,
        link: &Link<'_>,
        call: impl Future<Output = Result<Outcome, Trouble>>,
    ) -> Result<Outcome, Trouble> {
        let (Concern { invocation, host, effect, .. }, joins) = (concern, self.batch.runner.request.join);
        let rolls = effect.restarts && !invocation.check && self.is_on(invocation, ROLLS)?;
        let (_, shell) = link.open().await?;
        let is_active = shell.run(&format!("systemctl -q is-active -- {}", quote(&effect.unit))).await?;
        let guards = joins || (!is_active.success() && self.is_on(invocation, GUARDS)?);
        if !rolls && !guards {
            return call.await;
        }
        let survey = self.survey(invocation, &effect.unit).await?;
        let joined = match stake::outsider(&survey.observation, host).filter(|_| guards) {
            Some(_) if joins => self.join(concern, &survey).await?,
            Some(outsider) if outsider.kind != Outside::Stray => return Err(not_started(host, &outsider).into()),
            _ => false,
        };
        let rank = match stake::rank(&survey.observation, host) {
            _ if !rolls => None,
            _ if joined => Some(Rank::Follower),
            Err(error) if concern.is_certain => {
                return Err(not_restarted(error.within("cannot tell whether it is a member")).into());
            }
            rank => rank.unwrap_or_default(),
        };
        let outcome = match rank {
            Some(rank) => self.roll(concern, &survey, rank, call).await?,
            None => call.await?,
        };
        Ok(Outcome { changed: outcome.changed || joined, ..outcome })
    }

    /// Whether the host has joined, or under `--check` would.
    async fn join(&self, Concern { invocation, host, .. }: &Concern<'_>, survey: &Survey) -> Result<bool> {
        let intent = Intent::Add { hosts: vec![(*host).to_owned()], role: None };
        let request = Request { dry_run: invocation.check, ..Request::unattended(intent, Terms::default()) };
        let runner = self.batch.runner;
        let _one_at_a_time = runner.etcd.lock().await;
        let account = conduct(&survey.sites, &request, runner.audience).await;
        account.error.map_or(Ok(account.plans.iter().any(|plan| !plan.is_empty())), Err)
    }

    async fn roll(
        &self,
        Concern { invocation, host, .. }: &Concern<'_>,
        survey: &Survey,
        rank: Rank,
        call: impl Future<Output = Result<Outcome, Trouble>>,
    ) -> Result<Outcome, Trouble> {
        let runner = self.batch.runner;
        if invocation.job.is_some_and(|job| job.detached) {
            return Err(not_restarted(Error::input("a task with `poll: 0` cannot be waited for")).into());
        }
        if !self.etcd.has_announced.swap(true, Ordering::Relaxed) {
            runner.observer.notice(Event::Note(&format!(
                "This restarts etcd, so members take turns, the leader last, each healthy before the next. \
                 `{ROLLS}: false` turns that off."
            )));
        }
        let _place = self.step_aside(self.etcd.queue.wait_as(rank)).await;
        let mut memory = runner.etcd.lock().await;
        let intent = Intent::ByTask(TaskChange { host: (*host).to_owned(), backs_up: !memory.has_backup });
        let terms = Terms { from: Some((*host).to_owned()), tried: memory.fallen.clone(), ..Terms::default() };
        let cue = Arc::new(Cue::default());
        let request = Request { cue: Some(cue.clone()), ..Request::unattended(intent, terms) };
        let (account, called) = cue.attend(conduct(&survey.sites, &request, runner.audience), call).await;
        memory.has_backup |= called.is_some();
        match (called, account.error) {
            (None, error) => Err(not_restarted(error.unwrap_or_else(|| Error::failed("no step was planned"))).into()),
            (Some(outcome), None) => outcome,
            (Some(outcome), Some(error)) => {
                memory.fallen.insert((*host).to_owned());
                let message = format!("etcd did not come back, so no other member is restarted: {error}");
                match outcome {
                    Err(Trouble::Failed(own)) => Ok(Outcome::failure(format!("{own}\n{message}"))),
                    outcome => Ok(outcome?.fail(message)),
                }
            }
        }
    }

    fn is_on(&self, invocation: &Invocation, name: &str) -> Result<bool> {
        let found = self.batch.runner.loader.templar.variable(name, &invocation.scope)?;
        found.map_or(Ok(true), |value| values::boolean(&value).map_err(|error| error.within(name)))
    }
}

fn not_restarted(cause: Error) -> Error {
    let cure = cause.hint.as_ref().map(|cure| format!("{cure}; or ")).unwrap_or_default();
    cause.within("etcd was not restarted").hint(format!("{cure}set `{ROLLS}: false` to restart it regardless"))
}

fn not_started(host: &str, Outsider { cluster, members, kind }: &Outsider) -> Error {
    let danger = match kind {
        Outside::Emptied => "lists it as a member that had data. An empty start could erase acknowledged writes",
        _ => "does not list it. It would found a cluster of its own",
    };
    let members = list(members);
    Error::refused(format!(
        "etcd was not started: {host} has no data, and cluster {cluster} on {members} {danger}. \
         Run `quorate add {host}`, or run this playbook with --join"
    ))
    .hint(format!("if it is to be another cluster, set `etcd_cluster_hosts` to its hosts, or `{GUARDS}: false`"))
}
