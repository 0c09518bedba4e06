//! Runs short-lived pods on a member's volumes: the helper, which has a shell, and one-off programs from etcd's image.

use std::time::{Duration, Instant};

use quorate_base::error::{Error, Kind, Result};
use quorate_remote::{Connection, LoginError};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::{Progress, wait_for};
use crate::describe::{self, cannot_start, container_status, delay, unscheduled};
use crate::json::{copy_of, name, text};
use crate::objects::{HELPER_CONTAINER, Model, Placement};
use crate::pod::{Description, Pod};
use crate::transport;

/// Covers pulling an image and attaching a volume.
pub const START_LIMIT: Duration = Duration::from_secs(150);
/// The scheduler may need another pass, as after a node has returned.
const SCHEDULING: Duration = Duration::from_secs(10);
/// For `etcdutl` on a large snapshot.
const RUN_LIMIT: Duration = Duration::from_secs(3600);

const IMAGE_HINT: &str = "--helper-image names an image with BusyBox that the nodes can pull; \
                          and under runAsNonRoot, the template must give runAsUser";

/// A helper pod that runs.
pub struct Helper {
    pub pod: Value,
    /// Ends the shells in it.
    pub ended: CancellationToken,
    _guard: DropGuard,
}

/// A program from etcd's image that runs in a pod of its own.
pub struct OneOff<'a> {
    owner: &'a Pod,
    pod: Value,
}

impl Pod {
    /// Starts the helper pod unless it runs. After a failure, this is the only way to try again.
    pub async fn mount_volumes(&self) -> Result<(), LoginError> {
        self.helper.lock().await.take_if(|helper| helper.is_err());
        self.with_helper(|_| ()).await
    }

    pub(crate) async fn with_helper<T>(&self, read: impl FnOnce(&Helper) -> T) -> Result<T, LoginError> {
        let mut slot = self.helper.lock().await;
        // It may have been evicted, or its run may have waited too long.
        if let Some(Ok(helper)) = &*slot {
            let now = self.set.helpers.get(name(&helper.pod)).await.map_err(LoginError::Unreachable)?;
            if !now.is_some_and(|now| describe::state(Some(&now), HELPER_CONTAINER, false).is_up()) {
                *slot = None;
            }
        }
        let helper = match slot.take() {
            Some(helper) => helper,
            None => {
                let description = self.describe().await.map_err(LoginError::Rejected)?;
                // This is not remembered, since a later step may create the claims.
                if !description.has_volumes() {
                    return Err(LoginError::Rejected(Error::failed("it has no volume yet")));
                }
                self.start_helper(&description).await
            }
        };
        slot.insert(helper).as_ref().map(read).map_err(Clone::clone)
    }

    pub(crate) async fn start_helper(&self, description: &Description) -> Result<Helper, LoginError> {
        description.service.check_pod_storage().map_err(LoginError::Rejected)?;
        let is_exclusive = description.running.iter().flat_map(|spec| spec.claims()).any(|claim| claim.is_exclusive);
        let placement = match description.node() {
            Some(_) if is_exclusive => {
                return Err(LoginError::Rejected(Error::refused("its claim is ReadWriteOncePod, and the pod has it")));
            }
            Some(node) => Placement::Node(node),
            None if description.has_volumes() => Placement::WithVolumes,
            None => Placement::LikeThePod,
        };
        self.check_selinux(description).await?;
        let pod = self.launch_script(description, include_str!("helper.sh"), placement, true).await?;
        let ended = CancellationToken::new();
        Ok(Helper { pod, _guard: ended.clone().drop_guard(), ended })
    }

    /// A pod with SELinux categories of its own relabels the volumes that it mounts, which locks the running etcd out.
    async fn check_selinux(&self, description: &Description) -> Result<(), LoginError> {
        if describe::has_selinux_level(description.newest(), &self.set.container_name) {
            return Ok(());
        }
        let has_categories = self.set.has_selinux_categories.get_or_try_init(|| async {
            let script = "if grep -q ':s[0-9]*:c[0-9]' /proc/self/attr/current; then exit 7; fi";
            let pod = self.launch_script(description, script, Placement::WithVolumes, false).await?;
            // The end of the run removes the pod.
            match (OneOff { owner: self, pod }).exit().await.map_err(LoginError::Unreachable)? {
                (code @ (0 | 7), _) => Ok(code == 7),
                (code, message) => Err(LoginError::Rejected(
                    Error::input(format!("a helper pod exited with {code}: {}", message.trim())).hint(IMAGE_HINT),
                )),
            }
        });
        match has_categories.await? {
            true => Err(LoginError::Rejected(
                Error::refused("under SELinux, a helper pod would relabel its volume and lock etcd out")
                    .hint("set securityContext.seLinuxOptions.level in the template, so that both have one label"),
            )),
            false => Ok(()),
        }
    }

