//! The flags that select a StatefulSet in place of an inventory.

use std::path::PathBuf;

use clap::Args;
use quorate_kube::{DEFAULT_HELPER_IMAGE, Selector};

#[derive(Args)]
#[command(next_help_heading = "StatefulSet")]
pub struct Kubernetes {
    /// Take this StatefulSet's pods as the hosts, with no inventory
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = name, conflicts_with_all = ["group", "discover", "unit"])]
    statefulset: Option<(Option<String>, String)>,
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE", requires = "statefulset")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "statefulset")]
    context: Option<String>,
    /// The image of the short-lived pods that read and change the volumes
    #[arg(long, value_name = "IMAGE", default_value = DEFAULT_HELPER_IMAGE, requires = "statefulset")]
    helper_image: String,
    /// The operator that owns the StatefulSet is paused, so go on
    #[arg(long, requires = "statefulset")]
    operator_paused: bool,
}

impl Kubernetes {
    pub fn selector(&self) -> Option<Selector> {
        let (namespace, name) = self.statefulset.clone()?;
        Some(Selector {
            namespace,
            name,
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            helper_image: self.helper_image.clone(),
            is_operator_paused: self.operator_paused,
        })
    }
}

/// Without a namespace, the context's is meant.
fn name(text: &str) -> Result<(Option<String>, String), String> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    match is_name(name) && namespace.is_none_or(is_name) {
        true => Ok((namespace.map(str::to_owned), name.to_owned())),
        false => Err("expected a name such as default/etcd, in lower case".to_owned()),
    }
}
