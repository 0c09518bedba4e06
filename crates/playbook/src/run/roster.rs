//! The magic variables that list a play's hosts.
//!
//! Under `serial` there can be as many batches as hosts, so a list is built only when a template reads it, and is kept
//! from one batch to the next while it holds.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_inventory::Value;
use quorate_template::{LazyValue, Scope};

use super::store::{Host, HostState, HostStore};

/// The hosts of all a play's batches.
pub struct Roster {
    hosts: Arc<[Host]>,
    all: Value,
    /// Those that have not failed, and the store's count of state changes when they were listed.
    ok: Mutex<Option<(usize, Value)>>,
}

impl Roster {
    pub fn new(hosts: Arc<[Host]>) -> Self {
        Self { all: hosts.iter().collect(), hosts, ok: Mutex::default() }
    }

    pub fn active(&self, store: &HostStore, ended: &HashSet<Host>) -> Value {
        let list = || active(self.hosts.iter(), store, ended);
        if !ended.is_empty() {
            return list();
        }
        let (mut known, changes) = (self.ok.lock(), store.state_changes());
        known.take_if(|(listed_at, _)| *listed_at != changes);
        known.get_or_insert_with(|| (changes, list())).1.clone()
    }
}

pub fn active<'a>(hosts: impl Iterator<Item = &'a Host>, store: &HostStore, ended: &HashSet<Host>) -> Value {
    hosts.filter(|host| store.state(host) == HostState::Ok && !ended.contains(*host)).collect()
}

/// The lists as one batch sees them, until a host drops out.
#[derive(Clone)]
pub struct HostLists {
    all: Value,
    play: Arc<LazyValue>,
    batch: Arc<LazyValue>,
}

impl HostLists {
    pub fn new(
        roster: &Roster,
        play: impl FnOnce() -> Value + Send + 'static,
        batch: impl FnOnce() -> Value + Send + 'static,
    ) -> Self {
        let (play, batch) = (LazyValue::new(Box::new(play)), LazyValue::new(Box::new(batch)));
        Self { all: roster.all.clone(), play: Arc::new(play), batch: Arc::new(batch) }
    }

    pub fn add_to(&self, scope: &Scope) -> Scope {
        scope
            .with_value("ansible_play_hosts_all", self.all.clone())
            .with_lazy("ansible_play_hosts", self.play.clone())
            .with_lazy("ansible_play_batch", self.batch.clone())
            .with_lazy("play_hosts", self.batch.clone())
    }
}