    async fn launch_script(
        &self,
        description: &Description,
        script: &str,
        placement: Placement<'_>,
        mounts_claims: bool,
    ) -> Result<Value, LoginError> {
        let container = json!({
            "image": self.set.selector.helper_image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script.replace('$', "$$")],
            // A ResourceQuota may demand all four.
            "resources": {"requests": small_requests(), "limits": {"cpu": "1", "memory": "256Mi"}},
        });
        self.launch(description, container, placement, mounts_claims).await.map_err(|failure| match failure {
            LoginError::Rejected(error) if error.hint.is_none() => LoginError::Rejected(error.hint(IMAGE_HINT)),
            other => other,
        })
    }

    /// Frees the volumes for a pod on any node. The next script starts another helper.
    pub(crate) async fn remove_helper(&self) -> Result<()> {
        let mut slot = self.helper.lock().await;
        let Some(Ok(Helper { pod, .. })) = slot.take() else { return Ok(()) };
        self.set.remove_helpers(&[pod]).await
    }

    /// Starts `words` from etcd's image, on the pod's volumes and with only these variables.
    pub async fn spawn(&self, words: &[String], variables: &[(&str, &str)]) -> Result<OneOff<'_>> {
        let node = self.with_helper(|helper| text(&helper.pod["spec"]["nodeName"]).to_owned()).await?;
        self.one_off(words, variables, Some(&node)).await
    }

    /// Runs `words` from etcd's image with no volume, and gives what they print.
    pub async fn ask_image(&self, words: &[String], variables: &[(&str, &str)]) -> Result<String> {
        self.one_off(words, variables, None).await?.finish().await
    }

    async fn one_off(&self, words: &[String], variables: &[(&str, &str)], node: Option<&str>) -> Result<OneOff<'_>> {
        let description = self.describe().await?;
        let template = self.set.container_of(&description.next);
        let mut container = copy_of(template, &["image", "imagePullPolicy", "resources"]);
        // It must fit on the node beside the pod, which may still hold its own share.
        container["resources"]["requests"] = small_requests();
        // The kubelet would expand `$(NAME)`.
        container["command"] = words.iter().map(|word| word.replace('$', "$$")).collect();
        let variable = |(name, value): &(&str, &str)| json!({"name": name, "value": value.replace('$', "$$")});
        container["env"] = variables.iter().map(variable).collect();
        let placement = node.map_or(Placement::WithVolumes, Placement::Node);
        Ok(OneOff { owner: self, pod: self.launch(&description, container, placement, node.is_some()).await? })
    }

    /// Returns once the container has started. A pod that does not start is deleted.
    async fn launch(
        &self,
        description: &Description,
        container: Value,
        placement: Placement<'_>,
        mounts_claims: bool,
    ) -> Result<Value, LoginError> {
        let spec = description.running.as_ref().unwrap_or(&description.pod.template);
        let claims: Vec<_> = spec.claims().filter(|_| mounts_claims).map(|claim| claim.name.clone()).collect();
        let pod = description.newest();
        let model = Model { pod, container_name: &self.set.container_name, variables: &spec.env, claims: &claims };
        let waits_for_volumes = matches!(placement, Placement::LikeThePod);
        let created = self.set.create_helper(model, container, placement).await.map_err(LoginError::Rejected)?;
        let (began, created) = (Instant::now(), &created);
        let started = wait_for("a helper pod to start", START_LIMIT, || async move {
            let Some(pod) = self.set.helpers.get(name(created)).await? else {
                return Err(Error::failed("the helper pod was deleted"));
            };
            let (state, cause) = (&container_status(&pod, HELPER_CONTAINER)["state"], delay(&pod, HELPER_CONTAINER));
            let is_unplaced = unscheduled(&pod).is_some() && !waits_for_volumes && began.elapsed() > SCHEDULING;
            if state.get("running").or(state.get("terminated")).is_some() {
                Ok(Progress::Done(pod))
            } else if cannot_start(&pod, HELPER_CONTAINER) {
                Err(Error::input(format!("a helper pod cannot start: {cause}")))
            } else if is_unplaced || pod["status"]["phase"] == "Failed" {
                Err(Error::failed(format!("no node can run a helper pod on its volume: {cause}")))
            } else {
                Ok(Progress::NotYet(cause))
            }
        });
        match started.await {
            Ok(pod) => Ok(pod),
            Err(error) => {
                let _ = self.set.helpers.delete(created, None).await;
                Err(if error.kind == Kind::Failed {
                    LoginError::Unreachable(error)
                } else {
                    LoginError::Rejected(error)
                })
            }
        }
    }
}

fn small_requests() -> Value {
    json!({"cpu": "10m", "memory": "16Mi"})
}

impl OneOff<'_> {
    /// Reaches its ports.
    pub fn connection(&self) -> Connection {
        transport::to_ports(&self.owner.set, name(&self.pod))
    }

    /// Returns once it has exited, with its exit code and the runtime's message.
    pub async fn exit(&self) -> Result<(i64, String)> {
        wait_for("the program to end", RUN_LIMIT, || async {
            let pod = self.owner.set.helpers.get(name(&self.pod)).await?;
            let pod = pod.ok_or_else(|| Error::failed("the program's pod was deleted"))?;
            let end = &container_status(&pod, HELPER_CONTAINER)["state"]["terminated"];
            Ok(match end["exitCode"].as_i64() {
                Some(code) => Progress::Done((code, [text(&end["reason"]), text(&end["message"])].join(" "))),
                None => Progress::NotYet("it still runs".to_owned()),
            })
        })
        .await
    }

    pub async fn log(&self, lines: usize) -> Result<String> {
        self.owner.set.log(name(&self.pod), HELPER_CONTAINER, lines, false).await
    }

    /// Waits for it to end by itself, and gives what it printed. An exit code other than 0 is an error.
    pub async fn finish(self) -> Result<String> {
        let (exit, printed) = (self.exit().await, self.log(200).await);
        self.stop().await?;
        match exit? {
            (0, _) => printed,
            (code, message) => {
                let printed = printed.unwrap_or_default();
                let cause = printed.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(message.trim());
                Err(Error::failed(format!("the program exited with {code}: {cause}")))
            }
        }
    }

    /// Sends it SIGTERM, and returns once its pod has gone.
    pub async fn stop(self) -> Result<()> {
        self.owner.set.remove_helpers(&[self.pod]).await
    }
}
