//! The tasks that act on the run itself, and so need the runner.

use super::hosts::{Host, HostState};
use super::job::skipped;
use super::steps::HostSets;
use super::turn::TaskRun;
use crate::error::Result;
use crate::playbook::connection::{TaskConnection, TaskError};
use crate::playbook::event::Event;
use crate::playbook::lock;
use crate::playbook::modules::control::{self, Meta};
use crate::playbook::modules::{Module, ModuleContext, ModuleResult};

impl TaskRun<'_> {
    pub(super) async fn directive(
        &self,
        module: &Module,
        call: ModuleContext,
        link: Option<&TaskConnection<'_>>,
    ) -> Result<ModuleResult, TaskError> {
        let runner = self.batch.runner;
        Ok(match (module.name, link) {
            ("add_host", _) => {
                let parameters = call.parameters;
                runner.hosts.amend(move |inventory| control::add_host(&parameters, inventory))?
            }
            ("group_by", _) => {
                let ModuleContext { parameters, host, .. } = call;
                runner.hosts.amend(move |inventory| control::group_by(&parameters, &host, inventory))?
            }
            ("pause", _) => control::pause(&call, &self.info.title, runner.callback).await?,
            ("reboot", Some(link)) => control::reboot(call, link).await?,
            ("wait_for_connection", Some(link)) => control::wait_for_connection(call, link).await,
            _ => module.run(call).await?,
        })
    }

    pub(super) async fn meta(&self, hosts: Vec<Host>) -> Result<HostSets> {
        let (batch, runner, place) = (self.batch, self.batch.runner, &self.task.place);
        let meta = Meta::of(&self.task.arguments.named).map_err(|error| place.locate(error))?;
        let asked = if meta.is_per_host() { &hosts[..] } else { &hosts[..1] };
        let mut chosen = Vec::new();
        for host in asked {
            let scope = batch.scope(&self.variables, Some(host))?;
            match self.unmet_condition(&scope).map_err(|error| place.locate(error))? {
                None => chosen.push(host.clone()),
                Some(unmet) => {
                    runner.callback.notify(Event::TaskFinished { task: &self.info, host, result: &skipped(unmet) })
                }
            }
        }
        if chosen.is_empty() {
            return Ok(HostSets::alive(hosts));
        }
        let others = || hosts.iter().filter(|host| !chosen.contains(host)).cloned().collect();
        match meta {
            Meta::Noop => {}
            Meta::FlushHandlers if self.at.in_handler => return Err(place.error("a handler cannot flush handlers")),
            Meta::FlushHandlers => {
                let mut sets = HostSets::alive(others());
                batch.merge(&mut sets, batch.flush_handlers(chosen, self.at).await?);
                return Ok(sets);
            }
            Meta::EndRole if self.task.context.role.is_none() || self.at.in_handler => {
                return Err(place.error("end_role works only among the tasks of a role"));
            }
            Meta::EndRole => return Ok(HostSets { alive: others(), left_role: chosen, ..HostSets::default() }),
            Meta::EndHost | Meta::EndBatch | Meta::EndPlay => {
                let mut state = lock(&batch.state);
                state.ended.extend(if meta == Meta::EndHost { chosen } else { batch.hosts.iter().cloned().collect() });
                state.play_has_ended |= meta == Meta::EndPlay;
                state.magic = None;
            }
            Meta::ClearFacts => batch.hosts.iter().for_each(|host| runner.hosts.clear_facts(host)),
            Meta::ClearHostErrors => batch.hosts.iter().for_each(|host| batch.set_state(host, HostState::Ok)),
            Meta::RefreshInventory => {
                let fresh = runner.fleet.project().read_inventory_again();
                fresh
                    .and_then(|fresh| runner.hosts.replace_inventory(fresh, &batch.play.folder))
                    .map_err(|error| place.locate(error))?;
            }
            Meta::ResetConnection => {
                for host in &chosen {
                    batch.plain_link(self.task, &self.variables, host).map_err(|error| place.locate(error))?.close();
                }
            }
        }
        Ok(HostSets::alive(hosts))
    }
}
