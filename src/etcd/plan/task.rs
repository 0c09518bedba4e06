//! The steps around a playbook's task that takes a member out of service.

use itertools::Itertools;

use super::draft::Draft;
use super::{Action, Plan, Refusal, checks, prepare};
use crate::etcd::diagnose::Tally;
use crate::etcd::site::Contact;

#[derive(Clone, Debug)]
pub struct TaskChange {
    pub host: String,
    pub backs_up: bool,
}

/// `terms.tried` has the members that earlier tasks restarted in vain.
pub fn by_task(mut draft: Draft, change: &TaskChange) -> Result<Plan, Refusal> {
    let (host, backs_up) = (change.host.as_str(), change.backs_up);
    checks::cluster(&draft)?;
    let target = checks::seen(checks::place(draft.picture, host)?)?;
    let Tally { voters, up } = draft.tally();
    let fallen = draft.down().into_iter().filter(|member| draft.terms.tried.contains(member)).collect_vec();
    if !fallen.is_empty() && !draft.terms.tried.contains(host) {
        return Err(Refusal::Fallen { members: fallen });
    }
    if draft.is_serving(target) && voters > 2 && !(Tally { voters, up: up - 1 }).has_quorum() {
        return Err(Refusal::WouldLoseQuorum { member: host.to_owned(), voters, up: up - 1, down: draft.down() });
    }
    if backs_up {
        prepare::backup(&mut draft, &[])?;
    }
    draft.stage(format!("Restart {host}"));
    draft.hand_over(target, |_| true);
    draft.step(host, Action::Task(Box::new(Contact::configured(&target.node.service))));
    if draft.tally().has_quorum() {
        draft.verify(target);
    }
    Ok(draft.finish(format!("restart {host} from a playbook")))
}
