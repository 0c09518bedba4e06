//! `./dev bench power-cut [RUNS]`: acknowledged writes lost in a recovery from lost quorum.
//!
//! Clients write through every member until the power is cut, and one follower's disk survives with only what was
//! synced. quorate recovers from that disk, and `etcd --force-new-cluster` from a copy of it. A write counts if it was
//! acknowledged and its key is among the bytes of that disk's log, which is found without quorate's reader.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::slice::from_ref;

use lab::{Cluster, Host, Lab, Layout, Scene, bench, in_parallel, wait_for};

const CLIENTS: usize = 12;

struct Losses {
    on_disk: usize,
    by_quorate: usize,
    by_force: usize,
}

fn main() -> ExitCode {
    let runs = bench::runs(20);
    let mut outcome = ExitCode::SUCCESS;
    for release in bench::RELEASES {
        let trials: Vec<_> = (0..runs).map(|_| trial(release)).collect();
        let on_disk: usize = trials.iter().map(|trial| trial.on_disk).sum();
        println!("etcd {release}: {runs} power cuts, {on_disk} acknowledged writes on the surviving disks");
        let report = |method: &str, lost: fn(&Losses) -> usize| {
            let (writes, recoveries) = (trials.iter().map(lost), trials.iter().filter(|trial| lost(trial) > 0));
            println!("  {method:24} lost {} writes, in {} recoveries", writes.sum::<usize>(), recoveries.count());
        };
        report("quorate recover-cluster", |trial| trial.by_quorate);
        report("etcd --force-new-cluster", |trial| trial.by_force);
        if trials.iter().any(|trial| trial.by_quorate > 0) {
            outcome = ExitCode::FAILURE;
        }
    }
    outcome
}

fn trial(release: &'static str) -> Losses {
    let scene = Scene::with_spares(Lab::lossy(), Cluster::new(Layout::Debian), release, 3, 1);
    let (cluster, hosts, spare) = (&scene.cluster, &scene.members, &scene.others[0]);
    let survivor = hosts.iter().find(|host| matches!(cluster.client(host).is_leader(), Ok(false))).expect("a follower");
    in_parallel(hosts, Host::sync);
    let ledgers = in_parallel(&[(); CLIENTS], |()| cluster.ledger(hosts));
    ledgers[0].wait_for_more(20);
    in_parallel(hosts, Host::power_off);
    let acknowledged = ledgers.into_iter().flat_map(|ledger| ledger.close().keys);
    let log = cluster.raft_log_text(survivor);
    let on_disk: BTreeSet<_> = acknowledged.filter(|key| log.contains(key)).collect();
    let lost_on = |host: &Host| on_disk.difference(&wait_for("it serves", || cluster.client(host).keys(""))).count();

    // The copy is taken before anything has started on that disk.
    spare.copy_in(&survivor.path(Layout::Debian.data_dir()), Layout::Debian.data_dir());
    spare.sh("chown -R etcd: /var/lib/etcd");
    cluster.provision_with(spare, from_ref(spare), &[("force-new-cluster", "true")]);
    cluster.start(from_ref(spare));
    let by_force = lost_on(spare);
    spare.power_off();

    survivor.power_on();
    scene.list(from_ref(survivor));
    let lost: Vec<_> = hosts.iter().filter(|&host| host != survivor).map(|host| host.name.as_str()).collect();
    scene.lab.quorate(&["recover-cluster", "--lost", &lost.join(","), "--yes"]).assert_code(0);
    scene.assert_whole(from_ref(survivor), &[]);
    Losses { on_disk: on_disk.len(), by_quorate: lost_on(survivor), by_force }
}
