//! `./dev bench recover [RUNS]`: how long after `recover-cluster` starts a cluster without quorum takes a write.

use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::{Cluster, Host, Lab, Layout, Scene, bench, in_parallel};

#[derive(Clone, Copy, PartialEq)]
enum Lost {
    Unlisted,
    OnTheSegment,
    BehindRouter,
}

const CASES: [(Lost, &str); 3] = [
    (Lost::Unlisted, "left out of the inventory"),
    (Lost::OnTheSegment, "listed, on the same network segment"),
    (Lost::BehindRouter, "listed, behind a router"),
];

fn main() {
    let runs = bench::runs(3);
    println!("Two of three members are lost: median (least to most) of {runs} runs.");
    for release in bench::RELEASES {
        for (case, label) in CASES {
            let (writable, finished): (Vec<_>, Vec<_>) = (0..runs).map(|_| recover(release, case)).unzip();
            let (writable, finished) = (bench::spread(&writable), bench::spread(&finished));
            println!("etcd {release}, lost hosts {label}: a write after {writable}; done after {finished}");
        }
    }
}

fn recover(release: &'static str, case: Lost) -> (Duration, Duration) {
    let scene = Scene::with_spares(Lab::durable(), Cluster::new(Layout::Debian), release, 3, 0);
    let (lost, survivor) = scene.members.split_at(2);
    let keys = scene.cluster.ledger(survivor).close().keys;
    in_parallel(lost, if case == Lost::BehindRouter { Host::power_off_behind_router } else { Host::power_off });
    if case == Lost::Unlisted {
        scene.list(survivor);
    }

    let client = scene.cluster.client(&survivor[0]).with_timeout(Duration::from_millis(200));
    let began = Instant::now();
    let run = scene.lab.start_quorate(&["recover-cluster", "--lost", "node1,node2", "--yes"]);
    let measured = std::thread::scope(|scope| {
        let finished = scope.spawn(|| run.wait().assert_code(0).took);
        loop {
            let ended = finished.is_finished();
            if client.put("written/again", "x").is_ok() || ended {
                break (began.elapsed(), finished.join().expect("the recovery succeeds"));
            }
            sleep(Duration::from_millis(20));
        }
    });
    scene.assert_whole(survivor, &[keys.as_slice(), &["written/again".to_owned()]].concat());
    measured
}
