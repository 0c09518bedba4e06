//! Waits out an election, in which a cluster that is about to work looks like one that has lost its quorum.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use quorate_planner::api::Status;
use quorate_planner::member::{ClusterId, Member};
use quorate_planner::observation::{Host, HostFacts};

use super::{live, update};
use crate::hosts::ClusterHosts;

const DEFAULT_ELECTION_TIMEOUT: Duration = Duration::from_secs(1);
/// A follower starts an election after up to two time-outs, and a split vote takes as many again.
const TIMEOUTS_TO_ELECT: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(250);

pub async fn wait_out(remotes: &ClusterHosts, hosts: &mut [Host]) {
    let clusters = voters(hosts).map(|voter| voter.status.cluster).unique().collect_vec();
    for cluster in clusters {
        let (began, mut was_led) = (Instant::now(), false);
        loop {
            let poll = Poll::of(hosts, cluster);
            // A quorum in one poll may date from before the leader died. After two in a row, the voters still outside
            // it are cut off.
            if poll.is_final || (was_led && poll.is_led) || (!poll.is_led && began.elapsed() > poll.wait_limit) {
                break;
            }
            was_led = poll.is_led;
            tokio::time::sleep(PAUSE).await;
            update(remotes, hosts, &poll.hosts, |remote, facts| Box::pin(live::ask_again(remote, facts))).await;
        }
    }
}

/// The latest answers from the voters of one cluster.
struct Poll {
    hosts: BTreeSet<String>,
    /// Whether a linearizable read succeeded through any of them.
    is_led: bool,
    /// Whether waiting cannot help, because all are in a quorum or they are too few to form one.
    is_final: bool,
    wait_limit: Duration,
}

impl Poll {
    fn of(hosts: &[Host], cluster: ClusterId) -> Self {
        let voters = voters(hosts).filter(|voter| voter.status.cluster == cluster).collect_vec();
        let answers = |member: &&Member| voters.iter().any(|voter| voter.status.member == member.id);
        let can_elect = voters.iter().filter_map(|voter| voter.facts.member_list.as_ref()).any(|member_list| {
            let listed = member_list.members.iter().filter(|member| !member.is_learner);
            listed.clone().filter(answers).count() > listed.count() / 2
        });
        let is_led = voters.iter().any(|voter| voter.facts.has_quorum());
        let timeout = voters.iter().map(Voter::election_timeout).max().unwrap_or_default();
        Self {
            hosts: voters.iter().map(|voter| voter.host.to_owned()).collect(),
            is_led,
            is_final: voters.iter().all(|voter| voter.facts.has_quorum()) || !(is_led || can_elect),
            wait_limit: timeout.saturating_mul(TIMEOUTS_TO_ELECT).min(LONGEST_WAIT),
        }
    }
}

struct Voter<'a> {
    host: &'a str,
    facts: &'a HostFacts,
    status: &'a Status,
}

impl Voter<'_> {
    fn election_timeout(&self) -> Duration {
        let millis = self.facts.service.get("election-timeout").and_then(|text| text.parse().ok());
        millis.map_or(DEFAULT_ELECTION_TIMEOUT, Duration::from_millis)
    }
}

/// The voters that answer.
fn voters(hosts: &[Host]) -> impl Iterator<Item = Voter<'_>> {
    let answering = hosts.iter().filter_map(|host| {
        let facts = host.facts()?;
        Some(Voter { host: &host.name, facts, status: &facts.answer.as_ref()?.status })
    });
    answering.filter(|voter| !voter.status.is_learner)
}
