//! A play: its hosts, their batches, and the order of its sections.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;
use itertools::Itertools;
use rand::seq::SliceRandom;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::handlers::Handler;
use super::hosts::{Host, HostState};
use super::steps::Position;
use super::{Gathering, Runner};
use crate::error::{Error, Result};
use crate::inventory::{Value, Vars};
use crate::playbook::event::Event;
use crate::playbook::model::{Additions, Play, tasks_of};
use crate::playbook::{lock, values};
use crate::template::{self, Scope};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Every host finishes a task before any starts the next.
    #[default]
    Linear,
    Free,
    /// Free, but a host keeps its fork until it has finished the play.
    HostPinned,
}

/// The play's keywords, templated.
#[derive(Clone, Copy, Default)]
pub struct PlayOptions {
    pub strategy: Strategy,
    pub max_fail_percentage: Option<f64>,
    force_handlers: bool,
    gather_facts: Option<bool>,
}

/// The hosts that go through a play together.
pub struct Batch<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) play: &'a Play,
    pub(super) name: String,
    pub(super) options: PlayOptions,
    pub(super) answers: Arc<Vars>,
    pub(super) play_hosts: &'a [Host],
    pub(super) hosts: IndexSet<Host>,
    /// How many of them had failed in earlier plays.
    pub(super) failed_before: usize,
    pub(super) state: Mutex<BatchState>,
}

#[derive(Default)]
pub struct BatchState {
    /// Grows as roles are included.
    pub additions: Additions,
    pub magic: Option<Arc<Vars>>,
    /// Hosts that `meta` took out of this play.
    pub ended: HashSet<Host>,
    pub play_has_ended: bool,
    /// Too many hosts failed.
    pub is_aborted: bool,
    pub notified: HashMap<Host, IndexSet<String>>,
    /// By position among the handlers.
    pub due_handlers: HashSet<(Host, usize)>,
    /// The handlers, and how many lists they were drawn from.
    pub handlers: Option<(usize, Arc<[Handler]>)>,
    /// By host and role identity.
    pub finished_roles: HashSet<(Host, String)>,
    pub throttles: HashMap<String, Arc<Semaphore>>,
}

/// What `--list-hosts` and its kin show of a play.
#[derive(Serialize)]
pub struct PlayListing {
    pub name: String,
    pub pattern: Vec<String>,
    pub tags: Vec<String>,
    pub hosts: Vec<Host>,
    pub tasks: Vec<TaskListing>,
    /// The hosts before `order` is applied, as `ansible_play_hosts` has them.
    #[serde(skip)]
    selected: Vec<Host>,
}

#[derive(Serialize)]
pub struct TaskListing {
    pub name: String,
    pub tags: Vec<String>,
}

