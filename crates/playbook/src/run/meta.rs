//! `meta`, whose actions change the course of the play.

use std::collections::HashSet;

use quorate_base::error::Result;
use quorate_modules::control::Meta;

use super::batch::Batch;
use super::play::HostSets;
use super::reach;
use super::result::skipped;
use super::store::{Host, HostState};
use super::task::TaskRun;
use crate::event::Event;

/// Gives the hosts that go on, and apart from them those that must flush their handlers first.
pub fn run(batch: &Batch, task_run: &TaskRun, hosts: Vec<Host>) -> Result<(HostSets, Vec<Host>)> {
    let TaskRun { run, task, variables, info, at, .. } = task_run;
    let (place, all) = (&task.place, || batch.play.hosts.iter());
    let meta = Meta::of(&task.arguments.named).map_err(|error| place.locate(error))?;
    let mut chosen = Vec::new();
    for host in hosts.iter().take(if meta.is_per_host() { hosts.len() } else { 1 }) {
        match task_run.unmet_condition(&variables.scope(Some(host))?).map_err(|error| place.locate(error))? {
            None => chosen.push(host.clone()),
            Some(unmet) => run.notifier.notify(Event::TaskFinished { task: info, host, result: &skipped(unmet) }),
        }
    }
    let others = || {
        let chosen: HashSet<_> = chosen.iter().collect();
        hosts.iter().filter(|host| !chosen.contains(host)).cloned().collect()
    };
    match meta {
        _ if chosen.is_empty() => {}
        Meta::Noop => {}
        Meta::FlushHandlers if at.in_handler => return Err(place.error("a handler cannot flush handlers")),
        Meta::FlushHandlers => return Ok((HostSets::alive(others()), chosen)),
        Meta::EndRole if task.context.role.is_none() || at.in_handler => {
            return Err(place.error("end_role works only among the tasks of a role"));
        }
        Meta::EndRole => {
            return Ok((HostSets { alive: others(), left_role: chosen, ..HostSets::default() }, Vec::new()));
        }
        Meta::EndHost => batch.end_hosts(chosen),
        Meta::EndBatch => batch.end_hosts(all().cloned()),
        Meta::EndPlay => {
            batch.end_hosts(all().cloned());
            batch.end_play();
        }
        Meta::ClearFacts => {
            all().for_each(|host| run.hosts.clear_facts(host));
            run.save_facts();
        }
        Meta::ClearHostErrors => {
            all().for_each(|host| run.hosts.set_state(host, HostState::Ok));
            batch.refresh_host_lists();
        }
        Meta::RefreshInventory => {
            let fresh = run.fleet.project().read_inventory_again();
            let replaced = fresh.and_then(|fresh| run.hosts.replace_inventory(fresh, &batch.play.play.folder));
            replaced.map_err(|error| place.locate(error))?;
        }
        Meta::ResetConnection => {
            for host in &chosen {
                reach::own_connection(variables, host).map_err(|error| place.locate(error))?.close();
            }
        }
    }
    Ok((HostSets::alive(hosts), Vec::new()))
}
