//! What changes while one batch of hosts goes through a play.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_base::error::Result;
use quorate_inventory::Vars;
use quorate_template::Scope;
use tokio::sync::Semaphore;

use super::context::RunContext;
use super::look_ahead::HostProbes;
use super::play::{HostSets, PlayContext, Position};
use super::reach;
use super::roster::{self, HostLists};
use super::store::{Host, HostState};
use super::variables::TaskVariables;
use crate::connection::TaskConnection;
use crate::event::Event;
use crate::model::{Additions, Handlers, Play, Role, Task, tasks_of};

pub struct Batch {
    pub play: Arc<PlayContext>,
    /// How many of its hosts had failed in earlier plays.
    failed_before: usize,
    /// Hosts that run nothing more in this play, though they have not failed in it.
    ended: Arc<Mutex<HashSet<Host>>>,
    pub probes: Arc<HostProbes>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Grows as roles are included.
    additions: Additions,
    /// Dropped when a host drops out.
    host_lists: Option<HostLists>,
    has_play_ended: bool,
    is_aborted: bool,
    /// By host and role identity.
    finished_roles: HashSet<(Host, String)>,
    throttles: HashMap<String, Arc<Semaphore>>,
}

impl Batch {
    pub fn new(play: PlayContext) -> Self {
        let state = Mutex::new(State { additions: play.play.additions.clone(), ..State::default() });
        Self {
            failed_before: count_failed(&play),
            play: Arc::new(play),
            ended: Arc::default(),
            probes: Arc::default(),
            state,
        }
    }

    /// The variables that the play's own keywords see.
    pub fn play_scope(run: &Arc<RunContext>, play: &Arc<Play>, answers: &Arc<Vars>) -> Result<Scope> {
        Self::new(PlayContext::without_hosts(run, play, answers)).variables(&play.setup).scope(None)
    }

    pub fn variables(&self, task: &Arc<Task>) -> TaskVariables {
        let roles = self.state.lock().additions.roles.clone();
        TaskVariables::new(&self.play, task, roles, self.host_lists())
    }

    fn host_lists(&self) -> HostLists {
        let build = || {
            let (play, ended) = (self.play.clone(), self.ended.clone());
            let of_play = move || play.roster.active(&play.run.hosts, &ended.lock());
            let (play, ended) = (self.play.clone(), self.ended.clone());
            let of_batch = move || roster::active(play.hosts.iter(), &play.run.hosts, &ended.lock());
            HostLists::new(&self.play.roster, of_play, of_batch)
        };
        self.state.lock().host_lists.get_or_insert_with(build).clone()
    }

    /// Takes in the handlers and variables of an included role.
    pub fn add(&self, additions: Additions) {
        let known = &mut self.state.lock().additions;
        known.handlers.extend(additions.handlers);
        known.roles.extend(additions.roles);
    }

    pub fn handler_lists(&self) -> Vec<Handlers> {
        self.state.lock().additions.handlers.clone()
    }

    pub fn has_finished_role(&self, host: &Host, role: &Role) -> bool {
        self.state.lock().finished_roles.contains(&(host.clone(), role.identity.clone()))
    }

    pub fn finish_role(&self, host: &Host, role: &Role) {
        self.state.lock().finished_roles.insert((host.clone(), role.identity.clone()));
    }

    /// The batch holds these, since under the free strategy each host starts a task for itself.
    pub fn throttle(&self, task: &Task, limit: i64) -> Option<Arc<Semaphore>> {
        let limit = usize::try_from(limit).ok().filter(|limit| (1..self.play.hosts.len()).contains(limit))?;
        let mut state = self.state.lock();
        let entry = state.throttles.entry(format!("{} {limit}", task.place));
        Some(entry.or_insert_with(|| Arc::new(Semaphore::new(limit))).clone())
    }

    /// Whether the host may run tasks. One that has failed may, in `rescue` and `always` sections.
    pub fn can_run(&self, host: &Host) -> bool {
        !self.ended.lock().contains(host) && self.play.run.hosts.state(host) != HostState::Unreachable
    }

    /// Must be called when a host's state has changed.
    pub fn refresh_host_lists(&self) {
        self.state.lock().host_lists = None;
    }

    pub fn end_hosts(&self, hosts: impl IntoIterator<Item = Host>) {
        self.ended.lock().extend(hosts);
        self.refresh_host_lists();
    }

    /// Keeps the play's later batches from running.
    pub fn end_play(&self) {
        self.state.lock().has_play_ended = true;
    }

    pub fn has_play_ended(&self) -> bool {
        self.state.lock().has_play_ended
    }

    /// Whether so many hosts failed that the playbook stops.
    pub fn is_aborted(&self) -> bool {
        self.state.lock().is_aborted
    }

    /// Applies `any_errors_fatal` and `max_fail_percentage` after a task in which some host failed.
    pub fn spread_failure(&self, sets: &mut HostSets, is_fatal: bool, at: Position) {
        let play = &self.play;
        if !play.is_linear() {
            return;
        }
        let percentage = 100.0 * count_failed(play).saturating_sub(self.failed_before) as f64 / play.hosts.len() as f64;
        let aborts =
            (is_fatal && !at.is_rescuable) || play.options.max_fail_percentage.is_some_and(|most| percentage > most);
        if is_fatal || aborts {
            sets.failed = play.in_order(std::mem::take(&mut sets.alive), std::mem::take(&mut sets.failed));
        }
        if aborts {
            self.abort(&sets.failed);
        }
    }

    /// Fails the whole batch. The hosts of the failed task still run their `always` sections, and the others nothing.
    fn abort(&self, in_task: &[Host]) {
        let (store, in_task) = (&self.play.run.hosts, in_task.iter().collect::<HashSet<_>>());
        for host in self.play.hosts.iter().filter(|host| store.state(host) == HostState::Ok) {
            store.set_state(host, HostState::Failed);
            self.end_hosts((!in_task.contains(host)).then(|| host.clone()));
        }
        if !std::mem::replace(&mut self.state.lock().is_aborted, true) {
            self.play.run.notifier.notify(Event::NoHostsLeft);
        }
    }

    /// Logs in to all these hosts at once, whatever `forks` and `serial` say, if the play is sure to begin by needing
    /// them. Otherwise an earlier task may yet change how they are reached, or they may never be needed.
    pub fn connect_early(&self, first_batch: usize) {
        let PlayContext { run, play, hosts, .. } = &*self.play;
        let is_selected = |task: &&Arc<Task>| run.request.tags.selects(&task.context.tags);
        let first = play.sections.iter().flat_map(|steps| tasks_of(steps)).find(is_selected);
        let setup = Some(&play.setup).filter(is_selected);
        let [setup, first] = [setup, first].map(|task| task.map(|task| self.variables(task)));
        for (index, host) in hosts.iter().enumerate().filter(|(_, host)| run.hosts.state(host) == HostState::Ok) {
            let opening = setup.as_ref().filter(|_| self.play.gathers_from(host)).or(first.as_ref());
            let Some(variables) = opening.filter(|variables| reach::needs_every_host(&variables.task)) else {
                continue;
            };
            let Ok(TaskConnection { fleet, route, .. }) = reach::own_connection(variables, host) else { continue };
            let fleet = fleet.clone();
            tokio::spawn(async move {
                // A host that is down may be up by the time that its batch comes.
                if fleet.connect(&route).await.is_err() && index >= first_batch {
                    fleet.disconnect(&route);
                }
            });
        }
    }
}

fn count_failed(play: &PlayContext) -> usize {
    play.hosts.iter().filter(|host| play.run.hosts.state(host) == HostState::Failed).count()
}
