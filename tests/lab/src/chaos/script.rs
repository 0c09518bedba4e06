//! What happens in one sequence. It follows from the seed alone. Hosts are numbered from 0.

use std::time::Duration;

use fastrand::Rng;

use crate::assets::NEWEST;
use crate::{Layout, Login};

/// Four releases and three ways to log in, so that consecutive seeds go through the pairs.
const RELEASES: [&str; 4] = ["3.3", "3.4", NEWEST, "3.5"];
const LOGINS: [Option<Login>; 3] = [None, Some(Login::Certificate), Some(Login::Password)];
pub const FOUNDERS: usize = 3;

#[derive(Debug)]
pub struct Script {
    pub release: &'static str,
    pub layout: Layout,
    pub login: Option<Login>,
    pub spares: usize,
    pub acts: Vec<Act>,
}

/// One command, and the fault that strikes while it runs.
#[derive(Debug)]
pub struct Act {
    pub job: Job,
    pub fault: Fault,
    /// How far through the plan's steps it strikes, from 0 to 1, and how long after that step began.
    pub progress: f64,
    pub delay: Duration,
    /// How long it lasts, unless the command ends first.
    pub hold: Duration,
    /// Whom it strikes, if not the host of the step.
    pub victim: Option<usize>,
    /// The members once the job is done.
    pub members: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Job {
    Add(usize),
    Remove(usize),
    Replace {
        old: usize,
        new: usize,
        is_dead: bool,
    },
    Restart,
    /// `config set`.
    Configure,
    /// `certs renew --all` on a cluster with TLS, and `certs enable --peers-only` on one without.
    Certify,
    /// The first pass of `certs rotate-ca` on a cluster with TLS, and `restart HOST` on one without.
    TrustOrRestart(usize),
    /// `recover-cluster`, although nothing is wrong.
    FalseAlarm,
    /// `recover-cluster`, after this member has lost its data.
    Refill(usize),
    /// `recover-cluster`, after every member was stopped.
    Revive,
    /// `recover-cluster --lost`, after these members, a majority or half, lost power.
    Rebuild(Vec<usize>),
    /// `recover-cluster`, after those members have come back.
    Rejoin(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    SshCut,
    PowerOff,
    Partition,
    LeaderKilled,
    FullDisk,
    SecondOperator,
    Unanswered(Silence),
}

/// A firewall on loopback, which keeps quorate from the client port while the members are healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Silence {
    /// Whether packets are dropped. Otherwise they are rejected.
    pub drops: bool,
    pub on_all_hosts: bool,
    /// Whether it lasts from before the command until its end. Otherwise it strikes as other faults do.
    pub throughout: bool,
}

impl Fault {
    fn any(random: &mut Rng) -> Fault {
        match FAULTS.get(random.usize(..FAULTS.len() + 2)) {
            Some(fault) => *fault,
            None => Fault::Unanswered(Silence::any(random)),
        }
    }
}

impl Silence {
    fn any(random: &mut Rng) -> Silence {
        Silence { drops: random.bool(), on_all_hosts: random.bool(), throughout: random.bool() }
    }
}

const FAULTS: [Fault; 7] = [
    Fault::Kill,
    Fault::SshCut,
    Fault::PowerOff,
    Fault::Partition,
    Fault::LeaderKilled,
    Fault::FullDisk,
    Fault::SecondOperator,
];

const LAYOUTS: [Layout; 5] = [Layout::Mantl, Layout::Mantl, Layout::Debian, Layout::Debian, Layout::Kubespray];

impl Script {
    /// The seed's acts, on a layout that its own would not have.
    pub fn on(self, layout: Layout) -> Script {
        // Only these two releases have images.
        let release = if layout.has_containers() && self.release != NEWEST { "3.5" } else { self.release };
        Script { layout, release, ..self }
    }

