//! Each host's state, facts, variables and recap, and the inventory as tasks have changed it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::error::Result;
use quorate_inventory::value::HashBehaviour;
use quorate_inventory::{Inventory, Value, Vars};
use quorate_modules::values;
use quorate_modules::{ModuleResult, VarLayer};
use quorate_template::{self as template, Scope};

use super::layers::Layers;
use super::result::HostResult;
use crate::event::{HostStats, Status};
use crate::model::Task;

pub type Host = Arc<str>;

/// Variables that decide how a host is reached or what the run is. A host's facts must not set them.
const RESERVED_FACTS: &[&str] = &[
    "ansible_become",
    "ansible_connection",
    "ansible_host",
    "ansible_password",
    "ansible_port",
    "ansible_private_key_file",
    "ansible_shell_executable",
    "ansible_su",
    "ansible_sudo",
    "ansible_user",
];
const RESERVED_FACT_PREFIXES: &[&str] = &["ansible_become_", "ansible_ssh_", "ansible_su_", "ansible_sudo_"];

static NO_FACTS: LazyLock<Arc<Vars>> =
    LazyLock::new(|| Arc::new(values::vars([("ansible_facts", values::from_vars(&Vars::new()))])));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostState {
    #[default]
    Ok,
    Failed,
    Unreachable,
}

#[derive(Default)]
struct Record {
    state: HostState,
    stats: HostStats,
    has_gathered: bool,
    /// Under the names that modules gave them.
    facts: Vars,
    /// `ansible_facts`, and each fact as a variable of its own.
    fact_variables: Arc<Vars>,
    included: Arc<Vars>,
    assigned: Arc<Vars>,
}

#[derive(Clone)]
struct Declared {
    vars: Arc<Vars>,
    /// The magic variables that name the host and its groups.
    identity: Arc<Vars>,
    /// `ansible_host` for an inventory that says `ansible_ssh_host`, and the like.
    synonyms: Arc<Vars>,
}

/// One host's variables, shared rather than copied.
#[derive(Clone, Default)]
pub struct HostVariables {
    pub synonyms: Arc<Vars>,
    pub inventory: Arc<Vars>,
    pub facts: Arc<Vars>,
    pub included: Arc<Vars>,
    pub assigned: Arc<Vars>,
    pub identity: Arc<Vars>,
}

type Amendment = Box<dyn Fn(&mut Inventory) -> Result<ModuleResult> + Send>;

/// Outlasts plays. Tasks read it while they run, and their results are applied to it afterwards.
pub struct HostStore {
    state: Mutex<State>,
    amendments: Mutex<Vec<Amendment>>,
    pub extra_vars: Arc<Vars>,
    pub overlap: HashBehaviour,
    injects_facts: bool,
}

struct State {
    inventory: Inventory,
    records: HashMap<Host, Record>,
    /// Emptied when the inventory changes.
    declared: HashMap<Host, Declared>,
    /// The hosts whose present facts the fact cache lacks.
    with_new_facts: HashSet<Host>,
    state_changes: usize,
    /// The magic variables that are the same for every host.
    magic: Arc<Vars>,
    groups_are_current: bool,
}

impl HostStore {
    pub fn new(
        inventory: Inventory,
        extra_vars: Arc<Vars>,
        magic: Vars,
        overlap: HashBehaviour,
        injects_facts: bool,
    ) -> Self {
        let state = State {
            inventory,
            records: HashMap::new(),
            declared: HashMap::new(),
            with_new_facts: HashSet::new(),
            state_changes: 0,
            magic: Arc::new(magic),
            groups_are_current: false,
        };
        Self { state: Mutex::new(state), amendments: Mutex::default(), extra_vars, overlap, injects_facts }
    }

    pub fn inventory<T>(&self, read: impl FnOnce(&Inventory) -> T) -> T {
        read(&self.state.lock().inventory)
    }

    /// Applies an `add_host` or a `group_by`, and keeps it for when the inventory is read again.
    pub fn amend(
        &self,
        amendment: impl Fn(&mut Inventory) -> Result<ModuleResult> + Send + 'static,
    ) -> Result<ModuleResult> {
        let outcome = self.change_inventory(&amendment)?;
        self.amendments.lock().push(Box::new(amendment));
        Ok(outcome)
    }

    pub fn replace_inventory(&self, mut fresh: Inventory, playbook_folder: &Path) -> Result<()> {
        fresh.set_playbook_directory(playbook_folder)?;
        self.amendments.lock().iter().try_for_each(|amendment| amendment(&mut fresh).map(drop))?;
        self.change_inventory(|inventory| *inventory = fresh);
        Ok(())
    }

    fn change_inventory<T>(&self, change: impl FnOnce(&mut Inventory) -> T) -> T {
        let mut state = self.state.lock();
        state.declared = HashMap::new();
        state.groups_are_current = false;
        change(&mut state.inventory)
    }