impl Runner<'_> {
    pub fn listing(&self, play: &Play) -> Result<PlayListing> {
        self.hosts.enter_folder(&play.folder)?;
        let listing = self.listing_with(play, &self.play_scope(play, &self.default_answers(play))?)?;
        let tasks = play.sections.iter().flat_map(|steps| tasks_of(steps));
        let tasks = tasks.filter(|task| self.request.tags.selects(&task.context.tags)).map(|task| TaskListing {
            name: task.name.as_deref().map_or_else(|| task.action_name.clone(), |name| task.title(Some(name))),
            tags: task.context.tags.iter().sorted().dedup().cloned().collect(),
        });
        Ok(PlayListing { tasks: tasks.collect(), ..listing })
    }

    fn listing_with(&self, play: &Play, scope: &Scope) -> Result<PlayListing> {
        let templar = &self.loader.templar;
        let pattern = templar.value(&play.hosts, scope).map_err(|error| play.place.locate(error.within("hosts")))?;
        let pattern: Vec<_> = values::list(&pattern).iter().map(template::text).collect();
        let joined = pattern.join(",");
        let selected = match joined.trim_matches([',', ' ']) {
            "" => Vec::new(),
            _ => {
                self.hosts.inventory(|inventory| inventory.select(&joined)).map_err(|error| play.place.locate(error))?
            }
        };
        let mut hosts = selected.clone();
        self.keyword(play, scope, "order", &play.order, |order| {
            match template::text(order).as_str() {
                "inventory" => {}
                "reverse_inventory" => hosts.reverse(),
                "sorted" => hosts.sort(),
                "reverse_sorted" => hosts.sort_by(|a, b| b.cmp(a)),
                "shuffle" => hosts.shuffle(&mut rand::rng()),
                other => return Err(Error::input(format!("`{other}` is not an order"))),
            }
            Ok(())
        })?;
        let name = play.name.as_ref().map(|name| templar.string(name, scope).unwrap_or_else(|_| name.clone()));
        Ok(PlayListing {
            name: name.unwrap_or(joined),
            pattern,
            tags: play.tags.clone(),
            hosts,
            selected,
            tasks: Vec::new(),
        })
    }

    pub(super) fn play_scope(&self, play: &Play, answers: &Arc<Vars>) -> Result<Scope> {
        let batch = self.batch(play, String::new(), PlayOptions::default(), answers, &[], &[]);
        batch.scope(&batch.task_variables(&play.setup), None)
    }

    /// Breaks when the rest of the playbook must not run.
    pub(super) async fn play(&self, play: &Play) -> Result<ControlFlow<()>> {
        self.hosts.enter_folder(&play.folder)?;
        let answers = self.answers(play)?;
        let scope = self.play_scope(play, &answers)?;
        let PlayListing { name, hosts, selected, .. } = self.listing_with(play, &scope)?;
        let options = self.options(play, &scope)?;
        let sizes = self.keyword(play, &scope, "serial", &play.serial, |serial| batch_sizes(serial, hosts.len()))?;
        let started = Event::PlayStarted { name: &name, place: &play.place };
        if hosts.is_empty() {
            self.callback.notify(started);
            self.callback.notify(Event::NoHostsMatched);
        }
        let batches = split(&hosts, &sizes.unwrap_or_default());
        let batch = |members| self.batch(play, name.clone(), options, &answers, &selected, members);
        batch(&hosts).connect_early(batches.first().map_or(0, |first| first.len()));
        for members in batches {
            self.callback.notify(started);
            let count_well = || members.iter().filter(|host| self.hosts.state(host) == HostState::Ok).count();
            let all_were_well = count_well() == members.len();
            let batch = batch(members);
            batch.run().await?;
            let state = lock(&batch.state);
            if state.is_aborted || (all_were_well && count_well() == 0) {
                return Ok(ControlFlow::Break(()));
            } else if state.play_has_ended {
                break;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn batch<'a>(
        &'a self,
        play: &'a Play,
        name: String,
        options: PlayOptions,
        answers: &Arc<Vars>,
        play_hosts: &'a [Host],
        members: &[Host],
    ) -> Batch<'a> {
        let state = Mutex::new(BatchState { additions: play.additions.clone(), ..BatchState::default() });
        let hosts = members.iter().cloned().collect();
        let failed_before = members.iter().filter(|host| self.hosts.state(host) == HostState::Failed).count();
        Batch { runner: self, play, name, options, answers: answers.clone(), play_hosts, hosts, failed_before, state }
    }

    fn options(&self, play: &Play, scope: &Scope) -> Result<PlayOptions> {
        let named = play.strategy.clone().or_else(|| self.defaults.strategy.as_ref().map(Value::from));
        let percentage = |value: &Value| values::number(&Value::from(template::text(value).trim_end_matches('%')));
        let flag = |name, value| self.keyword(play, scope, name, value, values::boolean);
        Ok(PlayOptions {
            strategy: self.keyword(play, scope, "strategy", &named, strategy)?.unwrap_or_default(),
            max_fail_percentage: self.keyword(
                play,
                scope,
                "max_fail_percentage",
                &play.max_fail_percentage,
                percentage,
            )?,
            force_handlers: flag("force_handlers", &play.force_handlers)?.unwrap_or(self.defaults.force_handlers),
            gather_facts: flag("gather_facts", &play.gather_facts)?,
        })
    }

    /// Finds the faults in a play's own keywords that can be found before it starts.
    pub fn check(&self, play: &Play) -> Result<()> {
        let keywords = [&play.strategy, &play.max_fail_percentage, &play.force_handlers, &play.gather_facts];
        if !keywords.into_iter().flatten().any(values::is_templated) {
            self.options(play, &Scope::default())?;
        }
        if !play.serial.iter().flat_map(values::list).any(|size| values::is_templated(&size)) {
            self.keyword(play, &Scope::default(), "serial", &play.serial, |serial| batch_sizes(serial, 1))?;
        }
        Ok(())
    }

    fn keyword<T>(
        &self,
        play: &Play,
        scope: &Scope,
        name: &str,
        value: &Option<Value>,
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.resolve(value.as_ref(), scope, read).map_err(|error| play.place.locate(error.within(name)))
    }

    /// Templates a keyword's value. One that comes to `omit` or null counts as not set.
    pub(super) fn resolve<T>(
        &self,
        value: Option<&Value>,
        scope: &Scope,
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let value = value.map(|value| self.loader.templar.value(value, scope)).transpose()?;
        value.filter(|value| !template::is_omit(value) && !value.is_none()).map(|value| read(&value)).transpose()
    }
}

