//! `./dev bench join [RUNS]`: three joins, against the time that etcd itself makes them take.

use lab::{Cluster, Lab, Layout, Scene, bench};

/// etcd refuses the next member for five seconds after each join, so three joins wait twice.
const FLOOR_SECONDS: f64 = 10.0;

fn main() {
    let runs = bench::runs(3);
    println!("Three stray workers join three members while a client writes: median (least to most) of {runs} runs.");
    for release in bench::RELEASES {
        let (mut times, mut gaps) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            let scene = Scene::with_strays(Lab::durable(), Cluster::new(Layout::Mantl), release, 3);
            scene.settle();
            let ledger = scene.cluster.ledger(&scene.members);
            let added = scene.lab.quorate(&["add", "worker-001", "worker-002", "worker-003", "--yes"]).assert_code(0);
            let writes = ledger.close();
            scene.assert_whole(&scene.hosts(), &writes.keys);
            times.push(added.took);
            gaps.push(writes.longest_gap);
        }
        let ratio = bench::median(&times) / FLOOR_SECONDS;
        let (times, gaps) = (bench::spread(&times), bench::spread(&gaps));
        println!("etcd {release}: {times}, {ratio:.2} times the floor; longest gap between writes {gaps}");
    }
}