    pub fn enter_folder(&self, folder: &Path) -> Result<()> {
        let folder_value = values::from_path(folder);
        if self.magic().get("playbook_dir") == Some(&folder_value) {
            return Ok(());
        }
        Arc::make_mut(&mut self.state.lock().magic).insert("playbook_dir".into(), folder_value);
        self.change_inventory(|inventory| inventory.set_playbook_directory(folder))
    }

    pub fn magic(&self) -> Arc<Vars> {
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.groups_are_current, true) {
            Arc::make_mut(&mut state.magic).insert("groups".into(), state.inventory.groups());
        }
        state.magic.clone()
    }

    fn record<T>(&self, host: &Host, use_it: impl FnOnce(&mut Record) -> T) -> T {
        use_it(self.state.lock().records.entry(host.clone()).or_default())
    }

    pub fn state(&self, host: &Host) -> HostState {
        self.record(host, |record| record.state)
    }

    pub fn set_state(&self, host: &Host, state: HostState) {
        self.record(host, |record| record.state = state);
        self.state.lock().state_changes += 1;
    }

    /// Stays the same for as long as every host's state does.
    pub fn state_changes(&self) -> usize {
        self.state.lock().state_changes
    }

    pub fn has_gathered(&self, host: &Host) -> bool {
        self.record(host, |record| record.has_gathered)
    }

    /// How many tasks have run on the host, leaving out those that were skipped or that failed for good.
    pub fn tasks_run(&self, host: &Host) -> usize {
        self.record(host, |record| record.stats.ok + record.stats.rescued)
    }

    /// An include counts in the recap once it has been loaded.
    pub fn record_include(&self, host: &Host) {
        self.record(host, |record| record.stats.ok += 1);
    }

    /// Stores the facts and the registered result on `receivers`, and updates the host's recap and state. Under
    /// `run_once` the receivers are all the task's hosts.
    pub fn record_result(&self, task: &Task, done: &HostResult, receivers: &[Host], is_rescuable: bool) {
        let result = &done.result;
        let succeeded = matches!(result.status, Status::Ok | Status::Changed);
        for update in done.updates.iter().filter(|_| succeeded) {
            let receivers = update.host.as_ref().map_or(receivers, std::slice::from_ref);
            receivers.iter().for_each(|host| self.store(host, update.layer, &update.vars));
        }
        if let Some(name) = &task.register {
            let registered = values::vars([(name, values::from_vars(&result.values))]);
            receivers.iter().for_each(|host| self.store(host, VarLayer::Assigned, &registered));
        }
        let is_include = !done.includes.is_empty();
        self.record(&done.host, |record| {
            let stats = &mut record.stats;
            match result.status {
                Status::Skipped => stats.skipped += 1,
                Status::Failed if !result.ignored && is_rescuable => stats.rescued += 1,
                Status::Failed if !result.ignored => stats.failures += 1,
                Status::Unreachable if !result.ignored => stats.unreachable += 1,
                _ if is_include && succeeded => {}
                _ => {
                    stats.ok += 1;
                    stats.changed += usize::from(result.flag("changed"));
                    stats.ignored += usize::from(result.ignored);
                }
            }
            record.has_gathered |= succeeded && task.behaviour().gathers_facts;
        });
        match (result.status, result.ignored) {
            (Status::Unreachable, false) => self.set_state(&done.host, HostState::Unreachable),
            (Status::Failed, false) if is_rescuable => {
                self.store(&done.host, VarLayer::Assigned, &rescue_variables(task, done))
            }
            (Status::Failed, false) => self.set_state(&done.host, HostState::Failed),
            _ => {}
        }
    }

    pub fn any(&self, state: HostState) -> bool {
        self.state.lock().records.values().any(|record| record.state == state)
    }

    pub fn stats(&self) -> Vec<(String, HostStats)> {
        let state = self.state.lock();
        let counted = state.records.iter().filter(|(_, record)| record.stats != HostStats::default());
        counted.map(|(host, record)| (host.to_string(), record.stats)).sorted_by(|a, b| a.0.cmp(&b.0)).collect()
    }

    /// A task may be delegated to a name that the inventory lacks, and that has no variables but its name.
    pub fn variables(&self, host: &Host) -> Result<HostVariables> {
        let State { inventory, records, declared, .. } = &mut *self.state.lock();
        let record = records.entry(host.clone()).or_default();
        let declared = match declared.get(host) {
            Some(declared) => declared.clone(),
            None => declared.entry(host.clone()).or_insert(declare(inventory, host)?).clone(),
        };
        Ok(HostVariables {
            synonyms: declared.synonyms,
            inventory: declared.vars,
            identity: declared.identity,
            facts: record.fact_variables.clone(),
            included: record.included.clone(),
            assigned: record.assigned.clone(),
        })
    }

    fn store(&self, host: &Host, layer: VarLayer, vars: &Vars) {
        self.record(host, |record| match layer {
            VarLayer::Included => self.overlap.extend(Arc::make_mut(&mut record.included), vars),
            VarLayer::Assigned => Arc::make_mut(&mut record.assigned).extend(vars.clone()),
            VarLayer::Facts => {
                record.facts.extend(vars.clone());
                record.fact_variables = Arc::new(self.fact_variables(&record.facts));
            }
        });
        if layer == VarLayer::Facts {
            self.state.lock().with_new_facts.insert(host.clone());
        }
    }

    pub fn clear_facts(&self, host: &Host) {
        self.record(host, |record| {
            (record.facts, record.fact_variables, record.has_gathered) = Default::default();
        });
        self.state.lock().with_new_facts.insert(host.clone());
    }

    /// Gives a host the facts that an earlier run stored.
    pub fn restore_facts(&self, host: &Host, facts: Vars) {
        self.record(host, |record| {
            record.has_gathered = facts.contains_key("module_setup");
            (record.fact_variables, record.facts) = (Arc::new(self.fact_variables(&facts)), facts);
        });
    }

    /// All the facts of each host whose facts have changed since this was last called.
    pub fn take_new_facts(&self) -> Vec<(Host, Vars)> {
        let hosts = std::mem::take(&mut self.state.lock().with_new_facts);
        hosts.iter().map(|host| (host.clone(), self.record(host, |record| record.facts.clone()))).collect()
    }

    fn fact_variables(&self, facts: &Vars) -> Vars {
        let namespaced = Value::from_pairs(facts.iter().map(|(name, value)| (short_name(name), value.clone())));
        let injected = facts.iter().filter(|(name, _)| self.injects_facts && !is_reserved(name));
        injected
            .map(|(name, value)| (name.clone(), value.clone()))
            .chain([("ansible_facts".into(), namespaced)])
            .collect()
    }
}

