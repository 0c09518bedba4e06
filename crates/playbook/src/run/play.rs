//! What stays the same while one batch of hosts goes through a play.

use std::sync::Arc;

use indexmap::IndexSet;
use quorate_inventory::Vars;

use super::context::{Gathering, RunContext};
use super::roster::Roster;
use super::store::Host;
use crate::model::Play;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StrategyKind {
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
    pub strategy: StrategyKind,
    pub max_fail_percentage: Option<f64>,
    pub force_handlers: bool,
    pub gather_facts: Option<bool>,
}

pub struct PlayContext {
    pub run: Arc<RunContext>,
    pub play: Arc<Play>,
    pub name: String,
    pub options: PlayOptions,
    /// From `vars_prompt`.
    pub answers: Arc<Vars>,
    pub roster: Arc<Roster>,
    /// The hosts of this batch, in the order in which they run.
    pub hosts: IndexSet<Host>,
}

impl PlayContext {
    /// For templating the play's own keywords, which decide its hosts.
    pub fn without_hosts(run: &Arc<RunContext>, play: &Arc<Play>, answers: &Arc<Vars>) -> Self {
        Self {
            run: run.clone(),
            play: play.clone(),
            name: String::new(),
            options: PlayOptions::default(),
            answers: answers.clone(),
            roster: Arc::new(Roster::new(Arc::default())),
            hosts: IndexSet::new(),
        }
    }

    pub fn is_linear(&self) -> bool {
        self.options.strategy == StrategyKind::Linear
    }

    pub fn gathers_from(&self, host: &Host) -> bool {
        match (self.run.defaults.gathering, self.options.gather_facts) {
            (_, Some(false)) | (Gathering::Explicit, None) => false,
            (Gathering::Smart, _) => !self.run.hosts.has_gathered(host),
            _ => true,
        }
    }

    /// Joins two sets of this batch's hosts, keeping the batch's order.
    pub fn in_order(&self, mut hosts: Vec<Host>, more: Vec<Host>) -> Vec<Host> {
        if !more.is_empty() {
            hosts.extend(more);
            hosts.sort_by_cached_key(|host| self.hosts.get_index_of(host));
        }
        hosts
    }

    pub fn merge(&self, sets: &mut HostSets, other: HostSets) {
        for (hosts, more) in
            [(&mut sets.alive, other.alive), (&mut sets.failed, other.failed), (&mut sets.left_role, other.left_role)]
        {
            *hosts = if hosts.is_empty() { more } else { self.in_order(std::mem::take(hosts), more) };
        }
    }
}

/// Where in the play some steps are.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// An enclosing block has a `rescue` that a failure here would reach.
    pub is_rescuable: bool,
    pub in_handler: bool,
    pub include_depth: usize,
}

/// The hosts after some steps, by what became of them. A host in none of these lists is unreachable, or was ended by `meta`.
#[derive(Default)]
pub struct HostSets {
    pub alive: Vec<Host>,
    pub failed: Vec<Host>,
    /// Waiting for the end of the role, after `meta: end_role`.
    pub left_role: Vec<Host>,
}

impl HostSets {
    pub fn alive(alive: Vec<Host>) -> Self {
        Self { alive, ..Self::default() }
    }
}
