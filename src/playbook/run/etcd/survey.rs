//! The cluster's hosts as a task finds them, whatever the play's own hosts and `--limit` are.

use std::sync::Arc;

use crate::error::Result;
use crate::etcd::observe::{Focus, Observation, observe};
use crate::etcd::site::{Scope, Sites};
use crate::etcd::words::list;
use crate::playbook::run::invoke::Invocation;
use crate::playbook::run::turn::Turn;
use crate::template;

pub struct Survey {
    pub sites: Sites,
    pub observation: Observation,
}

impl Turn<'_> {
    pub(super) async fn survey(&self, invocation: &Invocation, unit: &str) -> Result<Arc<Survey>> {
        let mut surveys = self.etcd.surveys.lock().await;
        if let Some(survey) = surveys.get(unit) {
            return Ok(survey.clone());
        }
        let sites = self.sites(invocation, None, Some(unit).filter(|unit| *unit != "etcd")).await?;
        let observation = {
            let _between_changes = self.batch.runner.etcd.lock().await;
            observe(&sites, &Focus::default()).await
        };
        let unseen: Vec<_> = observation.hosts.iter().filter(|host| host.obstacle().is_some()).collect();
        if !unseen.is_empty() && unit == "etcd" {
            let unseen = list(unseen.iter().map(|host| &host.name));
            self.batch.runner.warn(&format!("cannot see whether etcd runs on {unseen}"));
        }
        Ok(surveys.entry(unit.to_owned()).or_insert(Arc::new(Survey { sites, observation })).clone())
    }

    pub(super) async fn sites(
        &self,
        invocation: &Invocation,
        group: Option<&str>,
        unit: Option<&str>,
    ) -> Result<Sites> {
        let group = group.map(str::to_owned).or(self.text_variable(invocation, "etcd_cluster_hosts")?);
        let as_the_play_would = |host: &str| self.batch.way_to_root(self.task, &self.variables, &host.into()).ok();
        Sites::open(self.batch.runner.fleet, &Scope::new(group, unit.map(str::to_owned))?, as_the_play_would).await
    }

    pub(super) fn text_variable(&self, invocation: &Invocation, name: &str) -> Result<Option<String>> {
        let found = self.batch.runner.loader.templar.variable(name, &invocation.scope)?;
        Ok(found.filter(|value| value.is_true()).map(|value| template::text(&value)))
    }
}
