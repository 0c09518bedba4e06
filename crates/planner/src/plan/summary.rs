//! Summarises a plan in two sentences: what will happen, and what could be lost.

use itertools::Itertools;
use quorate_base::words::list;

use super::{Action, Expected, Plan};

impl Plan {
    pub fn summary(&self) -> String {
        let stopped = self.hosts(|action| matches!(action, Action::Stop { .. }));
        if self.restarts_for_title && !stopped.is_empty() {
            return format!("This will {}. It restarts {}{}.", self.title, list(&stopped), in_turn(&stopped));
        }
        let renewed = self.hosts(|action| matches!(action, Action::Renew(_)));
        let rebooted = self.hosts(|action| matches!(action, Action::Reboot { .. }));
        let rebuilt = self.hosts(|action| matches!(action, Action::Rebuild(_)));
        let restored = self.hosts(|action| matches!(action, Action::Restore(_)));
        let upgraded = self.hosts(|action| matches!(action, Action::Switch { .. } | Action::Pull { .. }));
        let gateways = self.hosts(|action| matches!(action, Action::VerifyGateway));
        let joined =
            self.hosts(|action| matches!(action, Action::Add { .. } | Action::Start { with_ticket: true, .. }));
        let removed = self.hosts(|action| matches!(action, Action::Remove { .. }));
        let moved = self.hosts(|action| matches!(action, Action::Update { .. }));
        let named = [&rebuilt[..], &rebooted, &restored, &upgraded, &gateways, &joined, &moved].concat();
        let started = without(&self.hosts(|action| matches!(action, Action::Start { .. })), &named);
        let (restarted, started) = started.into_iter().partition(|host| stopped.contains(host));
        let (rejoined, joined) = joined.into_iter().partition(|host| removed.contains(host));
        let is_new = self.before.voters == 0;
        let parts = [
            ("stop every member and rebuild the cluster from", rebuilt, ""),
            ("stop every member and replace the data of", restored, " with the snapshot's"),
            ("install etcd on", self.hosts(|action| matches!(action, Action::Install { .. })), ""),
            ("renew the certificates of", renewed, ""),
            ("start", started, ""),
            ("restart", restarted, ""),
            ("reboot", rebooted.clone(), in_turn(&rebooted)),
            ("remove", without(&removed, &named), ""),
            ("change the peer URL of", moved, ""),
            ("join", rejoined, " again, with a new member ID"),
            (if is_new { "start a new, empty cluster on" } else { "add" }, joined, ""),
            ("upgrade", upgraded.clone(), ", one at a time"),
            ("run a gateway on", without(&gateways, &upgraded), ""),
            ("defragment", self.hosts(|action| matches!(action, Action::Defragment { .. })), ", one at a time"),
            ("save a snapshot of", self.hosts(|action| matches!(action, Action::Save { .. })), ""),
        ];
        let parts = parts.iter().filter(|(_, hosts, _)| !hosts.is_empty());
        match parts.map(|(verb, hosts, rest)| format!("{verb} {}{rest}", list(hosts))).join("; then ") {
            parts if parts.is_empty() => format!("This will {}, and stop no member.", self.title),
            parts => format!("This will {parts}."),
        }
    }

    pub fn risk(&self) -> String {
        let loss = match self.losses.as_slice() {
            [] => "No keys are lost.".to_owned(),
            losses => format!("What could be lost: {}.", losses.join("; ")),
        };
        let moves_data = |action: &Action| {
            matches!(action, Action::Swap | Action::MoveDataAside(Expected::Disk { identity: Some(_), .. }))
        };
        match self.hosts(moves_data).as_slice() {
            [] => loss,
            hosts => format!("{loss} The present data on {} is moved aside, not deleted.", list(hosts)),
        }
    }

    fn hosts(&self, is_meant: impl Fn(&Action) -> bool) -> Vec<&str> {
        self.steps().filter(|step| is_meant(&step.action)).map(|step| step.host.as_str()).unique().collect()
    }
}

fn in_turn(hosts: &[&str]) -> &'static str {
    if hosts.len() > 1 { ", one at a time" } else { "" }
}

fn without<'a>(hosts: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    hosts.iter().copied().filter(|host| !others.contains(host)).collect()
}
