//! One sequence of the fault campaign: commands run under faults while clients write, and checks from outside.
//!
//! A violation is a panic. What happened is told on stderr.

mod script;
mod strike;

use std::collections::BTreeSet;
use std::slice::from_ref;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub use script::Script;

use self::script::{Act, FOUNDERS, Fault, Job};
use crate::{Cluster, Host, Lab, Layout, Login, Scene, in_parallel, names};

/// How long a command may go on being refused: a lock outlives a cut connection by 30 s, and members take time to return.
const AFTERMATH: Duration = Duration::from_secs(90);

pub fn play(script: &Script) {
    eprintln!("{script:?}");
    let is_fillable = script.acts.iter().any(|act| act.fault == Fault::FullDisk);
    let lab = if is_fillable { Lab::fillable() } else { Lab::of(crate::Kind::Namespaces) };
    let cluster = match script.login {
        None => Cluster::new(script.layout),
        Some(Login::Password) => Cluster::new(script.layout).with("bcrypt-cost", "4"),
        Some(Login::Certificate) => Cluster::new(script.layout).with_tls().with("bcrypt-cost", "4"),
    };
    let scene = Scene::with_spares(lab, cluster, script.release, FOUNDERS, script.spares);
    script.login.into_iter().for_each(|login| scene.require_login(login));
    let mut play = Play { members: scene.members.clone(), scene, keys: Vec::new() };
    script.acts.iter().for_each(|act| play.act(act));
}

struct Play {
    scene: Scene,
    members: Vec<Host>,
    /// The acknowledged writes that a surviving disk has held.
    keys: Vec<String>,
}

impl Play {
    fn act(&mut self, act: &Act) {
        eprintln!("\n=== {act:?}");
        let (before, after) = (self.members.clone(), self.hosts(&act.members));
        // A lost host that returns may take writes of its own. Those are refused or set aside, and never merged.
        let endpoints = if matches!(act.job, Job::Rejoin(_)) { &before } else { &after };
        let ledger = self.scene.cluster.ledger(&before);
        let bystanders = self.bystanders(act, &after);
        let command = self.befall(&act.job);
        let acknowledged = ledger.close().keys;
        self.keep_those_that_survived(acknowledged, &act.job, &after);

        let present = self.present();
        self.scene.list(&present);
        let logs = in_parallel(&present, log_files);
        let ledger = self.scene.cluster.ledger_while_down(endpoints);
        let command: Vec<_> = command.split(' ').chain(["--yes"]).collect();
        eprintln!("under the fault: {}", strike::run_under_fault(&self.scene, act, &command));
        self.run_again(&command);
        ledger.wait_for_more(3);
        self.keys.extend(ledger.close().keys);

        self.members = after;
        self.scene.cluster.has_peer_tls |= matches!(act.job, Job::Certify);
        self.check_one_cluster();
        for (host, id, process) in bystanders {
            assert_eq!(self.scene.cluster.identity(&host).member, id, "{host:?} was removed for not answering");
            assert!(
                process.is_none_or(|pid| pid == self.scene.cluster.pid(&host)),
                "{host:?} was stopped for not answering"
            );
        }
        for (host, logs) in present.iter().zip(logs) {
            assert!(log_files(host).is_superset(&logs), "data was deleted on {host:?}");
        }
    }

    /// The healthy members that an unanswered question must not harm: each with its ID, and with its process unless
    /// the job itself restarts it.
    fn bystanders(&self, act: &Act, after: &[Host]) -> Vec<(Host, u64, Option<u32>)> {
        let cluster = &self.scene.cluster;
        let is_spared = |host: &&Host| match act.job {
            Job::Rebuild(_) => false,
            Job::Refill(emptied) => **host != self.scene.hosts()[emptied],
            _ => after.contains(host),
        };
        let keeps_running = match act.job {
            Job::Restart | Job::Revive | Job::Configure | Job::Certify | Job::TrustOrRestart(_) => false,
            // One of two voters is no quorum, so the other is stopped for a rebuild.
            Job::Refill(_) => self.members.len() > 2,
            _ => true,
        };
        let spared = self.members.iter().filter(is_spared).filter(|_| matches!(act.fault, Fault::Unanswered(_)));
        spared
            .map(|host| (host.clone(), cluster.identity(host).member, keeps_running.then(|| cluster.pid(host))))
            .collect()
    }

