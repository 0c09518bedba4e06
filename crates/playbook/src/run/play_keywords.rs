//! Templates a play's own keywords: its hosts, their order and batches, and its options.

use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_modules::values;
use quorate_template::{self as template, Scope};
use rand::seq::SliceRandom;
use serde::Serialize;

use super::context::RunContext;
use super::play::{PlayOptions, StrategyKind};
use super::store::Host;
use crate::model::{Play, tasks_of};

/// What `--list-hosts` and the other listings show of a play.
#[derive(Serialize)]
pub struct PlayListing {
    pub name: String,
    pub pattern: Vec<String>,
    pub tags: Vec<String>,
    pub hosts: Vec<Host>,
    pub tasks: Vec<TaskListing>,
}

#[derive(Serialize)]
pub struct TaskListing {
    pub name: String,
    pub tags: Vec<String>,
}

/// The hosts that a play's pattern matches.
pub struct Selection {
    /// The play's name, which by default is the pattern.
    pub name: String,
    pattern: Vec<String>,
    /// In the inventory's order, as `ansible_play_hosts` has them.
    pub matched: Arc<[Host]>,
    /// After `order` is applied.
    pub ordered: Vec<Host>,
}

pub struct PlayKeywords<'a> {
    pub run: &'a RunContext,
    pub play: &'a Play,
    pub scope: Scope,
}

impl PlayKeywords<'_> {
    pub fn listing(&self) -> Result<PlayListing> {
        let Selection { name, pattern, ordered, .. } = self.selection()?;
        let tasks = self.play.sections.iter().flat_map(|steps| tasks_of(steps));
        let tasks = tasks.filter(|task| self.run.request.tags.selects(&task.context.tags)).map(|task| TaskListing {
            name: task.name.as_deref().map_or_else(|| task.action_name.clone(), |name| task.title(Some(name))),
            tags: task.context.tags.iter().sorted().dedup().cloned().collect(),
        });
        Ok(PlayListing { name, pattern, tags: self.play.tags.clone(), hosts: ordered, tasks: tasks.collect() })
    }

    pub fn selection(&self) -> Result<Selection> {
        let (templar, play, scope) = (&self.run.loader.templar, self.play, &self.scope);
        let pattern = templar.value(&play.hosts, scope).map_err(|error| play.place.locate(error.within("hosts")))?;
        let pattern: Vec<_> = values::list(&pattern).iter().map(template::text).collect();
        let joined = pattern.join(",");
        let selected = match joined.trim_matches([',', ' ']) {
            "" => Vec::new(),
            _ => self
                .run
                .hosts
                .inventory(|inventory| inventory.select(&joined))
                .map_err(|error| play.place.locate(error))?,
        };
        let mut hosts = selected.clone();
        self.keyword("order", &play.order, |order| {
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
        Ok(Selection { name: name.unwrap_or(joined), pattern, matched: selected.into(), ordered: hosts })
    }

    /// Divides the hosts as `serial` says.
    pub fn batches<'h>(&self, hosts: &'h [Host]) -> Result<Vec<&'h [Host]>> {
        let sizes = self.keyword("serial", &self.play.serial, |serial| batch_sizes(serial, hosts.len()))?;
        Ok(split(hosts, &sizes.unwrap_or_default()))
    }

    pub fn options(&self) -> Result<PlayOptions> {
        let (play, defaults) = (self.play, &self.run.defaults);
        let named = play.strategy.clone().or_else(|| defaults.strategy.as_ref().map(Value::from));
        let percentage = |value: &Value| values::number(&Value::from(template::text(value).trim_end_matches('%')));
        let flag = |name, value| self.keyword(name, value, values::boolean);
        Ok(PlayOptions {
            strategy: self.keyword("strategy", &named, strategy)?.unwrap_or_default(),
            max_fail_percentage: self.keyword("max_fail_percentage", &play.max_fail_percentage, percentage)?,
            force_handlers: flag("force_handlers", &play.force_handlers)?.unwrap_or(defaults.force_handlers),
            gather_facts: flag("gather_facts", &play.gather_facts)?,
        })
    }

    /// Checks the keywords that hold no template.
    pub fn check(&self) -> Result<()> {
        let play = self.play;
        let keywords = [&play.strategy, &play.max_fail_percentage, &play.force_handlers, &play.gather_facts];
        if !keywords.into_iter().flatten().any(values::is_templated) {
            self.options()?;
        }
        if !play.serial.iter().flat_map(values::list).any(|size| values::is_templated(&size)) {
            self.keyword("serial", &play.serial, |serial| batch_sizes(serial, 1))?;
        }
        Ok(())
    }

    fn keyword<T>(
        &self,
        name: &str,
        value: &Option<Value>,
        read: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.run.resolve(value.as_ref(), &self.scope, read).map_err(|error| self.play.place.locate(error.within(name)))
    }
}

fn strategy(name: &Value) -> Result<StrategyKind> {
    let name = template::text(name);
    match name.trim_start_matches("ansible.builtin.").trim_start_matches("mitogen_") {
        "linear" => Ok(StrategyKind::Linear),
        "free" => Ok(StrategyKind::Free),
        "host_pinned" => Ok(StrategyKind::HostPinned),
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
