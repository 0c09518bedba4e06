//! `./dev bench names`: whether the cost of each inventory name stays flat, under the usual limit of 1,024 open files.
//!
//! Three hosts are members. All other names lead to five hosts on which etcd is set up and stopped.

use std::fs;

use lab::{Cluster, Host, Lab, Layout, Scene, bench};
use rustix::process::{Resource, Rlimit, setrlimit};

const SIZES: [usize; 2] = [200, 2000];

fn main() {
    let scene = Scene::with_spares(Lab::durable(), Cluster::new(Layout::Debian), "3.5", 3, 5);
    // With the hard limit lowered too, quorate cannot raise it.
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(1024) }).expect("a limit can be lowered");
    for size in SIZES {
        let inventory = scene.lab.write_inventory(&[("etcd", &scene.members)]);
        let alias =
            |(number, host): (usize, &Host)| host.inventory_line().replacen(&host.name, &format!("name{number}"), 1);
        let aliases: String = (scene.members.len()..size).zip(scene.others.iter().cycle()).map(alias).collect();
        let members = fs::read_to_string(inventory).expect("it has just been written");
        scene.lab.write("inventory", format!("{members}[etcd]\n{aliases}"));
        for command in [&["status"][..], &["run", "all", "-a", "uptime"]] {
            let cost = bench::time_and_memory(&scene.lab, command);
            let each = cost.took.as_secs_f64() * 1000.0 / size as f64;
            println!("{size:4} names, {:6} {cost}, {each:.1} ms a name", command[0]);
        }
    }
}
