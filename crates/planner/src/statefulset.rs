//! What the Kubernetes API said about a StatefulSet and one of its pods, as plain data.

use std::collections::BTreeMap;

use quorate_base::error::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::observation::Asked;

/// Stands for `status.podIP` in a pod's settings, since every new pod gets another address.
pub const POD_ADDRESS: &str = "pod-ip.invalid";

/// The facts that all pods of a StatefulSet share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatefulSet {
    pub namespace: String,
    pub name: String,
    pub replicas: u32,
    /// The number in the first pod's name.
    pub first_ordinal: u32,
    pub owner: Option<Owner>,
    pub has_disruption_budget: Asked<bool>,
    /// Whether it has temporary changes that a run has yet to undo.
    pub is_changed: bool,
}

/// What may undo a change to the StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// An operator, which reconciles the members and the replicas at once. `object` is like `EtcdCluster/main`.
    Operator { object: String, is_paused: bool },
    /// A tool that applies the StatefulSet from files, such as "the Helm release etcd".
    Deployer(String),
}

/// One ordinal of a StatefulSet, whether or not its pod exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub set: StatefulSet,
    pub name: String,
    /// It counts from 0, whatever the first ordinal is.
    pub index: u32,
    pub exists: bool,
    /// Whether it comes from an older template, so that the StatefulSet's controller is going to replace it.
    pub is_outdated: bool,
    /// Whether a rolling update's partition keeps it on an older template, which is not known here.
    pub is_below_partition: bool,
    /// etcd's image in the pod that exists now.
    pub current_image: Option<String>,
    /// etcd's container, as a new pod would have it.
    pub template: ContainerSpec,
}

/// etcd's container in a pod's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerSpec {
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    /// In the order in which the kubelet sets them.
    pub env: Vec<(String, EnvValue)>,
    pub working_dir: Option<String>,
    /// The user and group IDs, if the spec gives them.
    pub user: Option<(u32, u32)>,
    /// By mount path.
    pub volumes: BTreeMap<String, Volume>,
    /// The command of its `preStop` hook.
    pub stop_hook: Option<String>,
    /// What it and the pod's other containers run.
    pub programs: Vec<Program>,
}

/// The command of a container, or of its `postStart` hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Such as "its init container setup".
    pub place: String,
    /// The command, and the mounted scripts that it names.
    pub text: Asked<String>,
    /// False in a sidecar.
    pub runs_at_start: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvValue {
    /// From `value`, in which `$(NAME)` is yet to be expanded.
    Written(String),
    /// From `valueFrom` or `envFrom`.
    Resolved(String),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volume {
    /// One of the StatefulSet's `volumeClaimTemplates`.
    Claim(Claim),
    EmptyDir,
    /// By the name of its type, such as `hostPath`.
    Other(String),
}

/// A pod's PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub name: String,
    /// False if the claim does not exist, or has no volume yet.
    pub is_bound: bool,
    pub is_being_deleted: bool,
    /// Whether its access mode is `ReadWriteOncePod`.
    pub is_exclusive: bool,
}

/// The parts of the template that give a pod its peer list. They are changed for one pod's first start, and put back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstStart {
    pub command: Vec<String>,
    pub args: Vec<String>,
    /// These replace the template's variables of the same names.
    pub env: BTreeMap<String, String>,
}

impl FirstStart {
    /// Reads the text of a plan's edit.
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(Error::failed)
    }
}

impl StatefulSet {
    /// The name that `--statefulset` takes.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The index of the pod that has this name.
    pub fn index_of(&self, pod: &str) -> Option<u32> {
        let digits = pod.strip_prefix(&self.name)?.strip_prefix('-')?;
        let ordinal = digits.parse::<u32>().ok().filter(|ordinal| ordinal.to_string() == digits)?;
        ordinal.checked_sub(self.first_ordinal)
    }

    /// Refuses while an operator would react to a change of the members or the pods.
    pub fn check_owner(&self) -> Result<()> {
        match &self.owner {
            Some(Owner::Operator { object, is_paused: false }) => Err(Error::refused(format!(
                "the StatefulSet belongs to {object}, whose operator would react to a change of members or pods"
            ))
            .hint("pause that operator, as by scaling its Deployment to 0, and pass --operator-paused")),
            _ => Ok(()),
        }
    }
}

impl Pod {
    /// Whether the StatefulSet has too few replicas to include it.
    pub fn is_scaled_away(&self) -> bool {
        self.index >= self.set.replicas
    }

    /// False if one of its claims has yet to get a volume.
    pub fn has_volumes(&self) -> bool {
        self.template.claims().all(|claim| claim.is_bound)
    }
}

impl ContainerSpec {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.volumes.values().filter_map(|volume| if let Volume::Claim(claim) = volume { Some(claim) } else { None })
    }

    /// The volume that holds `path`, and where it is mounted.
    pub fn volume_of(&self, path: &str) -> Option<(&str, &Volume)> {
        let holding = self.volumes.iter().filter(|(mount, _)| std::path::Path::new(path).starts_with(mount));
        holding.max_by_key(|(mount, _)| mount.len()).map(|(mount, volume)| (mount.as_str(), volume))
    }
}