    pub fn of(seed: u64) -> Script {
        let mut random = Rng::with_seed(seed);
        let (layout, spares) = (LAYOUTS[random.usize(..LAYOUTS.len())], random.usize(1..=2));
        let mut cast = Cast { members: (0..FOUNDERS).collect(), spares: (FOUNDERS..FOUNDERS + spares).collect() };
        let mut acts: Vec<Act> = Vec::new();
        for _ in 0..random.usize(2..=3) {
            let job = match acts.last().map(|act| &act.job) {
                Some(Job::Rebuild(lost)) => Job::Rejoin(lost.clone()),
                _ => cast.any_job(&mut random),
            };
            cast.foresee(&job);
            acts.push(Act {
                job,
                fault: Fault::any(&mut random),
                progress: random.f64(),
                delay: Duration::from_millis(if random.bool() { 0 } else { random.u64(..200) }),
                hold: Duration::from_millis(random.u64(500..8000)),
                victim: random.choice(cast.members.clone()).filter(|_| random.bool()),
                members: cast.members.clone(),
            });
        }
        // A rolling change comes last, since the others could not join a host to a cluster with a CA of quorate's.
        if let Some(last) = acts.last().filter(|act| act.members.len() >= 3) {
            let (members, member) = (last.members.clone(), last.members[random.usize(..last.members.len())]);
            acts.push(Act {
                job: [Job::Configure, Job::Certify, Job::TrustOrRestart(member)][random.usize(..3)].clone(),
                fault: Fault::any(&mut random),
                progress: random.f64(),
                delay: Duration::from_millis(random.u64(..200)),
                hold: Duration::from_millis(random.u64(500..8000)),
                victim: Some(member).filter(|_| random.bool()),
                members,
            });
        }
        if seed.is_multiple_of(2) {
            acts.insert(
                0,
                Act {
                    job: Job::FalseAlarm,
                    fault: Fault::Unanswered(Silence { throughout: true, ..Silence::any(&mut random) }),
                    progress: 0.0,
                    delay: Duration::ZERO,
                    hold: Duration::ZERO,
                    victim: Some(random.usize(..FOUNDERS)),
                    members: (0..FOUNDERS).collect(),
                },
            );
        }
        let release = RELEASES[(seed % 4) as usize];
        // 3.3 cannot be told to hash passwords cheaply, and its logins would outlast the clients' time-outs.
        let login = LOGINS[(seed % 3) as usize].filter(|_| release != "3.3");
        Script { release, layout, login, spares, acts }
    }
}

struct Cast {
    members: Vec<usize>,
    spares: Vec<usize>,
}

impl Cast {
    fn any_job(&self, random: &mut Rng) -> Job {
        let mut members = self.members.clone();
        random.shuffle(&mut members);
        let (member, can_spare_one) = (members[0], members.len() >= 3);
        loop {
            return match (random.usize(..11), random.choice(self.spares.clone())) {
                (0..=2, Some(new)) => Job::Add(new),
                (3, _) if can_spare_one => Job::Remove(member),
                (4 | 5, Some(new)) => Job::Replace { old: member, new, is_dead: can_spare_one && random.bool() },
                (6, _) => Job::Restart,
                (7, _) => Job::Refill(member),
                (8, _) => Job::Revive,
                (9 | 10, _) => Job::Rebuild(members[..members.len().div_ceil(2)].to_vec()),
                _ => continue,
            };
        }
    }

    fn foresee(&mut self, job: &Job) {
        let (leaving, joining) = match job {
            Job::Add(new) => (vec![], vec![*new]),
            Job::Remove(old) => (vec![*old], vec![]),
            Job::Replace { old, new, .. } => (vec![*old], vec![*new]),
            Job::Rebuild(lost) => (lost.clone(), vec![]),
            Job::Rejoin(lost) => (vec![], lost.clone()),
            Job::Restart | Job::FalseAlarm | Job::Refill(_) | Job::Revive => return,
            Job::Configure | Job::Certify | Job::TrustOrRestart(_) => return,
        };
        self.members.retain(|host| !leaving.contains(host));
        self.spares.retain(|host| !joining.contains(host));
        self.members.extend(joining);
        if matches!(job, Job::Remove(_) | Job::Replace { is_dead: false, .. }) {
            self.spares.extend(leaving);
        }
    }
}
