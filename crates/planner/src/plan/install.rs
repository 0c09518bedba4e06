//! The step that gives a bare host etcd's user and programs.

use std::collections::BTreeMap;

use super::{Action, Program, Release};
use crate::diagnose::ClusterStatus;
use crate::service::Service;

/// Where a bare host's programs come from.
#[derive(Clone, Debug)]
pub enum ProgramSource {
    /// Local files, by their path on the host.
    Release(BTreeMap<String, Program>),
    Member(String),
}

pub fn programs(status: &ClusterStatus, release: Option<&Release>, service: &Service) -> Action {
    let has_them = |other: &Service| other.image().is_none() && other.version == service.version;
    let source = match release {
        Some(release) => ProgramSource::Release(release.programs_for(service)),
        None => {
            let member = status.replicas().find(|(_, facts)| has_them(&facts.service));
            ProgramSource::Member(member.map(|(host, _)| host.name().to_owned()).unwrap_or_default())
        }
    };
    Action::Install { source, version: service.version, user: service.user.clone() }
}
