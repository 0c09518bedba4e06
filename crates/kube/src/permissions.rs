//! Asks the API server what the user may do, so that no change fails half-way for lack of a permission.

use futures::future::try_join_all;
use itertools::Itertools;
use kube::Client;
use quorate_base::error::{Error, Result};
use serde_json::json;

use crate::api::Resource;

pub const ROLE_HINT: &str = "docs/statefulsets.md gives the Role that quorate needs";

/// The API group, the resource, and the verbs.
pub type Rule = (&'static str, &'static str, &'static [&'static str]);

/// For any command that changes something.
pub const TO_LOCK: &[Rule] = &[("coordination.k8s.io", "leases", &["get", "create", "update", "delete"])];

/// For a command that may stop or start a pod. A WebSocket counts as `get`, and from Kubernetes 1.35 as `create` too.
pub const TO_CHANGE_PODS: &[Rule] = &[
    ("apps", "statefulsets", &["update"]),
    ("", "pods", &["create", "update", "delete"]),
    ("", "pods/exec", &["get", "create"]),
    ("", "pods/portforward", &["get", "create"]),
    ("", "pods/log", &["get"]),
    ("", "persistentvolumeclaims", &["create", "update"]),
];

/// Refuses unless all of `rules` are allowed, and names each that is not.
pub async fn require(client: &Client, namespace: &str, rules: &[Rule]) -> Result<()> {
    let reviews = &Resource::new(client, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned());
    let questions = rules.iter().flat_map(|&(group, name, verbs)| {
        verbs.iter().map(move |verb| async move {
            let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
            let attributes = json!({
                "namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "verb": verb,
            });
            let review = reviews.create(&json!({"spec": {"resourceAttributes": attributes}})).await?;
            let is_allowed = review.is_some_and(|review| review["status"]["allowed"] == true);
            Ok::<_, Error>((!is_allowed).then(|| format!("{verb} {name}")))
        })
    });
    match try_join_all(questions).await?.into_iter().flatten().join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Error::refused(format!("in the namespace {namespace}, you may not {missing}")).hint(ROLE_HINT)),
    }
}
