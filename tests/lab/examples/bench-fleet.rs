//! `./dev bench fleet [HOSTS...]`: the time and memory of `status` and `run` as a fleet grows.
//!
//! Five hosts are members. The rest have etcd set up and stopped, so `status` reads the service and disk of each.

use std::time::Duration;
use std::{fs, process};

use lab::{Cluster, Lab, Layout, bench, in_parallel};

const MEMBERS: usize = 5;
const RUNS: usize = 3;

fn main() {
    println!("Median (least to most) of {RUNS} runs. The hosts share this machine's cores with quorate.");
    for size in bench::sizes(&[25, 250]) {
        check_room_for(size);
        let (lab, cluster) = (Lab::durable(), Cluster::new(Layout::Debian));
        let hosts = lab.boot_etcd("3.5", &bench::host_names(size));
        let (members, others) = hosts.split_at(MEMBERS.min(size));
        for batch in others.chunks(12) {
            in_parallel(batch, |host| cluster.provision(host, members));
        }
        cluster.found(members);
        lab.write_inventory(&[("etcd", &hosts)]);
        for command in [&["status"][..], &["run", "all", "-a", "uptime"]] {
            let costs: Vec<_> = (0..RUNS).map(|_| bench::time_and_memory(&lab, command)).collect();
            let times: Vec<Duration> = costs.iter().map(|cost| cost.took).collect();
            let each = bench::median(&times) * 1000.0 / size as f64;
            let peak = costs.iter().map(|cost| cost.peak_megabytes).max().unwrap_or(0);
            println!("{size:4} hosts, {:6} {}, {each:.0} ms a host, {peak} MB", command[0], bench::spread(&times));
        }
    }
}

/// Every host's systemd draws on one allowance of this machine's.
fn check_room_for(size: usize) {
    let allowed = fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").unwrap_or_default();
    let needed = size * 6;
    if allowed.trim().parse().is_ok_and(|allowed: usize| allowed < needed) {
        eprintln!("{size} hosts need: sudo sysctl fs.inotify.max_user_instances={needed}");
        process::exit(2);
    }
}