    /// Causes the trouble that the job is to repair, and gives the command for it.
    fn befall(&self, job: &Job) -> String {
        let (cluster, hosts) = (&self.scene.cluster, self.scene.hosts());
        match job {
            Job::Add(new) => format!("add {}", hosts[*new].name),
            Job::Remove(old) => format!("remove {}", hosts[*old].name),
            Job::Replace { old, new, is_dead } => {
                if *is_dead {
                    hosts[*old].power_off();
                }
                format!("replace {} {}", cluster.member_name(&hosts[*old]), hosts[*new].name)
            }
            Job::Restart => "restart".to_owned(),
            Job::Configure => "config set max-wals=7".to_owned(),
            Job::Certify => match cluster.authority() {
                Some(authority) => {
                    self.scene.lab.write("ca.key", authority.key_pem());
                    "certs renew --all --ca-key ca.key".to_owned()
                }
                None => "certs enable --peers-only --ca-dir ca".to_owned(),
            },
            Job::TrustOrRestart(_) if cluster.authority().is_some() => "certs rotate-ca --ca-dir ca".to_owned(),
            Job::TrustOrRestart(host) => format!("restart {}", hosts[*host].name),
            Job::FalseAlarm => "recover-cluster".to_owned(),
            // Its manifest stays, so the kubelet starts it on the empty disk.
            Job::Refill(host) if cluster.layout == Layout::Kubeadm => {
                hosts[*host].power_off();
                hosts[*host].sh(&format!("rm -r {}/member", cluster.data_dir(&hosts[*host])));
                hosts[*host].power_on();
                "recover-cluster".to_owned()
            }
            Job::Refill(host) => {
                cluster.stop(from_ref(&hosts[*host]));
                hosts[*host].sh(&format!("rm -r {}/member", cluster.data_dir(&hosts[*host])));
                "recover-cluster".to_owned()
            }
            Job::Revive => {
                cluster.stop(&self.members);
                "recover-cluster".to_owned()
            }
            Job::Rebuild(lost) => {
                let lost = self.hosts(lost);
                in_parallel(&lost, Host::power_off);
                let lost: Vec<_> = lost.iter().map(|host| cluster.member_name(host)).collect();
                format!("recover-cluster --lost {}", lost.join(","))
            }
            Job::Rejoin(lost) => {
                in_parallel(&self.hosts(lost), Host::power_on);
                "recover-cluster --discard-foreign-data".to_owned()
            }
        }
    }

    /// Only when a majority is lost may an acknowledged write be on no disk that is left.
    fn keep_those_that_survived(&mut self, mut acknowledged: Vec<String>, job: &Job, survivors: &[Host]) {
        if matches!(job, Job::Rebuild(_)) {
            let logs: String = survivors.iter().map(|host| self.scene.cluster.raft_log_text(host)).collect();
            acknowledged.retain(|key| logs.contains(key));
        }
        self.keys.extend(acknowledged);
    }

    /// With the fault lifted, the same command must finish the job. It may be refused for a while, but not fail.
    fn run_again(&self, command: &[&str]) {
        let began = Instant::now();
        loop {
            // Lifting a fault includes starting what crashed under it and is not restarted by its unit.
            let revive =
                "! systemctl is-failed etcd || { systemctl reset-failed etcd; systemctl start --no-block etcd; }";
            in_parallel(&self.present(), |host| host.sh(revive));
            let again = self.scene.lab.quorate(command);
            eprintln!("again: {again}");
            match again.code {
                Some(0) => return,
                Some(3) if began.elapsed() < AFTERMATH => sleep(Duration::from_secs(3)),
                _ => panic!("running the command again did not finish the job"),
            }
        }
    }

    fn check_one_cluster(&self) {
        self.scene.assert_whole(&self.members, &self.keys);
        for host in self.present().iter().filter(|host| !self.members.contains(host)) {
            let read = self.scene.cluster.client(host).with_timeout(Duration::from_secs(1)).get(Scene::KEY);
            assert!(read.is_err(), "{host:?} serves beside the cluster of {:?}", names(&self.members));
        }
    }

    fn hosts(&self, numbers: &[usize]) -> Vec<Host> {
        let hosts = self.scene.hosts();
        numbers.iter().map(|&number| hosts[number].clone()).collect()
    }

    fn present(&self) -> Vec<Host> {
        self.scene.hosts().into_iter().filter(Host::is_on).collect()
    }
}

/// The inodes of every raft log on the host, in use or set aside.
fn log_files(host: &Host) -> BTreeSet<String> {
    let listing = host.sh("find /var/lib/etcd -ignore_readdir_race -name '*.wal' -printf '%i\\n'");
    listing.lines().map(str::to_owned).collect()
}
