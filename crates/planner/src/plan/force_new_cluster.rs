//! The steps that turn one stopped member into a one-member cluster, keeping every entry of its raft log.

use std::collections::BTreeMap;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, PlannedMember, Rebuild, Refusal, settings};
use crate::disk::Position;

/// `logs` has the last log position of each host that the survivor was chosen from.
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

/// Rolls back a second voter that did not start. There is then no quorum to remove it, so the first is rebuilt alone.
pub fn roll_back_second_voter(builder: &mut PlanBuilder, first: EtcdHost, second: EtcdHost) -> Result<(), Refusal> {
    builder.stop(second);
    builder.stop(first);
    force(builder, first, BTreeMap::new())
}
