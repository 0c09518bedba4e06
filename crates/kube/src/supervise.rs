//! Stops, starts and scales a StatefulSet's pods, in any order and under either pod management policy.
//!
//! To stop a pod is to delete it under a finalizer, which keeps its name taken. To start it is to take the finalizer
//! off, and to create the new pod if the controller is waiting for the pods before it.

use std::time::{Duration, Instant};

use quorate_base::error::{Error, Result};
use quorate_planner::observation::Asked;
use quorate_planner::statefulset::FirstStart;
use serde_json::Value;

use crate::api::{Progress, wait_for};
use crate::describe::{self, cannot_start, container_status, delay, has_ended};
use crate::helper::START_LIMIT;
use crate::json::{is_being_deleted, items, name, number};
use crate::objects::{self, FINALIZER, drop_finalizer, has_finalizer, is_held};
use crate::pod::Pod;
use crate::statefulset::StatefulSet;
use crate::temporary;

/// An etcd that has never had a quorum ignores SIGTERM, and any other ends at once.
const LONGEST_GRACE_SECONDS: u32 = 10;
const STOP_LIMIT: Duration = Duration::from_secs(120);
/// The controller goes first, since only it knows which revision a pod below a partition should have.
const CONTROLLERS_TURN: Duration = Duration::from_secs(1);

impl Pod {
    pub async fn stop(&self) -> Result<()> {
        let is_replica = self.index < describe::replicas(&self.set.get().await?);
        self.set.hold(self.index, is_replica).await
    }

    /// Sets what the template is to say when this pod starts on an empty volume.
    pub fn configure(&self, first_start: FirstStart) {
        *self.first_start.lock() = Some(first_start);
    }

    /// Returns once etcd's container has started. If the replicas do not include the pod, they are raised.
    pub async fn start(&self, is_first: bool) -> Result<()> {
        self.remove_helper().await?;
        let first_start = self.first_start.lock().clone().filter(|_| is_first);
        let changing = self.set.changing.lock().await;
        let created = self.create(first_start.as_ref()).await;
        let undone = self.set.undo_changes().await;
        drop(changing);
        created.and(undone)?;
        let container_name = &self.set.container_name;
        wait_for("the pod to start", START_LIMIT, || async {
            let pod = self.set.pods.get(&self.name).await?.ok_or_else(|| Error::failed("the pod was deleted"))?;
            let (status, cause) = (container_status(&pod, container_name), delay(&pod, container_name));
            if status["state"].get("running").or(status["lastState"].get("terminated")).is_some() {
                Ok(Progress::Done(()))
            } else if cannot_start(&pod, container_name) {
                Err(Error::failed(format!("the pod cannot start: {cause}")))
            } else {
                Ok(Progress::NotYet(cause))
            }
        })
        .await
    }

    async fn create(&self, first_start: Option<&FirstStart>) -> Result<()> {
        let (set, replicas) = (&self.set, self.index + 1);
        set.undo_changes().await?;
        // Raising the replicas must not start the pods in between.
        for index in describe::replicas(&set.get().await?)..self.index {
            if set.pods.get(&objects::pod_name(&set.get().await?, index)).await?.is_none() {
                set.hold(index, true).await?;
            }
        }
        let old = set.pods.get(&self.name).await?;
        match &old {
            Some(old) if is_held(old) => set.hold(self.index, false).await?,
            Some(_) if first_start.is_some() => return Err(Error::failed("its pod has been started again")),
            _ => {}
        }
        let object = set
            .change(|object| {
                object["spec"]["replicas"] = describe::replicas(object).max(replicas).into();
                let changes = first_start.map(|it| temporary::for_first_start(object, &set.container_name, it));
                temporary::apply(object, changes.unwrap_or_default());
            })
            .await?;
        if let Some(old) = old.filter(is_held) {
            set.release(&object, &old).await?;
        }
        let began = Instant::now();
        let pod = wait_for("the pod to be created", STOP_LIMIT, || async {
            let mut pod = set.pods.get(&self.name).await?;
            if pod.is_none() && began.elapsed() > CONTROLLERS_TURN {
                pod = set.pods.create(&objects::member(&set.get().await?, self.index)).await?;
            }
            let pod = pod.filter(|pod| !is_being_deleted(pod));
            Ok(pod.map_or(Progress::NotYet("the old pod is still there".to_owned()), Progress::Done))
        })
        .await?;
        if first_start.is_some() && !temporary::has_first_start(&pod) {
            set.hold(self.index, true).await?;
            return Err(Error::failed("something put the template back before the pod was created")
                .hint("pause whatever manages the StatefulSet"));
        }
        Ok(())
    }

