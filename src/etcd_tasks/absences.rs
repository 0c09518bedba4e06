//! What a run remembers of the members that it took out of service, and which of its hosts may bring them back.

use std::collections::{BTreeMap, BTreeSet};

use quorate_planner::service::RunState;
use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberKey {
    pub unit: String,
    pub host: String,
}

/// Why a member is out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// It was down without this run's doing.
    FoundDown,
    /// If the stop may be yet to come, this has the process that is to end.
    Stopped(Option<RunState>),
    /// Its host was rebooted, and does not start etcd at boot.
    NotEnabled,
    /// A task is starting it, and it is not known to be healthy yet.
    Starting,
    /// It should have come back, and did not.
    Failed,
}

#[derive(Default)]
struct State {
    /// Each with the host whose tasks are expected to bring it back, which differs under `delegate_to`.
    absent: BTreeMap<MemberKey, (Absence, String)>,
    /// The hosts that are going through a play at their own pace.
    running: BTreeSet<String>,
    waiting: BTreeSet<String>,
}

#[derive(Default)]
pub struct Absences(watch::Sender<State>);

impl Absences {
    pub fn set_running(&self, host: &str, is_running: bool) {
        self.0.send_modify(|state| set(&mut state.running, host, is_running));
    }

    pub fn record(&self, member: &MemberKey, absence: Absence, owner: &str) {
        self.0.send_modify(|state| drop(state.absent.insert(member.clone(), (absence, owner.to_owned()))));
    }

    /// Notes a member that is down, if its host is still going through the play and so may yet start it.
    pub fn record_found_down(&self, member: MemberKey) {
        self.0.send_modify(|state| {
            if state.running.contains(&member.host) {
                let owner = member.host.clone();
                state.absent.entry(member).or_insert((Absence::FoundDown, owner));
            }
        });
    }

    pub fn forget(&self, member: &MemberKey) {
        self.0.send_if_modified(|state| state.absent.remove(member).is_some());
    }

    pub fn contains(&self, member: &MemberKey) -> bool {
        self.0.borrow().absent.contains_key(member)
    }

    /// The hosts on which this run stopped the unit.
    pub fn stopped(&self, unit: &str) -> BTreeMap<String, Option<RunState>> {
        let stopped = self.of_unit(unit).into_iter().filter_map(|(host, absence)| match absence {
            Absence::Stopped(process) => Some((host, process)),
            Absence::NotEnabled => Some((host, None)),
            Absence::FoundDown | Absence::Starting | Absence::Failed => None,
        });
        stopped.collect()
    }

    /// The hosts on which the unit did not come back. No other member may go while one of these is down.
    pub fn not_back(&self, unit: &str) -> BTreeSet<String> {
        let all = self.of_unit(unit).into_iter();
        all.filter(|(_, absence)| matches!(absence, Absence::NotEnabled | Absence::Failed)).map(|it| it.0).collect()
    }

    fn of_unit(&self, unit: &str) -> Vec<(String, Absence)> {
        let state = self.0.borrow();
        let own = state.absent.iter().filter(|(member, _)| member.unit == unit);
        own.map(|(member, (absence, _))| (member.host.clone(), *absence)).collect()
    }

    /// Whether a task of `host` should let another member come back before it takes `member` down.
    pub fn must_wait(&self, host: &str, member: &MemberKey) -> bool {
        self.0.borrow().must_wait(host, member)
    }

    pub async fn wait(&self, host: &str, member: &MemberKey) {
        if self.must_wait(host, member) {
            self.0.send_modify(|state| set(&mut state.waiting, host, true));
            let _ = self.0.subscribe().wait_for(|state| !state.must_wait(host, member)).await;
            self.0.send_modify(|state| set(&mut state.waiting, host, false));
        }
    }
}

impl State {
    fn must_wait(&self, host: &str, member: &MemberKey) -> bool {
        // A host that is itself waiting brings nothing back, and waiting for it could last for ever.
        let may_act = |owner: &String| owner != host && self.running.contains(owner) && !self.waiting.contains(owner);
        let may_return = |(absence, owner): &(Absence, String)| match absence {
            Absence::Starting => true,
            Absence::FoundDown | Absence::Stopped(_) | Absence::NotEnabled => may_act(owner),
            Absence::Failed => false,
        };
        !self.absent.contains_key(member) && self.absent.values().any(may_return)
    }
}

fn set(hosts: &mut BTreeSet<String>, host: &str, is_among: bool) {
    match is_among {
        true => hosts.insert(host.to_owned()),
        false => hosts.remove(host),
    };
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn member(host: &str) -> MemberKey {
        MemberKey { unit: "etcd".to_owned(), host: host.to_owned() }
    }

    #[test]
    fn a_host_waits_only_while_another_may_still_start_its_member() {
        let absences = Absences::default();
        absences.record(&member("a"), Absence::Stopped(None), "a");
        assert!(!absences.must_wait("b", &member("b")), "in lockstep, a cannot go on until b has");
        absences.set_running("a", true);
        assert!(absences.must_wait("b", &member("b")));
        assert!(!absences.must_wait("a", &member("b")), "a would wait for itself");
        absences.record(&member("a"), Absence::Failed, "a");
        assert!(!absences.must_wait("b", &member("b")));
        absences.record(&member("a"), Absence::Starting, "a");
        absences.set_running("a", false);
        assert!(absences.must_wait("b", &member("b")));
        absences.forget(&member("a"));
        assert!(!absences.must_wait("b", &member("b")));
    }

    #[test]
    fn two_hosts_never_wait_for_each_other() {
        let absences = Absences::default();
        for (stopped, owner) in [("x", "a"), ("y", "b")] {
            absences.set_running(owner, true);
            absences.record(&member(stopped), Absence::Stopped(None), owner);
        }
        let next = member("z");
        let mut first = Box::pin(absences.wait("a", &next));
        assert!((&mut first).now_or_never().is_none());
        assert!(absences.wait("b", &next).now_or_never().is_some());
        absences.set_running("b", false);
        assert!(first.now_or_never().is_some());
    }
}
