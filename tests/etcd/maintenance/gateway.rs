//! Hosts with a local endpoint and no vote.

use lab::{Host, Scene, in_parallel, wait_for};

use crate::support::*;
use crate::watch::*;

fn give_role(scene: &Scene, hosts: &[Host], role: &str) {
    hosts.iter().for_each(|host| host.set_variable("etcd_role", role));
    scene.list(&scene.members);
}

#[track_caller]
fn assert_shape(scene: &Scene, voters: usize, keys: &[String]) {
    let (voters, gateways) = scene.members.split_at(voters);
    scene.assert_whole(voters, keys);
    let endpoints = voters.iter().map(|host| format!("{}:2379", host.name)).collect::<Vec<_>>().join(",");
    for host in gateways {
        let arguments = host.sh("tr '\\0' '\\n' </proc/$(systemctl show etcd --property MainPID --value)/cmdline");
        assert!(arguments.lines().any(|word| word == format!("--endpoints={endpoints}")), "{host:?} runs {arguments}");
    }
    let local = format!(
        "etcdctl --no-sync --endpoints http://127.0.0.1:2379 get {0}
        ETCDCTL_API=3 etcdctl --endpoints http://127.0.0.1:2379 get --print-value-only {0}",
        Scene::KEY
    );
    in_parallel(&scene.members, |host| {
        wait_for(&format!("the local port of {host:?} serves v2 and v3"), || match host.try_sh(&local) {
            read if read.stdout == "kept\nkept\n" => Ok(()),
            read => Err(read),
        })
    });
}

#[test]
fn nine_voters_become_five_and_four_gateways_and_back() {
    let scene = spares!(Mantl, "3.1", 9 + 0);
    let hosts = &scene.members;
    start_calico(&hosts[8], "");
    assert!(scene.findings(DONE).contains("too-many-voters"));
    let (ledger, processes) = (scene.cluster.ledger(&hosts[..5]), pids(&scene, &hosts[..5]));

    give_role(&scene, &hosts[5..], "gateway");
    scene.succeed("apply --yes");
    assert_shape(&scene, 5, &[]);
    assert_calico_runs(&hosts[8]);
    assert_eq!(set_aside(&scene, &hosts[8]).len(), 1);
    assert_eq!(scene.findings(DONE), [].into());
    without_change(&scene, "apply --yes", DONE);
    hosts[5].power_off();
    hosts[5].power_on();

    give_role(&scene, &hosts[5..7], "voter");
    scene.succeed("apply --yes");
    assert_shape(&scene, 7, &[]);
    assert_calico_runs(&hosts[8]);

    give_role(&scene, &hosts[7..], "voter");
    scene.succeed("apply --yes").assert_says("add --as gateway");
    assert_shape(&scene, 9, &[]);
    assert_calico_runs(&hosts[8]);

    // With no role in the inventory, the host remembers the one that it was given.
    let inventory = std::fs::read_to_string(scene.lab.home().join("inventory")).unwrap();
    scene.lab.write("inventory", inventory.replace(" etcd_role=\"voter\"", ""));
    kill_at(&scene, "add node9 --as gateway --yes", "stop");
    scene.succeed("add node9 --as gateway --yes");
    without_change(&scene, "apply --yes", DONE);
    assert_shape(&scene, 8, &ledger.close().keys);
    assert_calico_runs(&hosts[8]);
    assert_eq!(pids(&scene, &hosts[..5]), processes, "a voter that stayed was restarted");
}
