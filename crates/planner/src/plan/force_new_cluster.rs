//! The steps that make one stopped member a cluster of its own, with all that its log holds.

use std::collections::BTreeMap;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, PlannedMember, Rebuild, Refusal, settings};
use crate::disk::Position;

/// `logs` says where the logs ended that the survivor was chosen among.
pub fn force(builder: &mut PlanBuilder, survivor: EtcdHost, logs: BTreeMap<String, Position>) -> Result<(), Refusal> {
    let host = survivor.name();
    let member = survivor.host_status.member().ok_or_else(|| Refusal::BadSource { host: host.to_owned() })?;
    let urls = survivor.host_status.urls.clone();
    let serving = builder
        .targets()
        .filter(|other| other.host_status.serves && other.name() != host && other.facts.log().is_some());
    let not_ahead = serving.map(|other| other.name().to_owned()).collect();
    builder.step(
        host,
        Action::Rebuild(Box::new(Rebuild { host: host.to_owned(), member, urls: urls.clone(), logs, not_ahead })),
    );
    settings::fit_to_host(builder, survivor)?;
    let name = survivor.facts.service.name();
    builder.planned_members = vec![PlannedMember {
        id: Some(member),
        name,
        urls,
        is_learner: false,
        host: Some(host.to_owned()),
        is_up: false,
    }];
    builder.step(host, Action::Swap);
    builder.chown(survivor);
    builder.start(survivor, false);
    builder.verify(survivor);
    builder.guard(survivor)?;
    builder.finish_host(survivor);
    Ok(())
}

/// The rollback of a second voter that does not start: without it there is no quorum to remove it.
pub fn without(builder: &mut PlanBuilder, first: EtcdHost, second: EtcdHost) -> Result<(), Refusal> {
    builder.stop(second);
    builder.stop(first);
    force(builder, first, BTreeMap::new())
}
