//! Opens a StatefulSet, lists its pods, locks it, and removes what this run and earlier ones have left.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use kube::api::LogParams;
use kube::{Api, Client};
use quorate_base::error::{Error, Result};
use quorate_planner::observation::Asked;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use crate::api::{self, Progress, Resource, wait_for};
use crate::json::{items, name, named, text};
use crate::lease::Lease;
use crate::objects::{self, HELPER_LABEL, Model, PLACEHOLDER_LABEL, Placement, RUN_LABEL};
use crate::pod::Pod;
use crate::references::{Kind, Reference, Sources, data_of};
use crate::{describe, permissions};

pub const DEFAULT_HELPER_IMAGE: &str = "docker.io/library/busybox:1.37";
/// Far more than any etcd cluster has.
const MOST_PODS: u32 = 100;
/// How long a helper pod may take to end.
const END_LIMIT: Duration = Duration::from_secs(45);

/// Which StatefulSet is meant, and how to reach it.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// `None` is the namespace of the context.
    pub namespace: Option<String>,
    pub name: String,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub helper_image: String,
    pub is_operator_paused: bool,
}

/// A StatefulSet that runs etcd. [`Self::close`] must end its use.
pub struct StatefulSet {
    pub(crate) selector: Selector,
    pub(crate) container_name: String,
    pub(crate) has_disruption_budget: Asked<bool>,
    /// These three write only under the lock.
    pub(crate) sets: Resource,
    pub(crate) pods: Resource,
    pub(crate) claims: Resource,
    /// The pods again, for helpers, which a dry run needs too.
    pub(crate) helpers: Resource,
    /// For exec, port-forward and logs.
    pub(crate) streams: Api<v1::Pod>,
    /// Held while the template or the replicas are being changed for one pod.
    pub(crate) changing: Mutex<()>,
    /// Whether each pod is given SELinux categories of its own.
    pub(crate) has_selinux_categories: OnceCell<bool>,
    client: Client,
    namespace: String,
    uid: String,
    run: String,
    has_helpers: OnceLock<()>,
    /// An earlier run's helper pods that did not end.
    stuck_helpers: OnceLock<Vec<Value>>,
    lease: Arc<OnceLock<Lease>>,
    sources: Mutex<Sources>,
}

impl StatefulSet {
    pub async fn open(selector: &Selector) -> Result<Arc<Self>> {
        let client = api::connect(selector.kubeconfig.as_deref(), selector.context.as_deref()).await?;
        let namespace = selector.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let resource = |group, kind| resource(&client, &namespace, group, kind);
        let (sets, budgets) = (resource("apis/apps", "statefulsets"), resource("apis/policy", "poddisruptionbudgets"));
        let (set, budgets) = tokio::join!(sets.get(&selector.name), budgets.list(""));
        let set = set?.ok_or_else(|| {
            Error::input(format!("there is no StatefulSet {} in the namespace {namespace}", selector.name))
                .hint("`kubectl get statefulsets --all-namespaces` lists them")
        })?;
        let lease = Arc::default();
        Ok(Arc::new(Self {
            selector: selector.clone(),
            container_name: describe::etcd_container(&set)?,
            has_disruption_budget: budgets.map(|budgets| describe::has_disruption_budget(&set, &budgets)).into(),
            sets: sets.under(&lease),
            pods: resource("api", "pods").under(&lease),
            claims: resource("api", "persistentvolumeclaims").under(&lease),
            helpers: resource("api", "pods"),
            streams: Api::namespaced(client.clone(), &namespace),
            changing: Mutex::default(),
            uid: text(&set["metadata"]["uid"]).to_owned(),
            run: format!("{:016x}", rand::random::<u64>()),
            has_helpers: OnceLock::new(),
            stuck_helpers: OnceLock::new(),
            has_selinux_categories: OnceCell::new(),
            lease,
            sources: Mutex::default(),
            client,
            namespace,
        }))
    }

    /// The replicas, or `at_least` that many, and any further ordinal that still has a pod or a claim.
    pub async fn list(self: &Arc<Self>, at_least: u32) -> Result<Vec<Arc<Pod>>> {
        let set = self.get().await?;
        let facts = describe::statefulset(&set, Asked::Answered(true), false);
        if facts.replicas > MOST_PODS {
            return Err(Error::input(format!(
                "it has {} replicas, and quorate takes {MOST_PODS} at most",
                facts.replicas
            )));
        }
        let (pods, claims) = tokio::try_join!(self.existing_pods(&set), self.claims.list(""))?;
        let claimed = claims.iter().flat_map(|claim| {
            let templates = items(&set["spec"]["volumeClaimTemplates"]).iter();
            templates.filter_map(|template| name(claim).strip_prefix(name(template))?.strip_prefix('-'))
        });
        let others = pods.iter().map(name).chain(claimed).filter_map(|name| facts.index_of(name));
        let indexes: BTreeSet<_> =
            (0..facts.replicas.max(at_least)).chain(others.filter(|&at| at < MOST_PODS)).collect();
        if indexes.is_empty() {
            return Err(Error::input(format!("{} has no replicas and no claims", facts.full_name())));
        }
        Ok(indexes.into_iter().map(|index| Pod::new(self, objects::pod_name(&set, index), index)).collect())
    }

