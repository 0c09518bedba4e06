//! What the operator has to update after the member list changes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::builder::PlanBuilder;
use super::discovery::changes_members;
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
