//! The hosts that a plan can have steps on.

use itertools::Itertools;

use crate::diagnose::HostStatus;
use crate::observation::HostFacts;

/// A host that was inspected and has etcd.
#[derive(Clone, Copy)]
pub struct EtcdHost<'a> {
    pub host_status: &'a HostStatus<'a>,
    pub facts: &'a HostFacts,
}

impl<'a> EtcdHost<'a> {
    pub fn of(host_status: &'a HostStatus<'a>) -> Option<Self> {
        Some(Self { host_status, facts: host_status.host.facts()? })
    }

    pub fn name(&self) -> &'a str {
        &self.host_status.host.name
    }

    /// The member name that it will have as a new member.
    pub fn member_name(&self) -> String {
        let configured = Some(self.facts.service.name()).filter(|name| !name.is_empty() && name != "default");
        self.host_status.host.member_name.clone().or(configured).unwrap_or_else(|| self.name().to_owned())
    }

    /// The units that stop when etcd stops here, including those that an earlier run left stopped.
    pub fn dependents(&self) -> Vec<String> {
        self.facts.service.dependents.iter().chain(self.facts.paused().unwrap_or_default()).unique().cloned().collect()
    }

    pub fn is_among(&self, others: &[EtcdHost]) -> bool {
        others.iter().any(|other| other.name() == self.name())
    }
}