    /// Creates the claims that the pod lacks, and mounts them in its helper. The pod itself is kept from starting.
    pub async fn create_claims(&self) -> Result<()> {
        self.stop().await?;
        for claim in objects::claims(&self.set.get().await?, &self.name) {
            self.set.claims.create(&claim).await?;
        }
        let helper = self.start_helper(&self.describe().await?).await?;
        *self.helper.lock().await = Some(Ok(helper));
        Ok(())
    }
}

impl StatefulSet {
    /// Sets the replicas, and returns once the pods beyond them have gone. No claim is deleted.
    pub async fn scale(&self, replicas: u32) -> Result<()> {
        let _changing = self.changing.lock().await;
        self.undo_changes().await?;
        // The controller must have seen the policy before it sees fewer replicas.
        let set = self.change(|set| temporary::apply(set, temporary::to_keep_claims(set))).await?;
        for (_, pod) in self.pods_beyond(&set, replicas).await? {
            self.keep_claims(&set, name(&pod)).await?;
        }
        self.change(|set| set["spec"]["replicas"] = replicas.into()).await?;
        // Under OrderedReady the controller would wait for every pod to be ready.
        let surplus = self.pods_beyond(&set, replicas).await?;
        for (index, pod) in &surplus {
            self.hold(*index, false).await?;
            self.release(&set, pod).await?;
        }
        // The policy may go back only once the controller no longer knows of those pods.
        wait_for("the pods to go", STOP_LIMIT, || async {
            let set = self.get().await?;
            Ok(match self.pods_beyond(&set, replicas).await?.first() {
                Some((_, pod)) => Progress::NotYet(format!("{} is still there", name(pod))),
                None if number(&set["status"]["replicas"]) > Some(replicas) => {
                    Progress::NotYet("the StatefulSet's controller still counts them".to_owned())
                }
                None => Progress::Done(()),
            })
        })
        .await?;
        self.undo_changes().await
    }

    /// The pods that `replicas` does not include, each with its index.
    pub(crate) async fn pods_beyond(&self, set: &Value, replicas: u32) -> Result<Vec<(u32, Value)>> {
        let facts = describe::statefulset(set, Asked::Answered(true), false);
        let pods = self.existing_pods(set).await?.into_iter();
        let pods = pods.filter_map(|pod| Some((facts.index_of(name(&pod))?, pod)));
        Ok(pods.filter(|(index, _)| *index >= replicas).collect())
    }

    /// Returns once nothing runs in the pod. With `keeps_name`, a pod that does not exist gets a placeholder.
    async fn hold(&self, index: u32, keeps_name: bool) -> Result<()> {
        let set = self.get().await?;
        let pod_name = &objects::pod_name(&set, index);
        let add_finalizer = |pod: &mut Value| {
            // The API server allows no new finalizer on a deleted pod, so that one is waited for.
            if !has_finalizer(pod) && !is_being_deleted(pod) {
                let others = items(&pod["metadata"]["finalizers"]).iter().cloned();
                pod["metadata"]["finalizers"] = others.chain([FINALIZER.into()]).collect();
            }
        };
        wait_for("the pod to stop", STOP_LIMIT, || async {
            match self.pods.modify(pod_name, add_finalizer).await? {
                None if !keeps_name => return Ok(Progress::Done(())),
                None => drop(self.pods.create(&objects::placeholder(&set, index)).await?),
                Some(pod) if !is_being_deleted(&pod) => {
                    let grace = number(&pod["spec"]["terminationGracePeriodSeconds"]).unwrap_or(u32::MAX);
                    // With no grace period at all, the API server would not wait for the kubelet.
                    self.pods.delete(&pod, Some(grace.clamp(1, LONGEST_GRACE_SECONDS))).await?;
                }
                Some(pod) if is_held(&pod) && has_ended(&pod) => return Ok(Progress::Done(())),
                Some(_) => {}
            }
            Ok(Progress::NotYet("the kubelet has not said that it has ended".to_owned()))
        })
        .await
    }

    /// Lets a stopped pod go.
    async fn release(&self, set: &Value, pod: &Value) -> Result<()> {
        self.keep_claims(set, name(pod)).await?;
        self.pods.modify(name(pod), drop_finalizer).await.map(drop)
    }

    /// Under `whenScaled: Delete`, the controller makes a pod beyond the replicas the owner of its claims, which are
    /// then deleted with it.
    async fn keep_claims(&self, set: &Value, pod_name: &str) -> Result<()> {
        let disown = |claim: &mut Value| {
            if let Some(Value::Array(owners)) = claim["metadata"].get_mut("ownerReferences") {
                owners.retain(|owner| owner["kind"] != "Pod");
            }
        };
        for claim in objects::claims(set, pod_name) {
            self.claims.modify(name(&claim), disown).await?;
        }
        Ok(())
    }
}