impl Batch<'_> {
    async fn run(&self) -> Result<()> {
        let hosts = self.hosts.iter().filter(|host| self.runner.hosts.state(host) == HostState::Ok).cloned();
        let at_once = match self.options.strategy {
            Strategy::Linear => return self.sections(hosts.collect()).await,
            Strategy::Free => None,
            Strategy::HostPinned => self.runner.fleet.forks(),
        };
        let each: Vec<_> = hosts.map(|host| self.alone(host)).collect();
        stream::iter(each).buffer_unordered(at_once.unwrap_or(usize::MAX).max(1)).try_collect().await
    }

    async fn alone(&self, host: Host) -> Result<()> {
        self.runner.etcd.absences.set_running(&host, true);
        let ended = self.sections(vec![host.clone()]).await;
        self.runner.etcd.absences.set_running(&host, false);
        ended
    }

    async fn sections(&self, mut hosts: Vec<Host>) -> Result<()> {
        let top = Position::default();
        let (ungathered, gathered) = hosts.into_iter().partition(|host| self.gathers_from(host));
        hosts = self.task(&self.play.setup, ungathered, top).await?.alive;
        hosts = self.in_order(hosts, gathered);
        for steps in &self.play.sections {
            let sets = self.steps(steps, hosts, top).await?;
            let forced = if self.options.force_handlers { sets.failed } else { Vec::new() };
            hosts = self.flush_handlers(self.in_order(sets.alive, forced.clone()), top).await?.alive;
            hosts.retain(|host| !forced.contains(host));
        }
        Ok(())
    }

    pub(super) fn gathers_from(&self, host: &Host) -> bool {
        match (self.runner.defaults.gathering, self.options.gather_facts) {
            (_, Some(false)) | (Gathering::Explicit, None) => false,
            (Gathering::Smart, _) => !self.runner.hosts.record(host, |record| record.has_gathered),
            _ => true,
        }
    }

    /// Joins two sets of this batch's hosts.
    pub(super) fn in_order(&self, mut hosts: Vec<Host>, more: Vec<Host>) -> Vec<Host> {
        if !more.is_empty() {
            hosts.extend(more);
            hosts.sort_by_cached_key(|host| self.hosts.get_index_of(host));
        }
        hosts
    }
}

fn strategy(name: &Value) -> Result<Strategy> {
    let name = template::text(name);
    match name.trim_start_matches("ansible.builtin.").trim_start_matches("mitogen_") {
        "linear" => Ok(Strategy::Linear),
        "free" => Ok(Strategy::Free),
        "host_pinned" => Ok(Strategy::HostPinned),
        _ => Err(Error::input(format!("`{name}` is not supported")).hint("use linear, free or host_pinned")),
    }
}

/// Zero stands for all the hosts that are left.
fn batch_sizes(serial: &Value, hosts: usize) -> Result<Vec<usize>> {
    let size = |value: &Value| match template::text(value).strip_suffix('%') {
        Some(percent) => Ok(((values::number(&Value::from(percent))? / 100.0 * hosts as f64) as usize).max(1)),
        None => Ok(usize::try_from(values::integer(value)?).unwrap_or(0)),
    };
    values::list(serial).iter().map(size).collect()
}

/// The last size repeats.
fn split<'a>(mut hosts: &'a [Host], sizes: &[usize]) -> Vec<&'a [Host]> {
    let mut batches = Vec::new();
    while !hosts.is_empty() {
        let size = sizes.get(batches.len()).or(sizes.last()).filter(|size| **size > 0);
        let (batch, rest) = hosts.split_at(size.map_or(hosts.len(), |size| hosts.len().min(*size)));
        batches.push(batch);
        hosts = rest;
    }
    batches
}
