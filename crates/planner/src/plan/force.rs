//! The steps that make one stopped member a cluster of its own, with all that its log holds.

use std::collections::BTreeMap;

use super::draft::{Draft, Target};
use super::{Action, Rebuild, Refusal, Seat, settings};
use crate::disk::Position;

/// `logs` says where the logs ended that the survivor was chosen among.
pub fn force(draft: &mut Draft, survivor: Target, logs: BTreeMap<String, Position>) -> Result<(), Refusal> {
    let host = survivor.name();
    let member = survivor.place.member().ok_or_else(|| Refusal::BadSource { host: host.to_owned() })?;
    let urls = survivor.place.urls.clone();
    let serving =
        draft.targets().filter(|other| other.place.serves && other.name() != host && other.node.log().is_some());
    let not_ahead = serving.map(|other| other.name().to_owned()).collect();
    draft.step(
        host,
        Action::Rebuild(Box::new(Rebuild { host: host.to_owned(), member, urls: urls.clone(), logs, not_ahead })),
    );
    settings::fit_to_host(draft, survivor)?;
    let name = survivor.node.service.name();
    draft.seats =
        vec![Seat { id: Some(member), name, urls, is_learner: false, host: Some(host.to_owned()), is_up: false }];
    draft.step(host, Action::Swap);
    draft.chown(survivor);
    draft.start(survivor, false);
    draft.verify(survivor);
    draft.guard(survivor)?;
    draft.finish_host(survivor);
    Ok(())
}

/// The rollback of a second voter that does not start: without it there is no quorum to remove it.
pub fn without(draft: &mut Draft, first: Target, second: Target) -> Result<(), Refusal> {
    draft.stop(second);
    draft.stop(first);
    force(draft, first, BTreeMap::new())
}