/// The variables that tell a `rescue` section what failed.
fn rescue_variables(task: &Task, done: &HostResult) -> Vars {
    let task = values::vars([
        ("name", Value::from(task.name.as_deref().unwrap_or_default())),
        ("action", Value::from(&task.action_name)),
        ("args", values::from_vars(&task.arguments.named)),
        ("tags", task.context.tags.iter().collect()),
    ]);
    values::vars([
        ("ansible_failed_task", values::from_vars(&task)),
        ("ansible_failed_result", values::from_vars(&done.result.values)),
    ])
}

/// A fact's name within `ansible_facts`.
pub fn short_name(fact: &str) -> &str {
    fact.strip_prefix("ansible_").filter(|short| *short != "local").unwrap_or(fact)
}

pub fn is_reserved(fact: &str) -> bool {
    let by_prefix = RESERVED_FACT_PREFIXES.iter().any(|prefix| fact.starts_with(prefix));
    RESERVED_FACTS.contains(&fact)
        || (by_prefix && !fact.starts_with("ansible_ssh_host_key_"))
        || (fact.starts_with("ansible_") && fact.ends_with("_interpreter"))
}

fn declare(inventory: &Inventory, host: &Host) -> Result<Declared> {
    let is_known = inventory.contains(host) || is_localhost(host);
    let mut vars = if is_known { inventory.host_vars(host) } else { inventory.unlisted_host_vars(host) }?;
    let names = ["inventory_hostname", "inventory_hostname_short", "group_names"];
    let identity = names.into_iter().filter_map(|name| vars.swap_remove_entry(name)).collect();
    let mut synonyms = Vars::clone(&NO_FACTS);
    let pairs = [
        (["ansible_host", "ansible_ssh_host"], Some(template::literal(Value::from(host)))),
        (["ansible_user", "ansible_ssh_user"], None),
        (["ansible_port", "ansible_ssh_port"], None),
    ];
    for (names, usual) in pairs {
        if let Some(value) = names.iter().find_map(|name| vars.get(*name).cloned()).or(usual) {
            synonyms.extend(names.map(|name| (name.into(), value.clone())));
        }
    }
    Ok(Declared { vars: Arc::new(vars), identity: Arc::new(identity), synonyms: Arc::new(synonyms) })
}

fn is_localhost(name: &str) -> bool {
    matches!(name, "localhost" | "127.0.0.1" | "::1")
}

impl template::Hosts for HostStore {
    fn names(&self) -> Vec<Host> {
        self.inventory(Inventory::hosts)
    }

    fn matching(&self, pattern: &str) -> Result<Vec<Host>> {
        self.inventory(|inventory| inventory.matching(pattern))
    }

    /// As in Ansible, `hostvars` knows nothing of plays and roles.
    fn scope(&self, host: &str) -> Option<Scope> {
        if !is_localhost(host) && !self.inventory(|inventory| inventory.contains(host)) {
            return None;
        }
        let own = self.variables(&host.into()).ok()?;
        let mut layers = Layers::new(self.overlap);
        layers.values(&NO_FACTS);
        layers.templates([&own.inventory]);
        layers.values(&own.facts);
        layers.templates([&own.included]);
        layers.values(&own.assigned);
        layers.templates([&self.extra_vars]);
        Some(layers.scope().with_values(self.magic()).with_values(own.identity))
    }
}
