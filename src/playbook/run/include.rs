//! `include_tasks` and `include_role`, once each host has said what it includes.

use std::sync::Arc;

use super::hosts::Host;
use super::job::{HostResult, Include, Job, Work};
use super::steps::{HostSets, Position};
use super::turn::TaskRun;
use crate::error::{Error, Result};
use crate::inventory::{Value, Vars};
use crate::playbook::event::Event;
use crate::playbook::load::included_name;
use crate::playbook::lock;
use crate::playbook::model::{Action, Step};
use crate::template::{self, Scope};

const DEEPEST_INCLUDE: usize = 100;

impl TaskRun<'_> {
    pub(super) fn include_arguments(&self, scope: &Scope) -> Result<Vars> {
        if self.at.include_depth == DEEPEST_INCLUDE {
            return Err(Error::input(format!("includes nest deeper than the limit of {DEEPEST_INCLUDE} levels")));
        }
        self.templated(&self.task.arguments.named, scope)
    }

    pub(super) async fn run_included(&self, finished: Vec<HostResult>, mut sets: HostSets) -> Result<HostSets> {
        let mut loaded = Vec::new();
        for (include, mut hosts) in group(finished) {
            hosts.retain(|host| sets.alive.contains(host));
            if hosts.is_empty() {
                continue;
            }
            match self.load(&include, &hosts) {
                Ok(steps) => loaded.push((steps, hosts)),
                Err(error) => self.fail_to_load(&error, &hosts, &mut sets)?,
            }
        }
        let at = Position { include_depth: self.at.include_depth + 1, ..self.at };
        for (steps, hosts) in loaded {
            let (due, waiting) = std::mem::take(&mut sets.alive).into_iter().partition(|host| hosts.contains(host));
            sets.alive = waiting;
            let after = self.batch.steps(&steps, due, at).await?;
            self.batch.merge(&mut sets, after);
        }
        Ok(sets)
    }

    fn load(&self, include: &Include, hosts: &[Host]) -> Result<Vec<Step>> {
        let (batch, loader) = (self.batch, self.batch.runner.loader);
        let Include { named, item } = include;
        let literal = |(name, value): (&Arc<str>, &Value)| (name.clone(), template::literal(value.clone()));
        let variables = item.as_ref().map(|item| Arc::new(item.variables.iter().map(literal).collect()));
        let (steps, additions) = loader.included(batch.play, self.task, named, variables, self.at.in_handler)?;
        {
            let known = &mut lock(&batch.state).additions;
            known.handlers.extend(additions.handlers);
            known.roles.extend(additions.roles);
        }
        let what = match self.task.action {
            Action::IncludeRole(_) => included_name(named),
            _ => loader.included_path(batch.play, self.task, named, self.at.in_handler)?.display().to_string(),
        };
        let scope = batch.scope(&self.variables, hosts.first())?;
        let is_hidden = self.is_hidden(&scope);
        let label = item
            .as_ref()
            .filter(|_| !is_hidden)
            .map(|item| self.label(item, &scope.with_values(item.variables.clone())));
        let names: Vec<&str> = hosts.iter().map(|host| &**host).collect();
        batch.runner.callback.notify(Event::Included {
            task: &self.info,
            what: &what,
            hosts: &names,
            label: label.as_ref(),
        });
        hosts.iter().for_each(|host| batch.runner.hosts.record(host, |record| record.stats.ok += 1));
        Ok(steps)
    }

    fn fail_to_load(&self, error: &Error, hosts: &[Host], sets: &mut HostSets) -> Result<()> {
        for host in hosts {
            let job =
                Job { host: host.clone(), scope: self.batch.scope(&self.variables, Some(host))?, work: Work::Once };
            let finished = self.fail(&job, error.clone());
            self.record_result(&finished, std::slice::from_ref(host))?;
            if !finished.result.ignored {
                sets.alive.retain(|other| other != host);
                self.batch.merge(sets, HostSets { failed: vec![host.clone()], ..HostSets::default() });
            }
        }
        Ok(())
    }
}

/// Puts together the hosts that include the same thing, keeping each host's includes in their order.
fn group(finished: Vec<HostResult>) -> Vec<(Include, Vec<Host>)> {
    let mut groups: Vec<(Include, Vec<Host>)> = Vec::new();
    for HostResult { host, includes, .. } in finished {
        let mut next = 0;
        for include in includes {
            let found = groups[next..].iter().position(|(other, _)| *other == include).map(|offset| next + offset);
            let index = found.unwrap_or_else(|| {
                groups.push((include, Vec::new()));
                groups.len() - 1
            });
            groups[index].1.push(host.clone());
            next = index + 1;
        }
    }
    groups
}
