//! One ordinal of a StatefulSet, and what the API says about it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use futures::future::try_join_all;
use quorate_base::error::{Error, Result};
use quorate_planner::service::{RunState, Service};
use quorate_planner::statefulset::{self as facts, ContainerSpec, FirstStart, Volume};
use quorate_remote::{Connection, LoginError};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::helper::Helper;
use crate::json::{name, text};
use crate::references::{MountedFiles, references};
use crate::statefulset::StatefulSet;
use crate::{describe, objects, programs, transport};

/// A pod of the StatefulSet, whether or not it exists.
pub struct Pod {
    pub name: String,
    pub(crate) index: u32,
    pub(crate) set: Arc<StatefulSet>,
    /// A failure is kept, so that each script does not wait for it again.
    pub(crate) helper: Mutex<Option<Result<Helper, LoginError>>>,
    pub(crate) first_start: parking_lot::Mutex<Option<FirstStart>>,
}

/// A pod at one moment.
pub struct Description {
    pub service: Service,
    pub address: Option<IpAddr>,
    pub(crate) pod: facts::Pod,
    /// The pod that exists, unless it is only a placeholder.
    pub(crate) current: Option<Value>,
    /// etcd's container in that.
    pub(crate) running: Option<ContainerSpec>,
    /// The pod that would be created.
    pub(crate) next: Value,
    files: MountedFiles,
}

impl Pod {
    pub(crate) fn new(set: &Arc<StatefulSet>, name: String, index: u32) -> Arc<Self> {
        let (helper, first_start) = Default::default();
        Arc::new(Self { name, index, set: set.clone(), helper, first_start })
    }

    /// Its shells run in the helper pod, which the first script starts.
    pub fn connection(self: &Arc<Self>) -> Connection {
        transport::to_pod(self)
    }

    pub async fn describe(&self) -> Result<Description> {
        let (set, found) = tokio::try_join!(self.set.get(), self.set.pods.get(&self.name))?;
        let container_name = &self.set.container_name;
        let state = describe::state(found.as_ref(), container_name, self.index < describe::replicas(&set));
        let (exists, next) = (found.is_some(), objects::member(&set, self.index));
        let current = found.filter(|pod| !objects::is_placeholder(pod));
        let claims = objects::claims(&set, &self.name).into_iter().map(|claim| async move {
            Ok::<_, Error>((name(&claim).to_owned(), self.set.claims.get(name(&claim)).await?.unwrap_or_default()))
        });
        let claims: BTreeMap<_, _> = try_join_all(claims).await?.into_iter().collect();
        let wanted = current.iter().chain([&next]);
        let wanted = wanted.flat_map(|pod| [references(pod, self.set.container_of(pod)), programs::config_maps(pod)]);
        let wanted = wanted.flatten().collect();
        let sources = self.set.sources(wanted).await;
        let read = |pod| describe::container(pod, container_name, &claims, &sources);
        let (template, running) = (read(&next)?, current.as_ref().map(read).transpose()?);
        let (newest, spec) = current.as_ref().zip(running.as_ref()).unwrap_or((&next, &template));
        let files = sources.files(newest, self.set.container_of(newest), &spec.env);
        let pod = facts::Pod {
            set: describe::statefulset(
                &set,
                self.set.has_disruption_budget.clone(),
                self.set.selector.is_operator_paused,
            ),
            name: self.name.clone(),
            index: self.index,
            exists,
            is_outdated: current.as_ref().is_some_and(|pod| describe::is_outdated(&set, pod, self.index)),
            is_below_partition: describe::is_below_partition(&set, self.index),
            current_image: running.as_ref().map(|spec| spec.image.clone()),
            template,
        };
        let texts =
            files.by_path.iter().map(|(path, bytes)| (path.clone(), String::from_utf8_lossy(bytes).into_owned()));
        let service = Service::of_pod(pod.clone(), running.as_ref(), state, &texts.collect())?;
        let address = current.as_ref().and_then(|pod| text(&pod["status"]["podIP"]).parse().ok());
        Ok(Description { service, address, pod, current, running, next, files })
    }

    pub async fn state(&self) -> Result<RunState> {
        let pod = self.set.pods.get(&self.name).await?;
        let is_replica = pod.is_some() || self.index < describe::replicas(&self.set.get().await?);
        Ok(describe::state(pod.as_ref(), &self.set.container_name, is_replica))
    }

    /// etcd's last lines, from its last two starts in this pod.
    pub async fn log(&self, lines: usize) -> String {
        let read = |previous| self.set.log(&self.name, &self.set.container_name, lines, previous);
        let (earlier, latest) = tokio::join!(read(true), read(false));
        // A container that has not run has no log.
        let (earlier, latest) = (earlier.unwrap_or_default(), latest.unwrap_or_default());
        if earlier == latest { latest } else { earlier + &latest }
    }

    /// Fails unless the kubelet of the pod's node forwards ports.
    pub async fn check_reachable(&self, port: u16) -> Result<()> {
        transport::forward(&self.set, &self.name, port).await.map(drop)
    }
}

impl Description {
    pub fn has_volumes(&self) -> bool {
        self.pod.has_volumes()
    }

    /// Where quorate keeps its notes, history and backups: on the volume that has the data.
    pub fn state_dir(&self) -> String {
        let data_dir = self.service.data_dir();
        let mount = self.pod.template.volume_of(&data_dir).map_or(&*data_dir, |(mount, _)| mount);
        format!("{}/quorate", mount.trim_end_matches('/'))
    }

    pub fn is_on_claim(&self, path: &str) -> bool {
        matches!(self.pod.template.volume_of(path), Some((_, Volume::Claim(_))))
    }

    /// A file from a ConfigMap or a Secret. `None` if the one that is mounted there lacks it.
    pub fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if let Some(bytes) = self.files.by_path.get(path) {
            return Ok(Some(bytes.clone()));
        }
        match self.files.mounts.iter().rfind(|(mount, _)| Path::new(path).starts_with(mount)) {
            Some((_, state)) => state.clone().map(|()| None).map_err(|error| error.within(path)),
            None => Err(Error::input(format!("{path} is in no Secret, ConfigMap or claim, so it cannot be read"))
                .hint("mount the certificates from a Secret")),
        }
    }

    /// The pod that exists, or else the one that would be created.
    pub(crate) fn newest(&self) -> &Value {
        self.current.as_ref().unwrap_or(&self.next)
    }

    /// The node that has the pod's volumes mounted.
    pub(crate) fn node(&self) -> Option<&str> {
        self.current.as_ref().filter(|pod| !describe::has_ended(pod))?["spec"]["nodeName"].as_str()
    }
}
