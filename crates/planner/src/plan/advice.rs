//! What a change means for etcd's clients, and what the operator has to update afterwards.

use std::collections::BTreeSet;

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::PlanBuilder;
use super::discovery::changes_members;
use super::{Action, Plan};
use crate::diagnose::ClusterStatus;
use crate::diagnose::addressing::is_loopback;
use crate::member::{Member, Url};

/// Adds advice about the clients' endpoint lists and the gateways that the change makes stale.
pub fn stale_lists(builder: &mut PlanBuilder) {
    if !changes_members(builder) {
        return;
    }
    let status = builder.status;
    let voters: BTreeSet<_> = builder.planned_members.iter().map(|planned| planned.label()).collect();
    let member_at = |url: &Url| {
        let is_its_host = |member: &Member| {
            status.host_of(member.id).is_some_and(|host_status| host_status.host.is_called(&url.host))
        };
        let member = status
            .members
            .iter()
            .find(|member| !is_loopback(url) && (member.client_urls.contains(url) || is_its_host(member)));
        member.map(|member| status.label(member))
    };
    let mut advice = Vec::new();
    for (host_status, facts) in status.inspected() {
        for list in &facts.network.client_lists {
            let named: BTreeSet<_> = list.urls.iter().filter_map(member_at).collect();
            let is_gone = |host: &String| {
                !voters.contains(host.as_str()) || status.host(host).is_some_and(|host_status| host_status.has_moved())
            };
            // A client with a single endpoint is meant to use only its own host.
            if named.iter().any(is_gone) || (named.len() > 1 && named.len() != voters.len()) {
                advice.push(format!(
                    "{} on {} still lists the old members: {}",
                    list.path,
                    host_status.name(),
                    list.urls.iter().join(",")
                ));
            }
        }
        if facts.service.is_gateway() && !builder.has_step(host_status.name(), |_| true) {
            advice.push(format!(
                "the gateway on {} still lists the old members; `quorate apply` updates it",
                host_status.name()
            ));
        }
    }
    builder.plan.advice.extend(advice);
}

/// kubeadm points each API server at the member on its own node, and at no other.
pub fn api_servers(status: &ClusterStatus, plan: &mut Plan) {
    let pods = status.inspected().filter(|(_, facts)| facts.service.static_pod().is_some());
    let pods = pods.map(|(host_status, _)| host_status).collect_vec();
    let has = |host: &str, is_meant: fn(&Action) -> bool| {
        plan.steps().any(|step| step.host == host && is_meant(&step.action))
    };
    let stopped =
        pods.iter().filter(|host| host.serves && has(host.name(), |action| matches!(action, Action::Stop { .. })));
    let stopped = stopped.map(|host| host.name()).collect_vec();
    let replaces_data = pods.iter().any(|host| has(host.name(), |action| matches!(action, Action::Swap)));
    if !stopped.is_empty() {
        plan.warnings.push(format!(
            "stopping etcd on {} also stops the API server there from serving, since kubeadm points each at its own node's member",
            list(stopped)
        ));
    }
    if replaces_data {
        plan.advice.push(
            "restart kube-apiserver, kube-controller-manager and kube-scheduler on every control-plane node, and then \
             the kubelet on every node, since they cache the old data"
                .to_owned(),
        );
    }
}
