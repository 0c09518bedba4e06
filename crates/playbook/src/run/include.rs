//! Loads what `include_tasks` and `include_role` name, once each host has said what it includes.

use std::collections::HashSet;
use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_template as template;

use super::batch::Batch;
use super::looping;
use super::play::HostSets;
use super::result::{HostResult, Include};
use super::store::Host;
use super::task::TaskRun;
use crate::event::Event;
use crate::load::included_name;
use crate::model::{Action, Step};

/// The included steps, each with the hosts that are to run them. Hosts whose include cannot be loaded fail.
pub fn load_all(
    batch: &Batch,
    task: &TaskRun,
    results: Vec<HostResult>,
    sets: &mut HostSets,
) -> Result<Vec<(Vec<Step>, Vec<Host>)>> {
    let (mut loaded, groups) = (Vec::new(), group(results));
    if groups.is_empty() {
        return Ok(loaded);
    }
    let mut alive: HashSet<Host> = sets.alive.iter().cloned().collect();
    for (include, mut hosts) in groups {
        hosts.retain(|host| alive.contains(host));
        if hosts.is_empty() {
            continue;
        }
        match load(batch, task, &include, &hosts) {
            Ok(steps) => loaded.push((steps, hosts)),
            Err(error) => fail(batch, task, &error, &hosts, &mut alive)?,
        }
    }
    let failed = sets.alive.extract_if(.., |host| !alive.contains(host)).collect();
    batch.play.merge(sets, HostSets { failed, ..HostSets::default() });
    Ok(loaded)
}

fn load(batch: &Batch, task_run: &TaskRun, Include { named, item }: &Include, hosts: &[Host]) -> Result<Vec<Step>> {
    let (TaskRun { run, task, at, .. }, play) = (task_run, &batch.play.play);
    let literal = |(name, value): (&Arc<str>, &Value)| (name.clone(), template::literal(value.clone()));
    let variables = item.as_ref().map(|item| Arc::new(item.variables.iter().map(literal).collect()));
    let (steps, additions) = run.loader.included(play, task, named, variables, at.in_handler)?;
    batch.add(additions);
    let what = match task.action {
        Action::IncludeRole(_) => included_name(named),
        _ => run.loader.included_path(play, task, named, at.in_handler)?.display().to_string(),
    };
    let scope = task_run.variables.scope(hosts.first())?;
    let shown = item.as_ref().filter(|_| !task_run.is_hidden(&scope));
    let label = shown.map(|item| looping::label(task_run, item, &scope.with_values(item.variables.clone())));
    let names: Vec<&str> = hosts.iter().map(|host| &**host).collect();
    run.notifier.notify(Event::Included { task: &task_run.info, what: &what, hosts: &names, label: label.as_ref() });
    hosts.iter().for_each(|host| run.hosts.record_include(host));
    Ok(steps)
}

fn fail(batch: &Batch, task: &TaskRun, error: &Error, hosts: &[Host], alive: &mut HashSet<Host>) -> Result<()> {
    for host in hosts {
        let done = task.fail(host, &task.variables.scope(Some(host))?, error);
        task.run.hosts.record_result(&task.task, &done, std::slice::from_ref(host), task.at.is_rescuable);
        if !done.result.ignored {
            batch.refresh_host_lists();
            alive.remove(host);
        }
    }
    Ok(())
}

/// Puts together the hosts that include the same thing, keeping each host's includes in their order.
fn group(results: Vec<HostResult>) -> Vec<(Include, Vec<Host>)> {
    let mut groups: Vec<(Include, Vec<Host>)> = Vec::new();
    for HostResult { host, includes, .. } in results {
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
