//! Takes a StatefulSet's pods as the cluster's hosts.

use std::sync::Arc;

use futures::future::try_join_all;
use quorate_base::error::{Error, Result};
use quorate_fleet::{ConnectionManager, Login};
use quorate_kube::{Selector, StatefulSet};
use quorate_planner::service::Overrides;
use quorate_remote::Become;

use super::{ClusterHosts, HostConnection, Variables};
use crate::api::KnownEndpoints;

impl ClusterHosts {
    /// Takes `at_least` that many pods, although the replicas are fewer. `fleet` gives only the variables of `-e`.
    pub async fn of_statefulset(fleet: &ConnectionManager, selector: &Selector, at_least: u32) -> Result<Self> {
        let statefulset = StatefulSet::open(selector).await?;
        let pods = statefulset.list(at_least).await?;
        let fleet = &fleet.with_hosts(&pods.iter().map(|pod| pod.name.clone()).collect::<Vec<_>>())?;
        let endpoints = &Arc::<KnownEndpoints>::default();
        let hosts = pods.into_iter().map(|pod| async move {
            let description = pod.describe().await.map_err(|error| error.within(&pod.name))?;
            let mut variables = Variables::read(fleet, &pod.name, &Overrides::default())?;
            variables.state_dir = description.state_dir();
            variables.client.user = variables.client.user.or(description.service.pod_login());
            let connection = pod.connection();
            let login = Login { shell: connection.lazy_shell(), connection, identity: Become::Login };
            let host = HostConnection::new(pod.name.clone(), variables, Ok(login), endpoints.clone());
            Ok::<_, Error>(Arc::new(HostConnection { pod: Some(pod), ..host }))
        });
        Ok(Self { statefulset: Some(statefulset), ..Self::of(try_join_all(hosts).await?, true, fleet) })
    }
}