    /// Checks the permissions and takes the Lease. Then it clears up after any run that died: it ends that run's
    /// helper pods, with whatever they were still doing, and undoes its changes to the StatefulSet.
    pub async fn lock(&self, holder: &str, changes_pods: bool) -> Result<()> {
        let rules = [permissions::TO_LOCK, if changes_pods { permissions::TO_CHANGE_PODS } else { &[] }].concat();
        permissions::require(&self.client, &self.namespace, &rules).await?;
        let leases = resource(&self.client, &self.namespace, "apis/coordination.k8s.io", "leases");
        let lease = Lease::take(leases, &format!("quorate-{}", self.selector.name), holder).await?;
        self.lease.get_or_init(|| lease);
        if !changes_pods {
            return Ok(());
        }
        let of_other_runs = format!("{HELPER_LABEL}={},{RUN_LABEL}!={}", self.uid, self.run);
        if self.remove_helpers(&self.helpers.list(&of_other_runs).await?).await.is_err() {
            // One on a dead node never ends. The other volumes can still be used.
            let stuck = self.helpers.list(&of_other_runs).await?;
            self.stuck_helpers.get_or_init(|| stuck);
        }
        for pod in self.existing_pods(&self.get().await?).await? {
            if objects::has_finalizer(&pod) && !objects::is_held(&pod) {
                self.pods.modify(name(&pod), objects::drop_finalizer).await?;
            }
        }
        self.undo_changes().await
    }

    /// Fails unless this run holds the lock.
    pub async fn check_lock(&self) -> Result<()> {
        self.lease.get().ok_or_else(|| Error::failed("this run has not taken the lock"))?.confirm().await
    }

    pub fn has_lost_lock(&self) -> bool {
        self.lease.get().is_some_and(Lease::is_lost)
    }

    /// Removes this run's helper pods, and releases the lock.
    pub async fn close(&self) -> Result<()> {
        let selector = format!("{HELPER_LABEL}={},{RUN_LABEL}={}", self.uid, self.run);
        let removed = match self.uses_helpers() {
            true => async { self.remove_helpers(&self.helpers.list(&selector).await?).await }.await,
            false => Ok(()),
        };
        if let Some(lease) = self.lease.get() {
            lease.release().await;
        }
        removed
    }

    pub(crate) async fn get(&self) -> Result<Value> {
        let found = self.sets.get(&self.selector.name).await?.filter(|set| set["metadata"]["uid"] == *self.uid);
        found.ok_or_else(|| Error::failed("the StatefulSet has been deleted"))
    }

    /// Whether this run has created any helper pod.
    pub(crate) fn uses_helpers(&self) -> bool {
        self.has_helpers.get().is_some()
    }

    pub(crate) fn container_of<'a>(&self, pod: &'a Value) -> &'a Value {
        named(&pod["spec"]["containers"], &self.container_name)
    }

    /// The pods that its selector matches, and the placeholders.
    pub(crate) async fn existing_pods(&self, set: &Value) -> Result<Vec<Value>> {
        let own = describe::selector(&set["spec"]["selector"]).map(|selector| selector.to_string()).unwrap_or_default();
        let placeholders = format!("{PLACEHOLDER_LABEL}={}", self.uid);
        let (own, placeholders) = tokio::try_join!(self.pods.list(&own), self.pods.list(&placeholders))?;
        let facts = describe::statefulset(set, Asked::Answered(true), false);
        Ok(own.into_iter().chain(placeholders).filter(|pod| facts.index_of(name(pod)).is_some()).collect())
    }

    /// Each is read once in a run.
    pub(crate) async fn sources(&self, wanted: BTreeSet<Reference>) -> Sources {
        let mut sources = self.sources.lock().await;
        for reference @ (kind, name) in &wanted {
            if !sources.0.contains_key(reference) {
                let plural = if *kind == Kind::Secret { "secrets" } else { "configmaps" };
                let found = resource(&self.client, &self.namespace, "api", plural).get(name).await;
                sources.0.insert(reference.clone(), found.map(|object| data_of(*kind, &object.unwrap_or_default())));
            }
        }
        sources.clone()
    }

    pub(crate) async fn log(&self, pod: &str, container: &str, lines: usize, previous: bool) -> Result<String> {
        let (container, tail_lines) = (Some(container.to_owned()), lines.try_into().ok());
        api::answer(self.streams.logs(pod, &LogParams { container, tail_lines, previous, ..LogParams::default() }))
            .await
    }

    pub(crate) async fn create_helper(
        &self,
        model: Model<'_>,
        container: Value,
        place: Placement<'_>,
    ) -> Result<Value> {
        let shares_a_claim = |pod: &&Value| items(&pod["spec"]["volumes"]).iter().any(|volume| model.mounts(volume));
        if let Some(stuck) = self.stuck_helpers.get().into_iter().flatten().find(shares_a_claim) {
            return Err(Error::refused(format!("the pod {} of an earlier run may still use its volume", name(stuck)))
                .hint("bring back that pod's node; or, once the node is off, delete the pod with --force"));
        }
        let labels = json!({HELPER_LABEL: self.uid, RUN_LABEL: self.run, "sidecar.istio.io/inject": "false"});
        self.has_helpers.get_or_init(|| ());
        let created = self.helpers.create(&model.helper(container, place, labels)).await;
        created
            .map_err(|error| error.within("cannot create a helper pod"))?
            .ok_or_else(|| Error::failed("its name is taken"))
    }

    /// Returns once they have gone.
    pub(crate) async fn remove_helpers(&self, pods: &[Value]) -> Result<()> {
        let remove = |pod| async move {
            self.helpers.delete(pod, None).await?;
            wait_for(&format!("the helper pod {} to end", name(pod)), END_LIMIT, || async {
                Ok(if self.helpers.has(pod).await? {
                    Progress::NotYet("it is still there".into())
                } else {
                    Progress::Done(())
                })
            })
            .await
        };
        join_all(pods.iter().map(remove)).await.into_iter().collect()
    }
}

fn resource(client: &Client, namespace: &str, group: &str, plural: &str) -> Resource {
    Resource::new(client, format!("/{group}/v1/namespaces/{namespace}/{plural}"))
}
